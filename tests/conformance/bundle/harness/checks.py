"""The parts that pass or fail."""

import asyncio
import contextlib
import os
import random
import re
import shutil
from collections.abc import Awaitable

from harness.exports import export_workloads
from harness.part import Part
from harness.processes import ROOT, FailedError, python_command
from harness.table import Row
from harness.tally import Tally, in_batches

# Starting CUDA takes longer than a case, and far longer under the sanitizer.
_CASES_PER_PROCESS = 32
# Unless some are selected, the sanitizer takes so many cases, besides the workloads.
_SANITIZED_CASES = 32
_SANITIZED_PER_PROCESS = 8
_STEP_CHECKS_PER_PROCESS = 2


def _cases(part: Part) -> list[str]:
    cases = sorted(str(case) for case in ROOT.glob("cases/*") if part.options.cases in case.name)
    # Then a shard, a sample, or a run that meets its time limit, has some of every suite.
    random.Random(0).shuffle(cases)
    shard: slice = part.options.shard
    return cases[shard]


def _run_cases(part: Part) -> list[str]:
    return [str(ROOT / "run-cases"), *(["--no-graph"] if part.options.no_graph else [])]


async def training(part: Part) -> None:
    command = python_command("training", part.gpu.torch_device, ROOT / "fashion-mnist")
    try:
        said = await part.processes.output_of(command)
        part.table["training"] = Row("ok", "; ".join(said.splitlines()))
    except FailedError as error:
        part.table.fail(["training"], str(error))


async def step(part: Part) -> None:
    jobs = []
    for module in ("whole_steps", "steps"):
        # Importing them would take PyTorch's time, and this process has no Argand.
        source = (ROOT / "harness" / f"{module}.py").read_text()
        names = re.findall(r"^def check_(\w+)", source, re.M)
        size = max(_STEP_CHECKS_PER_PROCESS, -(-len(names) // part.options.jobs))
        jobs += in_batches(python_command(module, part.gpu.torch_device), names, size)
    await Tally("step", part, jobs).run(part.seconds_left)


async def conformance(part: Part) -> None:
    jobs = in_batches(_run_cases(part), _cases(part), _CASES_PER_PROCESS)
    work: list[Awaitable[object]] = [Tally("conformance", part, jobs).run(part.seconds_left)]
    if "sanitizer" in part.options.parts and _find_sanitizer():
        # The cases leave cores idle, and the sanitizer is short of time. It reports any failure.
        work.append(_export_quietly(part))
    await asyncio.gather(*work)


async def _export_quietly(part: Part) -> None:
    with contextlib.suppress(FailedError):
        await export_workloads(part, part.options.workloads[part.options.shard])


def _find_sanitizer() -> str | None:
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


async def sanitizer(part: Part) -> None:
    options, program = part.options, _find_sanitizer()
    if program is None:
        verdict = "skipped" if part.gpu.is_stand_in else "FAILED"
        for tool in options.tools:
            part.table[tool] = Row(verdict, "compute-sanitizer is not on the PATH")
        return
    try:
        workloads = await export_workloads(part, options.workloads[options.shard])
    except FailedError as error:
        return part.table.fail(options.tools, str(error))
    is_selected = options.cases or options.shard.step > 1
    cases = _cases(part)[: None if is_selected else _SANITIZED_CASES]
    for done, tool in enumerate(options.tools):
        # Argand checks each call's result itself, and NVIDIA's libraries make some that fail.
        command = [program, f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        if tool in ("racecheck", "synccheck"):
            command.append("--kernel-name=kns=argand")
        command += _run_cases(part)
        jobs = in_batches(command, [str(folder) for folder in workloads], 1)
        jobs += in_batches(command, cases, _SANITIZED_PER_PROCESS)
        await Tally(tool, part, jobs).run(part.seconds_left / (len(options.tools) - done))
