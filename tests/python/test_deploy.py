"""Exports with several entry points, argand.load, and the modules as the wheel ships them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from twins import Twins, adam, assert_close, eager_step, mse

import argand
from argand import _graph, _runtime
from argand.torch import compile_step

INPUTS = Path(__file__).parents[1] / "tools" / "Inputs"


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def deploy(step, folder, **options):
    step.export(folder / "m.argand", **options)
    step.save(folder / "state")
    return argand.load(folder / "m.argand", folder / "state")


def test_entry_points_share_the_state_and_follow_eager(tmp_path):
    twins = Twins(nn.Sequential(nn.Linear(4, 2, bias=False), nn.BatchNorm1d(2)).double(), adam)
    (x, y), one, scale = twins.batch, torch.randn(1, 4).double(), torch.randn(2).double()
    entries = {
        "evaluate": mse,
        "predict": (lambda model, x: model(x), one),
        "scaled": lambda model, x: {"y": model(x) * scale, "weight": model[0].weight},
    }
    model = deploy(twins.step, tmp_path, entries=entries)
    assert twins.model.training and twins.model[1].training
    assert repr(model).endswith("step(x, y), evaluate(x, y), predict(x), scaled(x)>")

    eager = twins.eager_model
    for _ in range(3):
        expected = eager_step(eager.train(), twins.eager_optimizer, mse, x, y)
        assert_close(model(x.numpy(), y=y.numpy())["loss"], expected.numpy())
        with torch.no_grad():
            eager.eval()
            assert_close(model.evaluate(x, y), {"loss": mse(eager, x, y).numpy()})
            assert_close(model.predict(one), {"output": eager(one).numpy()})
            assert_close(model.entries["scaled"](x)["y"], (eager(x) * scale).numpy())
    model.state.save(tmp_path / "final")
    final = load_file(tmp_path / "final")
    assert_close({name: final[name] for name in eager.state_dict()}, dict(eager.state_dict()))


def test_an_entry_point_may_use_what_training_does_not(tmp_path):
    model = nn.ModuleDict({"a": nn.Linear(2, 2), "b": nn.Linear(2, 2), "drop": nn.Dropout()})

    def both(model, x, power=1):
        return model["drop"](model["a"](x)), sum(model["b"](x) for _ in range(power))

    x = torch.randn(3, 2)
    step = compile_step(model, adam(model), lambda model, x: both(model, x)[0].sum(), x)
    outputs = deploy(step, tmp_path, entries={"both": (both, (x, 2))}).both(x)
    expected = [y.detach().numpy() for y in both(model.eval(), x, 2)]
    torch.testing.assert_close(outputs, {"output.0": expected[0], "output.1": expected[1]})


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"step": mse}, "other than 'step'"),
        ({"predict": 3}, "must be a function"),
        ({"predict": lambda model, x, y, z: x}, "must be a function"),
        ({"predict": lambda model: None}, "must return a tensor"),
    ],
)
def test_a_wrong_entry_point_is_refused(tmp_path, entries, message):
    twins = Twins()
    with pytest.raises((TypeError, ValueError), match=message):
        twins.step.export(tmp_path / "m.argand", entries=entries)
    assert twins.model.training and not any(tmp_path.iterdir())


@pytest.fixture
def classifier(tmp_path):
    """With zero weights and the label 0, the loss is log 3 and a step adds 2/3 x to row 0."""
    model = nn.Linear(2, 3, bias=False)
    nn.init.zeros_(model.weight)

    def loss_fn(model, x, label):
        return F.cross_entropy(model(x), label, reduction="sum")

    batch = torch.ones(2, 2), torch.zeros(2, dtype=torch.int64)
    step = compile_step(model, torch.optim.SGD(model.parameters(), lr=1), loss_fn, batch)
    step.export(tmp_path / "cuda.argand", target="cuda")
    return deploy(step, tmp_path)


def test_inputs_of_any_layout_and_width_are_converted(classifier):
    x, labels = np.array([[3.0, 6], [0, 9]]), np.zeros(2, np.int32)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(2, 2)
    forms = np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x[::-1], misaligned, x.tolist()
    for form in (*forms, *(x.astype(dtype) for dtype in (">f4", "f2", "u2", np.longdouble))):
        classifier.state["weight"] = np.zeros((3, 2))
        assert classifier(form, labels)["loss"] == pytest.approx(2 * np.log(3))
        assert classifier.state["weight"][0] == pytest.approx([2, 10])


def test_wrong_calls_are_refused_and_change_nothing(classifier, tmp_path):
    x, state = np.ones((2, 2)), classifier.state
    for error, message, call in (
        (ValueError, "input 'x'.*imaginary", lambda: classifier(x * 1j, [0, 0])),
        (ValueError, "input 'label'.*0.5", lambda: classifier(x, [0.0, 0.5])),
        (ValueError, "does not fit", lambda: classifier(x, np.full(2, 2**63, np.uint64))),
        (ValueError, r"'x' is f32\[2,2\]", lambda: classifier(x[:1], [0, 0])),
        (IndexError, "test_deploy.py.*3 is outside", lambda: classifier(x, [0, 3])),
        (TypeError, "must hold numbers", lambda: classifier(x, None)),
        (TypeError, r"step\(x, label\) was not given 'label'", lambda: classifier(x)),
        (TypeError, "two values for 'x'", lambda: classifier(x, x=x)),
        (TypeError, "no input 'y'", lambda: classifier(x, y=x)),
        (TypeError, "given 3 inputs", lambda: classifier(x, x, x)),
        (AttributeError, "no entry point 'fit'", lambda: classifier.fit),
        (KeyError, "bias", lambda: state.update({"weight": np.ones((3, 2)), "bias": 0})),
        (ValueError, "read-only", lambda: state["weight"].fill(1)),
        (FileNotFoundError, "missing", lambda: state.load(tmp_path / "missing")),
        (ValueError, "m.argand", lambda: state.load(tmp_path / "m.argand")),
        (ValueError, "state", lambda: argand.load(tmp_path / "state")),
        (
            RuntimeError,
            "never given a value",
            lambda: argand.load(tmp_path / "m.argand")(x, [0, 0]),
        ),
    ):
        with pytest.raises(error, match=message):
            call()
    assert not state["weight"].any()


def test_bfloat16_is_shown_as_float32(tmp_path):
    model, x = nn.ParameterDict({"w": torch.ones(2).bfloat16()}), torch.ones(2).bfloat16()
    step = compile_step(model, None, lambda model, x: (model["w"] * x).sum(), x)
    # 257 has nine significant bits.
    gradient = deploy(step, tmp_path)([0.5, 257])["w.grad"]
    assert gradient.dtype == np.float32 and gradient.tolist() == [0.5, 256]


WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "argand._graph"]))
import argand
model = argand.load(sys.argv[1], "state")
model([[3, 6], [0, 9]], label=[0, 0])
print(model.target, model.state["weight"][0].round(3).tolist())
try:
    import argand.torch
except ImportError as error:
    print(error)
"""


