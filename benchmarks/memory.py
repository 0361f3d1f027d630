#!/usr/bin/env python3
"""Compares each step's arena with eager PyTorch's peak tensor memory
(see docs/reference/memory.md).

Fails if an arena is the larger, or if ten times the batch needs more than ten times the arena.
"""

import argparse
import dataclasses
import importlib
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import argand.torch

sys.path.append(str(Path(__file__).parent / "workloads"))
workloads = importlib.import_module("torch_models")

SCALE = 10


class FourierLayer3d(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        shape = (width, width, modes, modes, modes)
        self.corners = nn.ParameterList(
            torch.randn(shape, dtype=torch.complex64) / width for _ in range(4)
        )
        self.skip = nn.Conv3d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.fft.rfftn(x, dim=(-3, -2, -1))
        mixed = torch.zeros_like(spectrum)
        low, high = slice(self.modes), slice(-self.modes, None)
        for weight, ends in zip(
            self.corners, itertools.product((low, high), repeat=2), strict=True
        ):
            corner = (..., *ends, low)
            mixed[corner] = torch.einsum("bixyz,ioxyz->boxyz", spectrum[corner], weight)
        return F.gelu(torch.fft.irfftn(mixed, s=x.shape[-3:]) + self.skip(x))


def fno3d() -> Any:
    """A 3-D Fourier neural operator on a 64³ grid."""
    layers = [FourierLayer3d(12, 8) for _ in range(4)]
    model = nn.Sequential(nn.Conv3d(4, 12, 1), *layers, nn.Conv3d(12, 1, 1))
    batch = torch.randn(1, 4, 64, 64, 64), torch.randn(1, 1, 64, 64, 64)
    return workloads.with_adam(model, workloads.regression_loss, *batch)


def rollout() -> Any:
    """A 2-D Fourier operator that advances its own prediction 20 times, each in a checkpoint."""

    def loss_fn(model: nn.Module, state: Tensor, truth: Tensor) -> Tensor:
        errors = []
        for expected in truth.unbind(1):
            state = state + 0.1 * checkpoint(model, state, use_reentrant=False)
            errors.append(F.mse_loss(state, expected))
        return torch.stack(errors).mean()

    layers = [workloads.FourierLayer(16, 8) for _ in range(2)]
    model = nn.Sequential(nn.Conv2d(2, 16, 1), *layers, nn.Conv2d(16, 2, 1))
    batch = torch.randn(4, 2, 64, 64), torch.randn(4, 20, 2, 64, 64)
    return workloads.with_adam(model, loss_fn, *batch)


CASES: dict[str, Callable[[], Any]] = {**workloads.WORKLOADS, "fno3d": fno3d, "rollout": rollout}
CASES["darcy"] = importlib.import_module("field_models").darcy


def eager_peak(case: Any) -> int:
    """The most bytes that a step has allocated and not yet freed, by PyTorch's profiler."""

    def step() -> None:
        case.loss_fn(case.model, *case.batch).backward()
        case.optimizer.step()
        case.optimizer.zero_grad()

    step()  # Makes the optimizer's state, which does not count.
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events)))


def arena_bytes(case: Any, target: str) -> int:
    step = argand.torch.compile_step(case.model, case.optimizer, case.loss_fn, case.batch)
    return step.report(target).arena_bytes


def with_larger_batch(case: Any) -> Any | None:
    """None for the hologram, whose inputs have no axis of examples."""
    if isinstance(case.model, workloads.Hologram):
        return None
    return dataclasses.replace(case, batch=tuple(torch.cat([x] * SCALE) for x in case.batch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}; choose from {list(CASES)}")

    print(f"| Step | Arena | Eager's peak | Ratio | Arena, {SCALE}x the batch | Growth |")
    print("|---|--:|--:|--:|--:|--:|")
    missed = []
    for name in options.names:
        torch.manual_seed(0)
        case = CASES[name]()
        peak, arena = eager_peak(case), arena_bytes(case, options.target)
        if arena > peak:
            missed.append(f"{name}: the arena is larger than eager's peak")
        growth = "no batch | "
        if larger := with_larger_batch(case):
            grown = arena_bytes(larger, options.target)
            growth = f"{grown:,} | {grown / arena:.2f}"
            if grown > SCALE * arena:
                missed.append(f"{name}: the arena grows faster than the batch")
        print(f"| {name} | {arena:,} | {peak:,} | {arena / peak:.2f} | {growth} |", flush=True)
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
