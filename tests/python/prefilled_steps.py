"""Trains as eager PyTorch does, or fails. test_prefill.py runs it with the compiler and without."""

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from twins import Twins, adam, assert_close, mse, small_batch, small_model

from argand.torch import compile_step, value_and_grad


class Cube(torch.autograd.Function):
    """Its backward pass is a callback within a call of the frontend."""

    slope = 3.0

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(context, gradient):
        return Cube.slope * gradient * context.saved_tensors[0] ** 2


def loss_fn(model, x, y, repeats):
    y = y + torch.tensor(model.offsets, dtype=torch.float64)
    return sum(model.scale * mse(model, x, y) for _ in range(repeats)) + Cube.apply(model(x)).mean()


def make_twins():
    torch.manual_seed(0)
    model = small_model()
    model.scale, model.offsets = 1.0, [0.0, 1.0]
    return Twins(model, adam, loss_fn, (*small_batch(), 2))


def linear_step(device):
    model, x = nn.Linear(3, 2, device=device), torch.ones(4, 3, device=device)
    return compile_step(model, None, lambda model, x: model(x).sum(), x)


def run_what_is_prefilled():
    linear_step("cpu").report("cuda")
    twins = make_twins()
    twins.check(steps=2)
    for model in twins.models:
        model.scale = 2.0
    twins.check()
    z = torch.tensor(3 + 4j, dtype=torch.complex128)
    assert_close(value_and_grad(lambda z: z.abs())(z)[1], (z / 5,))


def find_what_a_gpu_would_load():
    with FakeTensorMode():
        _, variant = linear_step("cuda")._dispatcher._latest
    assert variant.compile("cuda", "sm_89").architecture == "sm_80"


def run_what_is_not():
    def refused():
        return pytest.raises(RuntimeError, match="compiler cannot be loaded.*ARGAND_PREFILL")

    for name, value in (("scale", 3.0), ("offsets", [-0.0, 1.0])):
        twins = make_twins()
        setattr(twins.model, name, value)
        with refused():
            twins.step(*twins.batch)
    twins = make_twins()
    for batch in ((*small_batch(6), 2), (*small_batch(), 3)):
        with refused():
            twins.step(*batch)
    with refused():
        compile_step(twins.model, twins.optimizer, loss_fn, twins.batch, precision="64")
    with refused():
        twins.step.report("cpu", "aarch64")
    with pytest.raises(RuntimeError, match="page needs Argand's compiler, which cannot be loaded"):
        twins.step.report().save("never.html")
    twins.check()
    Cube.slope = 4.0
    with refused():
        make_twins()
