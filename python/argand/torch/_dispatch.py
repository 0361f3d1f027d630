"""Chooses the variant that fits a call, and traces a new one if none does."""

import contextlib
import os
import threading
import traceback
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from argand import _runtime
from argand._progress import progress
from argand.torch import _batch
from argand.torch._kernel_calls import warn_of_calls
from argand.torch._patience import Patience
from argand.torch._plan import Differentiation, Plan
from argand.torch._recording import NeedsElements, Recording
from argand.torch._variant import Variant, WrongGuess
from argand.torch.arguments import variables
from argand.torch.tracing.backward import NeedsAllLeaves
from argand.torch.tracing.control.policy import NeedsUnrolling
from argand.torch.tracing.guesses import NeedsGradients, Site
from argand.torch.tracing.kernels.running import HasDrawn
from argand.torch.tracing.long_graphs import free_stages
from argand.torch.tracing.problems import Retrace, TraceError, refusal
from argand.torch.watching.places import Place

# Each variant keeps its code and its program, so the least recently used ones go.
MOST_VARIANTS = 64
# Training and evaluation, each with a last short batch, are nothing to warn of.
QUIET_TRACES = 4
# Each trace can only add to a plan, and few need a second.
_MOST_PLANS = 8
# How many of the latest variants are searched for values that have changed.
_COMPARED = 8

Recorder = Callable[[Sequence[Any], Plan], Recording]


class RecompileWarning(UserWarning):
    """A step keeps being traced again. The message names what changed."""


class Restless(Exception):
    """A function would be traced for ever. The message has the cause."""


class FailedInTrace(Exception):
    """The function has raised its `__cause__` during a trace, which has changed nothing."""


def record(recorder: Recorder, batch: Sequence[Any], plan: Plan | None = None) -> Recording:
    """Traces until a recording has had the plan that it needs."""
    plan = plan or Plan()
    for _ in range(_MOST_PLANS):
        try:
            recording = recorder(batch, plan)
        except NeedsUnrolling:
            plan = replace(plan, unrolls=True)
            continue
        except NeedsElements:
            plan = replace(plan, has_series=False)
            continue
        except NeedsAllLeaves:
            plan = replace(plan, serves_all_leaves=True)
            continue
        except Retrace as reason:
            is_first = plan.differentiation is Differentiation.ARGAND
            is_probe = is_first and isinstance(reason, NeedsGradients)
            way = Differentiation.PROBING if is_probe else Differentiation.ENGINE
            plan = replace(plan, differentiation=way)
            continue
        except Exception as error:
            has_values = not all(isinstance(x, torch.Tensor) for x in _batch.flatten(batch)[1])
            is_final = isinstance(error, TraceError) and not (has_values or plan.variables)
            if plan.plain is None or is_final:
                raise
            # Some code takes only real numbers and strings. Any other mistake comes again.
            plan = replace(plan, plain=None, variables=())
            traceback.clear_frames(error.__traceback__)  # They hold the model, in a cycle.
            continue
        finally:
            free_stages()
        if recording.better_plan == plan:
            return recording
        plan = recording.better_plan
    raise refusal("the function does something else each time that it is traced")


@dataclass
class _Attempt:
    """What one call has learnt from the variants that guessed wrong."""

    failed: list[Variant] = field(default_factory=list)
    answers: dict[Site, torch.Tensor] = field(default_factory=dict)
    cause: str = ""

    def rules_out(self, variant: Variant) -> bool:
        return bool(self.failed) and (variant in self.failed or variant.contradicts(self.answers))


