"""Python's values within argand.torch.compile: logs, branches, draws, arrays and variables."""

import dataclasses
import math
import random

import numpy
import torch
from scenes import script
from torch import nn
from twins import small_batch


@script()
def test_values_that_are_only_logged(s):
    s.total, s.best = 0.0, math.inf

    def step(x, y):
        loss = s.train(s.loss(x, y))
        s.n += 1
        s.total += loss.item() * len(x)
        s.best = min(s.best, float(loss))
        print(f"step {s.n:3d}: {loss:.6f} {math.sqrt(loss.item()):.4f}", "%d %.5f" % (s.n, loss))  # noqa: UP031
        print("{} {:.3e}".format(str(s.n).zfill(4), s.total / s.n), round(loss.item(), 3))  # noqa: UP032
        s.log.append({"mean": numpy.mean(x.numpy()), "row": y[0].tolist(), "n": int((x > 0).sum())})
        return loss.item(), s.model(x).detach().numpy()

    return step


@script()
def test_a_value_that_goes_back_into_the_graph(s):
    def step(x, y):
        loss = s.loss(x, y)
        weight = 1 / max(math.sqrt(loss.item()), 0.5)
        s.train(loss * weight)
        with torch.no_grad():
            s.model[0].bias.add_(s.model[0].bias.grad, alpha=-weight)
        return torch.tensor([weight, 1.0])

    return step


def with_nan(call):
    x, y = small_batch()
    return x * (math.nan if call in (3, 4, 6) else 1), y


@script(calls=8, traces=2)
def test_a_step_that_is_skipped_after_a_nan(s):
    s.optimizer, s.arguments = torch.optim.Adam(s.model.parameters()), with_nan

    def step(x, y):
        s.n += 1
        loss = s.loss(x + numpy.random.rand(), y)
        if not loss.isfinite():
            return None
        return s.train(loss * random.random())

    return step


@script(calls=8, traces=2)
def test_a_branch_on_the_gradients(s):
    s.arguments = with_nan

    def step(x, y):
        s.optimizer.zero_grad()
        s.loss(x, y).backward()
        if math.isfinite(nn.utils.clip_grad_norm_(s.model.parameters(), 1.0)):
            s.optimizer.step()

    return step


@script(calls=8, traces=4)
def test_an_exception_leaves_what_came_before_it(s):
    s.arguments = with_nan

    def step(x, y):
        s.n += 1
        loss = s.loss(x, y)
        if math.isnan(loss.item()):
            raise FloatingPointError(f"the loss of step {s.n} is {loss.item()}")
        return s.train(loss)

    return step


@script(calls=10, traces=2)
def test_the_best_loss_so_far(s):
    s.best = math.inf
    s.scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(s.optimizer, patience=100)

    def step(x, y):
        loss = s.train(s.loss(x, y)).item()
        if loss < s.best:
            s.best, s.kept = loss, s.model[0].weight.detach().clone()

    return step


@script(calls=6, traces=2)
def test_a_bad_index_on_the_side_that_is_not_taken(s):
    s.arguments = lambda call: (torch.randn(3), torch.tensor([7 if call == 3 else call % 3]))
    return lambda x, index: x[index] if index < 3 else x[:1] * 0


@script(calls=6, traces=2)
def test_a_check_on_a_buffer_is_guarded(s):
    s.grid = torch.linspace(0, 1, 4, dtype=torch.float64)
    s.between = lambda call: call == 3 and s.grid.data.mul_(2)

    def step(x, y):
        assert (s.grid[1:] > s.grid[:-1]).all()
        for _ in range(int(2 * s.grid[-1])):
            x = x + sum(s.grid.tolist()) * torch.fft.fftfreq(4, d=s.grid[1], dtype=x.dtype)
        return s.train(s.loss(x, y))

    return step


