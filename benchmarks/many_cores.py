#!/usr/bin/env python3
"""Estimates what each workload's plan allows on 32 cores, from its tasks' times on one
(see docs/reference/performance.md).

Fails if darcy, flame or gpt is allowed less than 20x.
"""

import importlib
import inspect
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import torch

import argand.torch

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE / "workloads"))
WORKLOADS = {
    **importlib.import_module("torch_models").WORKLOADS,
    **importlib.import_module("field_models").WORKLOADS,
}
RUNNER = Path(os.environ.get("ARGAND_BUILD_DIR", HERE.parent / "build"), "bin", "argand-run")
CORES, STEPS = 32, 20
LEAST = {"darcy": 20, "flame": 20, "gpt": 20}


def estimate(name: str, folder: Path) -> tuple[float, float]:
    """The serial share in per cent, and the speed-up."""
    torch.manual_seed(0)
    case = WORKLOADS[name]()
    step = argand.torch.compile_step(case.model, case.optimizer, case.loss_fn, case.batch)
    step.export(folder / "step.argand")
    step.save(folder / "state")
    inputs = list(inspect.signature(case.loss_fn).parameters)[1:]
    numpy.savez(
        folder / "data", **dict(zip(inputs, map(torch.Tensor.numpy, case.batch), strict=True))
    )
    flags = "--state=state", "--data=data.npz", f"--steps={STEPS}", f"--cores={CORES}"
    said = subprocess.check_output([RUNNER.resolve(), "step.argand", *flags], cwd=folder, text=True)
    ((serial, speedup),) = re.findall(r"([\d.]+)% is serial, and the plan allows ([\d.]+)x", said)
    return float(serial), float(speedup)


def main() -> None:
    print(f"| Workload | Serial | Estimate on {CORES} cores |\n|---|--:|--:|")
    missed = []
    for name in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            serial, speedup = estimate(name, Path(folder))
        print(f"| {name} | {serial:.1f}% | {speedup:.1f}x |", flush=True)
        if speedup < LEAST.get(name, 1):
            missed.append(name)
    if missed:
        sys.exit(f"these plans allow too little: {', '.join(missed)}")


if __name__ == "__main__":
    main()