def test_loading_needs_neither_pytorch_nor_the_compiler(classifier, tmp_path):
    said = python(WITHOUT_TORCH, "m.argand", cwd=tmp_path)
    assert said.startswith("cpu [2.0, 10.0]\nargand.torch needs PyTorch")


def test_loading_onto_a_gpu(classifier, tmp_path, stand_in_environment):
    said = python(WITHOUT_TORCH, "cuda.argand", cwd=tmp_path, env=stand_in_environment)
    assert said.startswith("cuda [2.0, 10.0]")


LOAD_AND_LIST = """
import sys
sys.path.insert(0, sys.argv[1])
import argand
argand.load("m.argand")
print(open("/proc/self/maps").read())
"""


def test_loading_finds_the_libraries_that_pip_installed(tmp_path, build_dir, stand_in_environment):
    x = torch.ones(1, 1, 8)
    model = nn.Conv1d(1, 1, 3)
    compile_step(model, None, lambda model, x: model(x).sum(), x).export(
        tmp_path / "m.argand", "cuda"
    )
    # It comes before the environment's own packages, which have the real cuDNN.
    site, driver = tmp_path / "site [1]", tmp_path / "driver"
    for folder, name in ((site / "nvidia/cudnn/lib", "libcudnn.so.9"), (driver, "libcuda.so.1")):
        folder.mkdir(parents=True)
        shutil.copy(build_dir / "gpusim" / name, folder)
    environment = {**stand_in_environment, "LD_LIBRARY_PATH": driver}
    loaded = python(LOAD_AND_LIST, site, cwd=tmp_path, env=environment)
    assert f"{site}/nvidia/cudnn/lib/libcudnn.so.9" in loaded


