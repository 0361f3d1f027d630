"""Where a live value, a deferred call or a copy could be told from the real thing."""

import collections
import contextlib
import math
import random
import sys

import numpy
import pytest
import torch
from scenes import Scene, play, script
from torch import nn
from twins import assert_close, small_batch

import argand.torch
from argand.torch import TraceError


@script()
def test_a_late_number_that_may_be_an_int_or_a_float(s):
    def step(x, y):
        norm, count = x.norm().item(), int((x > 0).sum())
        return x * min(1, 0.1 / norm), x / max(1, norm), x * 2 ** (-count), max(0, min(1, norm / 9))

    return step


@script(calls=6, traces=2)
def test_an_except_branch_is_a_branch(s):
    s.arguments = lambda call: ([1, 0, 2, 4, 0, 5][call], torch.tensor(900.0 * (call % 2)))

    def step(n, loss):
        s.n += 1
        try:
            weight = 1 / n
        except ZeroDivisionError:
            weight = 0.0
        try:
            return weight, math.exp(loss.item())
        except OverflowError:
            return weight, math.inf

    return step


def test_an_exit_and_a_bad_index_leave_what_came_before_them():
    calls = []

    @argand.torch.compile
    def step(x, index):
        calls.append(1)
        if x.sum().item() < 0:
            sys.exit(1)
        return x[index]

    for _ in range(2):
        step(torch.ones(2), torch.tensor([1]))
    with pytest.raises(IndexError):
        step(torch.ones(2), torch.tensor([2]))
    with pytest.raises(SystemExit):
        step(-torch.ones(2), torch.tensor([1]))
    assert len(calls) == 4


class Meter:
    total = 0.0

    def __str__(self):
        return f"total {self.total:.4f}"


@script()
def test_what_is_printed_is_as_it_was_then(s):
    meter, sums = Meter(), collections.defaultdict(float)
    meter.total, s.history = 0.0, numpy.zeros(6)

    def step(x, y):
        s.n += 1
        meter.total = sums["x"] = s.history[s.n] = x.sum().item()
        print(meter, f"{meter}", ", ".join(f"{k}={v:.3f}" for k, v in sums.items()))
        meter.total = 0.0
        sums.clear()
        return collections.OrderedDict(mean=x.mean().item())

    return step


def test_a_print_goes_where_it_was_redirected(capsys):
    @argand.torch.compile(strict=True)
    def step(x):
        with contextlib.redirect_stdout(None):
            print("noise")
        with contextlib.redirect_stdout(sys.stderr):
            print(x.item())

    for i in range(3):
        step(torch.tensor(i))
    assert capsys.readouterr()[0] == ""


@script()
def test_arrays_that_the_step_changes(s):
    def step(x, y):
        weights = numpy.random.rand(4)
        first, scaled = weights.sum(), weights * x.sum().item()
        weights[0] = 0
        s.generator = numpy.random.default_rng(random.randint(0, 99))
        s.log.append(s.model[0].bias.detach().numpy())  # It goes on showing the parameter.
        s.train(s.loss(x, y))
        return first, scaled, weights / weights.sum()

    s.between = lambda call: s.log.append(s.generator.random())
    return step


@script(calls=6, traces=4)
def test_a_write_through_a_live_slice_and_to_a_chosen_list(s):
    s.pools = [[0], [0]]

    def step(x, y):
        mask, start = numpy.ones(4), random.randint(0, 1)
        mask[start : start + 2].fill(0)
        random.choice(s.pools).append(1)
        return x * torch.from_numpy(mask)

    return step


@script()
def test_an_argument_that_comes_to_require_grad(s):
    def step(x, y):
        (slope,) = torch.autograd.grad(s.model(x.requires_grad_()).sum(), x, create_graph=True)
        return s.train(slope.square().sum())

    return step


