"""The machine's GPU, as its driver describes it."""

import ctypes
import importlib.metadata
import platform
from dataclasses import dataclass

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


class NoGpuError(Exception):
    pass


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "missing"


@dataclass(frozen=True)
class Gpu:
    name: str
    architecture: str
    cuda_version: str

    @staticmethod
    def first() -> "Gpu":
        try:
            driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise NoGpuError(f"this machine has no NVIDIA driver: {error}") from None

        def call(function: str, *arguments: object) -> None:
            if code := getattr(driver, function)(*arguments):
                raise NoGpuError(f"there is no usable GPU: {function} fails with error {code}")

        def number(function: str, *arguments: int) -> int:
            result = ctypes.c_int()
            call(function, ctypes.byref(result), *arguments)
            return result.value

        call("cuInit", 0)
        device, name = number("cuDeviceGet", 0), ctypes.create_string_buffer(256)
        call("cuDeviceGetName", name, len(name), device)
        major = number("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        minor = number("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        version = number("cuDriverGetVersion")
        cuda_version = f"{version // 1000}.{version % 1000 // 10}"
        return Gpu(name.value.decode(), f"sm_{major}{minor}", cuda_version)

    @property
    def is_stand_in(self) -> bool:
        return self.name.startswith("Stand-in")

    @property
    def torch_device(self) -> str:
        """PyTorch cannot use the stand-in."""
        return "cpu" if self.is_stand_in else "cuda"

    def describe(self) -> str:
        text = (
            f"{self.name} ({self.architecture}), driver for CUDA {self.cuda_version}. "
            f"Python {platform.python_version()}, PyTorch {_version_of('torch')}, "
            f"JAX {_version_of('jax')}."
        )
        if self.is_stand_in:
            text += "\nThis is no GPU: PyTorch's models ran on the CPU, and nothing was timed."
        return text
