"""value_and_grad and the torch.compile back end."""

import copy
import pkgutil
from pathlib import Path
from typing import Any

import pytest
import tomllib
import torch
import torch.nn.functional as F
from torch import nn
from twins import assert_close, small_batch

from argand.torch import value_and_grad


def test_value_and_grad_gives_one_gradient_for_each_argument() -> None:
    def function(z: Any, index: Any, pair: Any, scale: float) -> torch.Tensor:
        return (z[index] * pair["w"]).abs().sum() * scale

    compiled = value_and_grad(function)
    for size in (3, 4):
        z, w = torch.randn(size, dtype=torch.complex128), torch.randn(2, dtype=torch.float64)
        index, unused = torch.tensor([2, 0]), torch.ones(3)
        value, gradients = compiled(z, index, {"w": w, "unused": unused}, size / 2)
        expected = function(z.requires_grad_(), index, {"w": w.requires_grad_()}, size / 2)
        expected.backward()
        assert_close(value, expected)
        assert_close(gradients, (z.grad, None, {"w": w.grad, "unused": torch.zeros(3)}, None))


@pytest.fixture
def backend() -> Any:
    """What the entry point that pip installs names."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    torch.compiler.reset()
    return pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"]["argand"])


def test_torch_compile_follows_eager(backend: Any) -> None:
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 2)).double()
    eager_model = copy.deepcopy(model)
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for size in (5, 5, 3):
        x, y = small_batch(size)
        losses = [F.mse_loss(forward(x), y) for forward in (compiled, eager_model)]
        sum(losses).backward()
        assert_close(*losses)
    assert_close([p.grad for p in model.parameters()], [p.grad for p in eager_model.parameters()])
    assert_close(model.state_dict(), eager_model.state_dict())
    with torch.no_grad():
        assert_close(compiled.eval()(x), eager_model.eval()(x))


def test_torch_compile_differentiates_the_dropout_that_it_drew(backend: Any) -> None:
    dropout = torch.compile(lambda x: F.dropout(x, 0.5), backend=backend)
    x = torch.ones(64, requires_grad=True)
    first, second = dropout(x), dropout(x)
    assert not torch.equal(first, second)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
