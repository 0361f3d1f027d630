"""The GPU bundle: packed, and run on the stand-in driver."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nanobind_backend
import pytest

SOURCES = Path(__file__).parents[1] / "conformance" / "bundle"
TWENTY_STEPS = "ModelTest.TwentyStepsAgreeWithTheInterpreter.Regression.0"
CONVOLUTION = "LibraryTest.ConvolutionsThatCudnnLacksAreDoneDirectly.0"

# Runs its program. As racecheck it then reports an error in one case. As synccheck it hangs, and
# has a child in a session of its own.
SANITIZER = f"""#!/bin/sh
tool=$1
while [ "${{1#--}}" != "$1" ]; do shift; done
"$@" || exit
case "$tool $*" in
  --tool=racecheck*{TWENTY_STEPS}*) echo "========= Error: Race reported"; exit 1 ;;
  --tool=synccheck*) setsid sleep 100 & echo "$! $ARGAND_CHECK_SCRATCH" > new; mv new stray; wait ;;
esac
"""


def write_wheel(folder, name, package, scripts=()):
    """From this build's files, which spares the test a second build."""
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for root, _, files in os.walk(package, followlinks=True):
            for file in files if "__pycache__" not in root else ():
                wheel.write(path := Path(root, file), path.relative_to(package.parent))
        for script in scripts:
            wheel.write(script, f"{name}-1.data/scripts/{script.name}")
        info = f"{name}-1.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, build_dir, stand_in_environment):
    scratch = tmp_path_factory.mktemp("bundle")
    staged = scratch / "staged"
    (staged / "wheels").mkdir(parents=True)
    shutil.copy(build_dir / "bundle" / "run-cases", staged)
    for program, tests in (
        ("conformance_models_test", "*Twenty*/Regression"),
        ("libraries_test", "*DoneDirectly*"),
    ):
        subprocess.run(
            [build_dir / "tests" / "bin" / program, f"--gtest_filter={tests}"],
            env={**stand_in_environment, "ARGAND_BUNDLE_DIR": str(staged / "cases")},
            check=True,
        )
    (staged / "cases" / "huge").mkdir()
    (staged / "cases" / "huge" / "arguments").write_bytes(random.Random(0).randbytes(4_000_000))

    archive = scratch / "bundle.tar.xz"
    pack = [sys.executable, SOURCES / "pack.py", staged, archive, "--bytes=8000000"]
    said = subprocess.run(pack, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "bytes: huge" in said and ": 2 cases" in said
    assert archive.stat().st_size < 8_000_000
    subprocess.run(["tar", "-xf", archive], cwd=scratch, check=True)
    shutil.rmtree(staged)
    wheels = scratch / "argand-gpu-bundle" / "wheels"
    write_wheel(
        wheels, "argand", build_dir / "python" / "argand", [build_dir / "bin" / "argand-run"]
    )
    write_wheel(wheels, "nanobind_backend", Path(nanobind_backend.__path__[0]))
    yield wheels.parent
    shutil.rmtree(scratch)


def rows_of(text):
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")]
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in lines}


@pytest.fixture
def start(bundle, stand_in_environment, tmp_path):
    def start(*arguments, folder=bundle, **variables):
        path = f"{tmp_path}:{os.environ['PATH']}"
        environment = {**stand_in_environment, "PATH": path, "CUDA_HOME": tmp_path, **variables}
        environment.pop("PYTHONPATH", None)
        command = [sys.executable, folder / "run", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes)

    return start


@pytest.fixture
def run(start):
    """Gives the exit status, the table's cells by the names of its rows, and all of the output."""

    def run(*arguments, **options):
        process = start(*arguments, **options)
        output, errors = process.communicate()
        return process.returncode, rows_of(output), output + errors

    return run


