"""`backward()` and `.grad` within argand.torch.compile, against the plain function."""

import pytest
import torch
from scenes import Scene, script
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.checkpoint import checkpoint
from twins import small_batch, small_model

import argand.torch


@script(calls=6)
def test_a_scheduler_an_average_and_a_log(s):
    s.optimizer = torch.optim.Adam(s.model.parameters(), lr=0.01)
    s.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(s.optimizer, 20)
    s.ema = AveragedModel(s.model, multi_avg_fn=get_ema_multi_avg_fn(0.9))

    def step(x, y):
        loss = s.train(s.loss(x, y))
        s.scheduler.step()
        s.ema.update_parameters(s.model)
        s.log.append(loss.item())
        return loss

    return step


@script()
def test_several_backward_passes_add_up(s):
    def step(x, y):
        s.optimizer.zero_grad()
        out = s.model(x)
        out.square().mean().backward(retain_graph=True)
        out.backward(y, inputs=[s.model[0].weight], retain_graph=True)
        torch.autograd.backward([out.sum(), s.loss(x, y)])
        s.optimizer.step()

    return step


@script(calls=10, traces=3)
def test_accumulation_over_calls(s):
    def step(x, y):
        (s.loss(x, y) / 3).backward()
        s.n += 1
        if s.n % 3 == 0:
            s.optimizer.step()
            s.optimizer.zero_grad()

    return step


@script(calls=5)
def test_zeros_in_place_reach_a_gradient_that_the_user_holds(s):
    s.between = lambda call: s.log.append(s.model[0].weight.grad)

    def step(x, y):
        s.optimizer.zero_grad(set_to_none=False)
        s.loss(x, y).backward()
        s.optimizer.step()

    return step


@script(calls=5)
def test_gradients_that_the_user_holds_stay_as_they_were(s):
    s.between = lambda call: s.log.append(s.model[0].weight.grad)
    return lambda x, y: s.train(s.loss(x, y))


@script()
def test_zeroing_and_stepping_outside(s):
    s.between = lambda call: (s.optimizer.step(), s.optimizer.zero_grad())
    return lambda x, y: s.loss(x, y).backward()


@script()
def test_a_gradient_that_is_kept_and_then_clipped(s):
    def step(x, y):
        s.model.zero_grad()
        s.loss(x, y).backward()
        s.log.append(s.model[0].bias.grad)
        norm = nn.utils.clip_grad_norm_(s.model.parameters(), 0.1)
        nn.utils.clip_grad_value_(s.model.parameters(), 0.02)
        s.model[2].bias.grad = s.model[2].bias.grad * 2
        s.model[2].weight.grad = None
        s.optimizer.step()
        return norm

    return step


@script()
def test_create_graph(s):
    def step(x, y):
        s.optimizer.zero_grad()
        s.loss(x, y).backward(create_graph=True)
        sum(p.grad.square().sum() for p in s.model.parameters()).backward()
        s.optimizer.step()
        s.optimizer.zero_grad()

    return step


@script(calls=6, traces=2)
def test_hooks_run_where_autograd_calls_them(s):
    def count(module, inputs, outputs):
        s.log.append(outputs[0].norm().item())
        return (2 * inputs[0],)

    def note(parameter):
        s.log.append(parameter.grad.sum())

    handle = s.model[0].weight.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))
    s.model[0].bias.register_post_accumulate_grad_hook(note)
    s.model[2].register_full_backward_hook(count)
    s.between = lambda call: call == 3 and handle.remove()

    def step(x, y):
        out = s.model(x)
        out.register_hook(lambda gradient: gradient.flip(0))
        out.retain_grad()
        s.train((out - y).square().mean())
        return out.grad

    return step


@script(calls=5, traces=2)
def test_a_hook_that_is_added_later(s):
    s.between = lambda call: call == 2 and s.model[0].bias.register_hook(torch.neg)
    return lambda x, y: s.train(s.loss(x, y))


@script()
def test_an_optimizer_within_the_backward_pass(s):
    optimizers = {p: torch.optim.Adam([p]) for p in s.model.parameters()}

    def update(parameter):
        optimizers[parameter].step()
        optimizers[parameter].zero_grad()

    for parameter in s.model.parameters():
        parameter.register_post_accumulate_grad_hook(update)
    return lambda x, y: s.loss(x, y).backward()


