"""Ctrl-C, progress on a terminal, and forks and exits in the middle of a compile."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

INPUTS = Path(__file__).parents[1] / "tools" / "Inputs"
# Only a hang takes this long.
PATIENCE = 120


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class EndlessPtxas:
    """Holds a compile for CUDA in its last stage."""

    def __init__(self, folder: Path) -> None:
        self._log, script = folder / "pids", folder / "ptxas"
        self._log.touch()
        script.write_text(f"#!/bin/sh\necho $$ >> '{self._log}'\nexec sleep {2 * PATIENCE}\n")
        script.chmod(0o755)
        self.environment = {
            **os.environ,
            "ARGAND_PTXAS": str(script),
            "ARGAND_CACHE_DIR": str(folder / "cache"),
        }

    def running(self) -> list[int]:
        def runs(pid: str) -> bool:
            try:
                return Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"sleep")
            except OSError:
                return False

        return [int(pid) for pid in self._log.read_text().split() if runs(pid)]


@pytest.fixture
def ptxas(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[EndlessPtxas]:
    monkeypatch.chdir(tmp_path)
    endless = EndlessPtxas(tmp_path)
    yield endless
    for pid in endless.running():
        os.kill(pid, signal.SIGKILL)


def start(command: list[str], **options) -> subprocess.Popen:
    """A shell's background job, as the tests may be, would hand down an ignored SIGINT."""
    return subprocess.Popen(["env", "--default-signal=INT", *command], **options)


