"""The parts under torch.utils.checkpoint. Each runs once, and the compiler repeats its operations.

Eager runs a part again in its backward pass, and so updates a batch norm's statistics twice.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import torch

from argand import _graph as g

from .aliases import Memory
from .problems import Problems
from .registry import Op, name_of
from .tensors import map_tensors, tensors_in
from .values import Values

_TWICE = "eager would change a tensor again as it recomputes this checkpoint: "


def _now() -> int:
    """The number of autograd's next node."""
    return int(torch.autograd._get_sequence_nr())


@dataclass
class _Part:
    start: g.Tensor
    # The numbers of its nodes end here.
    end: int = 0
    # Each with the number of the first node whose gradient has it run again.
    updates: list[tuple[int, Callable[[], Any]]] = field(default_factory=list)
    # The memories from outside that those write, each with its line, and that others read.
    written: dict[Memory, tuple[str, int] | None] = field(default_factory=dict)
    read: set[Memory] = field(default_factory=set)


class Checkpoints:
    def __init__(self, values: Values, problems: Problems) -> None:
        self._values, self._problems = values, problems
        self._open: list[_Part] = []
        self._updating: list[_Part] = []

    def begin(self) -> None:
        self._open.append(_Part(self._values.program.full(g.DType.bool, [], 0)))

    def end(self) -> None:
        part = self._open.pop()
        g.recompute_since(part.start)
        part.end = _now()
        for outer in self._open:
            outer.read |= part.read
        for line in (line for memory, line in part.written.items() if memory in part.read):
            self._problems.add(_TWICE + "it reads that tensor, so change it outside", line)
        if part.updates:
            self._updating.append(part)

    def is_open(self) -> bool:
        return bool(self._open)

    def note_update(self, op: Op, args: Any, kwargs: dict[str, Any]) -> None:
        """The operation has written to a tensor from outside, within an open part."""
        is_count = name_of(op) == "add_" and len(tensors_in(args)) == 1
        if len(self._open) > 1 or not (is_count or "batch_norm" in name_of(op)):
            self._problems.add(_TWICE + "make the change outside it")
            return
        written = self._from_outside(args[:1] if is_count else args)
        self._open[0].written |= {x: x.line for x in written if x.writes}
        args, kwargs = map_tensors(self._as_it_is_now, (args, kwargs))
        self._open[0].updates.append((_now() - 1, lambda: op(*args, **kwargs)))

    def note_read(self, operands: Any) -> None:
        """By any other operation within an open part."""
        self._open[-1].read.update(self._from_outside(operands))

    def note_inner_gradient(self) -> None:
        if self._updating:
            self._problems.add(_TWICE + "take the derivative of a part with no running statistics")

    def update_again(self, nodes: Collection[Any]) -> None:
        """As a backward pass through these nodes would."""
        numbers = [node._sequence_nr() for node in nodes] if self._updating else []
        with torch.no_grad():
            while self._updating:
                part = self._updating.pop()
                last = max((number for number in numbers if number < part.end), default=-1)
                for first, update in part.updates:
                    if last > first:
                        update()

    def _from_outside(self, operands: Any) -> list[Memory]:
        memories = map(self._values.memory_if_met, tensors_in(operands))
        return [memory for memory in memories if memory and memory.owner is not None]

    def _as_it_is_now(self, tensor: torch.Tensor) -> torch.Tensor:
        alias = self._values.alias_of(tensor)
        if alias.memory.owner is not None:
            return tensor
        return self._values.new(alias.read(), alias.meta, tensor.device)
