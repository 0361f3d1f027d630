"""Folders whose names are not UTF-8, as on a disk that was filled under Latin-1."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import argand
from argand import _graph
from argand.torch import TraceError, compile_step

SCRIPT = """
import torch.nn.functional as F

def loss_fn(model, x, label):
    return F.cross_entropy(model(x), label)  # the user's line

def untraceable(model, x, label):
    return model(x).nonzero().sum()

def mismatched(program):
    from argand._graph import DType
    return program.input("a", DType.f32, [2]) + program.input("b", DType.f32, [3])
"""
BATCH = torch.ones(2, 2), torch.tensor([0, 2])


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (path := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    (path / "script.py").write_text(SCRIPT)
    return path


def step_for(folder: Path, name: str = "loss_fn"):
    model = torch.nn.Linear(2, 3)
    loss_fn = runpy.run_path(str(folder / "script.py"))[name]
    return model, compile_step(model, torch.optim.SGD(model.parameters(), 0.1), loss_fn, BATCH)


@pytest.mark.filterwarnings("error")
def test_every_file_can_be_in_one(folder: Path, build_dir: Path, monkeypatch) -> None:
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(folder / "cache"))
    model, step = step_for(folder)
    step(*BATCH)
    assert any((folder / "cache").rglob("*.argand"))
    step.report().save(folder / "report.html")
    assert "# the user's line" in (folder / "report.html").read_text()
    monkeypatch.setenv("ARGAND_DUMP_DIR", str(folder / "dumps"))
    step.export(folder / "m.argand")
    monkeypatch.delenv("ARGAND_DUMP_DIR")
    step.save(folder / "state")

    loaded = argand.load(folder / "m.argand", folder / "state")
    loaded.state.save(folder / "again")
    loaded.state.load(folder / "again")
    assert loaded.state["weight"].tolist() == model.weight.tolist()

    tools = build_dir / "bin"
    source = next((folder / "dumps").rglob("00-input.mlir"))
    compile_it = [tools / "argand-compile", source, "-o", folder / "m.argand"]
    subprocess.run([*compile_it, "--report", folder / "report.html"], check=True)
    with (folder / "data").open("wb") as file:
        np.savez(file, x=BATCH[0], label=BATCH[1])
    flags = [f"--{name}={folder / name}" for name in ("state", "data", "profile", "save")]
    subprocess.run([tools / "argand-run", folder / "m.argand", *flags], check=True)
    assert "script.py:5" in json.dumps(json.loads((folder / "profile").read_text()))


def test_errors_can_name_one(folder: Path) -> None:
    _, step = step_for(folder)
    with pytest.raises(IndexError, match=r"caf\\xe9/script\.py:5"):
        step(BATCH[0], torch.tensor([0, 3]))
    with pytest.raises(OSError, match=r"caf\\xe9/missing/state"):
        step.save(folder / "missing" / "state")
    with pytest.raises(TraceError, match=r"script\.py:8"):
        step_for(folder, "untraceable")[1](*BATCH)
    with pytest.raises(_graph.GraphError, match=r"caf\\xe9/script\.py:12"):
        runpy.run_path(str(folder / "script.py"))["mismatched"](_graph.Program())


TRAIN = """
import torch, argand.torch
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
x = torch.ones(1)
optimizer = torch.optim.SGD(model.parameters(), 1)
argand.torch.compile_step(model, optimizer, lambda model, x: model(x).sum(), x)(x)
print(model.weight.item(), ascii(argand.__file__))
"""


def test_the_package_can_be_in_one(folder: Path) -> None:
    shutil.copytree(Path(argand.__file__).parent, folder / "argand")
    (folder / "train.py").write_text(TRAIN)
    said = subprocess.check_output([sys.executable, folder / "train.py"], cwd=folder, text=True)
    assert said.startswith("-1.0 ") and "caf\\udce9/argand" in said
