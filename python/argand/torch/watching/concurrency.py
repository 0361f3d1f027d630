"""The calls that start, wake or wait for another thread. No replay could repeat them."""

import re
import threading
import types
from typing import Any

from .kinds import is_a

MEETS_A_THREAD = (
    "starts, wakes or waits for another thread, as through a queue: do that between calls"
)
# Queues, events, semaphores and futures all rest on a condition.
_FUNCTIONS = re.compile(
    r"threading\.(Thread\.start|Condition\.(notify|wait))"
    r"|queue\.Queue\.(put|get)"
    r"|concurrent\.futures\.\w+\.\w+\.submit"
)


def meets_a_thread(function: Any) -> bool:
    if is_a(function, type):
        return issubclass(function, threading.Thread)
    if not is_a(function, types.FunctionType):
        return False
    return _FUNCTIONS.fullmatch(f"{function.__module__}.{function.__qualname__}") is not None
