"""Values that each call reads and then replaces."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from argand import _runtime
from argand._runtime import GuardKind
from argand.torch._guards import Guard, guard
from argand.torch.arguments.variables import is_number
from argand.torch.watching.kinds import elements_of, entries_of, is_a, native_base
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.places import Change, Contents, Place, Tail

Fetch = Callable[[], Any]
Test = Callable[[Any], bool]


@dataclass
class Carried:
    """A tensor that each call reads and then replaces, as a hidden state is."""

    old: torch.Tensor
    new: torch.Tensor
    # Gives the one that is there now.
    fetch: Fetch
    line: tuple[str, int]


def _description(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.device, tensor.requires_grad


def _elements(value: Any) -> Any:
    return value if isinstance(value, dict) else dict(entries_of(value))


def _is_replaced(place: Place, changes: Sequence[Change]) -> bool:
    beside = (change.place for change in changes if change.place.subject is place.subject)
    return any(isinstance(each, Contents) or each.is_at(place) for each in beside)


def _are_other_lists(fetches: list[Fetch], others: set[int]) -> bool:
    """Whether each gives a list of its own, which the trace has not met in another way."""
    ids = {id(now) for fetch in fetches if type(now := fetch()) is list}
    return len(ids) == len(fetches) and ids.isdisjoint(others)


def is_counter(change: Change) -> bool:
    """Whether the code read a number, and put another in its place."""
    are_numbers = is_number(change.old) and is_number(change.new)
    return change.was_read and are_numbers and not isinstance(change.place, Contents)


class Carrying:
    """Lets a trace serve the calls after its own, though each replaces what it has read."""

    def __init__(self, ledger: Ledger, changes: Sequence[Change]) -> None:
        self._ledger = ledger
        self._changed = {id(change.place.subject) for change in changes}
        self.tensors: dict[int, Carried] = {}
        # For the id of each object that will have been replaced, what gives its successor.
        self.fetches: dict[int, Fetch] = {}
        self.guards: list[Guard] = []
        # Those after which the trace no longer holds.
        self.unsteady = [c for c in changes if c.was_read and not self._carry(c)]
        self._follow_logs(changes)

    def _follow_logs(self, changes: Sequence[Change]) -> None:
        """A list that is only appended to may give way to another, as each epoch's losses do."""
        ledger, places = self._ledger, []
        for log in (change.place.subject for change in changes if type(change.place) is Tail):
            place = ledger.only_place_of(log)
            if place is None or type(log) is not list or ledger.was_read(log):
                continue
            if id(place.subject) not in self.fetches and not _is_replaced(place, changes):
                ledger.forget(place)
                self.fetches[id(log)] = place.getter()
                places.append(place)
        if places:
            others = {id(x) for _, x in ledger.outer_objects(list)} - self.fetches.keys()
            are_lists = functools.partial(_are_other_lists, [x.getter() for x in places], others)
            self.guards.append(guard(GuardKind.RESULT, are_lists, None, places[0].label))

    def _carry(self, change: Change) -> bool:
        found: list[tuple[Any, Any, Fetch]] = []
        place, is_copy = change.place, isinstance(change.place, Contents)
        if (test := self._test_for(change.old, change.new, place.get, found, is_copy)) is None:
            return False
        self._ledger.forget(place)
        self.guards.append(guard(GuardKind.RESULT, lambda: test(place.get()), None, place.label))
        for old, new, fetch in found:
            self.fetches[id(old)] = fetch
            self._ledger.forget_all_of(old)
            if is_a(old, torch.Tensor):
                self._ledger.forget_all_of(vars(old))
                self.tensors[id(old)] = Carried(old, new, fetch, change.line)
        return True

    def _test_for(
        self, old: Any, new: Any, fetch: Fetch, found: list[Any], is_copy: bool = False
    ) -> Test | None:
        """Whether a later value can take `old`'s place in the trace. None if not even `new` can."""
        if not is_copy:
            if _runtime.is_same(old, new):
                return functools.partial(_runtime.is_same, old)
            # With two names, it would be one value in the trace and two afterwards.
            if len(self._ledger.homes_of(old)) != 1 or id(old) in self._changed:
                return None
            found.append((old, new, fetch))
        cls = type(old)
        if is_a(old, torch.Tensor):
            is_alike = is_a(new, torch.Tensor) and (old.dtype, old.shape) == (new.dtype, new.shape)
            if not is_alike or old.requires_grad or vars(old):
                return None
            expected = _description(old)
            return lambda now: type(now) is cls and _description(now) == expected and not vars(now)
        if type(new) is not cls:
            return None
        if not is_a(old, (tuple, list, dict)):
            is_unused = native_base(cls) is None and not self._ledger.was_read(old)
            return (lambda now: type(now) is cls) if is_unused else None
        olds, news, tests = _elements(elements_of(old)), _elements(elements_of(new)), []
        if list(olds) != list(news):
            return None
        for key in olds:
            part = functools.partial(lambda key: fetch()[key], key)
            if not self._ledger.homes_of(olds[key]):
                self._ledger.mark(olds[key], "", (id(old), key))
            if (test := self._test_for(olds[key], news[key], part, found)) is None:
                return None
            tests.append(test)
        keys = list(olds)

        def test_all(now: Any) -> bool:
            if type(now) is not cls or list(parts := _elements(elements_of(now))) != keys:
                return False
            return all(test(part) for test, part in zip(tests, parts.values(), strict=True))

        return test_all
