"""Chooses the variant that fits a call, and traces a new one if none does."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from argand.torch import _batch
from argand.torch._recording import Recording
from argand.torch._variant import Variant

# Each variant keeps an arena, so the least recently used ones go.
MOST_VARIANTS = 64
# Training and evaluation, each with a last short batch, are nothing to warn of.
QUIET_TRACES = 4

# Traces a batch, with the numbers of these types as inputs.
Recorder = Callable[[Sequence[Any], tuple[type, ...]], Recording]


class RecompileWarning(UserWarning):
    """A step keeps being traced again. The message names what changed."""


def record_with_live_numbers(recorder: Recorder, batch: Sequence[Any]) -> Recording:
    """Numbers are inputs unless the function needs their values, as for a size or a branch."""

    def record(live: tuple[type, ...]) -> Recording:
        recording = recorder(batch, live)
        return recorder(batch, live) if recording.is_outdated else recording

    present = {type(leaf) for leaf in _batch.flatten(batch)[1]}
    for live, held_back in (((int, float, complex), {int}), ((float, complex), {float, complex})):
        if present & held_back:
            try:
                return record(live)
            except Exception:
                # Whatever a tensor cannot do for a number; any other mistake comes again below.
                continue
    return record(())


class Dispatcher:
    def __init__(self, recorder: Callable[[Sequence[Any]], Recording], warn: bool = True) -> None:
        self._recorder, self._warn = recorder, warn
        self._variants: dict[_batch.Key, list[Variant]] = {}
        self._calls = self._traces = 0
        self._latest: tuple[_batch.Key, Variant] | None = None
        # Calls take turns, as they share their state.
        self._turn = threading.RLock()

    def __call__(self, batch: Sequence[Any]) -> Any:
        key, leaves = _batch.flatten(batch)
        with self._turn:
            for variant in self._variants.get(key, ()):
                if variant.is_ready(leaves):
                    break
            else:
                variant = self.variant_for(batch)
                with torch.inference_mode(False):
                    variant.bind()
            self._calls += 1
            variant.last_use = self._calls
            self._latest = key, variant
            return variant.run(leaves)

    def variant_for(self, batch: Sequence[Any]) -> Variant:
        """One whose trace is valid for the batch. It may need compiling and binding."""
        key, leaves = _batch.flatten(batch)
        with self._turn:
            for variant in self._variants.get(key, ()):
                if variant.recording.change(leaves) is None:
                    return variant
            self._traces += 1
            if self._warn and self._traces > QUIET_TRACES:
                self._warn_of_trace(key, leaves)
            with torch.inference_mode(False):
                variant = Variant(self._recorder(batch))
            self._make_room()
            variant.last_use = self._calls
            self._variants.setdefault(key, []).insert(0, variant)
            self._latest = key, variant
            return variant

    def _warn_of_trace(self, key: _batch.Key, leaves: list[Any]) -> None:
        if self._latest is None:
            return
        latest_key, latest = self._latest
        if key != latest_key and key in self._variants:
            latest_key, latest = key, self._variants[key][0]
        if key == latest_key:
            cause = latest.recording.change(leaves)
        else:
            cause = _batch.describe_change(latest_key, key)
        message = f"Argand keeps recompiling this step, this time because {cause}"
        warnings.warn(message, RecompileWarning, stacklevel=5)

    def _make_room(self) -> None:
        everything = [(key, v) for key, variants in self._variants.items() for v in variants]
        if len(everything) >= MOST_VARIANTS:
            key, oldest = min(everything, key=lambda pair: pair[1].last_use)
            self._variants[key].remove(oldest)
            if not self._variants[key]:
                del self._variants[key]
