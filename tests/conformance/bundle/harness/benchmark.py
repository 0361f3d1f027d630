"""Times the workloads, with a process for each workload and engine.

Compiling them one by one would take too long. So those of a few workloads start together, and once
all are warm they are timed in turns, while the others wait.
"""

import asyncio
import contextlib
import json
import math
import statistics
import tempfile
import time
from typing import Any

from harness.exports import fp32_precision
from harness.part import Part
from harness.processes import python_command, read_log
from harness.table import Row

ENGINES = ("argand", "eager", "eager+graph", "compile", "compile+graph", "jax")
# PyTorch reads a solver's status on the host, so it cannot capture these.
_SOLVERS = ["kriging", "beamformer", "control"]
FIELD = ["ode", "lstm", "mamba", "circuit", "poisson", "flame", *_SOLVERS, "darcy"]
# Eager PyTorch on the CPU, which is not timed. CUDA's irfft reads imaginary parts that it ignores.
REFERENCE = "reference"
# For each workload that starts: its three compilers are busy at once.
_CORES = 4
# Each process takes some of the GPU's memory.
_MOST_AT_ONCE = 4
_ROUNDS = 3
# The longest that one engine's round may take.
_ROUND_SECONDS = 10
# The part of the time that is kept for timing.
_TIMING_SHARE = 0.25
# How far each of Argand's losses may be from the reference's, relatively, by its dtype.
_TOLERANCES = {"float32": 1e-3, "float64": 1e-9}
_TF32_TOLERANCE = 1e-2


class Runner:
    """The other end of engines.py."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.times: list[float] = []
        # "failed" or "timed out".
        self.failure: str | None = None

    async def start(self, stack: contextlib.AsyncExitStack, part: Part, *arguments: str) -> None:
        self._log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._lifetime = await stack.enter_async_context(contextlib.AsyncExitStack())
        command = python_command("engines", *arguments, fp32_precision(part))
        self._process = await self._lifetime.enter_async_context(
            part.processes.started(command, asyncio.subprocess.PIPE, self._log)
        )

    async def warm_up(self, deadline: float) -> None:
        self.facts = await self._reply(deadline) or {}

    async def time(self, deadline: float) -> None:
        if self.failure is None and self._process.stdin:
            self._process.stdin.write(b"\n")
            if seconds := await self._reply(deadline):
                self.times.append(seconds)

    def log(self) -> str:
        text = read_log(self._log)
        return text if self.failure == "failed" else f"{text}\nTimeoutError: no answer in time"

    async def _reply(self, deadline: float) -> Any:
        assert self._process.stdout
        try:
            line = self._process.stdout.readline()
            return json.loads(await asyncio.wait_for(line, deadline - time.monotonic()))
        except (asyncio.TimeoutError, ValueError) as error:
            self.failure = "failed" if isinstance(error, ValueError) else "timed out"
        # It may still be busy, and would disturb the others' times.
        await self._lifetime.aclose()
        return None


def _worst_error(losses: list[float], expected: list[float]) -> float:
    errors = [abs(loss / wanted - 1) for loss, wanted in zip(losses, expected, strict=True)]
    return math.nan if any(map(math.isnan, errors)) else max(errors)


def row_for(runners: dict[str, Runner], precision: str) -> Row:
    engines = {engine: runner for engine, runner in runners.items() if engine != REFERENCE}
    times = {e: statistics.median(r.times) for e, r in engines.items() if r.times and not r.failure}
    expected = runners[REFERENCE].facts.get("losses")
    errors = {
        e: _worst_error(r.facts["losses"], expected)
        for e, r in engines.items()
        if expected and r.facts
    }
    # torch.compile cannot run some complex workloads. Any other that is missing may be the fastest.
    missing = [
        f"{engine} {runner.failure}"
        for engine, runner in runners.items()
        if runner.failure == "timed out" or (runner.failure and not engine.startswith("compile"))
    ]

    cells = {}
    for engine, runner in engines.items():
        cells[engine] = runner.failure or "not timed"
        if engine in times:
            cells[engine] = f"{times[engine] * 1e6:.1f}"
        if engine in errors and not runner.failure:
            cells[engine] += f" ({errors[engine]:.0e})"
    if (ours := times.pop("argand", None)) and times:
        cells["Speed-up"] = f"{'at most ' if missing else ''}{min(times.values()) / ours:.2f}"

    if runners["argand"].failure == "failed":
        return Row("FAILED", "argand failed", cells)
    facts = runners["argand"].facts
    if "argand" in errors:
        is_rounded = precision == "tf32" and facts["dtype"] == "float32"
        if not errors["argand"] <= (_TF32_TOLERANCE if is_rounded else _TOLERANCES[facts["dtype"]]):
            return Row("FAILED", f"a loss is off by {errors['argand']:.1e}", cells)
    if missing:
        return Row("INCOMPLETE", ", ".join(missing), cells)
    return Row("ok", f"{facts['launches']} launches", cells)


def engines_for(workload: str, engines: list[str]) -> list[str]:
    """torch.compile takes many minutes over a loop, and leaves solvers and derivatives to eager."""
    absent = ["compile", "compile+graph"] if workload in FIELD else []
    absent += ["eager+graph"] if workload in _SOLVERS else []
    return [engine for engine in engines if engine not in absent]


async def _run_together(
    part: Part, workloads: list[str], engines: list[str], seconds: float
) -> None:
    warm_by = time.monotonic() + (1 - _TIMING_SHARE) * seconds
    runners = {w: {e: Runner() for e in (*engines_for(w, engines), REFERENCE)} for w in workloads}
    async with contextlib.AsyncExitStack() as stack:
        for workload, own in runners.items():
            for engine, runner in own.items():
                device = "cpu" if engine == REFERENCE else part.gpu.torch_device
                await runner.start(stack, part, engine, device, workload)
        await asyncio.gather(
            *(r.warm_up(warm_by) for own in runners.values() for r in own.values())
        )
        for workload, own in runners.items():
            row = row_for(own, fp32_precision(part))
            untimed = Row("INCOMPLETE", "right, but not yet timed", row.cells)
            part.table[workload] = untimed if row.verdict == "ok" else row
        for workload, own in runners.items():
            for engine in [] if part.gpu.is_stand_in else engines_for(workload, engines) * _ROUNDS:
                await own[engine].time(time.monotonic() + _ROUND_SECONDS)
            part.table[workload] = row_for(own, fp32_precision(part))
            for engine, runner in own.items():
                if runner.failure:
                    part.table.explain(f"{workload} on {engine}", runner.log())


async def benchmark(part: Part) -> None:
    options = part.options
    part.table.append(
        "Times are microseconds for a step. In brackets is the largest relative distance of the "
        "first losses from eager PyTorch's on the CPU. The speed-up is over the fastest peer. "
        f"{'Every' if options.tf32 else 'No'} engine may round to TF32."
    )
    # Peers are there to be timed.
    peers = [] if part.gpu.is_stand_in else ["eager", *options.engines]
    engines = [engine for engine in ENGINES if engine in ("argand", *peers)]
    size = options.together or min(max(1, options.jobs // _CORES), _MOST_AT_ONCE)
    waves = [options.workloads[i : i + size] for i in range(0, len(options.workloads), size)]
    # Most of a wave's time is torch.compile's, which the field's workloads go without.
    shares = [1 if set(wave) <= set(FIELD) else 2 for wave in waves]
    for done, workloads in enumerate(waves):
        seconds = part.seconds_left * shares[done] / sum(shares[done:])
        await _run_together(part, workloads, engines, seconds)
