"""argand-run when a signal asks it to end."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from test_ranks import MPIRUN

# Counts its steps. The gradient gives data-parallel ranks something to exchange.
COUNTER = """
argand.initial "n" = dense<0.0> : tensor<f64>
func.func @count(%n: tensor<f64> {argand.state = "n"})
    -> (tensor<f64> {argand.state = "n"}, tensor<f64> {argand.output = "count"}) {
  %seed = argand.constant dense<1.0> : tensor<f64>
  %one = argand.grad %n seed %seed wrt(%n) : (tensor<f64>, tensor<f64>, tensor<f64>) -> tensor<f64>
  %next = argand.add %n, %one : tensor<f64>
  return %next, %next : tensor<f64>, tensor<f64>
}
"""
ENDLESS = "--steps=100000000"


@pytest.fixture
def counter(tmp_path: Path, build_dir: Path, monkeypatch):
    """Compiles the counter with some flags, and gives the command that runs it."""
    tools = build_dir.resolve() / "bin"
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(COUNTER)

    def compile_it(*flags: str) -> list:
        subprocess.run([tools / "argand-compile", "m.mlir", "-o", "m.argand", *flags], check=True)
        return [tools / "argand-run", "m.argand", "--threads=1", ENDLESS]

    return compile_it


def default_signals() -> None:
    """A test run in the background or under nohup would pass on that these are ignored."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def started(command: list, **options) -> Iterator[subprocess.Popen]:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=default_signals, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until_training(pid: int) -> None:
    """It catches SIGTERM from its first step on."""
    deadline = time.monotonic() + 60
    while True:
        caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
        if int(caught, 16) >> (signal.SIGTERM - 1) & 1:
            return
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("number", "target"),
    [(signal.SIGINT, "cpu"), (signal.SIGHUP, "cpu"), (signal.SIGTERM, "cuda")],
)
def test_a_signal_saves_the_steps_that_ran(counter, request, number, target) -> None:
    environment = request.getfixturevalue("stand_in_environment") if target == "cuda" else None
    command = [*counter("--target", target), "--save=state", "--outputs=outputs", "--profile=trace"]
    with started(command, env=environment) as process:
        wait_until_training(process.pid)
        process.send_signal(number)
        printed, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    steps = int(load_file("state")["n"])
    np.testing.assert_array_equal(load_file("outputs")["count"], np.arange(1, steps + 1))
    assert f"ran {steps} step" in printed and "traceEvents" in Path("trace").read_text()
    assert f"{number.name} stopped the run after {steps} of 100000000 steps" in errors


def test_it_saves_though_the_signal_has_ended_its_reader(counter) -> None:
    with started([*counter(), "--save=state"]) as process:
        assert process.stdout.readline().startswith("step 1 ")
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
    assert load_file("state")["n"] >= 1


def test_a_second_signal_ends_it_at_once(counter) -> None:
    os.mkfifo("unread")
    with started([*counter(), "--save=unread"]) as process:
        assert process.stdout.readline().startswith("step 1 ")
        process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=60) == -signal.SIGTERM


def test_all_ranks_stop_after_the_same_step_when_one_is_signalled(counter) -> None:
    run = counter("--data-parallel")
    second = ["sh", "-c", 'echo $$ > pid && exec "$0" "$@"', *run, "--save=second"]
    with started([*MPIRUN, "-n", "1", *run, "--save=first", ":", "-n", "1", *second]) as launcher:
        assert launcher.stdout.readline().startswith("step 1 ")
        wait_until_training(pid := int(Path("pid").read_text()))
        os.kill(pid, signal.SIGTERM)
        _, errors = launcher.communicate(timeout=60)
    assert launcher.returncode == 143
    steps = int(load_file("first")["n"])
    assert load_file("second")["n"] == steps
    assert errors.count(f"SIGTERM stopped the run after {steps} of") == 1
