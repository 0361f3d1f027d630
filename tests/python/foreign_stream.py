"""Plays PyTorch's part on the stand-in driver: lends device memory, and has a stream of its own.

The stand-in runs work late and fails on unordered accesses, so a missing wait shows. The artifact
is SGD on loss = (w * x)[index].sum(), with four elements.
"""

import ctypes
import struct
import sys
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from argand import _runtime

CUDA, INT, FLOAT, NON_BLOCKING = 2, 0, 2, 1
driver = ctypes.CDLL("libcuda.so.1")
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def call(name: str, *arguments: Any) -> None:
    assert getattr(driver, name)(*arguments) == 0, name


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32),
        ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("shape", POINTER(c_int64)),
        ("strides", c_void_p), ("byte_offset", c_uint64), ("manager", c_void_p),
        ("deleter", c_void_p),
    ]  # fmt: skip


class DeviceTensor:
    def __init__(self, kind: str, shape: list[int], offset: int = 0) -> None:
        self.format = f"{shape[0] if shape else 1}{kind}"
        self.size = c_size_t(struct.calcsize(self.format))
        base, self.pinned = c_uint64(), c_void_p()
        call("cuMemAlloc_v2", byref(base), c_size_t(self.size.value + offset))
        call("cuMemHostAlloc", byref(self.pinned), self.size, 0)
        self.address = c_uint64(base.value + offset)
        code, bits = (FLOAT, 32) if kind == "f" else (INT, 64)
        self.sizes = (c_int64 * len(shape))(*shape)
        self.managed = ManagedTensor(
            base, CUDA, 0, len(shape), code, bits, 1, self.sizes, None, offset
        )

    def __dlpack__(self, **options: Any) -> Any:
        return new_capsule(ctypes.addressof(self.managed), b"dltensor", None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, 0

    def write(self, stream: c_void_p, *values: float) -> "DeviceTensor":
        ctypes.memmove(self.pinned, struct.pack(self.format, *values), self.size.value)
        call("cuMemcpyHtoDAsync_v2", self.address, self.pinned, self.size, stream)
        return self

    def read(self, stream: c_void_p) -> tuple[float, ...]:
        call("cuMemcpyDtoHAsync_v2", self.pinned, self.address, self.size, stream)
        call("cuStreamSynchronize", stream)
        return struct.unpack(self.format, ctypes.string_at(self.pinned, self.size.value))


def raises(kind: type[Exception], function: Any, *arguments: Any) -> bool:
    try:
        function(*arguments)
    except kind:
        return True
    return False


def train(artifact: _runtime.Artifact, device: _runtime.Device, stream: c_void_p) -> None:
    state = _runtime.State(device)
    step = _runtime.Step(artifact, state)
    assert raises(ValueError, state.bind, "w", DeviceTensor("f", [4], offset=4))
    w, group = DeviceTensor("f", [4]).write(stream, 1, 2, 3, 4), {"lr": 1.0}
    state.bind("w", w)
    replay = _runtime.Call(
        step,
        ["x", "index"],
        [("loss", lambda: DeviceTensor("f", []))],
        {"optimizer.0.lr": (group, "lr", None)},
        conform=print,
        stream=lambda: stream.value or 0,
    )
    index = DeviceTensor("q", [4]).write(stream, 0, 1, 2, 3)
    (first,) = replay.run([DeviceTensor("f", [4], offset=4).write(stream, 1, 1, 1, 1), index])
    group["lr"] = 0.5
    x = DeviceTensor("f", [4]).write(stream, 2, 2, 4, 4)
    (second,) = replay.run([x, index])
    assert w.read(stream) == (-1, 0, 0, 1)
    assert (first.read(stream), second.read(stream)) == ((10,), (22,))

    replay.run([x, index.write(stream, 0, 1, 2, 9)])
    assert raises(IndexError, state.synchronize)
    assert w.read(stream) == (-1, 0, 0, 1)


def main() -> None:
    artifact, device = _runtime.Artifact(Path(sys.argv[1]).read_bytes()), _runtime.Device("cuda")
    context, side_stream = c_void_p(), c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", byref(side_stream), NON_BLOCKING)
    for stream in (side_stream, c_void_p()):
        train(artifact, device, stream)
    assert "argand._graph" not in sys.modules and "torch" not in sys.modules


if __name__ == "__main__":
    main()
