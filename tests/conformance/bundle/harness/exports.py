"""The workloads as cases for run-cases and argand-run, compiled for this GPU.

`python -m harness.exports ARCHITECTURE PRECISION FOLDER...` writes those named like the folders.
"""

import asyncio
import inspect
import sys
from pathlib import Path

from harness.part import Part
from harness.processes import python_command


def fp32_precision(part: Part) -> str:
    return "tf32" if part.options.tf32 else "ieee"


def set_fp32_precision(precision: str) -> None:
    """PyTorch's default differs between convolutions and products, which JAX cannot copy."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"


async def export_workloads(part: Part, names: list[str]) -> list[Path]:
    folders = [part.processes.scratch / "exports" / name for name in names]
    missing = [folder for folder in folders if not (folder / "arguments").exists()]
    count = min(part.options.jobs, len(missing))
    command = python_command("exports", part.gpu.architecture, fp32_precision(part))
    shares = ([*command, *map(str, missing[first::count])] for first in range(count))
    await asyncio.gather(*map(part.processes.output_of, shares))
    return folders


def _export(architecture: str, folder: Path) -> None:
    import numpy as np

    from argand.torch import compile_step
    from harness import models

    w = models.build(folder.name)
    step = compile_step(w.model, w.optimizer, w.loss_fn, w.batch)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    step.export(folder / "step.argand", "cuda", architecture)
    step.save(folder / "state")
    names = list(inspect.signature(w.loss_fn).parameters)[1:]
    for name, tensor in zip(names, w.batch, strict=True):
        np.save(folder / "data" / name, tensor.detach().numpy())
    (folder / "arguments").write_text("step.argand\n--state=state\n--data=data\n--steps=2\n")


if __name__ == "__main__":
    set_fp32_precision(sys.argv[2])
    for name in sys.argv[3:]:
        _export(sys.argv[1], Path(name))
