"""Data-parallel steps in real processes: under torchrun with gloo, and under mpirun."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import ranks_under_torchrun as scenarios
import torch
from ranks_under_torchrun import Network, batches, eager_step, squared_error
from safetensors.torch import load_file, save_file

from argand.torch import compile_step

SCENARIOS = [
    "follows_one_process",
    "follows_the_wrapper_with_batch_norm_and_uneven_batches",
    "starts_from_rank_zero_and_draws_its_own_masks",
    "averages_parameters_that_only_some_ranks_use",
    "skips_a_bad_label_together",
    "refuses_what_it_cannot_do",
    "times_out_on_a_rank_that_stops",
    "outlives_a_rank",
]
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]


@pytest.fixture(scope="module")
def torchrun(tmp_path_factory):
    """One job runs all the scenarios, since starting PyTorch takes longer than they do."""
    folder = tmp_path_factory.mktemp("torchrun")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launcher, *loopback, scenarios.__file__, folder, *SCENARIOS],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    return folder, result


@pytest.mark.parametrize("name", SCENARIOS)
def test_under_torchrun(torchrun, name):
    folder, result = torchrun
    assert (folder / f"{name}.0").exists(), result.stderr
    assert name == "outlives_a_rank" or (folder / f"{name}.1").exists(), result.stderr
    assert name != "outlives_a_rank" or result.returncode == 0, result.stderr


class Job:
    """A step for half a batch as m.argand, with its state and data, in one folder."""

    def __init__(self, folder: Path, tools: Path, dtype):
        self.folder, self.tools = folder, tools
        self.model, self.data = Network(dtype), batches(dtype, 5)
        self.optimizer = torch.optim.Adam(self.model.parameters(), 0.01)
        half = tuple(x[:4] for x in self.data[0])
        with pytest.MonkeyPatch.context() as patch:
            step = compile_step(self.model, self.optimizer, squared_error, half)
            patch.setenv("ARGAND_DUMP_DIR", str(folder / "dumps"))
            step.export(folder / "alone.argand")
        step.save(folder / "state")
        x, y = map(torch.cat, zip(*self.data, strict=True))
        save_file({"x": x, "y": y}, folder / "data")
        self.compile("m.argand")

    def compile(self, name, *flags):
        (source,) = self.folder.glob("dumps/**/*input.mlir")
        command = [self.tools / "argand-compile", source, "--data-parallel", "-o", name, *flags]
        subprocess.run(command, cwd=self.folder, check=True)

    def command(self, *ranks):
        """Each rank has flags of its own."""
        run = [":", "-n", "1", self.tools / "argand-run", "--data=data", "--threads=2"]
        return [*MPIRUN, *[word for flags in ranks for word in (*run, *flags.split())][1:]]

    def run(self, *ranks):
        return subprocess.run(
            self.command(*ranks), cwd=self.folder, capture_output=True, text=True, timeout=120
        )


@pytest.fixture(scope="module")
def job(tmp_path_factory, build_dir):
    return Job(tmp_path_factory.mktemp("mpirun"), build_dir.resolve() / "bin", torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_two_ranks_under_mpirun_follow_pytorch_on_the_whole_batch(tmp_path, build_dir, dtype):
    job = Job(tmp_path, build_dir.resolve() / "bin", dtype)
    flags = "m.argand --steps=5 --outputs=outputs"
    result = job.run(f"{flags} --state=state --save=first", f"{flags} --save=second")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("ran 5 steps") == 1

    losses = [eager_step(job.model, job.optimizer, squared_error, batch) for batch in job.data]
    torch.testing.assert_close(load_file(tmp_path / "outputs")["loss"], torch.stack(losses))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    saved = load_file(tmp_path / "first")
    for name, parameter in job.model.named_parameters():
        torch.testing.assert_close(saved[name], parameter.detach())


def test_the_tools_say_what_is_communicated(job):
    # Four parameters and the loss, of which the second bias's 12 bytes are padded to 16.
    sent = 4 * (6 * 16 + 16 + 16 * 3) + 16 + 4
    command = [job.tools / "argand-run", job.folder / "m.argand", "--inspect"]
    assert f"{sent} bytes communicated" in subprocess.check_output(command, text=True)


def test_different_programs_are_refused_under_mpirun(job):
    job.compile("wide.argand", "--precision=64")
    for other in ("wide.argand", "alone.argand"):
        result = job.run("m.argand --state=state", other)
        assert result.returncode != 0
        assert "rank 1 has a different program from rank 0" in result.stderr


def test_a_step_that_is_not_data_parallel_runs_alone_under_mpirun(job):
    result = job.run("alone.argand --state=state", "alone.argand --state=state --steps=2")
    assert result.returncode == 0, result.stderr
    assert "each process runs alone" in result.stderr
    assert "ran 1 step " in result.stdout and "ran 2 steps" in result.stdout


def test_a_rank_that_ends_early_is_an_error_on_the_other(job):
    result = job.run("m.argand --state=state --steps=9 --save=saved", "m.argand --steps=3")
    assert result.returncode != 0
    assert "stopped at step 4: rank 1 has ended" in result.stderr
    whole = job.run(*["m.argand --state=state --steps=3 --save=whole"] * 2)
    assert whole.returncode == 0
    assert (job.folder / "saved").read_bytes() == (job.folder / "whole").read_bytes()


def test_a_rank_that_is_killed_ends_the_job_and_spares_the_checkpoint(job):
    before = (job.folder / "state").read_bytes()
    flags = "m.argand --state=state --save=state --steps=1000000000"
    command = job.command(flags, flags)
    second = command.index(":") + 3
    command[second:second] = ["sh", "-c", 'echo $$ > pid && exec "$0" "$@"']
    with subprocess.Popen(command, cwd=job.folder, stdout=subprocess.PIPE, text=True) as launcher:
        try:
            assert launcher.stdout.readline().startswith("step 1 ")
            os.kill(int((job.folder / "pid").read_text()), signal.SIGKILL)
            assert launcher.wait(timeout=60) != 0
        finally:
            launcher.terminate()
    assert (job.folder / "state").read_bytes() == before
