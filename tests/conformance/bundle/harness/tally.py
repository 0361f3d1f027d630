"""Runs many small checks, a few to a process, and keeps their row up to date."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.part import Part
from harness.processes import FailedError
from harness.table import Row

# Each has a context of its own, and compute-sanitizer has ports for only ten.
_MOST_PROCESSES = 8
# Beyond this they have one cause, and the GPU's time is better spent on the next part.
_MOST_FAILURES = 20


@dataclass
class Job:
    """A process that checks its items, which are its last arguments."""

    command: list[str]
    items: list[str]


def in_batches(command: list[str], items: Sequence[str], size: int) -> list[Job]:
    return [Job(command, list(items[i : i + size])) for i in range(0, len(items), size)]


class Tally:
    def __init__(self, name: str, part: Part, jobs: Sequence[Job]) -> None:
        self._name, self._part, self._jobs = name, part, jobs
        self._passed = self._failed = 0

    async def run(self, seconds: float) -> None:
        self._show()
        queue = iter(self._jobs)
        workers = [self._work(queue) for _ in range(min(self._part.options.jobs, _MOST_PROCESSES))]
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*workers), seconds)

    def _show(self) -> None:
        total = sum(len(job.items) for job in self._jobs)
        left = total - self._passed - self._failed
        counts = {"passed": self._passed, "failed": self._failed, "not reached": left}
        detail = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        verdict = "FAILED" if self._failed or not total else "INCOMPLETE" if left else "ok"
        self._part.table[self._name] = Row(verdict, detail or "nothing was selected")

    async def _work(self, queue: Iterator[Job]) -> None:
        for job in queue:
            if self._failed < _MOST_FAILURES:
                await self._check(job.command, job.items)

    async def _check(self, command: list[str], items: list[str]) -> None:
        # A fault ends all of a process's CUDA work, so then each item gets a process of its own.
        together = await self._failure_of(command, items)
        if together is None:
            return self._count(items, None)
        is_explained = False
        for item in items:
            if self._failed >= _MOST_FAILURES:
                return
            log = together if len(items) == 1 else await self._failure_of(command, [item])
            is_explained |= log is not None
            # If they fail only when they follow each other, that counts against the last.
            self._count([item], together if item == items[-1] and not is_explained else log)

    async def _failure_of(self, command: list[str], items: list[str]) -> str | None:
        try:
            await self._part.processes.output_of([*command, *items])
        except FailedError as error:
            return str(error)
        return None

    def _count(self, items: list[str], log: str | None) -> None:
        if log is None:
            self._passed += len(items)
        else:
            self._failed += 1
            self._part.table.explain(f"{self._name}, {os.path.basename(items[0])}", log)
        self._show()
