"""Checks that the kernels of each step in a trace follow each other and fill that step exactly."""

import json
import sys
from pathlib import Path

events = [e for e in json.loads(Path(sys.argv[1]).read_text())["traceEvents"] if e["ph"] == "X"]
steps, now, end = 0, 0.0, 0.0
for event in events:
    assert (event["pid"], event["tid"]) == (1, 1)
    assert event["dur"] >= 0
    if event["cat"] == "step":
        assert now == end <= event["ts"]
        steps, now, end = steps + 1, event["ts"], event["ts"] + event["dur"]
    else:
        assert event["ts"] == now
        assert event["args"]["bytes"] > 0
        now += event["dur"]
assert now == end > 0
print(steps, "steps end with", events[-1]["name"])
