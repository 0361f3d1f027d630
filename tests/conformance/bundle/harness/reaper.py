"""`reaper.py SCRATCH` outlives the check by a moment, to clear up after it however it ends.

It waits for its input to close, which SIGKILL does too. Every process of the check, however far
down, has inherited MARK=SCRATCH. It kills those, and deletes the folder.
"""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

MARK = "ARGAND_CHECK_SCRATCH"


def _kill_marked(scratch: str) -> bool:
    """Whether there were any."""
    mark, found = os.fsencode(f"{MARK}={scratch}"), False
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in environment.read_bytes().split(b"\0"):
                os.kill(int(environment.parent.name), signal.SIGKILL)
                found = True
    return found


if __name__ == "__main__":
    sys.stdin.read()
    # One may have started another meanwhile.
    while _kill_marked(sys.argv[1]):
        pass
    shutil.rmtree(sys.argv[1], ignore_errors=True)
