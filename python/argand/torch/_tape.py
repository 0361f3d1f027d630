"""What each call computes on the host: the traced code's work on values that change."""

import operator
import statistics
from collections.abc import Callable, Iterable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, Protocol

import numpy
import torch

from argand import _runtime
from argand.torch.tracing.threads import suspended

if TYPE_CHECKING:
    from argand.torch._live import Live

Step = tuple[Callable[..., Any], list[int]]
# The function may avoid these by another branch. If not, its trace raises the error.
_MISTAKES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class NoSample(Exception):
    """A function turns down the sample of a late value, and so needs the value itself."""


class Graph(Protocol):
    """The tape's side of the program that is being traced."""

    def as_tensor(self, live: "Live", beside: Sequence[torch.Tensor]) -> torch.Tensor | None:
        """A 0-d tensor to take a number's place beside these tensors, if there is one."""

    def check(self, position: int) -> None:
        """Has the program fail where Python would raise in this late step."""

    def count_writes(self, tensor: torch.Tensor) -> int: ...

    def guess(self, position: int) -> Any:
        """A late value as it will be on this call. The program checks that it is."""


class Tape:
    """Values by position: the batch's leaves, and after them constants and the results of steps.

    An *early* value is known before the replay. A *late* one comes from the replay's outputs, and
    during the trace has only a sample of its type.
    """

    def __init__(self, leaves: Sequence[Any]) -> None:
        self.values = list(leaves)
        self.graph: Graph | None = None
        self.steps: dict[int, Step] = {}
        self.late_steps: dict[int, Step] = {}
        # The traced tensors that late values start from.
        self.reads: dict[int, torch.Tensor] = {}
        # What the early values at these positions must be, and what to say if they are not.
        self.conditions: dict[int, tuple[Any, str]] = {}
        # Asking these has an effect, so only a call that meets all the others may.
        self.last_conditions: dict[Any, tuple[Callable[[], bool], str]] = {}
        # The positions whose values are used after the replay.
        self.wanted: set[int] = set()
        # The late numbers that may be ints on some calls, as `min(1, loss)`. They pass for floats.
        self.mixed: set[int] = set()
        # The late arrays that in eager share the memory of a tensor, with its count of writes then.
        self.views: dict[int, tuple[torch.Tensor, int]] = {}
        # The arrays that nothing may write to, each with its name.
        self.arrays: list[tuple[Any, str]] = []
        # The generators that the code has made, by their ids.
        self.generators: dict[int, Any] = {}
        # Whether each value is to be pinned as soon as it is made.
        self.is_plain = False
        # Whether the end of a log may be one value, and whether the code has then taken one apart.
        self.has_series, self.needs_elements = True, False
        # The positions of such ends, each with that of its length.
        self.series: dict[int, int] = {}
        self.leaf_count = len(leaves)
        self._locked: list[Any] = []
        self._constants: list[Any] = []
        self._guessed: dict[int, Any] = {}
        self._known: dict[Any, int] = {}
        # For each source of chance: what sets its state, and the position of that state.
        self._rewinds: dict[int, tuple[Callable[[Any], Any], int]] = {}

    def step(self, function: Callable[..., Any], positions: list[int]) -> int:
        operands = [self.values[i] for i in positions]
        if not any(map(self.is_late, positions)):
            try:
                position = self._add(function(*operands), None)
            except _MISTAKES as error:
                # The code may catch it, which is a branch like any other.
                self.steps[position := self._add(type(error), None)] = (
                    _raised_by(function),
                    positions,
                )
                self.require(position, f"its numbers no longer raise {type(error).__name__}")
                raise
            self.steps[position] = function, positions
            return position
        is_mixed = function in (min, max) and len(set(map(type, operands))) > 1
        is_mixed |= (
            function in (operator.pow, pow)
            and {*map(type, operands)} == {int}
            and self.is_late(positions[1])
        )
        try:
            with numpy.errstate(all="ignore"), suspended():
                sample = 1.0 if is_mixed else function(*operands)
        except (ArithmeticError, ValueError) as error:
            are_too_few = isinstance(error, statistics.StatisticsError)
            if are_too_few or not all(isinstance(x, Number) for x in operands):
                raise NoSample from error
            sample = 1.0
        # An early step may yet change an array, and would come first.
        positions = [
            self.step(numpy.copy, [i]) if i in self.steps and type(x) is numpy.ndarray else i
            for i, x in zip(positions, operands, strict=True)
        ]
        cls: Any = type(sample)
        position = self._add(cls(1) if isinstance(sample, Number) else sample, None)
        if is_mixed or (
            cls is float and function is not float and not self.mixed.isdisjoint(positions)
        ):
            self.mixed.add(position)
        for i in self.views.keys() & set(positions) if cls is numpy.ndarray else ():
            if numpy.may_share_memory(sample, self.values[i]):
                self.views[position] = self.views[i]
        self.late_steps[position] = function, positions
        return position

    def shared_step(self, function: Callable[..., Any], positions: list[int]) -> int:
        """For a pure function. An optimizer asks the same of each parameter."""
        if (position := self._known.get(key := (function, *positions))) is None:
            position = self.step(function, positions)
            is_fixed = not any(type(self.values[i]) is numpy.ndarray for i in positions)
            if is_fixed and isinstance(self.values[position], (Number, str, type)):
                self._known[key] = position
        return position

    def constant(self, value: Any) -> int:
        if type(value) not in (int, float):
            return self._add(value, value)
        if (key := repr(value)) not in self._known:
            self._known[key] = self._add(value, value)
        return self._known[key]

    def read(self, tensor: torch.Tensor, sample: torch.Tensor) -> int:
        self.reads[position := self._add(sample, None)] = tensor
        return position

    def draw_from(self, source: Any, get: Callable[[], Any], put: Callable[[Any], Any]) -> None:
        """Comes before the steps that use a source of chance, so that `rewind` can undo them."""
        if id(source) not in self._rewinds:
            self._rewinds[id(source)] = put, self.step(get, [])

    def protect(self, array: Any, label: str) -> None:
        """Until the end of the trace, a write through it or its views raises."""
        self.arrays.append((array, label))
        if array.flags.writeable:
            array.flags.writeable = False
            self._locked.append(array)

    def is_stale(self, position: int) -> bool:
        """Whether in eager the array would by now show a later write to its tensor."""
        tensor, writes = self.views.get(position, (None, 0))
        return (
            tensor is not None
            and self.graph is not None
            and self.graph.count_writes(tensor) != writes
        )

    def has_stale_pins(self) -> bool:
        """Whether the code was given such an array itself, whose uses then went unseen."""
        return any(map(self.is_stale, self._guessed))

    def is_late(self, position: int) -> bool:
        return position in self.late_steps or position in self.reads

    def is_constant(self, position: int) -> bool:
        return not (position < self.leaf_count or position in self.steps or self.is_late(position))

    def is_pinned(self, position: int) -> bool:
        return position in self.conditions or position in self._guessed

    def require(self, position: int, cause: str) -> Any:
        """Gives the value. The variant then serves only calls that have the same one."""
        value = self.values[position]
        if self.is_late(position):
            if position not in self._guessed and self.graph is not None:
                self._guessed[position] = self.graph.guess(position)
            return self._guessed[position]
        if not (position in self.conditions or self.is_constant(position)):
            kept = value.copy() if isinstance(value, numpy.ndarray) else value
            self.conditions[position] = kept, cause
        return value

    def require_result(self, function: Callable[..., Any], positions: list[int], cause: str) -> Any:
        return self.require(self.shared_step(function, positions), cause)

    def sources(self, position: int) -> set[int]:
        """The leaves that a value comes from."""
        return {i for i in _behind([position], self.steps) if i < self.leaf_count}

    def keep_late(self) -> dict[int, torch.Tensor]:
        """Drops the late steps that only the graph needed. Gives the reads that are left."""
        needed = _behind(self.wanted, self.late_steps)
        self.late_steps = {i: step for i, step in self.late_steps.items() if i in needed}
        return {i: tensor for i, tensor in self.reads.items() if i in needed}

    @property
    def size(self) -> int:
        return self.leaf_count + len(self._constants)

    def is_empty(self) -> bool:
        return not (self._constants or self.conditions or self.last_conditions)

    def close(self) -> None:
        """Takes back the trace's draws, and lets go of the example."""
        self.rewind(self.values)
        # NumPy lets a view be written only if its base may be.
        for array in sorted(self._locked, key=lambda x: isinstance(x.base, numpy.ndarray)):
            array.flags.writeable = True
        self.views, self.arrays, self._locked = {}, [], []
        self.values, self.graph, self.reads, self._known, self._guessed = [], None, {}, {}, {}

    def run(self, leaves: list[Any]) -> list[Any] | str:
        """All the early values, or why the trace does not hold for these leaves."""
        values = leaves + self._constants
        try:
            _runtime.run_steps(self.steps, values)
        except _MISTAKES as error:
            self.rewind(values)
            return f"its numbers lead to another branch ({error})"
        for position, (expected, cause) in self.conditions.items():
            if values[position] is not expected and not _are_equal(values[position], expected):
                self.rewind(values)
                return cause
        for holds, cause in self.last_conditions.values():
            if not holds():
                self.rewind(values)
                return cause
        return values

    def run_late(self, values: list[Any]) -> None:
        _runtime.run_steps(self.late_steps, values)

    def rewind(self, values: list[Any]) -> None:
        """Takes back the draws of a run that is not used."""
        for put, position in self._rewinds.values():
            if values[position] is not None:
                put(values[position])

    def _add(self, value: Any, constant: Any) -> int:
        self.values.append(value)
        self._constants.append(constant)
        return len(self.values) - 1


def _raised_by(function: Callable[..., Any]) -> Callable[..., type | None]:
    def attempt(*operands: Any) -> type | None:
        try:
            function(*operands)
        except _MISTAKES as error:
            return type(error)
        return None

    return attempt


def _behind(positions: Iterable[int], steps: dict[int, Step]) -> set[int]:
    found, pending = set(), list(positions)
    while pending:
        if (position := pending.pop()) not in found:
            found.add(position)
            pending += steps[position][1] if position in steps else ()
    return found


def _are_equal(a: Any, b: Any) -> bool:
    if _runtime.is_same(a, b):
        return True
    if type(a) is not type(b) or type(a) is float:
        return False
    if isinstance(a, (numpy.ndarray, numpy.generic)):
        return bool((a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()))
    return (isinstance(a, Number) or hasattr(a, "__fspath__")) and bool(a == b)
