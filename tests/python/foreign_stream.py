"""Plays PyTorch's part on the stand-in driver: lends device memory, and has a stream of its own.

The stand-in runs work late and fails on unordered accesses, so a missing wait shows. The artifact
is SGD on loss = (w * x)[index].sum(), with four elements.
"""

import ctypes
import struct
import sys
import threading
import weakref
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
    is_cuda = True

    def __init__(self, kind: str, shape: list[int], offset: int = 0) -> None:
        self.format = f"{shape[0] if shape else 1}{kind}"
        self.size = c_size_t(struct.calcsize(self.format))
        base, self.pinned = c_uint64(), c_void_p()
        call("cuMemAlloc_v2", byref(base), c_size_t(self.size.value + offset))
        call("cuMemHostAlloc", byref(self.pinned), self.size, 0)
        self.address = c_uint64(base.value + offset)
        code, bits = FLOAT if kind in "fd" else INT, 8 * struct.calcsize(kind)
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
        conform=lambda tensor, buffer: tensor,
        stream=lambda: stream.value or 0,
    )
    index = DeviceTensor("q", [4]).write(stream, 0, 1, 2, 3)
    (first,) = replay.run([DeviceTensor("f", [4], offset=4).write(stream, 1, 1, 1, 1), index])
    group["lr"] = DeviceTensor("d", []).write(stream, 0.5)
    x = DeviceTensor("f", [4]).write(stream, 2, 2, 4, 4)
    (second,) = replay.run([x, index])
    assert w.read(stream) == (-1, 0, 0, 1)
    assert (first.read(stream), second.read(stream)) == ((10,), (22,))

    # A result that has been read has been checked, with no wait of the runtime's own.
    (third,) = replay.run([x, index.write(stream, 0, 1, 2, 9)])
    third.read(stream)
    assert raises(IndexError, device.poll)
    assert w.read(stream) == (-1, 0, 0, 1)
    group["lr"] = 1.0
    replay.run([x, index.write(stream, 0, 1, 2, 3)])
    assert w.read(stream) == (-3, -2, -4, -3)

    # Calls alone come upon it too, and until then the good ones are held back.
    bad = DeviceTensor("q", [4]).write(stream, 9, 9, 9, 9)
    assert any(raises(IndexError, replay.run, [x, i]) for i in (bad, index, index, index))
    assert w.read(stream) == (-3, -2, -4, -3)


def keep_synchronizing(context: c_void_p, done: threading.Event, results: set[int]) -> None:
    """As a logger might. Its calls keep the GIL, so none is under way as a capture begins."""
    holding = ctypes.PyDLL("libcuda.so.1")
    call("cuCtxPushCurrent_v2", context)
    while not done.is_set():
        results.add(holding.cuCtxSynchronize())


def capture_beside_a_logger(
    artifact: _runtime.Artifact, device: _runtime.Device, context: c_void_p
) -> None:
    done, results = threading.Event(), set()
    state = _runtime.State(device)
    outputs = [("loss", lambda: DeviceTensor("f", []))]
    settings = {"optimizer.0.lr": ({"lr": 1.0}, "lr", None)}
    replay = _runtime.Call(
        _runtime.Step(artifact, state), ["x", "index"], outputs, settings, print, lambda: 0
    )
    batch = [DeviceTensor(kind, [4]).write(c_void_p(), 0, 1, 2, 3) for kind in "fq"]
    logger = threading.Thread(target=keep_synchronizing, args=(context, done, results))
    sys.setswitchinterval(1e-5)
    logger.start()
    try:
        for _ in range(50):
            # A new address means a new capture.
            state.bind("w", DeviceTensor("f", [4]).write(c_void_p(), 1, 1, 1, 1))
            assert replay.run(batch)[0].read(c_void_p()) == (6,)
    finally:
        done.set()
        logger.join()
    assert results == {0}, results


def main() -> None:
    lent: weakref.WeakSet[DeviceTensor] = weakref.WeakSet()

    def allocate(size: int) -> DeviceTensor:
        lent.add(memory := DeviceTensor("b", [size]))
        return memory

    def refuse(size: int) -> None:
        raise MemoryError

    artifact = _runtime.Artifact(Path(sys.argv[1]).read_bytes())
    context, side_stream = c_void_p(), c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", byref(side_stream), NON_BLOCKING)
    assert raises(MemoryError, _runtime.Device, "cuda", 0, 0, refuse)
    device = _runtime.Device("cuda", allocate=allocate)
    for stream in (side_stream, c_void_p()):
        train(artifact, device, stream)
    capture_beside_a_logger(artifact, device, context)
    assert lent
    del device
    assert not lent
    assert "argand._graph" not in sys.modules and "torch" not in sys.modules


if __name__ == "__main__":
    main()
