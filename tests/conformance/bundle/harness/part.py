"""What each part of the check is given."""

import time
from argparse import Namespace
from dataclasses import dataclass

from harness.machine import Gpu
from harness.processes import Processes
from harness.table import Table


@dataclass(frozen=True)
class Part:
    options: Namespace
    gpu: Gpu
    processes: Processes
    table: Table
    # By time.monotonic().
    deadline: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()
