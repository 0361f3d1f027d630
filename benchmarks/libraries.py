#!/usr/bin/env python3
"""Trains with other people's libraries, plainly and compiled, and writes
docs/reference/libraries.md.

PYTHONPATH=build/python python benchmarks/libraries.py --write docs/reference/libraries.md
"""

import argparse
import importlib.metadata
import platform
import statistics
import textwrap
import time
import timeit
import warnings
from pathlib import Path
from typing import Any

import optimizer_zoo
import torch
from library_steps import CASES, Case, losses_of

import argand.torch

SECONDS = 1.5


def milliseconds(step: Any) -> float:
    count = max(5, min(300, round(SECONDS / timeit.timeit(step, number=1))))
    return statistics.median(timeit.repeat(step, number=1, repeat=count)) * 1e3


def row(case: Case) -> str:
    plain, expected = losses_of(case, lambda step: step, is_small=False)
    start = time.perf_counter()
    compiled, losses = losses_of(case, argand.torch.compile(strict=True), is_small=False)
    seconds = time.perf_counter() - start
    torch.testing.assert_close(losses, expected, rtol=case.tolerance, atol=0)
    eager, ours = milliseconds(plain), milliseconds(compiled)
    version = importlib.metadata.version(case.package)
    cells = f"{case.package} {version}", case.subject, f"{eager:.3g}", f"{ours:.3g}"
    return f"| {' | '.join(cells)} | {eager / ours:.1f}x | {seconds:.0f} s |"


def optimizers() -> list[str]:
    outcomes = optimizer_zoo.outcomes()
    lines = ["| outcome | count | optimizers |", "|---|--:|---|"]
    for outcome in sorted(set(outcomes.values())):
        names = [name for name, own in outcomes.items() if own == outcome]
        shown = "All others" if outcome == optimizer_zoo.RIGHT else ", ".join(names)
        lines.append(f"| {outcome} | {len(names)} | {shown} |")
    return lines


def page() -> str:
    def paragraph(text: str) -> str:
        return textwrap.fill(" ".join(text.split()), 100) + "\n"

    version = importlib.metadata.version("pytorch-optimizer")
    return "\n".join(
        [
            "# Libraries\n",
            "This page is generated:\n",
            f"```sh\n{(__doc__ or '').strip().splitlines()[-1]}\n```\n",
            paragraph(
                f"""Each row is an ordinary step from `benchmarks/library_steps.py`, with the
                library unchanged, under `argand.torch.compile(strict=True)`. Its first losses agree
                with eager's. Times are median ms per step, on {torch.get_num_threads()} cores
                ({platform.machine()}) with PyTorch {torch.__version__}. The last column is the time
                of those first steps, with tracing and compiling."""
            ),
            "| library | step | eager | Argand | speed-up | start |",
            "|---|---|--:|--:|--:|--:|",
            *map(row, CASES.values()),
            "",
            paragraph(
                """gpytorch and torchkbnufft call `torch.jit.script` or `fork`. Where PyTorch no
                longer has those names, the script puts them back. DeepXDE and Lightning also have
                [examples](../../examples/README.md)."""
            ),
            f"## pytorch-optimizer {version}\n",
            paragraph(
                f"""Each optimizer takes {optimizer_zoo.CALLS} steps on a small network, with its
                default settings and float64 as the default dtype. Losses, parameters and gradients
                must agree with eager's to {optimizer_zoo.TOLERANCE:g}. The Muon family rounds to
                bfloat16 within, and on other data one such rounding can fall the other way."""
            ),
            *optimizers(),
            "",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="only these rows")
    parser.add_argument("--write", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.cases:
        print(*(row(CASES[name]) for name in options.cases), sep="\n")
    elif options.write:
        options.write.write_text(page())
    else:
        print(page())


if __name__ == "__main__":
    main()
