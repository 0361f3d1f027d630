"""Chooses the variant that fits a call, and traces a new one if none does."""

import os
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from argand._progress import progress
from argand.torch import _batch
from argand.torch._recording import Recording
from argand.torch._variant import Variant
from argand.torch.arguments.stand_ins import Plan
from argand.torch.tracing.problems import refusal

# Each variant keeps its code and its program, so the least recently used ones go.
MOST_VARIANTS = 64
# Training and evaluation, each with a last short batch, are nothing to warn of.
QUIET_TRACES = 4
# Each trace can only add to a plan, and few need a second.
_MOST_PLANS = 8

Recorder = Callable[[Sequence[Any], Plan], Recording]


class RecompileWarning(UserWarning):
    """A step keeps being traced again. The message names what changed."""


def record(recorder: Recorder, batch: Sequence[Any]) -> Recording:
    """Traces until a recording has had the plan that it needs."""
    plan = Plan()
    has_values = not all(isinstance(leaf, torch.Tensor) for leaf in _batch.flatten(batch)[1])
    for _ in range(_MOST_PLANS):
        try:
            recording = recorder(batch, plan)
        except Exception as error:
            if plan.plain is None or not (has_values or plan.counters):
                raise
            # Some code takes only real numbers and strings. Any other mistake comes again.
            plan = Plan(plain=None, groups=plan.groups)
            traceback.clear_frames(error.__traceback__)  # They hold the model, in a cycle.
            continue
        if recording.better_plan == plan:
            return recording
        plan = recording.better_plan
    raise refusal("the function does something else each time that it is traced")


class Dispatcher:
    def __init__(self, recorder: Recorder, warn: bool = True) -> None:
        self._recorder, self._warn = recorder, warn
        self._variants: dict[_batch.Key, list[Variant]] = {}
        # Those that did not read all of their batch, and so may serve one with another key.
        self._loose: list[Variant] = []
        self._calls = self._traces = 0
        self._latest: tuple[_batch.Key, Variant] | None = None
        # Calls take turns, as they share their state.
        self._turn = threading.RLock()
        _DISPATCHERS.add(self)

    def __call__(self, batch: Sequence[Any]) -> Any:
        key, leaves = _batch.flatten(batch)
        with self._turn:
            for variant in self._variants.get(key, ()):
                if (values := variant.values_if_ready(leaves)) is not None:
                    break
            else:
                variant, values = self._prepare(batch, key, leaves)
            self._calls += 1
            variant.last_use = self._calls
            self._latest = key, variant
            return variant.run(values, batch)

    def variant_for(self, batch: Sequence[Any]) -> Variant:
        """One whose trace is valid for the batch. It may need compiling and binding."""
        with self._turn:
            return self._find(batch, *_batch.flatten(batch))[0]

    def variants(self) -> list[Variant]:
        """The one that was used last comes last."""
        with self._turn:
            everything = [variant for variants in self._variants.values() for variant in variants]
            return sorted(everything, key=lambda variant: variant.last_use)

    def _prepare(
        self, batch: Sequence[Any], key: _batch.Key, leaves: list[Any]
    ) -> tuple[Variant, list[Any]]:
        for variant, own in self._loosely_matching(batch):
            if (values := variant.values_if_ready(own)) is not None:
                return variant, values
        variant, values = self._find(batch, key, leaves)
        with torch.inference_mode(False):
            variant.bind()
        return variant, values

    def _loosely_matching(self, batch: Sequence[Any]) -> Iterator[tuple[Variant, list[Any]]]:
        for variant in self._loose:
            leaves: list[Any] = []
            if variant.recording.pattern.match(tuple(batch), leaves):
                yield variant, leaves

    def _find(
        self, batch: Sequence[Any], key: _batch.Key, leaves: list[Any]
    ) -> tuple[Variant, list[Any]]:
        exact = [(variant, leaves) for variant in self._variants.get(key, ())]
        causes = []
        for variant, own in (*exact, *self._loosely_matching(batch)):
            if not isinstance(values := variant.recording.values_for(own), str):
                return variant, values
            causes.append(values)
        self._traces += 1
        if self._warn and self._traces > QUIET_TRACES and self._latest is not None:
            cause = causes[0] if causes else _batch.describe_change(self._latest[0], key)
            message = f"Argand keeps recompiling this step, this time because {cause}"
            warnings.warn(message, RecompileWarning, stacklevel=5)
        with torch.inference_mode(False), progress("tracing"):
            variant = Variant(record(self._recorder, batch))
        if isinstance(values := variant.recording.tape.run(leaves), str):
            raise refusal(f"while the function was traced, {values}")
        self._add(key, variant)
        return variant, values

    def _add(self, key: _batch.Key, variant: Variant) -> None:
        if len(everything := self.variants()) >= MOST_VARIANTS:
            kept = {
                k: [v for v in vs if v is not everything[0]] for k, vs in self._variants.items()
            }
            self._variants = {k: variants for k, variants in kept.items() if variants}
            self._loose = [each for each in self._loose if each is not everything[0]]
        variant.last_use = self._calls
        self._variants.setdefault(key, []).insert(0, variant)
        if variant.recording.pattern.is_loose():
            self._loose.insert(0, variant)
        self._latest = key, variant


_DISPATCHERS: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


def _free_turns() -> None:
    """The thread whose turn it was does not exist in a child of fork."""
    for dispatcher in _DISPATCHERS:
        dispatcher._turn = threading.RLock()


os.register_at_fork(after_in_child=_free_turns)
