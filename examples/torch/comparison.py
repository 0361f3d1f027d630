"""Trains two copies of a model on the same batches: one in eager PyTorch, one with Argand."""

import copy
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

import argand.torch

TOLERANCE = 1e-3


def _timed(step: Callable[..., torch.Tensor], batch: Sequence[Any]) -> tuple[float, float]:
    start = time.perf_counter()
    loss = step(*batch).item()
    return loss, 1000 * (time.perf_counter() - start)


def compare(
    model: torch.nn.Module,
    make_optimizer: Callable[[Any], torch.optim.Optimizer],
    loss_fn: Callable[..., torch.Tensor],
    batches: Sequence[Sequence[Any]],
) -> None:
    """Prints each step's losses and times, and exits with an error if the losses disagree."""
    eager_model = copy.deepcopy(model)
    eager_optimizer = make_optimizer(eager_model.parameters())

    def eager_step(*batch: Any) -> torch.Tensor:
        eager_optimizer.zero_grad()
        loss = loss_fn(eager_model, *batch)
        loss.backward()
        eager_optimizer.step()
        return loss

    start = time.perf_counter()
    step = argand.torch.compile_step(model, make_optimizer(model.parameters()), loss_fn, batches[0])
    print(f"Compiled in {time.perf_counter() - start:.1f} s")

    print("step  PyTorch loss   Argand loss  PyTorch ms   Argand ms")
    for number, batch in enumerate(batches, start=1):
        expected, eager_ms = _timed(eager_step, batch)
        loss, ms = _timed(step, batch)
        print(f"{number:4}{expected:14.6f}{loss:14.6f}{eager_ms:12.1f}{ms:12.1f}", flush=True)
        if not (math.isfinite(loss) and math.isclose(loss, expected, rel_tol=TOLERANCE)):
            sys.exit(f"The losses differ by more than a relative {TOLERANCE}")
