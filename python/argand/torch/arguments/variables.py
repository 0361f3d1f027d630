"""Values outside the batch that change from call to call: a counter, a learning rate, a fresh
sample of points. Each call reads them where they are kept, as further arguments."""

import collections
import copy
import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy
import torch

from argand import _runtime
from argand.torch import _live
from argand.torch.tracing.tensors import DTYPES
from argand.torch.watching.kinds import entries_of
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.places import Change, Contents, Length, Place, Tail

if TYPE_CHECKING:
    from argand.torch.arguments.stand_ins import Arguments

_CONTAINERS = (tuple, list, dict, collections.OrderedDict, collections.defaultdict)
# Limits on a container, whose form each call checks.
_LONGEST, _DEEPEST = 64, 4


def is_number(value: Any) -> bool:
    return issubclass(value.__class__, numbers.Number) and value.__class__ is not bool


def form_of(value: Any, depth: int = 0) -> Any:
    """What a trace assumes of a variable's value. None if it cannot be one."""
    cls = type(value)
    if cls is float or cls is int:
        return cls
    if cls is torch.Tensor:
        is_plain = value.layout == torch.strided and value.dtype in DTYPES and not vars(value)
        return (cls, value.dtype, tuple(value.shape)) if is_plain and value.is_leaf else None
    if cls is numpy.ndarray:
        return None if value.dtype.hasobject else _live.form_of(value)
    if cls in _CONTAINERS and len(value) <= _LONGEST and depth < _DEEPEST:
        # Any other part must stay the same object.
        parts = ((key, form_of(x, depth + 1) or (x,)) for key, x in entries_of(value))
        return cls, getattr(value, "default_factory", None), *parts
    return cls if is_number(value) else None


def has_moved(old: Any, new: Any) -> bool:
    """Whether a trace that took the old value for a variable would hold for the new one."""
    are_numbers = is_number(old) and is_number(new)
    return not _runtime.is_same(old, new) and (are_numbers or form_of(old) == form_of(new))


def is_renewed(change: Change) -> bool:
    """Whether the code read a number or a container, and put another of its kind in its place."""
    old, new = change.old, change.new
    is_alike = (is_number(old) and is_number(new)) or (
        type(old) is type(new) and type(old) in _CONTAINERS
    )
    return change.was_read and is_alike and not isinstance(change.place, (Contents, Tail))


def joined(*groups: Iterable[Place]) -> tuple[Place, ...]:
    unique: dict[tuple[Any, ...], Place] = {}
    for place in (place for group in groups for place in group):
        unique.setdefault(_key(place), place)
    return tuple(unique.values())


class Variables:
    """Those of one trace. In an export, which has no host, each number is state instead."""

    def __init__(self, places: Sequence[Place], arguments: "Arguments", ledger: Ledger) -> None:
        self._arguments, self._tape, self._ledger = arguments, arguments.tape, ledger
        self._lengths = [place for place in places if type(place) is Length]
        others = (place for place in places if type(place) is not Length)
        # The numbers in a list that grows are live as it is.
        logs = {id(place.subject) for place in self._lengths}
        others = (x for x in others if not (id(x.subject) in logs and is_number(x.get())))
        self._taken = [(x, value) for x in others if form_of(value := x.get()) is not None]
        self._containers: list[Any] = []
        self._positions: list[int] = []
        self._is_shared = False
        # The ones that the code has read.
        self.used: tuple[Place, ...] = ()
        # In an export: each with the tensor that holds its number.
        self.state: list[tuple[Place, torch.Tensor]] = []

    def put_stand_ins(self, is_export: bool) -> None:
        self._ledger.growing = {id(place.subject) for place in self._lengths}
        if is_export:
            self._taken = [
                (place, x) for place, x in self._taken if type(x) in (int, float, numpy.float64)
            ]
        for place, value in self._taken:
            if is_export:
                self.state.append((place, tensor := tensor_of(value)))
                item = self._tape.step(torch.Tensor.item, [self._tape.read(tensor, tensor)])
                place.put(_live.Live(self._tape, item, place.label))
                continue
            position = self._tape.step(place.getter(), [])
            cause = f"the type or the shape of '{place.label}' changed"
            self._tape.require_result(type if is_number(value) else form_of, [position], cause)
            place.put(self._stand_in(position, place.label))
        if len(self._positions) > 1:
            cause = "two variables hold the same container"
            self._is_shared = self._tape.require_result(_repeats, self._positions, cause)

    def put_back(self, changes: Iterable[Change]) -> None:
        """After the ledger's undoing. The changes then no longer depend on the old values."""
        for place, value in self._taken:
            place.put(value)
        self.used = (*(x for x, _ in self._taken if self._ledger.forget(x)), *self._lengths)
        keys = {_key(place) for place, _ in self._taken}
        for change in changes:
            change.was_read &= _key(change.place) not in keys

    def has_met_an_original(self) -> bool:
        """Whether the code came by a container in two ways, and so saw two."""
        return self._is_shared or any(map(self._ledger.is_outer, self._containers))

    def _stand_in(self, position: int, label: str, depth: int = 0) -> Any:
        value = self._tape.values[position]
        if form_of(value, depth) is None:
            self._ledger.mark(value, label)
            return value
        if type(value) is torch.Tensor:
            self._arguments.writable.add(position)
            return self._arguments.input_at(position, label)
        if type(value) not in _CONTAINERS:
            return self._arguments.live(position, label)
        parts = {
            key: self._stand_in(
                self._tape.step(operator.itemgetter(key), [position]),
                f"{label}[{key!r}]",
                depth + 1,
            )
            for key, _ in entries_of(value)
        }
        if type(value) is tuple:
            return tuple(parts.values())
        container = copy.copy(value)
        for key, part in parts.items():
            self._ledger.mark(key, f"a key of {label}")
            container[key] = part
        self._containers.append(value)
        self._positions.append(position)
        self._ledger.keep_out(container)
        self._arguments.add_container(container, position, parts)
        return container


def tensor_of(number: Any) -> torch.Tensor:
    dtype = torch.int64 if isinstance(number, numbers.Integral) else torch.float64
    return torch.tensor(number, dtype=dtype, device="cpu")


def _repeats(*values: Any) -> bool:
    return len(set(map(id, values))) < len(values)


def _key(place: Place) -> tuple[Any, ...]:
    return type(place), id(place.subject), place.key
