#!/usr/bin/env python3
"""Shows how the CPU time before a first step grows with a model's depth, stage by stage.

Then it shows how time and memory grow with a step's width, and times each workload's first step,
from an empty cache and from a full one. It fails if a layer costs much more in the deepest model
than in shallower ones, if a step's cost grows faster than its width, or if a first step is late.
"""

import argparse
import concurrent.futures
import functools
import importlib
import itertools
import multiprocessing
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import torch
import wide_models
from torch import nn

import argand.torch
from argand.torch._variant import Variant

sys.path.append(str(Path(__file__).parent / "workloads"))
workloads = importlib.import_module("torch_models")

T = TypeVar("T")
Seconds = dict[str, float]

# What the last layers may cost, as a multiple of the average of those before.
MOST_GROWTH = 1.5
# What ten times the width may cost. Time has room for a larger heap's misses in the caches.
WIDTHS, MOST_TIME_RATIO, MOST_MEMORY_RATIO = (1_000, 10_000), 12, 11
MOST_COLD_SECONDS, MOST_WARM_SECONDS = {"gpt": 10.0, "other": 5.0}, 1.5
PASSES = (
    "infer-dtypes",
    "autodiff",
    "simplify",
    "legalize=arch={}",
    "simplify",
    "fuse=arch={}",
    "lower-complex",
    "simplify",
    "pack-kernels=arch={}",
    "plan-memory",
)


def mlp(depth: int) -> Any:
    model = nn.Sequential(*(m for _ in range(depth) for m in (nn.Linear(64, 64), nn.Tanh())))
    return workloads.with_adam(model, workloads.regression_loss, *torch.randn(2, 32, 64))


def transformer(depth: int) -> Any:
    model = workloads.Gpt(length=32, width=64)
    model.blocks = nn.Sequential(*(workloads.Block(64, 4) for _ in range(depth)))
    batch = torch.randint(256, (2, 32)), torch.randint(256, (64,))
    return workloads.with_adam(model, workloads.classification_loss, *batch)


MODELS = {"mlp": (mlp, (4, 16, 64, 256)), "transformer": (transformer, (4, 16, 64))}