class Terminal:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._keyboard, device = pty.openpty()
        streams = {"stdin": device, "stdout": device, "stderr": device}
        self.process = start(["setsid", "--ctty", *command], env=environment, **streams)
        os.close(device)
        self.output = ""

    def _read(self) -> bool:
        assert select.select([self._keyboard], [], [], PATIENCE)[0], self.output
        try:
            self.output += os.read(self._keyboard, 4096).decode()
        except OSError:  # The program has ended.
            return False
        return True

    def expect(self, text: str) -> None:
        while text not in self.output:
            assert self._read(), self.output

    def press_ctrl_c(self) -> None:
        os.write(self._keyboard, b"\x03")

    def final_screen(self) -> str:
        while self._read():
            pass
        os.close(self._keyboard)
        lines = []
        for written in self.output.split("\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return "\n".join(lines).strip()


@pytest.fixture(params=["program", "entry point"])
def argand_compile(request: pytest.FixtureRequest, build_dir: Path) -> list[str]:
    entry_point = "import sys, argand._tools; sys.exit(argand._tools.argand_compile())"
    tool = [str(build_dir / "bin" / "argand-compile")]
    if request.param == "entry point":
        tool = [sys.executable, "-c", entry_point]
    return [*tool, str(INPUTS / "layer.mlir"), "--cuda-arch", "sm_90", "-o", "m.argand"]


def test_the_tool_shows_progress_only_on_a_terminal_and_stops(ptxas, argand_compile) -> None:
    piped = start(argand_compile, env=ptxas.environment, stderr=subprocess.PIPE)
    wait_until(ptxas.running)
    terminal = Terminal(argand_compile, ptxas.environment)
    terminal.expect("stage ptxas")
    assert not any(f" {seconds} s" in terminal.output for seconds in range(3))
    terminal.press_ctrl_c()
    piped.terminate()
    assert terminal.final_screen() == ""
    assert piped.communicate(timeout=PATIENCE)[1] == b""
    assert (terminal.process.wait(), piped.wait()) == (-signal.SIGINT, -signal.SIGTERM)
    wait_until(lambda: not ptxas.running())
    assert not Path("m.argand").exists()


EXPORT = """
import os, pathlib, torch, argand.torch
model, x = torch.nn.Linear(2, 1), torch.ones(2)
step = argand.torch.compile_step(model, None, lambda model, x: model(x).sum(), x)
cached = set(pathlib.Path("cache").iterdir())
try:
    step.export("m.argand", "cuda")
except KeyboardInterrupt:
    print("interrupted")
assert not os.path.exists("m.argand") and set(pathlib.Path("cache").iterdir()) == cached
os.environ["ARGAND_PTXAS"] = ""
step.export("m.argand", "cuda")
torch.testing.assert_close(step(x), model(x).sum())
"""


def test_python_gets_a_keyboard_interrupt_and_goes_on(ptxas) -> None:
    terminal = Terminal([sys.executable, "-c", EXPORT], ptxas.environment)
    terminal.expect("stage ptxas")
    terminal.press_ctrl_c()
    assert terminal.final_screen() == "interrupted"
    assert terminal.process.wait() == 0 and Path("m.argand").exists() and not ptxas.running()


LONG_TRACE = """
import time
from argand._progress import progress
try:
    with progress("tracing"):
        time.sleep(1000)
except KeyboardInterrupt:
    pass
"""


def test_work_in_python_shows_progress_too() -> None:
    terminal = Terminal([sys.executable, "-c", LONG_TRACE], dict(os.environ))
    terminal.expect("argand: tracing")
    terminal.press_ctrl_c()
    assert terminal.final_screen() == "" and terminal.process.wait() == 0


# Each output has a kernel of its own, so most of the time is LLVM's.
PROGRAM = """
import os, signal, sys, threading, time
from argand import _graph as g

def program_of(count):
    program = g.Program()
    inputs = [program.input(f"x{n}", g.DType.f32, [100 + n]) for n in range(count)]
    program.add_entry("step", {f"y{n}": g.exp(x) for n, x in enumerate(inputs)})
    return program

def compile_for_ever(program):
    while True:
        g.compile(program)
"""


def run(code: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM + code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


INTERRUPT_THROUGHOUT = """
program, options = program_of(60), {"architecture": sys.argv[2], "target": sys.argv[1]}
start = time.monotonic()
expected = g.compile(program, **options)
seconds = time.monotonic() - start
signal.signal(signal.SIGALRM, signal.default_int_handler)
for tenths in range(1, 10):
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds * tenths / 10)
        while True:
            assert g.compile(program, **options) == expected
    except KeyboardInterrupt:
        pass
assert g.compile(program, **options) == expected
"""


@pytest.mark.parametrize("machine", ["cpu x86-64-v3", "cpu aarch64", "cuda sm_90"])
def test_an_interrupt_at_any_stage_leaves_the_program_whole(machine: str) -> None:
    result = run(INTERRUPT_THROUGHOUT, *machine.split())
    assert (result.returncode, result.stderr) == (0, "")


HANDLER_THAT_RETURNS = """
program, calls = program_of(60), []
expected = g.compile(program)
signal.signal(signal.SIGALRM, lambda *_: calls.append(None))
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
assert g.compile(program) == expected and calls
signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_a_handler_that_raises_nothing_lets_the_compile_go_on() -> None:
    result = run(HANDLER_THAT_RETURNS)
    assert (result.returncode, result.stderr) == (0, "")


EXIT = """
threading.Thread(target=compile_for_ever, args=[program_of(int(sys.argv[1]))], daemon=True).start()
time.sleep(0.3)
print("done")
sys.exit(7)
"""


@pytest.mark.parametrize("count", ["1", "100", "10000"])
def test_python_can_exit_while_a_thread_compiles(count: str) -> None:
    result = run(EXIT, count)
    assert (result.returncode, result.stdout) == (7, "done\n") and "crash" not in result.stderr


FORK = """
program, stops, made = program_of(1), threading.Event(), []

def compile_until_stopped():
    while not stops.is_set():
        made.append(g.compile(program))

thread = threading.Thread(target=compile_until_stopped)
thread.start()
# The children live on, with whatever files were open when they were forked.
results, report = os.pipe()
release, releaser = os.pipe()
for number in range(30):
    time.sleep(number / 2000)
    if os.fork() == 0:
        signal.alarm(100)
        os.close(releaser)
        os.write(report, hash(g.compile(program)).to_bytes(8, "little", signed=True))
        os.read(release, 1)
        os._exit(0)
hashes = {int.from_bytes(os.read(results, 8), "little", signed=True) for _ in range(30)}
stops.set()
thread.join()
os.close(releaser)
assert [os.wait()[1] for _ in range(30)] == [0] * 30
assert hashes == set(map(hash, made)) and len(hashes) == 1
"""


def test_a_child_that_was_forked_during_a_compile_can_compile() -> None:
    result = run(FORK)
    assert (result.returncode, result.stderr) == (0, "")
