"""Items that live values choose, which need no new trace."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy
import torch

from argand.torch import _live
from argand.torch._guards import ABSENT
from argand.torch.arguments.variables import is_number
from argand.torch.tracing import Trace
from argand.torch.tracing.aliases import Memory
from argand.torch.tracing.tensors import tensors_in
from argand.torch.tracing.threads import suspended

from .invoking import UNCHANGED, map_nested
from .kinds import CONTAINERS, elements_of, is_a
from .ledger import Ledger
from .logs import Logs
from .objects import Depth, Objects
from .tables import Tables

_INTEGERS = (int, numpy.int64, numpy.int32)
_BASIC = (*_INTEGERS, type(None), type(...))


def _parts(key: Any) -> list[Any]:
    if type(key) is slice:
        return [key.start, key.stop, key.step]
    return [part for each in key for part in _parts(each)] if type(key) is tuple else [key]


def _with_parts(key: Any, parts: Any) -> Any:
    if type(key) is slice:
        return slice(next(parts), next(parts), next(parts))
    return tuple([_with_parts(each, parts) for each in key]) if type(key) is tuple else next(parts)


def _is_live(key: Any) -> bool:
    parts = _parts(key)
    return any(map(_live.is_data, parts)) and not any(map(_live.is_late, parts))


def _are_live_integers(values: Sequence[Any]) -> bool:
    return all(x.__class__ in _INTEGERS for x in values) and _is_live(tuple(values))


def _as_indices(*indices: int) -> torch.Tensor:
    return torch.tensor(indices, device="cpu")


def _rolled(length: int, shift: int) -> torch.Tensor:
    return torch.arange(length, device="cpu").roll(shift)


def _positions(length: int, key: Any) -> torch.Tensor:
    chosen = range(length)[key]
    chosen = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
    return torch.arange(len(chosen), device="cpu") * chosen.step + chosen.start


def _positions_in_graph(length: int, key: Any, device: torch.device) -> torch.Tensor | None:
    """Only their count is guessed, and that they lie within the axis."""
    start, stop, step = _parts(key) if type(key) is slice else (key, key + 1, None)
    if not (_live.is_late(start) and step is None and stop is not None):
        return None
    if not 0 <= start <= stop <= length:
        return None
    offsets = torch.arange(_live.pin(stop - start) if type(key) is slice else 1, device=device)
    return offsets + _live.as_tensor(start, [offsets])


def _store(form: Any, array: Any, value: Any, *parts: Any) -> None:
    array[_with_parts(form, iter(parts))] = value


def _read_only(item: Any) -> Any:
    """If it is a view, whose writes would reach the user's array on the wrong calls."""
    if type(item) is numpy.ndarray and not item.flags.owndata:
        item.flags.writeable = False
    return item


def pinned(key: Any) -> Any:
    parts = _parts(key)
    is_plain = not any(type(part) is _live.Live for part in parts)
    return key if is_plain else _with_parts(key, map(_live.pin, parts))