EXPORT = """
import hashlib, pathlib, torch, argand.torch
torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Embedding(9, 8), torch.nn.Dropout(), torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)
)
loss_fn = lambda model, x: torch.fft.fft(model(x)).abs().mean()
optimizer = torch.optim.AdamW(model.parameters())
step = argand.torch.compile_step(model, optimizer, loss_fn, torch.arange(6))
for target, architecture in ("cpu", "aarch64"), ("cuda", "sm_90"):
    step.export("m.argand", target, architecture, entries={"evaluate": loss_fn})
    print(hashlib.sha256(pathlib.Path("m.argand").read_bytes()).hexdigest())
"""


def test_the_same_step_gives_the_same_bytes(tmp_path):
    def hashes(number):
        (folder := tmp_path / number).mkdir()
        varied = dict.fromkeys(["PYTHONHASHSEED", "OMP_NUM_THREADS"], number)
        environment = {**os.environ, **varied, "ARGAND_CACHE_DIR": str(folder), "TMPDIR": folder}
        return python(EXPORT, cwd=folder, env=environment).split()

    first = hashes("1")
    assert len(set(first)) == 2 and hashes("2") == first


def test_cubins_never_come_from_the_cache(tmp_path, monkeypatch, stand_in_environment):
    def export(**options):
        step.export(tmp_path / "m.argand", "cuda", "sm_80", **options)
        return (tmp_path / "m.argand").read_bytes()

    step = Twins().step
    with monkeypatch.context() as patch:
        patch.delenv("ARGAND_PTXAS")
        with_cubins, without = export(), export(cubins=False)
    assert len(with_cubins) > len(without) and export() == without


@pytest.mark.parametrize("module", [_graph, _runtime])
def test_a_module_needs_and_shows_no_other_library(module):
    def words(*command):
        return subprocess.check_output([*command, module.__file__], text=True).split()

    needed = {
        word.strip("[]").partition(".so")[0] for word in words("readelf", "-d") if "[" in word
    }
    assert {name for name in needed if not name.startswith("ld-")} == {"libc", "libm", "libgcc_s"}
    exported = words("nm", "-Dj", "--defined-only")
    assert exported and all(name.startswith(("PyInit_", "argand_tool_")) for name in exported)


def test_the_wheel_s_tools(tmp_path, build_dir):
    def tool(name, *arguments):
        code = f"import sys, argand._tools as tools; sys.exit(tools.argand_{name}())"
        return python(code, *arguments, cwd=tmp_path)

    tool("compile", INPUTS / "layer.mlir", "-o", "wheel.argand")
    native = [build_dir / "bin" / "argand-compile", INPUTS / "layer.mlir", "-o", "native.argand"]
    subprocess.run(native, cwd=tmp_path, check=True)
    assert (tmp_path / "wheel.argand").read_bytes() == (tmp_path / "native.argand").read_bytes()
    assert "func.func @train" in tool("opt", INPUTS / "layer.mlir", "--cse")
    assert tool("gradcheck", "--help").startswith("Usage: argand-gradcheck")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        tool("compile", "--no-such-flag")
    assert failure.value.returncode == 2
