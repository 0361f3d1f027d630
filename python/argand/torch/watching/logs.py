"""A list or a deque that grows from call to call, and the running figures that are made from it.

Its length, its items and its ends are read on each call. An end is a *series*: one live value for
however many numbers it has then. Only a function that sums a series up can take it whole. After any
other use the function is traced again, with a live value for each number.
"""

import collections
import contextlib
import functools
import math
import operator
import statistics
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from argand.torch import _live
from argand.torch._tape import Tape
from argand.torch.arguments.variables import is_number

from .invoking import UNCHANGED
from .ledger import Ledger

Function = Callable[..., Any]

_OF_NUMPY = "array asarray mean average median std var sum min max percentile quantile"
_OF_NUMPY += " nanmean nanmedian nanstd nansum nanmin nanmax"
_SUMMARIES = {sum, min, max, math.fsum, *(getattr(numpy, name) for name in _OF_NUMPY.split())}
_SUMMARY_IDS = set(map(id, _SUMMARIES))


def is_statistic(function: Any) -> bool:
    is_function = type(function) is types.FunctionType and function.__module__ == "statistics"
    return is_function and function.__qualname__ in statistics.__all__


def _last_numbers(log: Any, count: int | None, cls: type) -> tuple[Any, ...]:
    numbers = tuple(log if count is None else log[-count:])
    if not {cls}.issuperset(map(type, numbers)):
        raise TypeError(f"a log holds more than {cls.__name__} values")
    return numbers


def _joined(most: int | None, key: slice, older: tuple[Any, ...], *added: Any) -> list[Any]:
    return list(collections.deque((*older, *added), most))[key]


def _joined_length(most: int | None, key: slice, added: int, older: Sequence[Any]) -> int:
    return len(range(len(older) + added)[:most][key])


class Logs:
    def __init__(self, ledger: Ledger, tape: Tape, is_export: bool) -> None:
        self._ledger, self._tape, self._is_export = ledger, tape, is_export

    def length(self, log: Any) -> Any:
        if _live.is_series(log):
            return _live.length_of_series(log)
        if (added := self._added_to(log)) is None:
            return UNCHANGED
        length = functools.partial(_joined_length, _most(log), slice(None), len(added))
        return self._result(log, length, f"len({self._ledger.label_of(log)})")

    def read(self, log: Any, key: Any) -> Any:
        """As in `losses[-1]`, `losses[0]` or `losses[-100:]`."""
        if _live.is_series(log) and type(key) is int:
            is_there = -(length := _live.length_of_series(log)) <= key < length
            return _live.of_series(operator.getitem, log, key) if is_there else [][key]
        if (added := self._added_to(log)) is None:
            return UNCHANGED
        if type(key) is int:
            return self._item(log, key, added)
        if type(key) is not slice or type(log) is not list or type(key.start) is not int:
            return UNCHANGED
        stops_from_end = key.stop is None or (type(key.stop) is int and key.stop < 0)
        if key.start >= 0 or key.step is not None or not stops_from_end:
            return UNCHANGED
        if -key.start <= len(added):
            return added[key]
        if (series := self._series(log, key)) is not UNCHANGED:
            return series
        older = operator.itemgetter(slice(key.start + len(added), None))
        if not all(map(is_number, older(log[: len(log) - len(added)]))):
            return UNCHANGED
        return (self._result(log, older, self._ledger.label_of(log)) + added)[key]

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """As in `sum(losses)`, `numpy.mean(losses[-100:])` or `list(window)`."""
        takes_series = id(function) in _SUMMARY_IDS or function is list or is_statistic(function)
        if not (takes_series and args and all(map(_is_fixed, (*args[1:], *kwargs.values())))):
            return UNCHANGED
        if function is list:
            return self._series(args[0], slice(None))
        series = args[0] if _live.is_series(args[0]) else self._series(args[0], slice(None))
        if series is UNCHANGED:
            return UNCHANGED
        return _live.of_series(functools.partial(function, **kwargs), series, *args[1:])

    def _item(self, log: Any, index: int, added: list[Any]) -> Any:
        if -len(added[: _most(log)]) <= index < 0:
            return added[index]
        if _most(log) is not None:
            series = self._series(log, slice(None))
            return series if series is UNCHANGED else self.read(series, index)
        count = len(log) - len(added)
        index += len(added) if index < 0 else 0
        if not (-count <= index < count and is_number(log[index % count])):
            return UNCHANGED
        return self._result(log, operator.itemgetter(index), self._ledger.label_of(log))

    def _series(self, log: Any, key: slice) -> Any:
        """`key` takes all, or counts from the end."""
        tape = self._tape
        if not tape.has_series or tape.is_plain or (added := self._added_to(log)) is None:
            return UNCHANGED
        count = key.start and -key.start
        with self._as_it_was(log):
            numbers = [*(log[-count:] if count else log), *added]
        classes = {x.__class__ for x in numbers}
        if len(classes) != 1 or not is_number(numbers[0]) or any(map(_live.is_mixed, added)):
            return UNCHANGED
        older = self._step(log, functools.partial(_last_numbers, count=count, cls=classes.pop()))
        length = functools.partial(_joined_length, _most(log), key, len(added))
        join = functools.partial(_joined, _most(log), key)
        return _live.series(tape, join, length, older, added, self._ledger.label_of(log))

    def _added_to(self, log: Any) -> list[Any] | None:
        is_log = type(log) in (list, collections.deque) and not self._is_export
        return self._ledger.growth_of(log) if is_log else None

    def _result(self, log: Any, function: Function, label: str) -> Any:
        return _live.result_at(self._tape, self._step(log, function), label)

    def _step(self, log: Any, function: Function) -> int:
        """A function of the log as each call finds it."""
        self._ledger.note_identity(log)
        with self._as_it_was(log):
            return self._tape.step(functools.partial(function, log), [])

    @contextlib.contextmanager
    def _as_it_was(self, log: Any) -> Iterator[None]:
        added = self._added_to(log) or []
        for _ in added[: _most(log)]:
            log.pop()
        if added and _most(log):
            log.clear()  # It may have dropped some.
            log.extend(self._ledger.before(log))
        try:
            yield
        finally:
            log.extend(added)


def _most(log: Any) -> int | None:
    return getattr(log, "maxlen", None)


def _is_fixed(value: Any) -> bool:
    return type(value) in (int, float, bool, str, type, type(None))