class Indexing:
    def __init__(
        self,
        ledger: Ledger,
        objects: Objects,
        trace: Trace,
        tables: Tables,
        logs: Logs,
        is_export: bool,
    ) -> None:
        self._tables, self._logs, self._guesses = tables, logs, trace.guesses
        self._ledger, self._objects, self._values = ledger, objects, trace.values
        self._tape, self._is_export = objects.batch.tape, is_export
        # The memories of copies that stand for views, and of their bases, with their writes then.
        self._unwritten: list[tuple[Memory, int]] = []

    def read(self, container: Any, key: Any) -> Any:
        if self._is_export:
            return UNCHANGED
        if self._tables.has_live_key(container, key):
            return UNCHANGED if (item := self._tables.read(container, key)) is ABSENT else item
        if _live.is_data(container) and not is_a(key, torch.Tensor):
            self._objects.use(key, Depth.NESTED_ELEMENTS)
            return self._on_tape(operator.getitem, container, key)
        if is_a(container, torch.Tensor) and type(key) is list and _are_live_integers(key):
            return container[self._input(_as_indices, *key)]
        if is_a(container, torch.Tensor) and self._is_moving(key):
            return self._view_at(container, key)
        if not _is_live(key):
            return self._logs.read(container, key)
        if is_a(container, torch.Tensor):
            return self._read_tensor(container, key)
        if type(container) is numpy.ndarray and self._ledger.is_outer(container):
            # Each call reads it where it lies.
            self._objects.protect(container, self._ledger.label_of(container))
            return self._on_tape(lambda _, key: _read_only(container[key]), None, key)
        if type(container) in (list, tuple) and all(
            type(x) is not _live.Live and is_number(x) for x in container
        ):
            self._objects.use(container, Depth.ELEMENTS)
            return self._on_tape(
                functools.partial(lambda t, _, key: t[key], container[:]), None, key
            )
        return (
            self._on_tape(operator.getitem, container, key)
            if type(container) is numpy.ndarray
            else UNCHANGED
        )

    def write(self, container: Any, key: Any, value: Any) -> bool:
        """Gives whether it has done so."""
        if not self._is_export and self._tables.has_live_key(container, key):
            self._tables.write(container, key, value)
            return True
        is_outer_array = type(container) is numpy.ndarray and self._ledger.is_outer(container)
        if is_outer_array and _live.is_data(value) and not self._is_export:
            what = "reads an array after storing a value in it, which comes after the replay"
            self._objects.forbid(container, f"{what}: use the value")
            self._objects.use(key, Depth.NESTED_ELEMENTS)
            self._tables.defer(
                functools.partial(_store, _with_parts(key, iter([None] * len(_parts(key))))),
                container,
                value.copy() if value.__class__ is numpy.ndarray else value,
                *_parts(key),
            )
            return True
        if _live.is_data(container):
            self._objects.use((key, value), Depth.NESTED_ELEMENTS)
            self._on_tape(operator.setitem, container, key, value)
            return True
        found = self._chosen(container, key) if is_a(container, torch.Tensor) else None
        if found is None:
            return False
        view, axis, positions, is_item = found
        part = view.detach().index_select(axis, positions)
        (part.squeeze(axis) if is_item else part)[...] = _live.as_tensor(value, [container])
        view.index_copy_(axis, positions, part)
        return True

    def contains(self, container: Any, key: Any) -> Any:
        if not self._is_export and self._tables.has_live_key(container, key):
            return self._tables.contains(container, key)
        if not (_is_live(key) and _live.is_number(key)):
            return UNCHANGED
        if type(container) is range:
            return _live.apply(container.__contains__, key)
        if not is_a(container, (*CONTAINERS, tuple, frozenset)):
            return UNCHANGED
        elements = list(elements_of(container))
        if not all(type(x) is not _live.Live and is_number(x) for x in elements):
            return UNCHANGED
        self._objects.use(container, Depth.ELEMENTS)
        return _live.apply(frozenset(elements).__contains__, key)

    def roll(self, input: torch.Tensor, shifts: Any, dims: Any = None) -> Any:
        shifts, axes = ([*x] if is_a(x, (tuple, list)) else [x] for x in (shifts, dims))
        is_plain = input.dim() and len(shifts) == len(axes) and not self._is_export
        if not (is_plain and _are_live_integers(shifts)):
            return UNCHANGED
        result = input.flatten() if dims is None else input
        for shift, axis in zip(shifts, [0] if dims is None else map(_live.pin, axes), strict=True):
            positions = self._input(_rolled, result.shape[axis], shift)
            result = result.index_select(axis, positions.to(input.device))
        return result.view(input.shape)

    def grid(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """As in `torch.linspace(0, t, 100)`. Each call makes it on the host."""
        operands = (*args, *kwargs.values())
        floats = [x for x in operands if _live.is_data(x) and issubclass(x.__class__, float)]
        if self._is_export or not _is_live(tuple(floats)) or tensors_in(operands):
            return UNCHANGED
        given = map_nested(
            lambda x: x if any(x is y for y in floats) else _live.pin(x), (args, kwargs)
        )
        args, kwargs = map_nested(lambda x: 1.0 if type(x) is _live.Live else x, given)
        like = function(*args, **kwargs)
        options = {"dtype": like.dtype, "device": "cpu", "requires_grad": False}
        with suspended():
            position = _live.step_on(self._tape, function, given[0], given[1] | options)
        grid = self._objects.batch.input_at(position, "grid")
        return grid.to(like.device, copy=True).requires_grad_(like.requires_grad)

    def needs_plain_values(self) -> bool:
        """At the end: whether the code could tell that its indices and keys were live."""
        is_written = any(memory.writes != writes for memory, writes in self._unwritten)
        return is_written or self._tables.were_mixed()

    def _on_tape(self, function: Any, container: Any, key: Any, *more: Any) -> Any:
        count, form = len(parts := _parts(key)), _with_parts(key, iter([None] * len(_parts(key))))

        def call(container: Any, *operands: Any) -> Any:
            return function(container, _with_parts(form, iter(operands)), *operands[count:])

        return _live.call(call, (container, *parts, *more), {})

    def _read_tensor(self, tensor: torch.Tensor, key: Any) -> Any:
        keys = key if type(key) is tuple else (key,)
        if all(_live.is_array(x) and x.dtype.kind == "i" for x in _parts(key) if _live.is_open(x)):
            return tensor[
                tuple([self._input(torch.tensor, x) if _live.is_open(x) else x for x in keys])
            ]
        return self._view_at(tensor, key)

    def _view_at(self, tensor: torch.Tensor, key: Any) -> Any:
        if (found := self._chosen(tensor, key)) is None:
            return UNCHANGED
        view, axis, positions, is_item = found
        part = view.index_select(axis, positions)
        memories = [self._values.alias_of(x).memory for x in (view, part)]
        memories[1].stands_for_view = memories[0].owner is not None
        self._unwritten += [(memory, memory.writes) for memory in memories]
        return part.squeeze(axis) if is_item else part

    def _chosen(self, tensor: torch.Tensor, key: Any) -> tuple[Any, int, Any, bool] | None:
        """For a key with one live integer or slice: the view that the rest of it selects, an axis
        of that, the positions along it, and whether the axis goes."""
        keys = list(key) if type(key) is tuple else [key]
        live = [i for i, each in enumerate(keys) if any(map(_live.is_data, _parts(each)))]
        is_basic = all(x.__class__ in _BASIC for x in _parts(key))
        if len(live) != 1 or not is_basic or self._is_export:
            return None
        if not (_is_live(key) or self._is_moving(key)):
            return None
        chosen, keys[live[0]] = keys[live[0]], slice(None)
        view, before, after = tensor[tuple(keys)], keys[: live[0]], keys[live[0] + 1 :]
        if any(x is ... for x in before):
            axis = view.dim() - 1 - sum(not is_number(x) for x in after)
        else:
            axis = sum(not is_number(x) for x in before)
        form, length = _with_parts(chosen, iter([None] * 3)), view.shape[axis]
        if _is_live(chosen):
            positions = self._input(
                lambda *p: _positions(length, _with_parts(form, iter(p))), *_parts(chosen)
            )
        elif (positions := _positions_in_graph(length, chosen, tensor.device)) is None:
            return None
        return view, axis, positions.to(tensor.device), type(chosen) is not slice

    def _is_moving(self, key: Any) -> bool:
        """Whether it comes from a tensor's value, as a queue's pointer does, and some such value
        has changed. Until then a guess serves better, since it gives a plain view."""
        return bool(self._guesses.answers) and any(map(_live.is_late, _parts(key)))

    def _input(self, function: Any, *operands: Any) -> torch.Tensor:
        with suspended():
            position = _live.step_on(self._tape, function, operands, {})
        return self._objects.batch.input_at(position, "index")