@pytest.fixture
def sanitizer(tmp_path):
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def await_condition(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_default_run_makes_one_table_from_the_wheel(run, tmp_path):
    status, rows, output = run("--workloads=equalizer", "--seconds=3000")
    assert status == 0, output
    names = [name for name in rows if name.strip("-")]
    assert names[:4] == ["training", "equalizer", "step", "conformance"]
    assert rows["training"][0].startswith("ok: accuracy 8")
    assert rows["conformance"][0] == "ok: 2 passed"
    assert rows["step"][0] == "ok: 17 passed"
    verdict, ours = rows["equalizer"]
    assert verdict.startswith("ok: ") and ours.startswith("not timed (")
    assert output.startswith("Stand-in GPU 0 (sm_90)") and "nothing was timed" in output
    assert output.startswith((tmp_path / "results.md").read_text())


def test_the_benchmark_alone_has_a_row_for_each_of_the_eighteen(run):
    status, rows, output = run("benchmark", "--seconds=0.01")
    assert status == 1, output
    assert sum(cells[0].startswith("INCOMPLETE") for cells in rows.values()) == 18
    assert {"fno", "darcy"} < set(rows)


def test_the_benchmark_takes_a_workload_of_the_field(run):
    status, rows, output = run("benchmark", "--workloads=circuit", "--seconds=3000")
    assert status == 0, output
    assert rows["circuit"][0].startswith("ok: ")


def test_the_profile_lists_every_node(run):
    status, rows, output = run("profile", "--workloads=equalizer")
    assert (status, rows["profile"]) == (0, ["ok: not timed"])
    assert "### equalizer" in output and rows["0"][-1].startswith("torch_models.py:")


def test_a_library_may_round_otherwise_but_not_be_wrong(run):
    for errors, verdict in (("1", "ok: 1 passed"), ("5000", "FAILED: 1 failed")):
        _, rows, _ = run("conformance", f"--cases={CONVOLUTION}", GPUSIM_ROUNDING=errors)
        assert rows["conformance"] == [verdict]


def test_a_wrong_result_fails_its_case(bundle, run, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy", ignore=shutil.ignore_patterns("wheels"))
    (copy / "wheels").symlink_to(bundle / "wheels")
    expected = copy / "cases" / TWENTY_STEPS / "expect.safetensors"
    # The last eight bytes are one f64.
    expected.write_bytes(expected.read_bytes()[:-8] + b"12345678")
    status, rows, output = run("conformance", "--no-graph", folder=copy)
    assert (status, rows["conformance"]) == (1, ["FAILED: 1 passed, 1 failed"])
    assert f"- conformance, {TWENTY_STEPS}: " in output
    assert "was expected" in (tmp_path / "results.log").read_text()


def test_the_sanitizer_blames_one_case(run, sanitizer):
    status, rows, output = run("sanitizer", "--workloads=equalizer", "--tools=memcheck,racecheck")
    assert (status, rows["memcheck"]) == (1, ["ok: 3 passed"])
    assert rows["racecheck"] == ["FAILED: 2 passed, 1 failed"]
    assert f"{TWENTY_STEPS}: Error: Race reported" in output


def test_a_hang_ends_at_the_time_limit(run, sanitizer):
    status, rows, _ = run("sanitizer", "--workloads=", "--tools=synccheck", "--seconds=8")
    assert status == 1 and rows["synccheck"][0].startswith("INCOMPLETE")


def test_a_killed_run_leaves_its_results_and_nothing_else(start, sanitizer, tmp_path):
    with start("conformance", "sanitizer", "--workloads=", "--tools=synccheck,memcheck") as process:
        await_condition((tmp_path / "stray").exists)
        process.send_signal(signal.SIGKILL)
    rows = rows_of((tmp_path / "results.md").read_text())
    assert rows["conformance"] == ["ok: 2 passed"]
    assert rows["synccheck"] == ["INCOMPLETE: 2 not reached"]
    assert rows["memcheck"] == ["INCOMPLETE: not reached"]
    stray, scratch = (tmp_path / "stray").read_text().split()
    await_condition(lambda: not is_alive(stray) and not Path(scratch).exists())


def test_selecting(run):
    assert run("conformance", "--shard=2/2")[1]["conformance"] == ["ok: 1 passed"]
    assert run("conformance", "--cases=NoSuchCase")[0] == 1
    for mistake in ("confirmance", "--shard=3/2", "--engines=tpu", "--seconds=0", "--output=no"):
        assert run(mistake)[0] == 2


def test_a_row_compares_times_and_losses(monkeypatch):
    monkeypatch.syspath_prepend(SOURCES)
    from harness.benchmark import Runner, row_for

    def row(loss, failure="failed", peer="compile"):
        runners = {name: Runner() for name in ("argand", "eager", "compile", "jax", "reference")}
        facts = {"losses": [3.0, 2.0, 1.0], "dtype": "float32", "launches": 7}
        for runner, times in zip(runners.values(), ([1, 2, 9], [8], [1], [5], []), strict=True):
            runner.facts, runner.times = dict(facts), [time * 1e-5 for time in times]
        runners["argand"].facts["losses"], runners[peer].failure = [3.0, loss, 1.0], failure
        return row_for(runners, "ieee")

    assert row(2.0002).verdict == "ok"
    assert list(row(2.0002).cells.values()) == [
        "20.0 (1e-04)", "80.0 (0e+00)", "failed", "50.0 (0e+00)", "2.50",
    ]  # fmt: skip
    assert row(2.01).verdict == row(float("nan")).verdict == "FAILED"
    late = row(2.0, "timed out")
    assert (late.verdict, late.cells["Speed-up"]) == ("INCOMPLETE", "at most 2.50")
    assert row(2.0, peer="jax").verdict == row(2.0, peer="reference").verdict == "INCOMPLETE"


def test_a_profile_sets_each_node_beside_the_bandwidth(monkeypatch):
    monkeypatch.syspath_prepend(SOURCES)
    from harness.profile import describe

    def event(node, microseconds):
        details = {"node": node, "bytes": 3e6, "source": "a/m|n.py:3"}
        return {"cat": "kernel", "name": f"k{node}", "dur": microseconds, "args": details}

    lines = describe([event(0, t) for t in (90, 2, 2)] + [event(1, 6)], 2e12).splitlines()
    assert [line.replace(" ", "") for line in lines[2:]] == [
        r"|1|k1|6.0|75%|3.00|500|25%|m\|n.py:3|",
        r"|0|k0|2.0|25%|3.00|1500|75%|m\|n.py:3|",
    ]