@contextmanager
def timed(seconds: Seconds, stage: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[stage] = time.process_time() - start


def in_child(function: Callable[[], T]) -> T:
    """Each measurement starts in a process that has traced and compiled nothing."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function).result()


def children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def command_seconds(*command: str | Path) -> float:
    before = children_seconds()
    subprocess.run(command, check=True)
    return children_seconds() - before


def pass_seconds(opt: str, graph: str, architecture: str) -> Seconds:
    """Each pass alone in argand-opt, less the time of a run with no pass."""
    seconds: Seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "given"), Path(folder, "result")
        given.write_text(graph)
        run = functools.partial(command_seconds, opt, given, "--emit-bytecode", "-o", result)
        for flag in PASSES:
            name, idle = "  " + flag.partition("=")[0], run()
            spent = run("--" + flag.format(architecture)) - idle
            seconds[name] = seconds.get(name, 0) + max(spent, 0)
            result.replace(given)
    return seconds


def stage_seconds(build: Callable[[int], Any], depth: int, opt: str | None) -> Seconds:
    os.environ["ARGAND_CACHE_DIR"] = ""
    case = build(depth)
    seconds: Seconds = {}
    with timed(seconds, "trace"), mock.patch.object(Variant, "load"):
        step = argand.torch.compile_step(case.model, case.optimizer, case.loss_fn, case.batch)
    variant = step._dispatcher.variant_for(case.batch)
    with timed(seconds, "compile"):
        architecture = variant.artifact.architecture
    passes = pass_seconds(opt, variant.recording.program.to_mlir(), architecture) if opt else {}
    seconds |= passes
    with timed(seconds, "load and step"):
        step(*case.batch)
    return seconds | {"total": sum(seconds.values()) - sum(passes.values())}


def first_step_seconds(name: str, cache: str) -> float:
    os.environ["ARGAND_CACHE_DIR"] = cache
    case = workloads.build(name)
    start = time.process_time()
    argand.torch.compile_step(case.model, case.optimizer, case.loss_fn, case.batch)(*case.batch)
    return time.process_time() - start


def peak_megabytes() -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def wide_cost(name: str, width: int, target: str) -> tuple[float, float]:
    """The CPU seconds and the added peak megabytes: to the end of the first step on a CPU, and of
    the compile for CUDA, with the time of ptxas."""
    torch.manual_seed(0)
    case = wide_models.MODELS[name](width)
    with tempfile.TemporaryDirectory() as cache, mock.patch.object(Variant, "load"):
        os.environ["ARGAND_CACHE_DIR"] = cache
        start, held = time.process_time() + children_seconds(), peak_megabytes()
        step = argand.torch.compile_step(*case)
        if target == "cpu":
            step(*case.batch)
        else:
            step._dispatcher.variant_for(case.batch).compile(target, "sm_90")
        return time.process_time() + children_seconds() - start, peak_megabytes() - held


def show_widths(names: Iterable[str]) -> Iterator[str]:
    heading = "".join(f"{width:8}" for width in WIDTHS) + f"{'ratio':>8}"
    print(f"{'width: CPU s, MB':20}{heading}{heading}")
    for name, target in itertools.product(names, ("cpu", "cuda")):
        costs = [in_child(functools.partial(wide_cost, name, width, target)) for width in WIDTHS]
        row = f"{f'{name}, {target}':20}"
        limits = ("time", MOST_TIME_RATIO), ("memory", MOST_MEMORY_RATIO)
        for (what, most), narrow, wide in zip(limits, *costs, strict=True):
            row += f"{narrow:8.1f}{wide:8.1f}{wide / narrow:8.1f}"
            if wide > most * narrow:
                yield f"{name}, {target}: the {what} grows faster than the width"
        print(row, flush=True)
    print()


def show_growth(name: str, opt: str | None) -> Iterator[str]:
    """Prints a table, and yields what was missed."""
    build, depths = MODELS[name]
    columns = [in_child(functools.partial(stage_seconds, build, d, opt)) for d in depths]
    print(f"{name + ', CPU s':20}" + "".join(f"{depth:8}" for depth in depths))
    for stage in columns[0]:
        print(f"{stage:20}" + "".join(f"{column[stage]:8.2f}" for column in columns))
    points = [(depth, column["total"]) for depth, column in zip(depths, columns, strict=True)]
    slopes = [(t1 - t0) / (d1 - d0) for (d0, t0), (d1, t1) in itertools.pairwise(points)]
    print(f"{'ms per added layer':28}" + "".join(f"{1e3 * slope:8.1f}" for slope in slopes) + "\n")
    (first_depth, first_time), (depth, seconds) = points[0], points[-2]
    if slopes[-1] > MOST_GROWTH * (seconds - first_time) / (depth - first_depth):
        yield f"{name}: the time grows faster than the depth"


def show_first_steps() -> Iterator[str]:
    print(f"{'first step, CPU s':20}{'cold':>8}{'warm':>8}")
    for name in workloads.WORKLOADS:
        with tempfile.TemporaryDirectory() as cache:
            measure = functools.partial(first_step_seconds, name, cache)
            cold, warm = in_child(measure), in_child(measure)
        print(f"{name:20}{cold:8.2f}{warm:8.2f}", flush=True)
        if cold > MOST_COLD_SECONDS.get(name, MOST_COLD_SECONDS["other"]):
            yield f"{name}: the first step from a cold cache is late"
        if warm > MOST_WARM_SECONDS:
            yield f"{name}: the first step from a warm cache is late"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=(*MODELS, "widths", *wide_models.MODELS, "first-steps"))
    parser.add_argument(
        "--opt", default=shutil.which("argand-opt"), help="argand-opt, to time each graph pass too"
    )
    options = parser.parse_args()
    # Idle threads would spin, and count as work.
    torch.set_num_threads(1)
    # PyTorch imports much of itself when the first optimizer is made.
    mlp(1)
    missed: list[str] = []
    for name in MODELS:
        if options.only in (None, name):
            missed += show_growth(name, options.opt)
    if wide := [name for name in wide_models.MODELS if options.only in (None, "widths", name)]:
        missed += show_widths(wide)
    if options.only in (None, "first-steps"):
        missed += show_first_steps()
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
