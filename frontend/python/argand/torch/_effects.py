"""Repeats, after each replay, what the traced code did to the objects that outlive it."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from argand import _graph, _runtime
from argand._runtime import GuardKind
from argand.torch import _batch
from argand.torch._arguments import Arguments
from argand.torch._guards import ABSENT, Guard, guard
from argand.torch._live import Live
from argand.torch._templates import InBatch, Made, Node, OnTape, Output, Path, Replay, Same
from argand.torch._templates import Templates, builder
from argand.torch.tracing import Trace
from argand.torch.tracing.problems import refusal
from argand.torch.tracing.tensors import is_computed, with_bits_of
from argand.torch.watching.calls import Deferred
from argand.torch.watching.kinds import ATOMS, entries_of, is_a, native_base
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.places import Change, Contents, Place
from argand.torch.watching.pytorch_calls import map_nested

Effect = Callable[[Replay], None]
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


def is_counter(change: Change) -> bool:
    """Whether the code read a number, and put another in its place."""
    are_numbers = {type(change.old), change.new.__class__} <= {int, float, complex}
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
        olds, news, tests = _elements(old), _elements(new), []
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
            if type(now) is not cls or list(parts := _elements(now)) != keys:
                return False
            return all(test(part) for test, part in zip(tests, parts.values(), strict=True))

        return test_all


def _view_like(view: torch.Tensor, root: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
    """The part of `memory` that `view` is of `root`. Those two are on the meta device."""
    if memory.stride() != root.stride():
        memory = memory.new_empty_strided(root.shape, root.stride()).copy_(memory)
    moved = (memory.storage_offset() - root.storage_offset()) * root.element_size()
    offset = view.storage_offset() + moved // view.element_size()
    result = torch.empty(0, dtype=view.dtype, device=memory.device)
    result.set_(memory.untyped_storage(), offset, view.shape, view.stride())
    return with_bits_of(view, result)  # type: ignore[no-any-return]


class Keeping:
    """Makes the templates of what the code has stored or shown."""

    def __init__(
        self,
        trace: Trace,
        arguments: Arguments,
        ledger: Ledger,
        fetches: Mapping[int, Fetch],
        output: Callable[[str, _graph.Tensor], Output],
    ) -> None:
        self._trace, self._arguments, self._ledger = trace, arguments, ledger
        self._fetches, self._output = fetches, output
        # The computed tensors, each with its name and a node that is still to be filled in.
        self.tensors: dict[int, tuple[torch.Tensor, str, Made]] = {}
        self._actions: list[tuple[Callable[..., Any], Any, Any]] = []
        self._made: dict[int, Any] = {}
        self.outputs: dict[int, Output] = {}
        # Where each was stored.
        self.lines: dict[int, tuple[str, int] | None] = {}
        self._line: tuple[str, int] | None = None

    def assign(self, change: Change) -> None:
        self._line = change.line
        self._add(change.place.put, (change.new,), {}, change.place.label)

    def show(self, call: Deferred) -> None:
        self._add(call.function, call.args, call.kwargs, "shown")

    def change_batch(self) -> None:
        """For the lists and dicts that the code was given, and changed."""
        for known in self._arguments.containers.values():
            now = _batch.children_of(known.value) or {}
            before = known.children
            if list(now) != list(before) or any(now[key] is not before[key] for key in now):
                self._arguments.note_use(known.value)
                new = now if isinstance(known.value, Mapping) else list(now.values())
                self._add(_refill, (known.value, new), {}, "batch")

    def flip_requires_grad(self, tensor: torch.Tensor) -> None:
        self._add(torch.Tensor.requires_grad_, (tensor, not tensor.requires_grad), {}, "")

    def effect(self) -> Effect | None:
        self._fill_in_tensors()
        actions = [
            (function, builder(args), builder(named)) for function, args, named in self._actions
        ]

        def repeat(replay: Replay) -> None:
            # All are built first, since some are what the others replace.
            calls = [(function, args(replay), named(replay)) for function, args, named in actions]
            for function, args, named in calls:
                function(*args, **named)

        return repeat if actions else None

    def _add(self, function: Callable[..., Any], args: Any, named: Any, label: str) -> None:
        templates = Templates(self._of_tensor, self._of_outer, self._made)
        self._actions.append((function, *templates.of((tuple(args), named), (label,))))

    def _of_outer(self, value: Any) -> Node | None:
        if (known := self._arguments.containers.get(id(value))) is not None:
            return InBatch(known.path)
        if id(value) in self._fetches:
            return Made(self._fetches[id(value)], ())
        if is_a(value, torch.nn.Module) and not self._ledger.is_outer(value):
            if any(True for _ in value.parameters()):
                raise refusal(
                    "makes a module and keeps it: run the model once beforehand", self._line
                )
        return Same(value) if self._ledger.is_outer(value) else None

    def _of_tensor(self, tensor: torch.Tensor, path: Path) -> Any:
        if (position := self._arguments.positions.get(id(tensor))) is not None:
            self._arguments.note_use(tensor)
            return OnTape(position)
        if not is_computed(tensor):
            return self._of_outer(tensor) or Same(tensor)
        name = ".".join(map(str, path))
        if isinstance(tensor, torch.nn.Parameter):
            raise refusal(
                f"makes the parameter '{name}': run the model once beforehand", self._line
            )
        self.lines.setdefault(id(tensor), self._line)
        return self.tensors.setdefault(id(tensor), (tensor, name, Made(_first, ())))[2]

    def _fill_in_tensors(self) -> None:
        """Those that share memory in eager, with each other or with older ones, do here too."""
        values = self._trace.values
        aliases = {key: values.alias_of(kept[0]) for key, kept in self.tensors.items()}
        counts, roots = Counter(alias.memory for alias in aliases.values()), {}
        for key, (_, name, node) in self.tensors.items():
            alias, owner = aliases[key], aliases[key].memory.owner
            root = alias.root()
            position = self._arguments.positions.get(id(owner))
            if position is not None and self._arguments.leaves[position].dtype != root.meta.dtype:
                owner = None
            if owner is not None:
                values.sees_strides = True
                roots.setdefault(alias.memory, self._of_tensor(owner, ()))
            elif counts[alias.memory] > 1 and alias.memory not in roots:
                roots[alias.memory] = self._output(name, values.stopped(root.read()))
                if not root.meta.is_contiguous():
                    relay = functools.partial(_view_like, root.meta, root.meta)
                    roots[alias.memory] = Made(relay, [roots[alias.memory]])
            if alias.memory in roots:
                node.make = functools.partial(_view_like, alias.meta, root.meta)
                node.parts = [roots[alias.memory]]
            else:
                self.outputs[key] = self._output(name, values.stopped(alias.read()))
                node.parts = [self.outputs[key]]


def _first(value: Any) -> Any:
    return value


def _refill(container: Any, elements: Any) -> None:
    container.clear()
    (container.update if isinstance(elements, dict) else container.extend)(elements)


def refuse_to_export(changes: Sequence[Change], trace: Trace) -> None:
    """An export repeats one call for ever, so that call must leave the next one as it found it."""

    def varies(value: Any) -> bool:
        found: list[Any] = []
        map_nested(found.append, value)
        tensors = [x for x in found if is_a(x, torch.Tensor)]
        return any(trace.values.alias_of(x).memory.varies for x in tensors)

    for change in changes:
        if is_counter(change) or varies(change.new):
            raise refusal(
                f"changes '{change.place.label}' after reading it, which an export cannot follow: "
                "keep a number in a buffer, and call the step once to make what is made lazily",
                change.line,
            )
