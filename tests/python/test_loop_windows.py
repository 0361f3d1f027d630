"""Loops that read a sliding window of their own results are rolled, and train as in eager."""

import collections
import math
import random

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from twins import Twins

TRIPS, ROWS, WINDOW = 40, 3, 12
LOOPS = {}


def loop(function):
    LOOPS[function.__name__] = function
    return function


@loop
def grows_at_its_end(model, x):
    x = x[:, :WINDOW]
    for _ in range(TRIPS):
        x = torch.cat([x, model(x[:, -WINDOW:])], 1)
    return x.square().mean()


@loop
def grows_at_its_start(model, x):
    for _ in range(TRIPS):
        y = model(x[:, :WINDOW])
        x = torch.cat([y, y.sin(), x], 1)
    return x.square().mean()


@loop
def is_dilated(model, x):
    for _ in range(TRIPS):
        x = torch.cat([x, model(x[:, -2 * WINDOW :: 2])], 1)
    return x.square().mean()


@loop
def reads_one_channel(model, x):
    x = torch.stack([x, x.cos()], 1)
    for _ in range(TRIPS):
        y = model(x[:, 0, -WINDOW:]) + x[:, 1:, -3:].mean(2)
        x = torch.cat([x, torch.stack([y, y.sin()], 1)], 2)
    return x.square().mean()


@loop
def fills_a_tensor(model, x):
    u = x.clone()
    for t in range(TRIPS):
        u[:, t + WINDOW] = model(u[:, t : t + WINDOW].clone())[:, 0]
    return (u - x).square().mean()


@loop
def is_checkpointed_and_truncated(model, x):
    def trip(x):
        return model(x[:, -WINDOW:]) + model(x.detach()[:, -WINDOW - 1 : -1]).sin()

    for _ in range(TRIPS):
        x = torch.cat([x, checkpoint(trip, x, use_reentrant=False)], 1)
    return x.square().mean()


@loop
def overlaps_and_adds(model, x):
    u = torch.zeros_like(x)
    for t in range(TRIPS):
        frame = x[:, t : t + WINDOW]
        u[:, t : t + WINDOW] += model(frame) * frame
    return (u - x).square().mean()


@loop
def stacks_the_end_of_a_list(model, x):
    history = list(x.unbind(1))
    for _ in range(TRIPS):
        history.append(model(torch.stack(history[-WINDOW:], 1))[:, 0])
    return torch.stack(history).square().mean()


@loop
def keeps_the_newest_first(model, x):
    window, loss = collections.deque(x.split(1, 1), WINDOW), 0
    for _ in range(TRIPS):
        window.appendleft(model(torch.cat(list(window), 1)))
        loss = loss + window[0].square().mean()
    return loss


def twins_for(loss_fn):
    model = nn.Sequential(nn.Linear(WINDOW, 4), nn.Tanh(), nn.Linear(4, 1)).double()
    return Twins(model, loss_fn=loss_fn, batch=(torch.randn(ROWS, TRIPS + WINDOW).double(),))


@pytest.mark.parametrize("name", LOOPS)
def test_a_window_is_carried(name):
    twins = twins_for(LOOPS[name])
    twins.check(steps=2)
    report = twins.step.report()
    assert all(each.rolled for each in report.loops), report
    assert max(each.trips for each in report.loops) >= TRIPS - 3, report


def test_what_has_left_a_list_gets_no_gradient():
    def loss_fn(model, x):
        history = list((model(x[:, :WINDOW]) * x[:, 1:WINDOW]).unbind(1))
        history.insert(0, (0 * model[0].bias.sum() * x[:, 0]).abs().sqrt())
        history.append(model(torch.stack(history, 1).detach())[:, 0])
        return model(torch.stack(history[1:], 1)).square().mean()

    twins_for(loss_fn).check()


def random_window_loss(seed):
    """Each trip reads some windows of a tensor, and then writes into it or lengthens it."""
    chance = random.Random(seed)
    pick = chance.randint
    reads = [(pick(0, 9), pick(1, 12), pick(1, 3), pick(0, 1)) for _ in range(pick(1, 3))]
    kinds = ["append", "prepend", "both", "store", "add"]
    writes = [(chance.choice(kinds), pick(0, 40), pick(1, 6)) for _ in range(pick(1, 2))]
    speed, trips, goes_back = pick(0, 3), pick(9, 20), chance.random() < 0.3

    def loss_fn(model, x):
        u, loss = x.repeat(1, 3) * model[2].bias, 0
        for t in range(trips):
            at = speed * (trips - t if goes_back else t)
            y = model[0].bias[:ROWS]
            for lag, length, step, first_row in reads:
                start = {"append": u.shape[1] - 50, "prepend": 0}.get(writes[0][0], at + 5) + lag
                window = u[first_row:, start : start + length * step : step]
                y = y + (window * model[0].weight[0, :length]).sum(1).tanh().mean()
            for kind, offset, length in writes:
                part = (y[:, None] * model[0].weight[1, :length]).sin()
                place = slice(at + offset, at + offset + length)
                if kind in ("store", "add"):
                    u = u.clone()
                    u[:, place] = part + u[:, place] if kind == "add" else part
                else:
                    u = torch.cat(
                        [*[part] * (kind != "append"), u, *[-part] * (kind != "prepend")], 1
                    )
            loss = loss + y.square().mean()
        return loss + (u * torch.linspace(0, 1, u.shape[1], dtype=u.dtype)).mean()

    return loss_fn


def random_box_loss(seed):
    """Each trip reads and writes some boxes of a tensor, which move along one of its axes."""
    chance = random.Random(seed)
    pick, trips = chance.randint, chance.randint(9, 16)
    shape = [pick(1, 4) for _ in range(3)]
    shape[time := pick(0, 2)] = trips + 4

    def random_box():
        starts = [pick(0, min(size, 3) - 1) for size in shape]
        sizes = [chance.choice([None, 1, 2]) for _ in shape]
        return lambda t: tuple(
            start if size is None else slice(start, start + size)
            for axis, (first, size) in enumerate(zip(starts, sizes, strict=True))
            for start in [first + t * (axis == time)]
        )

    moves = [(random_box(), random_box(), pick(0, 1)) for _ in range(pick(1, 3))]
    reads_all = pick(0, 1)

    def loss_fn(model, x):
        weights = x.repeat(1, 4).flatten()[: math.prod(shape)].view(shape)
        u = weights * model[2].bias
        for t in range(trips):
            for source, target, adds in moves:
                read = (u + u.mean() if reads_all else u)[source(t)]
                y = (read.sum() * model[0].bias[0] + weights[target(t)]).sin()
                u[target(t)] = y + u[target(t)] if adds else y
        return (u * weights).mean()

    return loss_fn


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make", [random_window_loss, random_box_loss])
def test_a_random_loop_agrees_with_eager(make, seed):
    twins_for(make(seed)).check()
