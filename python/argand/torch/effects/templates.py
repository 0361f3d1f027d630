"""Builds, after each replay, the objects that the traced code made.

A template is an object with a Node in the place of each part that differs from call to call.
"""

import copy
import functools
import gc
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from argand.torch import _batch, _live
from argand.torch._live import Live
from argand.torch.tracing import TracedTensor
from argand.torch.tracing.problems import refusal
from argand.torch.tracing.recovery import Unknown
from argand.torch.watching.kinds import ATOMS, is_a

# The keys and attributes on the way to a part.
Path = tuple[Any, ...]


class Replay:
    """One call: its outputs, the values on its tape, and its arguments."""

    __slots__ = ("outputs", "values", "batch", "made")

    def __init__(self, outputs: list[torch.Tensor], values: list[Any], batch: Any) -> None:
        self.outputs, self.values, self.batch = outputs, values, batch
        self.made: dict[int, Any] = {}


Builder = Callable[[Replay], Any]


class Node:
    def builder(self) -> Builder:
        raise NotImplementedError


@dataclass(frozen=True)
class Output(Node):
    position: int

    def builder(self) -> Builder:
        position = self.position
        return lambda replay: replay.outputs[position]


@dataclass(frozen=True)
class OnTape(Node):
    position: int

    def builder(self) -> Builder:
        position = self.position
        return lambda replay: replay.values[position]


@dataclass(frozen=True)
class InBatch(Node):
    path: Path

    def builder(self) -> Builder:
        return lambda replay: functools.reduce(_batch.child_of, self.path, replay.batch)


@dataclass(frozen=True, eq=False)
class Same(Node):
    value: Any

    def builder(self) -> Builder:
        return lambda replay: self.value


@dataclass(eq=False)
class Made(Node):
    """A function of other templates. All who refer to it in one call get the same object."""

    make: Callable[..., Any]
    parts: Sequence[Any]

    def builder(self) -> Builder:
        key, make, parts = id(self), self.make, [builder(part) for part in self.parts]

        def build(replay: Replay) -> Any:
            if key not in replay.made:
                replay.made[key] = make(*[part(replay) for part in parts])
            return replay.made[key]

        # Keeps the id from going to another.
        build.node = self  # type: ignore[attr-defined]
        return build


def builder(template: Any) -> Builder:
    if isinstance(template, Node):
        return template.builder()
    if type(template) in (tuple, list):
        kind, parts = type(template), [builder(part) for part in template]
        return lambda replay: kind([part(replay) for part in parts])
    if type(template) is dict:
        entries = [(builder(key), builder(part)) for key, part in template.items()]
        return lambda replay: {key(replay): part(replay) for key, part in entries}
    return lambda replay: template


def _itself(value: Any) -> Any:
    return value


def _as_array(tensor: torch.Tensor) -> Any:
    return tensor.numpy(force=True)


def _reconstruct(*parts: Any) -> Any:
    return vars(copy)["_reconstruct"](None, None, *parts)


class _CannotCopy(Exception):
    pass


class Templates:
    """Makes templates. An object that it meets twice is built once."""

    def __init__(
        self,
        for_tensor: Callable[[torch.Tensor, Path], Any],
        for_outer: Callable[[Any], Node | None],
        made: dict[int, tuple[Any, Node | None]],
    ) -> None:
        """`for_outer` gives None for an object that the traced code made. `made` gathers those."""
        self._for_tensor, self._for_outer = for_tensor, for_outer
        self._made = made

    def of(self, value: Any, path: Path = (), is_shared: bool = True) -> Any:
        """Containers that are not `is_shared` stay plain, which is quicker to build."""
        if type(value) in ATOMS or type(value) is Unknown:
            return value
        if type(value) is Live:
            if (tensor := _live.viewed_by(value)) is not None:
                return Made(_as_array, [self._for_tensor(tensor, path)])
            return OnTape(_live.wanted_at(value))
        if is_a(value, torch.Tensor):
            return self._for_tensor(value, path)
        if (outer := self._for_outer(value)) is not None:
            return outer
        if is_a(value, (type, types.ModuleType)):
            return Same(value)
        if type(value) is tuple or (type(value) in (list, dict) and not is_shared):
            return self._of_container(value, path, is_shared)
        if id(value) not in self._made:
            self._made[id(value)] = value, None
            self._made[id(value)] = value, self._of_object(value, path)
        if (node := self._made[id(value)][1]) is None:
            raise _CannotCopy
        return node

    def _of_container(self, value: Any, path: Path, is_shared: bool) -> Any:
        if type(value) is dict:
            keys = [self.of(_live.pin(key), path) for key in value]
            parts = [self.of(x, (*path, _live.pin(key)), is_shared) for key, x in value.items()]
            return dict(zip(keys, parts, strict=True))
        return type(value)(self.of(x, path, is_shared) for x in value)

    def _of_object(self, value: Any, path: Path) -> Node:
        if type(value) in (list, dict):
            return Made(_itself, [self._of_container(value, path, is_shared=True)])
        # As `copy` and `pickle` take an object apart.
        try:
            reduced = value.__reduce_ex__(4)
        except TypeError:
            reduced = None
        if isinstance(reduced, tuple):
            make, args, state, elements, items, *_ = (*reduced, None, None, None)
            parts = [Same(make), self.of(args, path)]
            try:
                parts += [self.of(state, path), self.of(list(elements or ()) or None, path)]
                items = self._of_container(dict(items or ()), path, is_shared=True)
                return Made(_reconstruct, [*parts, list(items.items()) or None])
            except _CannotCopy:
                pass
        if self._holds_traced(value):
            raise refusal(
                f"a compiled function cannot hand back tensors inside a {type(value).__name__}; "
                "use a tuple, a list or a dict"
            )
        return Same(value)

    def _holds_traced(self, value: Any) -> bool:
        pending, seen = [value], set()
        while pending:
            value = pending.pop()
            if is_a(value, (TracedTensor, Live)):
                return True
            is_outer = is_a(value, (type, types.ModuleType)) or self._for_outer(value) is not None
            if id(value) not in seen and not is_outer:
                seen.add(id(value))
                is_function = is_a(value, types.FunctionType)
                pending += (
                    [value.__closure__, value.__defaults__]
                    if is_function
                    else gc.get_referents(value)
                )
        return False
