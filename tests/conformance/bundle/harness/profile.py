"""Times each node of each workload's graph, and sets its bytes a second beside the card's.

`python -m harness.profile` prints the bytes a second that a large copy reads and writes.
"""

import json
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness.exports import export_workloads
from harness.part import Part
from harness.processes import FailedError, python_command
from harness.table import Row, markdown

_STEPS = 50


def describe(events: list[dict[str, Any]], bandwidth: float) -> str:
    """From the events of argand-run's trace. Where nothing was timed, the bandwidth is 0."""
    runs = defaultdict(list)
    for event in events:
        if event.get("cat") == "kernel":
            runs[event["args"]["node"]].append(event)
    times = {node: statistics.median(e["dur"] for e in events) for node, events in runs.items()}
    lines = [["Node", "Kernel", "µs", "Share", "MB", "GB/s", "Of a copy's", "Source"]]
    for node in sorted(times, key=lambda node: -times[node]):
        event, microseconds = runs[node][0], times[node]
        moved = event["args"]["bytes"]
        figures = ["-", "-", f"{moved / 1e6:.2f}", "-", "-"]
        if microseconds and bandwidth:
            rate = moved / microseconds * 1e6
            figures[:2] = f"{microseconds:.1f}", f"{microseconds / sum(times.values()):.0%}"
            figures[3:] = f"{rate / 1e9:.0f}", f"{rate / bandwidth:.0%}"
        source = ", ".join(Path(line).name for line in event["args"]["source"].split(", ")[:2])
        lines.append([str(node), event["name"], *figures, source])
    return markdown(lines)


async def _profile(part: Part) -> str:
    processes, is_timed = part.processes, not part.gpu.is_stand_in
    folders = await export_workloads(part, part.options.workloads)
    bandwidth = float(await processes.output_of(python_command("profile"))) if is_timed else 0
    part.table.append(
        "Nodes run one at a time here, and their times are medians. A node's bytes count each "
        "tensor once, and may come from the cache, so it can outrun a copy."
    )
    for folder in folders:
        trace = folder / "trace.json"
        command = [str(processes.site / "bin" / "argand-run"), str(folder / "step.argand")]
        command += [f"--{name}={folder / name}" for name in ("state", "data")]
        command += [f"--steps={_STEPS if is_timed else 1}", f"--profile={trace}"]
        await processes.output_of(command)
        events = json.loads(trace.read_text())["traceEvents"]
        part.table.append(f"### {folder.name}\n\n{describe(events, bandwidth)}")
    return f"a copy moves {bandwidth / 1e9:.0f} GB/s" if is_timed else "not timed"


async def profile(part: Part) -> None:
    try:
        part.table["profile"] = Row("ok", await _profile(part))
    except FailedError as error:
        part.table.fail(["profile"], str(error))


def _copy_bandwidth() -> float:
    import torch

    # Far more than any GPU's cache.
    source = torch.zeros(2**29, dtype=torch.uint8, device="cuda")
    destination, copies = source.clone(), 50
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(copies):
        destination.copy_(source)
    torch.cuda.synchronize()
    return float(2 * source.numel() * copies / (time.perf_counter() - start))


if __name__ == "__main__":
    print(_copy_bandwidth())
