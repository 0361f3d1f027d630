"""Tensors that in eager share the memory of an array that the code has made. Here each is a copy,
which is right until one of the two is written and the other is still in use."""

from typing import Any, NamedTuple

import numpy
import torch

from argand.torch.tracing import Trace
from argand.torch.tracing.problems import user_line

_WRITES_TO_TENSOR = "writes to a tensor whose memory is an array's: write to a clone"
_WRITES_TO_ARRAY = (
    "changes this array after a tensor shares its memory: use torch.tensor, which copies"
)


class _Copy(NamedTuple):
    tensor: torch.Tensor
    array: Any
    contents: bytes
    line: tuple[str, int]


class ArrayCopies:
    def __init__(self, trace: Trace) -> None:
        self._values, self._problems = trace.values, trace.problems
        self._copies: list[_Copy] = []

    def add(self, tensor: torch.Tensor, array: Any) -> None:
        self._copies.append(_Copy(tensor, array, array.tobytes(), user_line()))

    def note_use(self, array: Any) -> None:
        for copy in self._copies:
            if (line := self._written_at(copy)) and numpy.may_share_memory(array, copy.array):
                self._problems.add(_WRITES_TO_TENSOR, line)

    def check(self, kept: list[Any]) -> None:
        """At the end. `kept` has the arrays that outlive the call."""
        for array in kept:
            self.note_use(array)
        for copy in self._copies:
            if (line := self._written_at(copy)) is not None:
                others = (each.array for each in self._copies if each is not copy)
                is_shared = any(numpy.may_share_memory(copy.array, x) for x in others)
                # A read-only one stands for memory from outside.
                if is_shared or not copy.array.flags.writeable:
                    self._problems.add(_WRITES_TO_TENSOR, line)
            if copy.array.tobytes() != copy.contents:
                self._problems.add(_WRITES_TO_ARRAY, copy.line)

    def _written_at(self, copy: _Copy) -> tuple[str, int] | None:
        memory = self._values.memory_if_met(copy.tensor)
        return (memory.line or copy.line) if memory is not None and memory.writes else None
