#!/usr/bin/env python3
"""Times each workload's step on the CPU under every engine, for docs/reference/performance.md.

The engines and the timing are those of workloads/compare.py. This adds the models of the other
*_models.py, and ten times the batch or the trips. It fails if a speed target is missed.
"""

import argparse
import concurrent.futures
import dataclasses
import importlib
import math
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import warnings
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "workloads"))
engines = importlib.import_module("compare")
workloads = importlib.import_module("torch_models")
MORE = importlib.import_module("more_models").WORKLOADS
EIGHT = [name for name in workloads.WORKLOADS if name not in MORE]
workloads.WORKLOADS.update(MORE)
PLAIN = list(workloads.WORKLOADS)

# For each time loop: the least speedup, and the axis of each batch tensor that counts the trips.
LOOPS = {
    "ode": (6, (None, 0)),
    "lstm": (2.5, (0, 0)),
    "mamba": (5, (0, 0)),
    "wave": (4, (None, 0, 0)),
    "fibre": (4, (None, None, 0)),
    "tagger": (4, (1, 1)),
}
MORE_LOOPS = importlib.import_module("loop_models").WORKLOADS
# For each model that is timed at one size only, the least speedup.
OF_ONE_SIZE = {"kriging": 2.5, "beamformer": 5, "control": 5, "poisson": 7, "flame": 6}
OF_ONE_SIZE |= {"circuit": 6, "darcy": 8}
MORE_SOLVERS = importlib.import_module("solver_models").WORKLOADS
MORE_PHYSICS = importlib.import_module("physics_models").WORKLOADS
OF_ONE_SIZE |= dict.fromkeys(MORE_SOLVERS | MORE_PHYSICS, 1)
WITHOUT_JAX = MORE | MORE_LOOPS | MORE_SOLVERS | MORE_PHYSICS
FIELD = importlib.import_module("field_models").WORKLOADS
workloads.WORKLOADS.update(FIELD | WITHOUT_JAX)
MOST_COLD_SECONDS = 5

PEERS = {"eager": "Eager", "inductor": "Compiled", "wrapper": "Compiled, wrapper", "jax": "JAX"}
COMPLEX = ("equalizer", "ssm", "fno", "hologram", "mri")
SCALE = 10
LARGER = "argand at a larger size"


@dataclasses.dataclass
class Row:
    name: str
    # Milliseconds a step, for each engine that ran.
    times: dict[str, float]
    cold_seconds: float
    warm_seconds: float

    @property
    def speedup(self) -> float:
        return min(ms for e, ms in self.times.items() if e in PEERS) / self.times["argand"]

    @property
    def growth(self) -> float | None:
        return self.times[LARGER] / self.times["argand"] if LARGER in self.times else None


def engines_for(name: str) -> list[str]:
    """The wrapper changes only complex programs, and the hologram has no axis of examples.

    torch.compile takes many minutes over an unrolled loop, and leaves solvers and nested
    derivatives to eager.
    """
    absent = {
        "inductor": name not in PLAIN,
        "wrapper": name not in COMPLEX,
        "jax": name in WITHOUT_JAX,
        LARGER: name == "hologram" or name in OF_ONE_SIZE,
    }
    return [e for e in (*PEERS, "argand", LARGER) if not absent.get(e)]


def measure(engine: str, name: str, cache: str) -> dict[str, float]:
    warnings.simplefilter("ignore")
    os.environ["ARGAND_CACHE_DIR"] = cache
    if engine == LARGER:
        small = workloads.build(name)
        axes = LOOPS[name][1] if name in LOOPS else [0] * len(small.batch)
        batch = tuple(
            x if axis is None else torch.cat([x] * SCALE, axis)
            for x, axis in zip(small.batch, axes, strict=True)
        )
        workloads.WORKLOADS[name] = lambda: dataclasses.replace(small, batch=batch)
    result: dict[str, float] = engines.measure("argand" if engine == LARGER else engine, name)
    return result


def measure_apart(engine: str, name: str, cache: str) -> dict[str, float] | None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with concurrent.futures.ProcessPoolExecutor(1, context) as process:
        try:
            return process.submit(measure, engine, name, cache).result()
        except Exception as error:
            if engine not in PEERS or isinstance(error, ImportError):
                raise
            print(f"{name} fails on {engine}: {str(error).splitlines()[0][:160]}", file=sys.stderr)
            return None


def measure_row(name: str, rounds: int) -> Row:
    runs: dict[str, list[dict[str, float]]] = {engine: [] for engine in engines_for(name)}
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(rounds):
            for engine in list(runs):
                if run := measure_apart(engine, name, cache):
                    runs[engine].append(run)
                else:
                    del runs[engine]
    ours = runs["argand"]
    if not math.isclose(ours[0]["loss"], runs["eager"][0]["loss"], rel_tol=1e-3):
        sys.exit(f"{name}: the loss is {ours[0]['loss']}, and eager's {runs['eager'][0]['loss']}")
    times = {engine: min(run["ms"] for run in own) for engine, own in runs.items()}
    return Row(name, times, ours[0]["first_s"], min(run["first_s"] for run in ours))


