"""Effects that a call could not repeat as eager PyTorch has them."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import torch

from argand._runtime import Extents
from argand.torch import _batch
from argand.torch._held import HeldTensors
from argand.torch.effects.carrying import Carrying, is_counter
from argand.torch.effects.keeping import Keeping
from argand.torch.tracing import Trace
from argand.torch.tracing.problems import Problems, refusal
from argand.torch.tracing.tensors import StandIn
from argand.torch.tracing.threads import suspended
from argand.torch.watching.invoking import map_nested
from argand.torch.watching.kinds import is_a
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.places import Change, Contents, Tail


class OverlapCheck:
    """An input is a value of its own, so no write may pass between it and a held tensor."""

    def __init__(self, held: HeldTensors, read: Sequence[int], written: Collection[int]) -> None:
        self._held, self._bindings = held, -1
        self._groups = (
            (held, tuple(i for i in read if i in written)),
            (held.assigned, tuple(i for i in read if i not in written)),
        )
        self._extents: list[tuple[Extents, tuple[int, ...]]] = []

    def check(self, values: list[Any]) -> None:
        if self._bindings != self._held.bindings:
            self._bindings = self._held.bindings
            self._extents = [
                (Extents(each.tensor for each in group.values() if each.fetch is None), positions)
                for group, positions in self._groups
                if positions
            ]
        for extents, positions in self._extents:
            if extents.overlaps_any(values, positions):
                raise refusal(
                    "a tensor in the batch shares memory with one that the function reads or "
                    "writes by itself, and one of the two is written: pass a clone"
                )


def refuse_kept_history(
    held: HeldTensors, behind_loss: Collection[int], carrying: Carrying, trace: Trace
) -> None:
    """In eager, the next call's gradient would go on into this call."""
    for key in held.keys() & behind_loss:
        carried, memory = carrying.tensors.get(key), trace.values.alias_of(held[key].tensor).memory
        if key in trace.values.with_history or (carried and carried.new.requires_grad):
            trace.problems.add(
                f"'{held[key].name}' keeps its history for the next call, which uses it: "
                "detach the value that it is given",
                carried.line if carried else memory.line,
            )


def refuse_recomputed(
    changes: Sequence[Change], ledger: Ledger, held: HeldTensors, problems: Problems
) -> None:
    """Eager runs a checkpoint twice, which shows in a change that builds on the old value."""
    for change in changes:
        is_append = isinstance(change.place, (Tail, Contents))
        is_update = change.was_read and id(change.old) in held
        if (is_append or is_counter(change) or is_update) and ledger.is_recomputed(change.place):
            problems.add(
                f"eager would change '{change.place.label}' again as it recomputes this "
                "checkpoint: make the change outside it",
                change.line,
            )


def refuse_kept_gradients(
    keeping: Keeping, reached: Sequence[torch.Tensor], problems: Problems
) -> None:
    leaves = set(map(id, reached))
    for key, (tensor, name, _) in keeping.tensors.items():
        if key in leaves or tensor.retains_grad:
            problems.add(
                f"'{name}' is kept, but would get no `.grad`: keep it detached, and take its "
                "gradient with torch.autograd.grad",
                keeping.lines[key],
            )


def refuse_to_export(changes: Sequence[Change], trace: Trace) -> None:
    """An export repeats one call for ever, so that call must leave the next one as it found it."""

    def varies(value: Any) -> bool:
        found: list[Any] = []
        map_nested(found.append, value)
        tensors = [x for x in found if is_a(x, torch.Tensor)]
        return any(trace.values.alias_of(x).memory.varies for x in tensors)

    for change in changes:
        if is_counter(change) or varies(change.new):
            trace.problems.add(
                f"changes '{change.place.label}' after reading it, which an export cannot follow: "
                "keep a number in a buffer, and call the step once to make what is made lazily",
                change.line,
            )


def refuse_arrays_over_written(arrays: Sequence[tuple[Any, str]], trace: Trace) -> None:
    """The host reads an array before the replay, and so would miss a write to its tensor."""
    with suspended():
        written = [x for x, _ in trace.mutated() if type(x) is not StandIn] if arrays else []
        for storage in (x.untyped_storage() for x in written if x.is_cpu):
            for array, label in arrays:
                if 0 <= array.ctypes.data - storage.data_ptr() < storage.nbytes():
                    what = f"reads the array '{label}', whose memory is a tensor's that it changes"
                    trace.problems.add(f"{what}: read the tensor")


class SharedContainerCheck:
    """The code is given copies of the batch's containers. None may be changed in one place and be
    read in another."""

    def __init__(
        self, paths: Sequence[tuple[Any, ...]], outer: Collection[int], is_changed: bool
    ) -> None:
        """`outer` has the ids of the objects that none of them may be."""
        self._paths, self._outer, self._is_changed = paths, frozenset(outer), is_changed

    def __call__(self, batch: Sequence[Any]) -> None:
        ids = [id(functools.reduce(_batch.child_of, path, batch)) for path in self._paths]
        if not self._outer.isdisjoint(ids) or (self._is_changed and len(set(ids)) < len(ids)):
            raise refusal(
                "changes a list, a dict or a record among its arguments that it also reaches in "
                "another way: use just one of the two"
            )
