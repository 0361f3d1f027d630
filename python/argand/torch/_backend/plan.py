"""Cuts a graph into segments for Argand, and the units between them that PyTorch runs.

Code after the graph may use its results in any way: write to one through a view, differentiate one
by another, or call `backward` on each in turn. So a segment returns only new tensors that share no
memory, writes to no earlier tensor that has a history, and holds only units that lead to
the same results.

    u = 2 * x; e = u[:1]; y = e.sin(); return u, e, y

becomes a segment for u, PyTorch's own view for e, and a segment for y.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .segment import Segment
from .tape import Slot, Values, filled
from .units import Analysis, Unit

# Stands for the memories of all the inputs, if some of those overlap.
_INPUTS = -1


class Plan:
    def __init__(self, analysis: Analysis, inputs_overlap: bool) -> None:
        cutter = _Cutter(analysis, inputs_overlap)
        self._result = analysis.result
        self.written_inputs = cutter.written_inputs
        self._parts: list[tuple[Callable[[Values], None], set[Slot]]] = []
        needed = set(analysis.outputs)
        for units in reversed(cutter.parts):
            reads, makes = _reads(units), {slot for unit in units for slot in unit.makes}
            # The last to get a history is the one that the user sees, and is best a first result.
            results = sorted(makes & needed, key=lambda s: (s not in analysis.differentiable, -s))
            is_eager = units[0] in cutter.eager
            run = units[0].run if is_eager else _compiled(units, sorted(reads - makes), results)
            self._parts.insert(0, (run, (reads - makes) - needed))
            needed |= reads

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        values: Values = dict(enumerate(tensors))  # type: ignore[arg-type]
        for run, finished in self._parts:
            run(values)
            for slot in finished:
                del values[slot]
        return filled(self._result, values.__getitem__)


def _compiled(
    units: list[Unit], operands: list[Slot], results: list[Slot]
) -> Callable[[Values], None]:
    def function(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        values = dict(zip(operands, tensors, strict=True))
        for unit in units:
            unit.run(values)
        return [values[slot] for slot in results]

    segment = Segment(function)

    def run(values: Values) -> None:
        values.update(zip(results, segment([values[slot] for slot in operands]), strict=True))

    return run


def _reads(units: Sequence[Unit]) -> set[Slot]:
    return {slot for unit in units for slot in unit.reads}


class _Cutter:
    def __init__(self, analysis: Analysis, inputs_overlap: bool) -> None:
        shared = set(analysis.input_memories if inputs_overlap else ())

        def merged(memory: int) -> int:
            return _INPUTS if memory in shared else memory

        units = analysis.units
        self._outputs = analysis.outputs
        self._memories = {slot: merged(memory) for slot, memory in analysis.memories.items()}
        # A write to one input may give another a history, which the analysis has not seen.
        self._writes = {
            unit: {merged(m): recorded or inputs_overlap for m, recorded in unit.writes.items()}
            for unit in units
        }
        written = {memory for unit in units for memory in unit.writes}
        self.written_inputs = [i for i, m in enumerate(analysis.input_memories) if m in written]

        inputs = set(map(merged, analysis.input_memories))
        self.eager = {
            unit
            for unit in units
            if unit.is_eager or any(self._writes[unit].get(memory) for memory in inputs)
        }
        self._ends = self._find_ends(units, analysis.outputs & analysis.differentiable)
        order = self._ordered(units)
        self.parts = self._cut(order)
        while misfits := self._misfits():
            self.eager |= misfits
            self.parts = self._cut(order)

    def _find_ends(self, units: list[Unit], outputs: set[Slot]) -> dict[Unit, int]:
        """For each unit, a bit for each result and each eager unit that must come after it."""
        ends: dict[Unit, int] = {}
        # Those of the later units that read a slot, that use a memory, and that write to one.
        of_readers: dict[Slot, int] = defaultdict(int)
        of_users: dict[int, int] = defaultdict(int)
        of_writers: dict[int, int] = defaultdict(int)
        for number, slot in enumerate(outputs):
            of_readers[slot] = 1 << number
            of_users[self._memories[slot]] |= 1 << number
        for number, unit in enumerate(reversed(units), len(outputs)):
            used = {self._memories[slot] for slot in unit.reads if slot in self._memories}
            own = 1 << number if unit in self.eager else 0
            for slot in unit.makes:
                own |= of_readers[slot]
            for memory in used:
                own |= of_writers[memory]
            for memory in self._writes[unit]:
                own |= of_users[memory]
            for slot in unit.reads:
                of_readers[slot] |= own
            for memory in used:
                of_users[memory] |= own
            for memory in self._writes[unit]:
                of_writers[memory] |= own
            ends[unit] = own
        return ends

    def _ordered(self, units: list[Unit]) -> list[Unit]:
        """Puts units with the same ends together. What must come first has those ends and more."""
        stretch, keys = 0, {}
        for unit in units:
            stretch += unit.is_barrier
            keys[unit] = stretch, -self._ends[unit].bit_count(), -self._ends[unit]
            stretch += unit.is_barrier
        return sorted(units, key=keys.__getitem__)

    def _cut(self, order: list[Unit]) -> list[list[Unit]]:
        parts: list[list[Unit]] = [[]]
        ends = 0
        for unit in order:
            own = self._ends[unit] if unit.is_differentiable else 0
            if unit in self.eager:
                parts += [[unit], []]
                ends = 0
            elif own and ends and own != ends:
                parts.append([unit])
                ends = own
            else:
                parts[-1].append(unit)
                ends = ends or own
        return [part for part in parts if part]

    def _misfits(self) -> set[Unit]:
        """The units that the present cuts leave no place for in a segment."""
        misfits, needed = set(), set(self._outputs)
        for units in reversed(self.parts):
            reads = _reads(units)
            if units[0] not in self.eager:
                operands = reads.difference(*(unit.makes for unit in units))
                given = Counter(self._memories[slot] for slot in operands)
                for unit in units:
                    if self._returns_alias(unit, needed) or any(
                        given[memory] > (0 if recorded else 1)
                        for memory, recorded in self._writes[unit].items()
                    ):
                        misfits.add(unit)
            needed |= reads
        return misfits

    def _returns_alias(self, unit: Unit, needed: set[Slot]) -> bool:
        returned = [self._memories[slot] for slot in unit.makes if slot in needed]
        return len(set(returned) - {self._memories[slot] for slot in unit.reads}) < len(returned)