def print_table(names: list[str], rounds: int) -> tuple[list[Row], list[str]]:
    peers = [e for e in PEERS if any(e in engines_for(name) for name in names)]
    has_growth = any(LARGER in engines_for(name) for name in names)
    titles = [
        "Workload",
        *map(PEERS.__getitem__, peers),
        "Argand",
        "Speedup",
        "Cold s",
        "Warm s",
        *([f"{SCALE}x size"] if has_growth else []),
    ]
    lines = [f"| {' | '.join(titles)} |", "|---|" + "--:|" * (len(titles) - 1)]
    print(*lines, sep="\n")
    rows = []
    for name in names:
        rows.append(measure_row(name, rounds))
        lines.append(as_markdown(rows[-1], peers, has_growth))
        print(lines[-1], flush=True)
    return rows, lines


def as_markdown(row: Row, peers: list[str], has_growth: bool) -> str:
    def time(engine: str) -> str:
        if engine in row.times:
            ms = row.times[engine]
            return f"{ms:#.3g}".rstrip(".") if ms < 999 else f"{ms:.0f}"
        return "fails" if engine in engines_for(row.name) else ""

    cells = [row.name, *map(time, (*peers, "argand")), f"**{row.speedup:.2f}**"]
    cells += [f"{row.cold_seconds:.1f}", f"{row.warm_seconds:.1f}"]
    if has_growth:
        cells.append(f"{row.growth:.1f}" if row.growth else "")
    return f"| {' | '.join(cells)} |"


def misses(row: Row) -> list[str]:
    least = 1 if row.name in MORE else 3 if row.name in COMPLEX else 1.5
    least = LOOPS[row.name][0] if row.name in LOOPS else OF_ONE_SIZE.get(row.name, least)
    found = []
    if row.speedup < least:
        found.append(f"{row.name} is under {least}x")
    if row.growth and row.growth > 12 and row.name not in MORE_LOOPS:
        found.append(f"{row.name} takes over 12 times as long at {SCALE} times the size")
    if row.name not in PLAIN and row.cold_seconds > MOST_COLD_SECONDS:
        found.append(f"{row.name}'s first step takes over {MOST_COLD_SECONDS} s")
    return found


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "argand"})
    figure = Figure(figsize=(9, 3), layout="constrained")
    axes = figure.subplots()
    colours = ["#8fb4d9" if row.name in EIGHT else "#2b6cb0" for row in rows]
    bars = axes.bar([row.name for row in rows], [row.speedup for row in rows], color=colours)
    axes.bar_label(bars, fmt="%.1fx")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_title("A training step on the CPU: speed over the fastest of PyTorch and JAX")
    axes.tick_params(axis="x", labelsize=8.5, labelrotation=40)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.1)
    figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})


def write_docs(marker: str, rows: list[Row], table: str) -> None:
    page = HERE.parent / "docs" / "reference" / "performance.md"
    pattern = rf"(?s)(<!-- {marker} -->\n).*?(<!-- end -->)"
    text = re.sub(pattern, rf"\1{table}\n\2", page.read_text())
    with tempfile.TemporaryDirectory(dir=page.parent) as folder:
        Path(folder, "page").write_text(text)
        if marker == "table":
            draw(rows, Path(folder, "chart"))
            Path(folder, "chart").replace(page.with_suffix(".svg"))
        Path(folder, "page").replace(page)


# By its marker in the page: a table's workloads, and the groups whose mean speedup has a target.
TABLES: dict[str, tuple[list[str], list[tuple[str, list[str], float]]]] = {
    "table": (
        [*EIGHT, *FIELD],
        [("the first eight", EIGHT, 2.5), ("all eighteen", [*EIGHT, *FIELD], 4.5)],
    ),
    "more": (list(MORE), [("these", list(MORE), 2)]),
    "loops": (list(MORE_LOOPS), [("these", list(MORE_LOOPS), 10)]),
    "solvers": (list(MORE_SOLVERS), [("these", list(MORE_SOLVERS), 4)]),
    "physics": (list(MORE_PHYSICS), [("these", list(MORE_PHYSICS), 10)]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--write", action="store_true", help="replace each table that is timed whole"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(workloads.WORKLOADS):
        parser.error(f"there is no {', '.join(unknown)}; choose from {list(workloads.WORKLOADS)}")
    wanted = set(options.names or workloads.WORKLOADS)
    whole = [marker for marker, (names, _) in TABLES.items() if wanted.issuperset(names)]
    if options.rounds < 1 or (options.write and (not whole or options.rounds < 2)):
        parser.error("--rounds must be positive, and --write needs a whole table and two rounds")

    missed = []
    for marker, (names, groups) in TABLES.items():
        if wanted.isdisjoint(names):
            continue
        rows, lines = print_table([name for name in names if name in wanted], options.rounds)
        missed += [miss for row in rows for miss in misses(row)]
        if marker not in whole:
            continue
        means = []
        for title, group, least in groups:
            mean = statistics.geometric_mean(row.speedup for row in rows if row.name in group)
            means.append(f"{mean:.2f}x for {title}")
            if mean < least:
                missed.append(f"the mean of {', '.join(group)} is under {least}x")
        lines += ["", f"The geometric mean is {' and '.join(means)}."]
        print(*lines[-2:], "", sep="\n")
        if options.write:
            write_docs(marker, rows, "\n".join(lines))
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