def test_a_branch_on_chance_takes_each_side_as_often_as_it_should():
    import argand.torch

    @argand.torch.compile(strict=True)
    def step():
        chance = torch.rand(())
        return (chance, True) if chance < 0.2 else (chance, False)

    results = [step() for _ in range(400)]
    assert all(is_low == bool(chance < 0.2) for chance, is_low in results)
    assert 50 < sum(is_low for _, is_low in results) < 110
    assert step._dispatcher._traces == 2


@script(calls=10, traces=3)
def test_draws_are_those_of_eager(s):
    generator, own = numpy.random.default_rng(1), random.Random(2)
    points = numpy.random.rand(20, 4)

    def step(x, y):
        s.n += 1
        sample = numpy.random.uniform(-1, 1, (5, 4)) * generator.normal()
        sample[:, 0] *= own.gauss(0, 1)
        sample += points[generator.choice(20, 5, replace=False)]
        sample = sample + numpy.random.default_rng(s.n).random(4) + random.randint(1, 9)
        activation = random.choice([torch.sin, torch.cos])
        return s.train(s.loss(activation(x + torch.from_numpy(sample)), y))

    return step


@script()
def test_a_generator_of_pytorchs(s):
    generator = torch.Generator().manual_seed(5)

    def step(x, y):
        s.n += 1
        x = x + torch.randn(5, 4, generator=generator, dtype=x.dtype)
        x = x[torch.randperm(5, generator=torch.Generator().manual_seed(s.n))]
        return s.train(s.loss(x * torch.empty_like(x).uniform_(generator=generator), y))

    return step


@script()
def test_arrays_as_arguments(s):
    s.arguments = lambda call: (numpy.random.rand(5, 6), numpy.random.rand(5, 2).astype("f4"))

    def step(x, y):
        x = torch.as_tensor((x - x.mean(axis=0))[:, 1 : x.shape[1] - 1]).requires_grad_()
        return s.train(s.loss(x, torch.tensor(y, dtype=torch.float64))).detach().numpy()

    return step


@script(calls=7, traces=2)
def test_values_that_change_between_calls(s):
    s.weight, s.pair, s.points, s.array = 1, (0.5, 2.0), small_batch()[0], numpy.zeros(4)

    def change(call):
        s.weight, s.pair = 1 / (call + 1), (call, s.pair[1] + 1) if call < 0 else (0.1 * call, 3.0)
        s.points, s.array = small_batch()[0], numpy.random.rand(4)
        s.optimizer.param_groups[0]["weight_decay"] *= 0.9

    s.between = change

    def step(x, y):
        x = x * s.pair[0] + s.points * s.pair[1] + torch.from_numpy(s.array)
        return s.train(s.weight * s.loss(x, y))

    return step


@script(calls=7)
def test_a_counter_chooses_the_data(s):
    s.data, s.losses = torch.randn(40, 4, dtype=torch.float64), torch.zeros(8, dtype=torch.float64)
    rates, weights = numpy.linspace(0.1, 0.01, 8), [0.5 + i for i in range(8)]

    def step(x, y):
        s.n += 1
        s.optimizer.param_groups[0]["lr"] = float(rates[s.n])
        x = x + s.data[5 * s.n : 5 * s.n + 5] * s.data[-s.n] + s.data[..., s.n % 4][:4]
        s.losses[s.n] = s.train(weights[s.n] * s.loss(x, y)).detach()

    return step


@script(calls=12, traces=4)
def test_the_end_of_a_growing_list(s):
    def step(x, y):
        s.log.append(s.train(s.loss(x, y)).item())
        if len(s.log) % 3 == 0:
            print(f"{len(s.log)}: {numpy.mean(s.log[-3:]):.6f}")
        return s.log[-1]

    return step


