"""Dumps, NaNs and steps that are too large, as a user of PyTorch meets them."""

import inspect
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from argand.torch import compile_step


def test_each_compile_dumps_into_a_folder_of_its_own_despite_a_warm_cache(tmp_path, monkeypatch):
    def take_step(size):
        x = torch.ones(size)
        compile_step(nn.Linear(size, 1), None, lambda model, x: model(x).sum(), x)(x)

    take_step(3)
    monkeypatch.setenv("ARGAND_DUMP_DIR", str(tmp_path))
    take_step(3)
    take_step(5)
    assert "tensor<3xf32>" in (tmp_path / "00-input.mlir").read_text()
    later = (tmp_path / "compile-2" / "10-plan-memory.mlir").read_text()
    assert "tensor<5xf32>" in later
    assert Path(__file__).name in later


def test_a_nan_in_a_gradient_is_blamed_on_the_forward_line(tmp_path, build_dir):
    def loss_fn(model, x):
        hidden = model(x).tanh()
        distance = (hidden * x).square().sum(-1).sqrt()
        return distance.exp().log1p().mean()

    model, x = nn.Linear(8, 8), torch.randn(16, 8)
    step = compile_step(model, torch.optim.Adam(model.parameters()), loss_fn, x)
    step.export(tmp_path / "m.argand")
    step.save(tmp_path / "state")
    # The root of 0 is finite, but its slope is not.
    x[11] = 0
    save_file({"x": x}, tmp_path / "data")
    flags = ["--state=state", "--data=data", "--check-finite"]
    command = [build_dir / "bin" / "argand-run", "m.argand", *flags]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    line = inspect.getsourcelines(loss_fn)[1] + 2
    assert f"step 1: test_debugging.py:{line}: mul of " in run.stderr
    assert f"before that, test_debugging.py:{line}: div of " in run.stderr


def test_a_step_that_does_not_fit_names_its_largest_tensor():
    def loss_fn(model, x):
        return ((x @ model.weight).tanh() @ x).sum()

    x = torch.ones(1 << 20, 8)
    with pytest.raises(MemoryError, match=r"4.0 TiB +f32\[1048576,1048576\], made at test_debug"):
        compile_step(nn.Linear(1 << 20, 8, bias=False), None, loss_fn, x)(x)