@script(calls=6)
def test_gradients_that_move_to_shared_memory(s):
    s.between = lambda call: call == 2 and s.model.share_memory()
    return lambda x, y: s.train(s.loss(x, y))


@script(calls=9, traces=2)
def test_a_sum_that_is_reset_between_calls(s):
    s.total = torch.zeros(2, dtype=torch.float64)
    s.between = lambda call: call % 2 and setattr(s, "total", torch.zeros_like(s.total))
    return lambda x, y: s.total.add_(y.sum(0)).clone()


@script()
def test_distributions_inference_mode_and_a_scheduled_function(s):
    class Reversal(torch.autograd.Function):
        @staticmethod
        def forward(context, x, strength):
            context.strength = strength
            return x.view_as(x)

        @staticmethod
        def backward(context, gradient):
            return -gradient * context.strength, None

    def step(x, y):
        s.n += 1
        out = Reversal.apply(s.model(x), 1 / s.n)
        s.train(-torch.distributions.Normal(out, 1 + out.sigmoid()).log_prob(y).mean())
        with torch.inference_mode():
            return s.model(x.view(1, 5, 4)).sum().item()

    return step


def stale_array(s):
    def step(x, y):
        weights = s.model[0].weight.detach().numpy()
        s.train(s.loss(x, y))
        return weights.sum()

    return step


def written_array(s):
    return lambda x, y: numpy.clip(w := s.model[0].weight.detach().numpy(), -0.1, 0.1, w).sum()


def dict_in_two_ways(s):
    s.counts = {"n": 0}
    s.arguments = lambda call: (s.counts,)

    def step(counts):
        counts["n"] += 1
        return s.counts["n"]

    return step


@pytest.mark.parametrize("make", [stale_array, written_array, dict_in_two_ways])
def test_what_a_copy_would_get_wrong_is_refused(make):
    with pytest.raises(TraceError):
        play(make, 3, argand.torch.compile)


def test_a_second_backward_pass_needs_retain_graph():
    s = Scene()

    @argand.torch.compile
    def step(x, y, count):
        loss = s.loss(x, y)
        for _ in range(count):
            loss.backward()

    step(*small_batch(), 1)
    with pytest.raises(RuntimeError, match="a second time"):
        step(*small_batch(), 2)


def test_lbfgs_with_a_method_that_counts_runs_it_compiled_from_the_first_call():
    class Solver:
        def __init__(self):
            torch.manual_seed(0)
            self.model, self.batch, self.count = nn.Linear(4, 2).double(), small_batch(), 0
            self.optimizer = torch.optim.LBFGS(self.model.parameters(), max_iter=4)

        def loss(self):
            self.count += 1
            self.optimizer.zero_grad()
            (loss := (self.model(self.batch[0]) - self.batch[1]).square().mean()).backward()
            return loss

    ours, theirs = Solver(), Solver()
    step = argand.torch.compile(lambda: ours.optimizer.step(ours.loss), strict=True)
    assert_close(step(), theirs.optimizer.step(theirs.loss))
    assert_close(ours.model.state_dict(), theirs.model.state_dict())
    assert ours.count == theirs.count and step._closures.latest._dispatcher._traces == 1


@script(traces=2)
def test_a_step_may_leave_what_it_has_trained_frozen(s):
    def step(x, y):
        s.model.requires_grad_(True)
        s.train(s.loss(x, y))
        s.model.requires_grad_(False)
        return torch.autograd.grad(s.loss(x := x.clone().requires_grad_(), y), x)

    return step


@script(calls=5, traces=2, rtol=1e-7)
def test_a_switch_to_lbfgs_leaves_the_closure_compiled(s):
    def between(call):
        if call == 2:
            s.optimizer = torch.optim.LBFGS(s.model.parameters(), max_iter=3)

    def step(x, y):
        def closure():
            s.optimizer.zero_grad()
            (loss := s.loss(x, y)).backward()
            return loss

        return s.optimizer.step(closure)

    s.between = between
    return step