@script()
def test_a_custom_backward_runs_once_for_each_pass(s):
    class Counting(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            result = torch.empty(2, *x.shape, dtype=x.dtype)
            result[0], result[1] = x, x.round()
            return result

        @staticmethod
        def backward(context, gradient):
            s.n += 1
            return s.n * gradient.sum(0)

    def step(x, y):
        Counting.apply(s.model(x)).sum()
        return s.train((Counting.apply(s.model(x)) - y).square().mean())

    return step


@script()
def test_a_checkpoint_with_running_statistics(s):
    s.norm = nn.BatchNorm1d(4).double()
    return lambda x, y: s.train(s.loss(checkpoint(s.norm, x, use_reentrant=False), y))


@script()
def test_writes_through_data_and_under_no_grad(s):
    def step(x, y):
        loss = s.loss(x, y)
        s.model[2].weight.data.mul_(0.9)  # The backward pass reads the new one.
        s.train(loss)
        with torch.no_grad():
            s.model[0].weight.div_(s.model[0].weight.norm())
        s.model[0].bias.data.clamp_(-0.1, 0.1)

    return step


@script()
def test_assigning_data_leaves_older_aliases_alone(s):
    s.between = lambda call: s.log.append(s.model[0].weight.detach())

    def step(x, y):
        s.model.zero_grad()
        s.loss(x, y).backward()
        old = [p.data for p in s.model.parameters()]
        for p in s.model.parameters():
            p.data = p.data + 0.05 * p.grad
        s.loss(x, y).backward()
        for p, data in zip(s.model.parameters(), old, strict=True):
            p.data = data - 0.1 * p.grad

    return step


@script()
def test_leaves_of_no_module(s):
    s.phase = torch.randn(4, dtype=torch.complex128, requires_grad=True)
    s.arguments = lambda call: (torch.randn(4, dtype=torch.float64, requires_grad=True),)

    def step(target):
        (torch.fft.fft(s.phase).abs() - target).square().sum().backward()
        with torch.no_grad():
            s.phase -= 0.01 * s.phase.grad
            s.phase.grad.zero_()

    return step


@script()
def test_the_gradient_of_a_leaf_that_the_step_makes(s):
    def step(x, y):
        delta = torch.zeros_like(x, requires_grad=True)
        s.loss(x + delta, y).backward()
        s.train(s.loss(x + 0.1 * delta.grad.sign(), y))
        return delta

    return step


@script(calls=6, traces=2)
def test_two_optimizers_and_a_frozen_part(s):
    s.critic = nn.Sequential(nn.Linear(2, 3), nn.Softplus(), nn.Linear(3, 1)).double()
    s.other = torch.optim.RMSprop(s.critic.parameters(), lr=0.01)

    def step(z, real):
        fake = s.model(z)
        between = (0.5 * (fake + real)).detach().requires_grad_()
        (slope,) = torch.autograd.grad(s.critic(between).sum(), between, create_graph=True)
        s.other.zero_grad()
        (s.critic(fake.detach()) - s.critic(real) + slope.norm(dim=1).square()).mean().backward()
        s.other.step()
        s.n += 1
        if s.n % 2:
            s.critic.requires_grad_(False)
            s.train(-s.critic(fake).mean())
            s.critic.requires_grad_(True)

    return step


@script(traces=2)
def test_evaluation_follows_the_callers_grad_mode(s):
    s.between = lambda call: torch.set_grad_enabled(call != 1)
    return lambda x, y: (s.model(x), s.model(x).requires_grad)


def test_a_result_does_not_lose_its_gradient_in_silence():
    forward = argand.torch.compile(small_model())
    x = small_batch()[0]
    forward(x)
    with pytest.raises(argand.torch.TraceError, match="keeps no history"):
        forward(x).sum().backward()


def test_a_step_between_forward_and_backward_raises_as_in_eager():
    s = Scene()

    @argand.torch.compile
    def step(x, y, is_early):
        loss = s.loss(x, y)
        if is_early:
            s.optimizer.step()
        loss.backward()

    step(*small_batch(), False)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        step(*small_batch(), True)


@pytest.mark.parametrize("way", ["plain", "twins", "written", "used_before", "toggled"])
def test_the_grad_of_a_leaf_that_the_step_has_made(way):
    def scene(s):
        def step(x, y):
            doubled = 2 * x
            early = s.loss(doubled, y) if way == "used_before" else 0
            leaf = (
                doubled.requires_grad_()
                if way == "used_before"
                else doubled.detach().requires_grad_()
            )
            other = doubled.detach().requires_grad_() if way == "twins" else x
            if way == "toggled":
                early = s.loss(leaf.sin(), y)
                leaf.requires_grad_(False).requires_grad_()
            if way == "written":
                leaf.data.mul_(3)
            s.train(early + s.loss(leaf, y) + s.loss(other, y).square())
            s.log.append(leaf)
            return leaf.grad, other.grad

        return step

    script()(scene)()


def test_a_refusal_leaves_a_detached_buffer_as_it_was():
    s, buffer = Scene(), torch.zeros(2, dtype=torch.float64)

    def loss_fn(model, x, scale):
        buffer.add_(model[2].bias).detach_()
        return (model(x) + buffer).sum() * scale

    with pytest.raises(argand.torch.TraceError, match="detaches in place"):
        batch = small_batch()[0], 2.0
        argand.torch.compile_step(s.model, s.optimizer, loss_fn, batch)(*batch)
    assert not buffer.requires_grad
