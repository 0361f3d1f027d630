"""Draws from `random`, from NumPy and from a torch.Generator.

Each call makes them on the host, before the replay, so they are the very numbers of eager.
"""

import functools
import random
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch

from argand.torch import _live
from argand.torch.tracing import Trace
from argand.torch.tracing.control.policy import BODY
from argand.torch.tracing.tensors import tensors_in
from argand.torch.tracing.threads import suspended

from .invoking import map_nested
from .kinds import is_a
from .ledger import Ledger
from .objects import Depth, Objects

Function = Callable[..., Any]

_GENERATORS = (random.Random, numpy.random.RandomState, numpy.random.Generator, torch.Generator)
_SEEDED = (numpy.random.default_rng, numpy.random.RandomState, random.Random)
# Of these, only the shape of the tensor counts.
_FILLS = {"normal_", "uniform_", "random_", "bernoulli_", "exponential_", "cauchy_", "geometric_"}
_FILLS |= {"log_normal_"}
_CHOICES = ("choice", "choices", "sample")
_STATE_METHODS = ("getstate", "setstate", "get_state", "set_state", "spawn", "clone_state")


def generator_of(callee: Any, operands: Sequence[Any]) -> Any:
    """The one whose method is called, if any."""
    if type(callee).__name__ in ("method", "builtin_function_or_method"):
        return callee.__self__ if is_a(callee.__self__, _GENERATORS) else None
    first = operands[0] if operands else None
    if not is_a(first, _GENERATORS):
        return None
    return first if getattr(type(first), getattr(callee, "__name__", ""), None) is callee else None


def makes_generator(callee: Any) -> bool:
    return id(callee) in map(id, _SEEDED)


def _has_objects(population: Any) -> bool:
    """Whether the code must get the very items, and not values like them."""
    return is_a(population, (list, tuple, deque)) and not all(map(_live.is_number, population))


def _state_access(generator: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    if is_a(generator, random.Random):
        return generator.getstate, generator.setstate
    if is_a(generator, numpy.random.Generator):
        bits = generator.bit_generator
        return functools.partial(getattr, bits, "state"), functools.partial(setattr, bits, "state")
    if is_a(generator, numpy.random.RandomState):
        return functools.partial(generator.get_state, legacy=False), generator.set_state
    return generator.get_state, generator.set_state


class Draws:
    def __init__(self, ledger: Ledger, objects: Objects, trace: Trace, is_export: bool) -> None:
        self._values, self._is_in_checkpoint = trace.values, trace.is_in_checkpoint
        # The ids of the generators that the code has made within a checkpoint.
        self._remade: set[int] = set()
        self._ledger, self._objects, self._is_export = ledger, objects, is_export
        self._batch, self._tape = objects.batch, objects.batch.tape
        self._made = self._tape.generators

    def make(self, function: Function, *args: Any, **kwargs: Any) -> Any:
        """A new generator. It is seeded on each call, since its seed may be live."""
        if all(seed is None for seed in (*args, *kwargs.values())):
            raise self._objects.refuse("makes a generator with no seed: make it outside the step")
        if any(is_a(x, _GENERATORS) for x in args):
            return function(*args, **kwargs)
        generator = function(0)
        put = _state_access(generator)[1]
        self._made[id(generator)] = generator
        self._remade.update([id(generator)] if self._is_in_checkpoint() else [])

        def seed(*given: Any, **named: Any) -> None:
            put(_state_access(function(*given, **named))[0]())

        self._step(generator, seed, args, kwargs)
        return generator

    def call(self, generator: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        """Calls a method of the generator."""
        # The graph's own draws do not follow what is done to PyTorch's default generators.
        is_default = any(
            generator is x for x in (torch.default_generator, *torch.cuda.default_generators)
        )
        if name in _STATE_METHODS or is_default or is_a(generator, random.SystemRandom):
            raise self._objects.refuse(f"uses a generator's state with {name}: do so between calls")
        if (
            name == "shuffle"
            and len(args) + len(kwargs) == 1
            and not (args and _live.is_array(args[0]))
        ):
            return self._shuffle(generator, *args, **kwargs)
        if name in _CHOICES and is_a(generator, random.Random) and args and _has_objects(args[0]):
            self._objects.use(args[0], Depth.ELEMENTS)
            chosen = self.call(generator, name, range(len(args[0])), *args[1:], **kwargs)
            return map_nested(lambda i: args[0][_live.pin(i)], chosen)
        position = self._step(generator, getattr(generator, name), args, kwargs)
        return _live.result_at(self._tape, position, "a random draw")

    def tensor(self, function: Function, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Calls a function of PyTorch's that is given `generator=`."""
        generator, tensors = kwargs["generator"], tensors_in((args, kwargs))
        if not tensors:
            requires_grad = kwargs.pop("requires_grad", False)
            drawn = self._input(generator, function, args, kwargs)
            return drawn.clone().requires_grad_(requires_grad)
        if len(tensors) > 1 or not (name in _FILLS or name.endswith("_like")):
            raise self._objects.refuse(
                f"gives {name} a generator and a tensor, whose values are not known before the "
                "step: draw with torch.rand or torch.randn, and compute from that"
            )
        like = args[0]
        form = like.shape, like.stride()
        blank = functools.partial(torch.empty_strided, *form, dtype=like.dtype, device=like.device)
        drawn = self._input(generator, lambda *a, **k: function(blank(), *a, **k), args[1:], kwargs)
        return like.copy_(drawn) if name in _FILLS else drawn.clone()

    def _input(self, generator: Any, function: Function, args: Any, kwargs: Any) -> Any:
        return self._batch.input_at(self._step(generator, function, args, kwargs), "draw")

    def _shuffle(self, generator: Any, x: Any) -> None:
        def order(count: int) -> list[int]:
            generator.shuffle(positions := list(range(count)))
            return positions

        self._objects.use(x, Depth.ELEMENTS)
        position = self._step(generator, order, (len(x),), {})
        old = x.copy()
        are_alike = type(x) is list and {*map(type, x)} in ({int}, {float})
        for i, source in enumerate(_live.result_at(self._tape, position, "a shuffle")):
            x[i] = _live.apply(old.__getitem__, source) if are_alike else old[_live.pin(source)]

    def _step(self, generator: Any, function: Function, args: Any, kwargs: Any) -> int:
        if self._values.is_in_body:
            raise self._objects.refuse(
                f"{BODY} draws on the host, which would not happen on each trip or side: use "
                "torch.rand with no generator, or draw beforehand"
            )
        if self._is_export:
            raise self._objects.refuse(
                "draws on the host, which an export does not have: use torch.rand, or pass the "
                "values in the batch"
            )
        self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS, is_trusted=True)
        get, put = _state_access(generator)
        is_shared = self._ledger.is_outer(generator) or generator is torch.default_generator
        if self._is_in_checkpoint() and torch.is_grad_enabled():
            if is_shared or (id(generator) in self._made and id(generator) not in self._remade):
                raise self._objects.refuse(
                    "eager would draw again as it recomputes this checkpoint: draw outside it"
                )
            self._remade.add(id(generator))
        with suspended():
            if is_shared:
                self._tape.draw_from(generator, get, put)
            elif id(generator) not in self._made:
                # The code has made it, so each call starts it afresh.
                self._made[id(generator)] = generator
                self._tape.step(functools.partial(put, get()), [])
        args, kwargs = _live.with_late_pinned(args, kwargs)
        with suspended():
            return _live.step_on(self._tape, function, args, kwargs)
