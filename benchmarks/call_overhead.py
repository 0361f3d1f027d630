#!/usr/bin/env python3
"""Times calls of a step so small that nearly all of the time is Python's and the binding's."""

import timeit

import torch
import torch.nn.functional as F
from torch import nn

import argand.torch

CALLS, ROUNDS = 200, 200


def loss_fn(model: nn.Module, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return F.cross_entropy(model(x), labels)


def microseconds_per_call(layers: int) -> float:
    model = nn.Sequential(*(m for _ in range(layers) for m in (nn.Linear(2, 2), nn.ReLU())))
    batches = [(torch.randn(2, 2), torch.randint(2, (2,))) for _ in range(2)]
    optimizer = torch.optim.Adam(model.parameters())
    step = argand.torch.compile_step(model, optimizer, loss_fn, batches[0])

    def two_calls() -> None:
        # Each call has new addresses for its inputs, as in a real loop.
        step(*batches[0])
        step(*batches[1])

    return min(timeit.repeat(two_calls, number=CALLS // 2, repeat=ROUNDS)) / CALLS * 1e6


def main() -> None:
    torch.set_num_threads(1)
    print("layers  µs per call, kernels included")
    for layers in (1, 3, 12):
        print(f"{layers:6}  {microseconds_per_call(layers):.1f}")


if __name__ == "__main__":
    main()
