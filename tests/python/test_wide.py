"""Steps of hundreds of pieces follow eager PyTorch. benchmarks/compile_time.py has their growth."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
import wide_models
from safetensors.torch import load_file
from torch.utils._pytree import tree_leaves

from argand.torch import compile_step

# Enough for a concat of two branches and a rest, and for a kernel with 70 different sections.
COUNT, COUNT_OF_SHAPES = 300, 700
STEPS = 2


def train_in_eager(case: wide_models.Wide) -> tuple[object, dict[str, torch.Tensor]]:
    model, optimizer = copy.deepcopy((case.model, case.optimizer))
    for _ in range(STEPS):
        optimizer.zero_grad()
        result = case.loss_fn(model, *case.batch)
        tree_leaves(result)[0].backward()
        optimizer.step()
    return result, model.state_dict()


def build(name: str) -> wide_models.Wide:
    """In float64, so that a piece's small change stands out from rounding."""
    torch.set_default_dtype(torch.float64)
    try:
        return wide_models.MODELS[name](COUNT_OF_SHAPES if name == "shapes" else COUNT)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", wide_models.MODELS)
def test_on_the_cpu(name: str) -> None:
    case = build(name)
    expected = train_in_eager(case)
    step = compile_step(*case)
    results = [step(*case.batch) for _ in range(STEPS)]
    actual = results[-1], case.model.state_dict()
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-11)


def test_pieces_share_a_few_small_functions(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ARGAND_DUMP_DIR", str(tmp_path))
    compile_step(*build("stack"))
    (code,) = tmp_path.glob("*.ll")
    signatures = [line for line in code.read_text().splitlines() if line.startswith("define")]
    assert len(signatures) < 20
    assert max(signature.count("ptr") for signature in signatures) < COUNT // 2


REPLAY = f"""
import argand, numpy
model = argand.load("m.argand", "state")
for _ in range({STEPS}):
    model(numpy.load("x.npy"))
model.state.save("final")
"""


@pytest.mark.parametrize("name", sorted(set(wide_models.MODELS) - {"ports"}))
def test_exported_to_cuda(name: str, tmp_path: Path, stand_in_environment: dict[str, str]) -> None:
    case = build(name)
    _, expected = train_in_eager(case)
    step = compile_step(*case)
    step.export(tmp_path / "m.argand", target="cuda")
    step.save(tmp_path / "state")
    numpy.save(tmp_path / "x.npy", case.batch[0].numpy())
    command = [sys.executable, "-c", REPLAY]
    subprocess.run(command, cwd=tmp_path, env=stand_in_environment, check=True)
    final = load_file(tmp_path / "final")
    actual = {name: final[name] for name in expected}
    torch.testing.assert_close(actual, dict(expected), rtol=1e-9, atol=1e-11)
