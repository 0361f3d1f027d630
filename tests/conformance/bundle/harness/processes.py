"""The check's child processes, none of which outlives it."""

import asyncio
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import IO

from harness import reaper

ROOT = Path(__file__).resolve().parents[1]


class FailedError(Exception):
    """Its message is what the process printed."""


def python_command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"harness.{module}", *map(str, arguments)]


class Processes:
    """Starts them with the packages in `site` first on their paths, and an empty cache."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.site = scratch, scratch / "site"
        # The command and the output of each that a time limit has ended.
        self.cut_short: list[str] = []

        def prefixed(variable: str, *folders: Path) -> str:
            # Each case runs in its own folder.
            given = filter(None, os.environ.get(variable, "").split(os.pathsep))
            return os.pathsep.join(map(os.path.abspath, [*map(str, folders), *given]))

        self.environment = {
            **{key: value for key, value in os.environ.items() if not key.startswith("ARGAND_")},
            reaper.MARK: str(scratch),
            "PATH": prefixed("PATH", self.site / "bin", Path(sys.executable).parent),
            "PYTHONPATH": prefixed("PYTHONPATH", self.site, ROOT / "workloads", ROOT),
            "LD_LIBRARY_PATH": prefixed("LD_LIBRARY_PATH"),
            "ARGAND_CACHE_DIR": str(scratch / "cache"),
            # Many processes share the GPU's memory and the cores.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TORCHINDUCTOR_COMPILE_THREADS": "4",
            "OMP_NUM_THREADS": "1",
            "PYTHONUNBUFFERED": "1",
        }

    @contextlib.asynccontextmanager
    async def started(
        self, command: Sequence[str], stdout: int | IO[bytes], stderr: IO[bytes]
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """A process that ends with the block, as does the rest of its group."""
        process = await asyncio.create_subprocess_exec(
            *command,
            env=self.environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

    async def output_of(self, command: Sequence[str]) -> str:
        """Its standard output. Raises FailedError unless it exits with 0."""
        # A pipe would stay open for as long as any of its children lived.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                async with self.started(command, output, errors) as process:
                    status = await process.wait()
            except asyncio.CancelledError:
                self.cut_short.append(
                    f"{shlex.join(command)}\n{read_log(output)}{read_log(errors)}"
                )
                raise
            said, complained = read_log(output), read_log(errors)
        if status != 0:
            raise FailedError((said + complained).strip() or f"exit status {status}")
        return said


def read_log(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


@contextlib.contextmanager
def supervised() -> Iterator[Processes]:
    scratch = Path(tempfile.mkdtemp(prefix="argand-check-"))
    command = [sys.executable, reaper.__file__, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Processes(scratch)
