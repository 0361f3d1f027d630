"""Checks and times Argand's wheel on this machine's first GPU, and prints one table.

Parts, the most telling first:
  training     trains an MLP on Fashion-MNIST from PyTorch, and replays its export
  benchmark    times the workloads beside PyTorch and JAX
  step         checks compiled steps of a CUDA model against eager PyTorch on the CPU
  conformance  replays the conformance cases, and compares with the interpreter's results
  sanitizer    runs the workloads and some cases under compute-sanitizer
  profile      times each node of each workload, beside the card's bandwidth; only if named

Named alone, the benchmark times all eighteen workloads. Beside other parts it has time for eight.

The exit status is 0 only if everything ran to its end and was right.
"""

import argparse
import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from harness import benchmark, checks, profile
from harness.machine import Gpu, NoGpuError
from harness.part import Part
from harness.processes import ROOT, FailedError, Processes, supervised
from harness.table import Table

# Each with its share of the time. What one does not use goes to those after it.
PARTS: dict[str, tuple[Callable[[Part], Awaitable[None]], float]] = {
    "training": (checks.training, 7),
    "benchmark": (benchmark.benchmark, 22),
    "step": (checks.step, 4),
    "conformance": (checks.conformance, 5),
    "sanitizer": (checks.sanitizer, 9),
    "profile": (profile.profile, 12),
}
# The complex and float64 ones first.
WORKLOADS = ["fno", "ssm", "hologram", "pinn", "equalizer", "mlp", "gpt", "cnn"]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="by default, all but profile")
    add("--output", type=Path, default=Path(), help="the folder for results.md and results.log")
    add("--seconds", type=float, default=465, help="the run's time limit (default: %(default)s)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processor cores to use")
    add("--cases", default="", metavar="TEXT", help="only the cases whose names contain this")
    add("--shard", default="1/1", metavar="I/N", help="only the Ith of N shares of the cases")
    add("--no-graph", action="store_true", help="launch the cases' nodes one by one")
    add("--tf32", action="store_true", help="let every engine round to TF32; by default none does")
    add("--workloads", help="only these, as in fno,ode")
    add("--together", type=int, default=0, metavar="N", help="start N workloads' engines at once")
    lists = {
        "engines": list(benchmark.ENGINES),
        "tools": ["memcheck", "racecheck", "synccheck"],
    }
    for name, default in lists.items():
        add(f"--{name}", default=",".join(default), help="default: %(default)s")
    options = parser.parse_args()

    eighteen = WORKLOADS + benchmark.FIELD
    if options.workloads is None:
        options.workloads = ",".join(eighteen if options.parts == ["benchmark"] else WORKLOADS)
    for name in ("workloads", *lists):
        setattr(options, name, [word for word in getattr(options, name).split(",") if word])
    options.parts = options.parts or [part for part in PARTS if part != "profile"]
    allowed = {**lists, "tools": [*lists["tools"], "initcheck"], "parts": list(PARTS)}
    allowed["workloads"] = eighteen
    for name, choices in allowed.items():
        if unknown := set(getattr(options, name)) - set(choices):
            parser.error(f"'{min(unknown)}' is none of the {name}: {', '.join(choices)}")
    index, _, count = options.shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        parser.error(f"--shard must be like 1/3, but is '{options.shard}'")
    options.shard = slice(int(index) - 1, None, int(count))
    if not (options.seconds > 0 and options.jobs > 0 and options.together >= 0):
        parser.error("--seconds, --jobs and --together must be positive")
    if not options.output.is_dir():
        parser.error(f"--output: {options.output} is not a folder")
    if not _row_names(options):
        parser.error("that selects nothing to run")
    return options


def _row_names(options: argparse.Namespace) -> list[str]:
    several = {"benchmark": options.workloads, "sanitizer": options.tools}
    return [name for part in options.parts for name in several.get(part, [part])]


async def _install(processes: Processes) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-cache-dir"]
    where = [f"--find-links={ROOT / 'wheels'}", f"--target={processes.site}"]
    await processes.output_of([*pip, *where, "argand", "nanobind-backend"])


async def _run(
    options: argparse.Namespace, gpu: Gpu, processes: Processes, table: Table, end: float
) -> None:
    try:
        await asyncio.wait_for(_install(processes), end - time.monotonic())
    except (FailedError, asyncio.TimeoutError) as error:
        return table.explain("installing the wheel", str(error) or "the time ran out")
    for done, name in enumerate(options.parts):
        print(f"Running {name} ...", file=sys.stderr, flush=True)
        run, share = PARTS[name]
        shares_left = sum(PARTS[later][1] for later in options.parts[done:])
        seconds = (end - time.monotonic()) * share / shares_left
        # Its rows stay incomplete.
        with contextlib.suppress(asyncio.TimeoutError):
            part = Part(options, gpu, processes, table, time.monotonic() + seconds)
            await asyncio.wait_for(run(part), seconds)
        while processes.cut_short:
            table.explain(name, f"{processes.cut_short.pop()}\nTimeoutError: it was still running")


def main() -> int:
    options = _parse_arguments()
    end = time.monotonic() + options.seconds
    try:
        gpu = Gpu.first()
    except NoGpuError as error:
        print(f"run: {error}", file=sys.stderr)
        return 2
    table = Table(gpu.describe(), options.output, _row_names(options))
    with supervised() as processes, contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_run(options, gpu, processes, table, end))
    print(table.text())
    return 0 if table.is_success() else 1