@script(calls=8, traces=2)
def test_dicts_whose_keys_change(s):
    s.history, memo = {}, {}
    grids = [numpy.random.rand(5, 4) for _ in range(4)]
    s.arguments = lambda call: (grids[call // 2], small_batch()[1])

    def step(grid, y):
        s.n += 1
        if (id(grid), "sine") not in memo:
            memo[id(grid), "sine"] = torch.as_tensor(numpy.sin(grid))
        s.history[s.n] = s.train(s.loss(memo[id(grid), "sine"], y)).item()
        return s.history[s.n] - s.history[max(s.n - 1, 1)]

    return step


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    y: torch.Tensor
    weight: float
    loss: torch.Tensor | None = None


@script()
def test_modules_records_and_logs_as_arguments(s):
    s.arguments = lambda call: (s, s.model, Batch(*small_batch(), call + 1.0), s.log)

    def step(scene, model, batch, log):
        batch.loss = scene.train((model(batch.x) - batch.y).square().mean() * batch.weight)
        scene.n += 1
        log.append(batch.loss.item())
        return model[0].weight

    return step


@script(calls=6, traces=2)
def test_a_mask_that_does_not_vary(s):
    s.is_edge = torch.tensor([True, False, False, True, True])
    s.between = lambda call: call == 3 and s.is_edge.logical_not_()

    def step(x, y):
        out, columns = s.model(x), torch.arange(2)
        out[s.is_edge] = out[s.is_edge].tanh()
        chosen = out[:, columns[columns > 0]].masked_select(s.is_edge[:, None])
        return s.train(chosen.square().sum() + out[s.is_edge.nonzero()].sum())

    return step


def twice(x: torch.Tensor) -> torch.Tensor:
    return (2 * x).sin() + x


@script()
def test_torchscript_and_a_count_on_a_module(s):
    from torch.jit._async import fork, wait
    from torch.jit._script import script

    function, s.model, s.counter = script(twice), script(s.model), nn.Identity()
    s.counter.n = 0

    def step(x, y):
        s.counter.n += 1
        return s.train(s.loss(wait(fork(function, x * s.counter.n)), y))

    return step


@script()
def test_a_container_that_forward_copies_and_assigns(s):
    s.cache = {"h": torch.zeros(5, 4, dtype=torch.float64), "calls": 0}

    def step(x, y):
        cache = s.cache.copy()
        cache["h"], cache["calls"] = (cache["h"] + x).tanh(), cache["calls"] + 1
        s.cache = cache
        return s.train(s.loss(cache["h"] * cache["calls"], y))

    return step


@script(calls=6)
def test_a_random_shift_and_a_shuffle(s):
    def step(x, y):
        random.shuffle(order := list(range(5)))
        shifts = random.randint(-9, 9), numpy.random.randint(4)
        hidden = torch.roll(s.model(x.roll(shifts, (0, -1))[order]), shifts=shifts[0])
        return s.train((hidden - y).square().sum()), order

    return step


@script(calls=6)
def test_a_grid_whose_extent_changes(s):
    s.extent = 1.0

    def step(x, y):
        s.extent *= 1.5
        times = torch.linspace(0, s.extent, steps=4, dtype=x.dtype, requires_grad=True)
        scales = torch.fft.fftfreq(4, d=s.extent) + torch.logspace(-s.extent, 0, 4)
        return s.train(s.loss(x * times + scales, y)), times.grad

    return step


@script(calls=12, traces=3)
def test_a_queue_whose_pointer_is_a_tensor(s):
    s.queue, s.pointer = torch.zeros(2, 42).double(), torch.zeros(1, dtype=torch.int64)

    def step(x, y):
        start = int(s.pointer)
        width = min(5, 42 - start)
        s.queue[:, start : start + width] = y.T[:, :width]
        s.pointer[0] = (start + 5) % 45
        return s.train(s.loss(x, y) * (s.queue[0, start] + s.queue.sum()).sin())

    return step


@script(calls=6, traces=2)
def test_batch_norm_with_a_cumulative_average_and_a_schedule(s):
    s.model = nn.Sequential(nn.BatchNorm1d(4, momentum=None), nn.Linear(4, 2), nn.BatchNorm1d(2))
    s.optimizer = torch.optim.SGD(s.model.double().parameters(), lr=0.1)
    s.between = lambda call: setattr(s.model[2], "momentum", 0.5 / (call + 1))
    return lambda x, y: s.train(s.loss(x, y) + s.loss(2 * x, y))
