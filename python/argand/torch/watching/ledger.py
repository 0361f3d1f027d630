"""The account of what a trace reads from outer objects, and writes to them.

An object is *outer* if it was there before the call: it is a class, a module or an argument, or was
read from another outer object. Reads become guards. Writes are undone, for each call to repeat.
"""

import collections
import functools
import sys
import types
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from argand import _runtime
from argand._runtime import GuardKind
from argand.torch._guards import ABSENT, Guard, guard
from argand.torch._live import Live
from argand.torch.tracing.problems import user_line
from argand.torch.tracing.tensors import TracedTensor

from .kinds import (
    ATOMS,
    Code,
    Wrapper,
    code_of,
    elements_of,
    entries_of,
    is_a,
    namespace_of,
    native_base,
    proxied,
)
from .places import Attribute, Change, Contents, Item, Length, Place, Tail

# A module's tables, whose entries read as its attributes.
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


@dataclass
class _Outer:
    value: Any
    label: str
    # Whether its keys are the names of attributes or variables.
    is_namespace: bool = False
    # The class whose namespace it is.
    owner: type | None = None
    # The id of each object that it was found in, with its key there.
    homes: set[tuple[int, Any]] = field(default_factory=set)


class _Read(NamedTuple):
    subject: Any
    key: Any
    label: str
    line: tuple[str, int] | None


@dataclass
class _Watched:
    """A container that is written to, or that code which is not followed may have changed."""

    container: Any
    before: Any
    line: tuple[str, int]
    # The line of the last write to each key.
    written: dict[Any, tuple[str, int]] = field(default_factory=dict)
    appended: list[Any] = field(default_factory=list)
    is_read_whole: bool = False

    def line_of(self, key: Any) -> tuple[str, int]:
        return self.written.get(key, self.line)


class Changeable(NamedTuple):
    """All that the code may have written to so far, in order."""

    containers: list[Any]
    attributes: list[Change]
    # What it has put there.
    stored: list[Any]


