"""Trains the samples of `torch.nn`'s modules with `compile_step`, beside eager PyTorch.

`python -m opinfo.steps [NAME...]` does so for every sample in double precision, and also compares
each one's results, gradients and buffers in all four dtypes, as those of an operator.
"""

import copy
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from argand.torch import compile_step
from argand.torch.tracing import TraceError
from argand.torch.tracing.tensors import map_tensors, tensors_in

from .check import Outcome, check_samples, describe
from .modules import MODULES, module_samples
from .samples import DTYPES, Sample

DOUBLES = (torch.float64, torch.complex128)
_SAMPLES_PER_PROGRAM = 24


class _Model(nn.Module):  # type: ignore[misc]
    """The samples' modules side by side. A zero that is added to an input takes its gradient."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(copy.deepcopy(sample.op.module) for sample in samples)
        self.comparable = [sample.comparable for sample in samples]
        inputs = tensors_in([(sample.args[1:], sample.kwargs) for sample in samples])
        self.shifted = [x.requires_grad for x in inputs]
        self.zeros = nn.ParameterList(torch.zeros_like(x) for x in inputs if x.requires_grad)
        self.scale = nn.Parameter(torch.ones((), dtype=torch.float64))


def _loss(model: _Model, calls: Any) -> tuple[Tensor, list[Tensor]]:
    shifted, zeros = iter(model.shifted), iter(model.zeros)
    calls = map_tensors(lambda x: x + next(zeros) if next(shifted) else x, calls)
    results = []
    for part, comparable, (args, kwargs) in zip(model.parts, model.comparable, calls, strict=True):
        found = tensors_in(part(*args, **kwargs))
        results += found if comparable else []
    loss = model.scale
    for y in results:
        weights = torch.arange(y.numel(), dtype=torch.float64).add(1).sin().view(y.shape)
        loss = loss + (y * weights * (1 + 2j) if y.is_complex() else y * weights).real.sum()
    return loss, results


def _gradients(model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    sums = {name: optimizer.state[p].get("momentum_buffer") for name, p in model.named_parameters()}
    zeros = {name: torch.zeros_like(p) for name, p in model.named_parameters()}
    return zeros | {name: total for name, total in sums.items() if total is not None}


def _train(samples: Sequence[Sample]) -> None:
    """At the rate 0 the inputs stay valid, and the momentum sums the gradients."""
    ours, eager = _Model(samples), _Model(samples)
    optimizers = [torch.optim.SGD(m.parameters(), lr=0, momentum=0.5) for m in (ours, eager)]
    calls = map_tensors(Tensor.detach, [(sample.args[1:], sample.kwargs) for sample in samples])
    step = compile_step(ours, optimizers[0], _loss, (calls,))
    for _ in range(2):
        optimizers[1].zero_grad()
        expected = _loss(eager, calls)
        expected[0].backward()
        optimizers[1].step()
        torch.testing.assert_close(step(calls), expected, equal_nan=True)
    torch.testing.assert_close(*map(_gradients, (ours, eager), optimizers), equal_nan=True)
    for our_part, eager_part, sample in zip(ours.parts, eager.parts, samples, strict=True):
        if sample.comparable:
            torch.testing.assert_close(our_part.state_dict(), eager_part.state_dict())


def check_steps(samples: Sequence[Sample], outcome: Outcome) -> None:
    """They share a step, since compiling is what takes the time, unless that one fails."""
    try:
        _train(samples)
        outcome.passed += len(samples)
    except Exception as error:
        if len(samples) > 1:
            failures = len(outcome.wrong) + len(outcome.refused)
            check_steps(samples[: len(samples) // 2], outcome)
            check_steps(samples[len(samples) // 2 :], outcome)
            if len(outcome.wrong) + len(outcome.refused) == failures:
                outcome.wrong.append(f"fails only with several samples in one step: {error}")
        elif isinstance(error, TraceError):
            outcome.refused.append(describe(samples[0], error))
        else:
            outcome.wrong.append(describe(samples[0], error))


def main() -> int:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    totals: dict[str, Counter[str]] = {"check_steps": Counter(), "check_samples": Counter()}
    for name in sys.argv[1:] or MODULES:
        for check, dtypes in ((check_steps, DOUBLES), (check_samples, (*DTYPES,))):
            samples, outcome = list(module_samples(name, 0, dtypes)), Outcome(name)
            for start in range(0, len(samples), _SAMPLES_PER_PROGRAM):
                check(samples[start : start + _SAMPLES_PER_PROGRAM], outcome)
            counts = Counter(
                right=outcome.passed, refused=len(outcome.refused), wrong=len(outcome.wrong)
            )
            totals[check.__name__] += counts
            reasons = [*outcome.refused[:1], *outcome.wrong]
            print(f"{name}, {check.__name__}: {dict(+counts)}", *reasons, sep="\n  ", flush=True)
    print(*(f"{name}: {dict(counts)}" for name, counts in totals.items()), sep="\n")
    return any(counts["wrong"] for counts in totals.values())


if __name__ == "__main__":
    sys.exit(main())
