"""A stand-in is another object than the real one. Nothing may show that, unless it is refused."""

import copy
import operator
import random

import numpy as np
import pytest
import torch
from scenes import script
from torch import nn
from torch.utils.checkpoint import checkpoint
from twins import Twins, small_batch

import argand.torch
from argand.torch import TraceError, compile_step

HERE = r"test_identity.py:\d+: "


def points():
    return torch.tensor([1.0, 2.0, 4.0], requires_grad=True)


def step_of(function, *batch):
    model = nn.Linear(1, 1)
    return compile_step(model, None, lambda m, *b: function(*b) + 0 * m.bias.sum(), batch)


def slope(x, y):
    return torch.autograd.grad((x * y).sum(), x, create_graph=True)[0].sum()


def test_a_derivative_by_a_tensor_that_is_given_twice():
    step, x = step_of(slope, points(), points()), points()
    assert [step(*batch) for batch in ((x, points()), (x, x), (points(), x))] == [7, 14, 7]


@pytest.mark.parametrize("derive", [torch.sin, lambda x: x[:], lambda x: (2 * x).cos()])
@pytest.mark.parametrize("start", [points, lambda: 1 * points()])
def test_an_argument_that_comes_from_the_variable_is_refused(derive, start):
    step, x = step_of(slope, points(), points()), start()
    with pytest.raises(TraceError, match=HERE + "takes a derivative by 'b.0', from which 'b.1'"):
        step(x, derive(x))
    assert step(x, 1 * points()) == 7


def test_a_variable_that_is_both_an_argument_and_held_is_refused():
    x = points()
    by_held, by_argument = (
        step_of(f, points()) for f in (lambda y: slope(x, y), lambda y: slope(y, x))
    )
    for step, given in ((by_held, x), (by_held, x * x), (by_argument, x)):
        assert step(points()) == 7
        with pytest.raises(TraceError, match=HERE + "takes a derivative by"):
            step(given)


def test_a_target_may_come_from_the_variable():
    def residual(model, x, source):
        [by_x] = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (by_x - source).square().mean()

    twins = Twins(loss_fn=residual, batch=(x := small_batch()[0].requires_grad_(), x.sin()))
    expected = residual(twins.eager_model, x, x.sin())
    torch.testing.assert_close(twins.step(x, x.sin()), expected.detach())


@pytest.mark.parametrize(
    "ask", [lambda y, x: y.backward(inputs=[x]), lambda y, x: (y.backward(), x.grad)]
)
def test_a_whole_step_is_refused_for_the_same(ask):
    step = argand.torch.compile(lambda x, y: ask((x * y).sum(), x), strict=True)
    step(points(), points())
    with pytest.raises(TraceError, match="compute it inside"):
        step(x := points(), x * x)


@script(calls=6, traces=4)
def test_which_tensor_an_argument_is(s):
    s.known, other = small_batch()[0], small_batch()[0]
    s.arguments = lambda call: [(other, other), (s.known, other), (other, s.known)][call % 3]
    return lambda a, b: (a * (1 + (a is b) + 2 * (a is not s.known)), operator.is_(b, s.known))


@script(calls=9, traces=5)
def test_a_cache_of_the_last_argument(s):
    a, b, s.last = small_batch()[0], small_batch()[0], None
    s.arguments = lambda call: [[a, a, a, b, b, a, a, b, a][call]]

    def step(x):
        if s.last is not x:
            s.last, s.n = x, s.n + 1
        return x * s.n

    return step


def test_an_argument_as_a_key():
    known, other = torch.ones(2), torch.ones(2)
    weights = {known: 2.0}
    step = step_of(lambda x: x.sum() * weights.get(x, 1.0), other)
    assert step(other) == 2
    with pytest.raises(TraceError, match=HERE + "uses an argument as a key of 'weights'"):
        step(known)
    with pytest.raises(TraceError, match=HERE + "uses an argument as a key"):
        step_of(lambda x: weights.setdefault(x, 3.0) * x.sum(), other)
    assert list(weights.values()) == [2]


def writes_to_the_array(make):
    tensor = torch.as_tensor(array := make(3))
    array[0] = 0
    return tensor.sum()


def writes_to_the_tensor(make):
    torch.from_numpy(array := make(3)).mul_(2)
    return torch.tensor(array[1:].sum())


def writes_to_one_of_two_tensors(make):
    first, second = map(torch.from_numpy, [make(3)] * 2)
    return first.mul_(2).sum() + second.sum()


@pytest.mark.parametrize("make", [np.ones, np.random.rand])
@pytest.mark.parametrize(
    "function", [writes_to_the_array, writes_to_the_tensor, writes_to_one_of_two_tensors]
)
def test_a_write_that_would_pass_between_a_tensor_and_an_array_is_refused(function, make):
    with pytest.raises(TraceError, match=HERE + ".*(a clone|which copies)"):
        step_of(lambda x: function(make), torch.ones(1))


def test_a_tensor_may_outlive_its_array_or_be_a_copy():
    def function(x):
        own, array = torch.from_numpy(np.ones(3)), np.ones(3)
        copy = torch.tensor(array)
        own[0], array[1] = 5, 7
        return (own + copy + torch.tensor(np.square(x.numpy()))).sum()

    assert step_of(function, torch.ones(3))(torch.full([3], 2.0)) == 7 + 3 + 12


def test_a_draw_that_a_checkpoint_would_repeat_is_refused():
    def loss(draw):
        return lambda x: checkpoint(lambda h: (h * draw()).sin(), x, use_reentrant=False).sum()

    generator = torch.Generator()
    for draw in (lambda: random.random(), lambda: torch.rand(3, generator=generator)):
        with pytest.raises(TraceError, match=HERE + "eager would draw again"):
            step_of(loss(draw), points())
    seeded = loss(lambda: random.Random(1).random())
    torch.testing.assert_close(step_of(seeded, points())(points()), seeded(points()).detach())


@script(calls=8, traces=3)
def test_the_id_of_an_argument(s):
    batches, last = [small_batch() for _ in range(3)], {"id": 0}
    s.arguments = lambda call: batches[call // 3]

    def step(x, y):
        s.n += id(x) != last["id"]
        last["id"] = id(x)
        return s.train(s.loss(copy.deepcopy(x), y))

    return step