def _parts_of(value: Any) -> Any:
    """What comes with an object, and can be used with no instruction that reads it."""
    if is_a(value, (tuple, frozenset)):
        return elements_of(value)
    if is_a(value, types.FunctionType):
        parts = [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
        if code_of(value) is not Code.WATCHED:
            cells = value.__closure__ or ()
            parts += [_runtime.observe(GuardKind.ATTRIBUTE, c, "cell_contents") for c in cells]
        return parts
    if is_a(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if is_a(value, Wrapper):
        return [value.plain]
    if is_a(value, property):
        return [value.fget, value.fset]
    if is_a(value, (staticmethod, classmethod, types.MethodType)):
        return [value.__func__, getattr(value, "__self__", None)]
    if is_a(value, (types.BuiltinMethodType, types.MethodWrapperType)):
        return [value.__self__]
    return ()


class Ledger:
    def __init__(self, is_in_checkpoint: Callable[[], bool]) -> None:
        self._is_in_checkpoint = is_in_checkpoint
        # The id of each object that was written to in a checkpoint, with the key; None to append.
        self._recomputed: set[tuple[int, Any]] = set()
        self._outer: dict[int, _Outer] = {}
        self._kept_out: set[int] = set()
        self._changed: set[int] = set()
        # By kind, the id of what was read and the key.
        self._reads: dict[tuple[GuardKind, int, Any], _Read] = {}
        self._watched: dict[int, _Watched] = {}
        self._attributes: dict[tuple[int, str], Change] = {}
        # The ids of the lists whose length changes from call to call.
        self.growing: set[int] = set()
        # Reads that would add nothing if they came again, as in a loop. Each entry keeps alive the
        # objects whose ids its key has. It is emptied when something may be about to change.
        self.settled: dict[Hashable, Any] = {}

    def mark(self, value: Any, label: str, home: tuple[int, Any] | None = None) -> None:
        """Declares the value outer."""
        if type(value) in ATOMS or is_a(value, (TracedTensor, Live)) or value is sys.modules:
            return
        if id(value) in self._kept_out:
            return
        is_new = id(value) not in self._outer
        if is_new:
            self._outer[id(value)] = _Outer(value, label)
        if home is not None:
            self._outer[id(value)].homes.add(home)
        if is_new:
            self.mark(proxied(value), label)
            is_indexed = is_a(value, tuple)
            for i, part in enumerate(_parts_of(value)):
                self.mark(part, f"{label}[{i}]" if is_indexed else label, (id(value), i))

    def note_identity(self, value: Any) -> None:
        """The code has asked which object it is, so no other can take its place in the trace."""
        self._outer[id(value)].homes.add((id(value), "identity"))

    def keep_out(self, stand_in: Any) -> None:
        """It is found in an outer object, but is the trace's own."""
        self._kept_out.add(id(stand_in))

    def mark_namespace(self, table: dict[str, Any], label: str, owner: type | None = None) -> None:
        if id(table) not in self._outer:
            self._outer[id(table)] = _Outer(table, label, is_namespace=True, owner=owner)

    def is_outer(self, value: Any) -> bool:
        return id(value) in self._outer

    def is_untouched(self, value: Any) -> bool:
        """Whether it is outer, and nothing can have changed its elements."""
        return id(value) in self._outer and id(value) not in self._watched

    def label_of(self, value: Any) -> str:
        return self._outer[id(value)].label

    def homes_of(self, value: Any) -> Collection[tuple[int, Any]]:
        return self._outer[id(value)].homes if self.is_outer(value) else ()

    def only_place_of(self, value: Any) -> Place | None:
        """The variable, attribute or dict's item that it was found in, if there is just one."""
        if len(homes := list(self.homes_of(value))) != 1:
            return None
        [(owner, key)] = homes
        if (read := self._reads.get((GuardKind.ATTRIBUTE, owner, key))) is not None:
            return Attribute(read.subject, key, read.label)
        read = self._reads.get((GuardKind.ITEM, owner, key))
        # An index may also have been counted from a list's end.
        return self._item(read.subject, key) if read and is_a(read.subject, dict) else None

    def was_read(self, value: Any) -> bool:
        """Whether anything inside it was."""
        return any(subject == id(value) for _, subject, _ in self._reads)

    def ids_reached(self, only_changed: bool) -> set[int]:
        """Of the outer objects that were looked into, or else of those that were written to."""
        tables = set(self._changed)
        if not only_changed:
            tables |= {subject for _, subject, _ in self._reads}
        owners = (x.value for x in self._outer.values() if not is_a(x.value, type))
        return tables | {id(x) for x in owners if id(namespace_of(x)) in tables}

    def was_written(self, container: Any) -> bool:
        watched = self._watched.get(id(container))
        return watched is not None and not _are_same(watched.before, elements_of(container))

    def changeable(self) -> Changeable:
        attributes = list(self._attributes.values())
        stored = [change.place.get() for change in attributes]
        for watched in self._watched.values():
            old = {id(x) for _, x in entries_of(watched.before)}
            stored += [x for _, x in entries_of(elements_of(watched.container)) if id(x) not in old]
        return Changeable([x.container for x in self._watched.values()], attributes, stored)

    def line_of(self, container: Any) -> tuple[str, int]:
        """Where it became changeable."""
        return self._watched[id(container)].line

    def read_item(self, container: Any, key: Any) -> None:
        if watched := self._watched.get(id(container)):
            if watched.appended:
                self.read_contents(container)
            if watched.is_read_whole or _index(container, key) in watched.written:
                return
        if (GuardKind.ITEM, id(container), key) not in self._reads:
            self.read(GuardKind.ITEM, container, key, self._label_item(container, key))
            self._found(container, key, _runtime.observe(GuardKind.ITEM, container, key))

    def read_presence(self, table: Any, key: Any) -> None:
        watched = self._watched.get(id(table))
        if not (watched and key in watched.written):
            self.read(GuardKind.PRESENCE, table, key, self._label_item(table, key))

    def read_size(self, container: Any, only_emptiness: bool = False) -> None:
        label = self.label_of(container)
        if only_emptiness and self.growth_of(container):
            self.note_identity(container)
        elif id(container) in self._watched and not self._keeps_its_size(container):
            self.read_contents(container)
        elif only_emptiness:
            self.read(GuardKind.EMPTINESS, container, None, label)
        else:
            self.read(GuardKind.LENGTH, container, None, f"len({label})")

    def read_contents(self, container: Any) -> None:
        """Code that is given a container may change it too."""
        watched = self._watch(container)
        if watched.is_read_whole:
            return
        watched.is_read_whole, label = True, self.label_of(container)
        self.read(GuardKind.CONTENTS, container, None, label)
        if is_a(container, collections.OrderedDict) and len(watched.before) > 1:
            order = functools.partial(_order_of, container)
            self.read_result(order, container, "order", f"the order of {label}")
        for key, element in entries_of(watched.before):
            if type(element) not in ATOMS:
                self._found(container, key, element)
            if type(key) not in ATOMS:
                self.mark(key, f"a key of {label}")

    def read_attribute(self, subject: Any, name: str, label: str) -> None:
        if (id(subject), name) not in self._attributes:
            self.read(GuardKind.ATTRIBUTE, subject, name, label)
            value = _runtime.observe(GuardKind.ATTRIBUTE, subject, name)
            self.mark(value, label, (id(subject), name))

    def read_result(self, function: Callable[[], Any], about: Any, key: Any, label: str) -> None:
        if (GuardKind.RESULT, id(about), key) not in self._reads:
            self._reads[GuardKind.RESULT, id(about), key] = _Read(
                function, None, label, user_line()
            )

    def read(self, kind: GuardKind, subject: Any, key: Any, label: str) -> None:
        if (kind, id(subject), key) not in self._reads:
            self._reads[kind, id(subject), key] = _Read(subject, key, label, user_line())

    def write_item(self, container: Any, key: Any) -> None:
        """Comes before the write, as do the next two."""
        if is_a(container, list) and id(container) not in self._watched:
            self.read_size(container)
        watched, key = self._watch(container), _index(container, key)
        self._note_checkpoint(container, key)
        if watched.appended:
            self.read_contents(container)
        watched.written[key] = user_line()

    def write_attribute(self, subject: Any, name: str, label: str) -> None:
        self._note_checkpoint(subject, name)
        if (id(subject), name) not in self._attributes:
            place = Attribute(subject, name, label)
            was_read = (GuardKind.ATTRIBUTE, id(subject), name) in self._reads
            change = Change(place, place.get(), ABSENT, was_read, user_line())
            self._attributes[id(subject), name] = change

    def append(self, container: Any, elements: list[Any]) -> None:
        watched = self._watch(container)
        self._note_checkpoint(container, None)
        watched.appended += elements
        if watched.written:
            self.read_contents(container)

    def growth_of(self, container: Any) -> list[Any] | None:
        """What has been appended, if the list is known to grow and has changed in no other way."""
        if (watched := self._watched.get(id(container))) is None:
            may_grow = id(container) in self.growing or type(container) is collections.deque
            return [] if may_grow and self.is_outer(container) else None
        is_only_appended = watched.appended and not (watched.is_read_whole or watched.written)
        return list(watched.appended) if is_only_appended else None

    def before(self, container: Any) -> Any:
        """Its elements before the first write."""
        return self._watched[id(container)].before

    def is_recomputed(self, place: Place) -> bool:
        """Whether it was written in a checkpoint, which eager's backward pass runs again."""
        return (id(place.subject), place.key) in self._recomputed

    def undo(self) -> list[Change]:
        changes = list(self._attributes.values())
        for change in changes:
            change.new = change.place.get()
            change.place.put(change.old)
        for watched in self._watched.values():
            changes += self._undo_in(watched)
        self._changed = {id(change.place.subject) for change in changes}
        real = []
        for change in changes:
            place = change.place
            if not _runtime.is_same(change.old, change.new):
                real.append(change)
            elif isinstance(place, (Item, Attribute)):
                # It was set back, as by eval() and train(). A guard spares each call the effect.
                kind = GuardKind.ITEM if isinstance(place, Item) else GuardKind.ATTRIBUTE
                self.read(kind, place.subject, place.key, place.label)
        return real

    def forget(self, place: Place) -> bool:
        """Leaves it to the caller to guard the value. Gives whether it was read."""
        if isinstance(place, Contents):
            self.forget_all_of(place.subject)
            return True
        self._split_contents(place.subject)
        kind = GuardKind.ITEM if isinstance(place, Item) else GuardKind.ATTRIBUTE
        keys = _spellings(place.subject, place.key)
        return any([self._reads.pop((kind, id(place.subject), key), None) for key in keys])

    def places_read(self) -> Iterator[Place]:
        for (kind, _, _), (subject, key, label, _) in self._reads.items():
            if type(subject) is list:
                yield Length(subject, None, label)
            if kind is GuardKind.ITEM:
                yield self._item(subject, key)
            elif kind is GuardKind.ATTRIBUTE and self._is_settable(subject, key):
                yield Attribute(subject, key, label)
            elif kind is GuardKind.CONTENTS and is_a(subject, (dict, list)):
                yield from (self._item(subject, key) for key, _ in entries_of(elements_of(subject)))

    def outer_objects(self, classes: Any) -> list[tuple[str, Any]]:
        return [(x.label, x.value) for x in self._outer.values() if is_a(x.value, classes)]

    def forget_attribute(self, subject: Any, name: str) -> None:
        self._reads.pop((GuardKind.ATTRIBUTE, id(subject), name), None)

    def forget_all_of(self, subject: Any) -> None:
        self._reads = {key: read for key, read in self._reads.items() if key[1] != id(subject)}

    def guards(self) -> list[Guard]:
        """After the undoing."""
        return [
            guard(kind, *read)
            for (kind, subject, key), read in self._reads.items()
            if not (kind is GuardKind.PRESENCE and (GuardKind.ITEM, subject, key) in self._reads)
        ]

    def _keeps_its_size(self, container: Any) -> bool:
        """Whether the writes so far have only replaced items. That is then guarded."""
        watched = self._watched[id(container)]
        if watched.appended or watched.is_read_whole or not is_a(container, dict):
            return False
        if not all(
            key in watched.before and key in dict.keys(container) for key in watched.written
        ):
            return False
        for key in watched.written:
            self.read(GuardKind.PRESENCE, container, key, self._label_item(container, key))
        return True

    def _item(self, container: Any, key: Any) -> Item:
        return Item(
            container, key, self._label_item(container, key), self._outer[id(container)].owner
        )

    def _is_settable(self, subject: Any, name: str) -> bool:
        """Whether any value may be put there: in a cell, or in a slot of a class in Python."""
        is_slot = is_a(getattr(type(subject), name, None), types.MemberDescriptorType)
        return type(subject) is types.CellType or (is_slot and native_base(type(subject)) is None)

    def _split_contents(self, container: Any) -> None:
        """Guards the keys, and each item by itself."""
        if (read := self._reads.pop((GuardKind.CONTENTS, id(container), None), None)) is None:
            return
        keys = functools.partial(_keys_of, container)
        self._reads[GuardKind.RESULT, id(container), "keys"] = read._replace(subject=keys)
        for key, _ in entries_of(elements_of(container)):
            item = _Read(container, key, self._label_item(container, key), read.line)
            self._reads[GuardKind.ITEM, id(container), key] = item

    def _note_checkpoint(self, subject: Any, key: Any) -> None:
        if self._is_in_checkpoint():
            self._recomputed.add((id(subject), key))

    def _watch(self, container: Any) -> _Watched:
        if id(container) not in self._watched:
            self.settled.clear()
            self._watched[id(container)] = _Watched(container, elements_of(container), user_line())
        return self._watched[id(container)]

    def _undo_in(self, watched: _Watched) -> list[Change]:
        container, before = watched.container, watched.before
        whole = Contents(container, None, self.label_of(container))
        if watched.is_read_whole or watched.appended:
            now = whole.get()
            if _are_same(before, now) and watched.is_read_whole:
                return []
            whole.put(before)
            is_indexed = is_a(container, (dict, list))
            if (
                watched.is_read_whole
                and is_indexed
                and _runtime.is_same(*map(_keys_of, (before, now)))
            ):
                pairs = ((key, old, now[key]) for key, old in entries_of(before))
                changed = (each for each in pairs if not _runtime.is_same(*each[1:]))
                return [
                    Change(self._item(container, key), old, new, True, watched.line_of(key))
                    for key, old, new in changed
                ]
            if watched.is_read_whole:
                return [Change(whole, before, now, True, watched.line)]
            tail = Tail(container, None, whole.label)
            return [Change(tail, [], watched.appended, False, watched.line)]
        changes = []
        for key, line in watched.written.items():
            place, old = self._item(container, key), _runtime.observe(GuardKind.ITEM, before, key)
            keys = _spellings(container, key)
            was_read = any((GuardKind.ITEM, id(container), k) in self._reads for k in keys)
            changes.append(Change(place, old, place.get(), was_read, line))
            place.put(old)
        return changes

    def _found(self, container: Any, key: Any, value: Any) -> None:
        if type(key) is str and key in _MODULE_TABLES and is_a(value, dict):
            self.mark_namespace(value, self.label_of(container))
        self.mark(value, self._label_item(container, key), (id(container), _index(container, key)))

    def _label_item(self, container: Any, key: Any) -> str:
        outer = self._outer[id(container)]
        if outer.is_namespace:
            return f"{outer.label}.{key}".removeprefix(".")
        is_plain = type(key) in ATOMS or (type(key) is tuple and {*map(type, key)} <= ATOMS)
        if is_a(key, torch.Tensor) and self.is_outer(key):
            return f"{outer.label}[{self.label_of(key)}]"
        cls = key if is_a(key, type) else type(key)
        return f"{outer.label}[{repr(key) if is_plain else cls.__name__}]"


def _index(container: Any, key: Any) -> Any:
    return key + list.__len__(container) if is_a(container, list) and key < 0 else key


def _spellings(container: Any, key: Any) -> list[Any]:
    return [key, key - list.__len__(container)] if is_a(container, list) else [key]


def _keys_of(container: Any) -> Any:
    return list.__len__(container) if is_a(container, list) else tuple(dict.keys(container))


def _order_of(table: Any) -> tuple[int, ...]:
    return tuple(map(id, collections.OrderedDict.keys(table)))


def _are_same(a: Any, b: Any) -> bool:
    def flat(elements: Any) -> tuple[Any, ...]:
        return tuple(elements.items() if isinstance(elements, dict) else elements)

    return _runtime.is_same(flat(a), flat(b))