class Dispatcher:
    def __init__(self, recorder: Recorder, warn: bool = True, may_give_up: bool = False) -> None:
        """One that `may_give_up` raises Restless and FailedInTrace, for a caller that can run the
        function in PyTorch."""
        self._recorder, self._warn, self._may_give_up = recorder, warn, may_give_up
        self._variants: dict[_batch.Key, list[Variant]] = {}
        # Those that did not read all of their batch, and so may serve one with another key.
        self._loose: list[Variant] = []
        self._calls = self._traces = 0
        self._patience = Patience()
        # The operators of which it has warned.
        self._called: set[str] = set()
        self._latest: tuple[_batch.Key, Variant] | None = None
        # Those that the first trace takes for variables, before any has been seen to change.
        self.expected_variables: tuple[Place, ...] = ()
        # Calls take turns, as they share their state.
        self._turn = threading.RLock()
        _DISPATCHERS.add(self)

    @property
    def latest(self) -> Variant | None:
        return self._latest and self._latest[1]

    def __call__(self, batch: Sequence[Any]) -> Any:
        if _runtime.is_in_external_call():
            raise RuntimeError("an operator within a compiled step cannot call a compiled function")
        key, leaves = _batch.flatten(batch)
        with self._turn:
            for variant in self._variants.get(key, ()):
                if (values := variant.values_if_ready(leaves)) is not None:
                    break
            else:
                variant, values = self._prepare(batch, key, leaves, _Attempt())
            self._calls += 1
            variant.last_use = self._calls
            self._latest = key, variant
            try:
                return variant.run(values, batch)
            except WrongGuess as error:
                wrong = error
            except HasDrawn:
                return self(batch)
            return self._try_others(batch, variant, wrong)

    def variant_for(self, batch: Sequence[Any]) -> Variant:
        """One whose trace is valid for the batch. It may need compiling and binding."""
        with self._turn:
            variant, values = self._find(batch, *_batch.flatten(batch), _Attempt())
            variant.recording.tape.rewind(values)
            return variant

    def variants(self) -> list[Variant]:
        """The one that was used last comes last."""
        with self._turn:
            everything = [variant for variants in self._variants.values() for variant in variants]
            return sorted(everything, key=lambda variant: variant.last_use)

    def _try_others(self, batch: Sequence[Any], variant: Variant, wrong: WrongGuess) -> Any:
        key, leaves = _batch.flatten(batch)
        attempt = _Attempt()
        for _ in range(MOST_VARIANTS):
            if not wrong.answers and variant.artifact.bytes_communicated:
                # The guess was another rank's.
                attempt.failed[:] = [each for each in self.variants() if each is not variant]
            else:
                attempt.failed.append(variant)
            attempt.answers |= wrong.answers
            (file, line), _ = next(reversed([*dict(variant.recording.guesses), *wrong.answers]))
            attempt.cause = f"a tensor's value changed, and Python needs it at {file}:{line}"
            variant, values = self._prepare(batch, key, leaves, attempt)
            variant.last_use, self._latest = self._calls, (key, variant)
            # The next call most likely takes the same side.
            if variant in (same := self._variants.get(key, [])):
                same.insert(0, same.pop(same.index(variant)))
            try:
                return variant.run(values, batch, wrong.seed)
            except WrongGuess as error:
                wrong = error
            except HasDrawn:
                return self(batch)
        raise Restless(attempt.cause) if self._may_give_up else refusal(attempt.cause)

    def _prepare(
        self, batch: Sequence[Any], key: _batch.Key, leaves: list[Any], attempt: _Attempt
    ) -> tuple[Variant, list[Any]]:
        exact = [(each, leaves) for each in self._variants.get(key, ()) if attempt.failed]
        for variant, own in (*exact, *self._loosely_matching(batch)):
            if (
                not attempt.rules_out(variant)
                and (values := variant.values_if_ready(own)) is not None
            ):
                return variant, values
        variant, values = self._find(batch, key, leaves, attempt)
        with _outside_inference_mode():
            variant.bind()
        warn_of_calls(variant.artifact, self._called)
        return variant, values

    def _loosely_matching(self, batch: Sequence[Any]) -> Iterator[tuple[Variant, list[Any]]]:
        for variant in self._loose:
            leaves: list[Any] = []
            if variant.recording.pattern.match(tuple(batch), leaves):
                yield variant, leaves

    def _find(
        self, batch: Sequence[Any], key: _batch.Key, leaves: list[Any], attempt: _Attempt
    ) -> tuple[Variant, list[Any]]:
        exact = [(variant, leaves) for variant in self._variants.get(key, ())]
        causes: Counter[str] = Counter()
        for variant, own in (*exact, *self._loosely_matching(batch)):
            if attempt.rules_out(variant):
                continue
            if not isinstance(values := variant.recording.values_for(own), str):
                return variant, values
            causes[values] += 1
        self._count_trace(key, attempt.cause or (causes and causes.most_common(1)[0][0]) or "")
        plan = Plan(variables=self._variables(), answers=attempt.answers)
        try:
            with _outside_inference_mode(), progress("tracing"):
                variant = Variant(record(self._recorder, batch, plan))
        except (Exception, SystemExit) as error:
            if self._may_give_up and not isinstance(error, TraceError):
                raise FailedInTrace from error
            raise
        if isinstance(values := variant.recording.tape.run(leaves), str):
            raise refusal(f"while the function was traced, {values}")
        variant.recording.leaves_faults_to_python = self._may_give_up
        self._add(key, variant)
        return variant, values

    def _count_trace(self, key: _batch.Key, cause: str) -> None:
        """An empty cause is a batch of a new form."""
        self._traces += 1
        if self._latest is None:
            return
        described = cause or _batch.describe_change(self._latest[0], key)
        if self._may_give_up:
            if self._patience.is_exhausted(cause, self._calls):
                raise Restless(self._patience.commonest_cause() or described)
            is_worth_a_word = self._patience.has_just_run_low(cause)
        else:
            is_worth_a_word = self._warn and self._traces > QUIET_TRACES
        if is_worth_a_word:
            message = f"Argand keeps recompiling this step, this time because {described}"
            warnings.warn(message, RecompileWarning, stacklevel=6)

    def _variables(self) -> tuple[Place, ...]:
        """Those of the variants so far, and what has changed since the latest ones were traced."""
        recordings = [variant.recording for variant in self.variants()]
        fixed = (pair for recording in recordings[-_COMPARED:] for pair in recording.fixed)
        moved = (place for place, value in fixed if variables.has_moved(value, place.get()))
        known = (recording.variables for recording in recordings)
        return variables.joined(self.expected_variables, *known, moved)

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


@contextlib.contextmanager
def _outside_inference_mode() -> Iterator[None]:
    """Leaving it would also turn gradients on."""
    is_enabled = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_enabled):
        yield


_DISPATCHERS: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


def _free_turns() -> None:
    """The thread whose turn it was does not exist in a child of fork."""
    for dispatcher in _DISPATCHERS:
        dispatcher._turn = threading.RLock()


os.register_at_fork(after_in_child=_free_turns)
