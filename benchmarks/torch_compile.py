"""Times a forward and a backward pass of each workload: in eager, and through torch.compile."""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from argand.torch._backend import backend

sys.path.insert(0, str(Path(__file__).parent / "workloads"))
from torch_models import WORKLOADS, Workload


def milliseconds(workload: Workload, loss_fn: Callable[..., Any]) -> float:
    def passes() -> None:
        workload.model.zero_grad()
        loss_fn(workload.model, *workload.batch).backward()

    passes()
    return 1e3 * min(timeit.repeat(passes, number=1, repeat=30))


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        torch.compiler.reset()
        w = WORKLOADS[name]()
        eager = milliseconds(w, w.loss_fn)
        compiled = milliseconds(w, torch.compile(w.loss_fn, backend=backend))
        print(f"{name}: {eager:.2f} ms in eager, {compiled:.2f} ms compiled", flush=True)
