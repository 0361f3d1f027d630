"""Plain Python loops are rolled, and train as in eager."""

import functools

import field_models
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from twins import Twins, assert_close

import argand.torch

TRIPS, ROWS, WIDTH = 40, 8, 6


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.cell, self.norm = nn.LSTMCell(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.table, self.conv = nn.Embedding(5, WIDTH), nn.Conv1d(1, 1, 3, padding=1)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(TRIPS))
        self.double()

    def forward(self, h, x):
        return torch.tanh(self.a(h) + self.b(x))


LOOPS = {}


def loop(function):
    LOOPS[function.__name__] = function
    return function


@loop
def cells(model, x):
    state, loss = None, 0
    for row in x:
        state = model.cell(row, state)
        loss = loss + F.mse_loss(model.a(state[0]), row)
    return loss / len(x)


@loop
def batch_first_into_a_tensor(model, x):
    x = x.transpose(0, 1)
    out, h = torch.empty_like(x), x.new_zeros(ROWS, WIDTH)
    for t in range(x.shape[1]):
        out[:, t] = h = model.norm(model(h, x[:, t]))
    return (out * x).mean()


@loop
def reads_what_it_wrote(model, x):
    u = torch.zeros_like(x)
    u[0] = x[0]
    for t in range(len(x) - 1):
        u[t + 1] = u[t] + 0.1 * model.a(u[t].clone()).sin()
    return u.square().mean()


@loop
def adds_to_each_row(model, x):
    out = model.b(x)
    for t in range(1, len(x)):
        out[t] += model.a(out[t - 1].clone()).tanh()
    return out.square().mean()


@loop
def writes_each_row_in_parts(model, x):
    out, h = x.new_zeros(ROWS, len(x), 2), x[0]
    for t in range(len(x)):
        h = model(h, x[t])
        out[:, t, 0], out[:, t, 1] = h[:, 0], h[:, 1].exp()
    return out.square().mean()


@loop
def writes_a_field_whose_time_is_last(model, x):
    u = x.new_zeros(ROWS, WIDTH + 2, len(x) + 1)
    for t in range(len(x)):
        u[:, 1:-1, t + 1] = model(u[:, 2:, t] - u[:, :-2, t], x[t])
        u[0, 0, t + 1] += u[0, 1, t + 1]
    return u.square().mean()


@loop
def reads_all_that_it_fills(model, x):
    u = torch.zeros_like(x)
    for t in range(len(x) - 1):
        y = model(u.mean(0), x[t]) * x
        u[t : t + 2] = y[t : t + 2]
    return u.square().mean()


@loop
def moves_a_source(model, x):
    h = x[0]
    for t, row in enumerate(x):
        h = model(h, row).clone()
        h[t % ROWS] += h[(3 * t) % ROWS, t % WIDTH].clone()
    return h.square().mean()


@loop
def logs_a_warm_up_that_is_nan(model, x):
    h, losses = x[0], []
    for row, target in zip(x, torch.cat([x[:4] * torch.nan, x[4:]]), strict=True):
        h = model(h, row)
        losses.append(F.mse_loss(h, target))
    return sum(losses[4:]) / torch.stack([each.detach() for each in losses]).nansum()


@loop
def keeps_a_last_state_that_is_nan(model, x):
    h, loss = x[0], 0
    for row in torch.cat([x[:-1], x[-1:] * torch.nan]):
        loss = loss + h.square().mean()
        h = model(h, row)
    return loss + h.detach().nansum()


@loop
def grows_by_cat(model, x):
    path = x[:1]
    for _ in range(len(x)):
        path = torch.cat([path, model.a(path[-1:]).tanh()])
    return path.square().mean()


@loop
def both_directions(model, x):
    forward, backward = [x[0]], [x[0]]
    for t in range(len(x)):
        forward.append(model(forward[-1], x[t]))
        backward.insert(0, model(backward[0], x[-1 - t]))
    return (torch.stack(forward, 1) * torch.stack(backward, 1)).mean()


@loop
def leapfrog_with_a_clock(model, x):
    before, now = x[0], x[1]
    for t in range(len(x)):
        force = model.conv(now[:, None])[:, 0] * torch.tensor(0.1 * t).cos() - now
        before, now = now, 2 * now - before + 0.01 / (t + 1) * force
    return (now - before).square().mean()


@loop
def stencil_in_place(model, x):
    u = model.a(x[0])
    for _ in range(len(x)):
        u = u.clone()
        u[:, 1:-1] += 0.2 * (u[:, 2:] - 2 * u[:, 1:-1] + u[:, :-2])
        u[:, 0] = 0
    return u.square().mean()


@loop
def nested(model, x):
    h, frames = x[0], []
    for row in x[:10]:
        for _ in range(20):
            h = h + 0.05 * model(h, row)
        frames.append(h)
    return torch.stack(frames).square().mean()


@loop
def layers_within_time(model, x):
    h = x[0]
    for row in x:
        for layer in model.layers[:3]:
            h = torch.tanh(layer(h) + row)
    return h.square().mean()


@loop
def stack_of_layers(model, x):
    h = x[0]
    for layer in model.layers:
        h = h + 0.1 * F.gelu(layer(h))
    return h.square().mean()


@loop
def decoder_with_labels(model, x):
    labels = x[:, :, 0].abs().clamp(max=4).long()
    h, loss = x[0], 0
    for t in range(len(x) - 1):
        h = model(h, model.table(labels[t]))
        loss += F.cross_entropy(h, labels[t + 1])
    return loss / len(x)


@loop
def truncated(model, x):
    h, loss = x[0], 0
    for t, row in enumerate(x):
        h = model(h.detach() if t % 4 == 0 else h, row)
        loss = loss + h.square().mean()
    return loss


@loop
def hamiltonian(model, x):
    q, p = x[0].clone().requires_grad_(), x[1]
    for _ in range(len(x)):
        (force,) = torch.autograd.grad(model.a(q).tanh().sum(), q, create_graph=True)
        p = p - 0.1 * force
        q = q + 0.1 * p
    return q.square().mean()


@loop
def sensitivity(model, x):
    h = start = x[0].clone().requires_grad_()
    for row in x:
        h = h + 0.1 * model(h, row)
    return torch.autograd.grad(h.sum(), start, create_graph=True)[0].square().mean()


@loop
def independent_trips(model, x):
    return torch.stack([model.b(model.a(row).relu()).square().mean() for row in x]).sum()


@loop
def complex_split_step(model, x):
    field = torch.complex(x[0], x[1])
    for _ in range(len(x)):
        field = torch.fft.ifft(torch.fft.fft(field) * torch.exp(1j * model.a.bias))
        field = field * torch.exp(0.01j * field.abs() ** 2)
    return (field.real * x[2]).mean()


def run_rows(model, h, rows):
    for row in rows:
        h = model(h, row)
    return h


@loop
def checkpointed_segments(model, x, length=20):
    h = x[0]
    for rows in x.split(length):
        h = checkpoint(run_rows, model, h, rows, use_reentrant=False)
    return h.square().mean()


LOOPS["checkpointed_trips"] = functools.partial(checkpointed_segments, length=1)


def twins_for(loss_fn, trips=TRIPS, rows=ROWS):
    return Twins(Parts(), loss_fn=loss_fn, batch=(torch.randn(trips, rows, WIDTH).double(),))


def rolled_trips(report):
    return [each.trips for each in report.loops if each.rolled]


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_rolled(name):
    twins = twins_for(LOOPS[name])
    twins.check(steps=2)
    report = twins.step.report()
    assert max(rolled_trips(report)) >= 9, report
    assert all(each.rolled for each in report.loops), report
    assert all(__file__ in each.location for each in report.loops)


@pytest.mark.parametrize("name", ["cells", "both_directions", "sensitivity"])
def test_a_long_loop_of_many_rows_goes_in_chunks(name):
    twins = twins_for(LOOPS[name], trips=131, rows=256)
    twins.check()
    assert "trips at a time" in str(twins.step.report())


def _sums_in_f32(x):
    return sum((row + 1000).half().float() for row in x)


def _scales_before_it_sums(x):
    return sum((row.round() * 0 + 1024).half() / 128 for row in x)


def _rounds_a_sum_that_cancels(x):
    h, sums = x[0], []
    for row in x * 0.01 + torch.arange(128.0).sub(63.5).sign()[:, None]:
        h = torch.tanh(h * 0.5 + row)
        sums.append(h.sum().half())
    return torch.stack(sums)


@pytest.mark.parametrize(
    "function", [_sums_in_f32, _scales_before_it_sums, _rounds_a_sum_that_cancels]
)
def test_a_sum_keeps_its_precision(function):
    x, compiled = torch.randn(128, 128, 12), argand.torch.compile(function, strict=True)
    compiled(x)
    torch.testing.assert_close(compiled(x), function(x), rtol=1e-3, atol=1e-3)
    assert [each.rolled for each in compiled.report().loops] == [True]


def test_a_whole_step_is_rolled_too():
    def train(wrap):
        torch.manual_seed(0)
        model, x = Parts(), torch.randn(TRIPS, ROWS, WIDTH).double()
        optimizer = torch.optim.Adam(model.parameters())

        @wrap
        def step(x):
            optimizer.zero_grad()
            loss = cells(model, x)
            loss.backward()
            optimizer.step()
            return loss

        return step, [step(x).item() for _ in range(4)]

    step, losses = train(argand.torch.compile(strict=True))
    assert_close(losses, train(lambda step: step)[1])
    assert max(rolled_trips(step.report())) >= TRIPS - 2


def test_a_bad_label_in_a_loop_is_an_error():
    def loss_fn(model, x, labels):
        h, loss = x[0], 0
        for row, label in zip(x, labels, strict=True):
            h = model(h, row)
            loss = loss + F.cross_entropy(h, label)
        return loss

    x, labels = torch.randn(TRIPS, ROWS, WIDTH).double(), torch.randint(WIDTH, (TRIPS, ROWS))
    twins = Twins(Parts(), loss_fn=loss_fn, batch=(x, labels))
    bad = labels.clone()
    bad[17, 3] = WIDTH
    with pytest.raises(IndexError, match=r"test_loops\.py"):
        twins.step(x, bad)
    twins.check()


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_neither_launches_nor_files_grow_with_the_trips(target, tmp_path):
    def loss_fn(model, x):
        return run_rows(model, x[0], x).sum()

    sizes, launches = [], []
    for trips in (64, 640):
        step = twins_for(loss_fn, trips).step
        step.export(tmp_path / "step.argand", target=target)
        sizes.append((tmp_path / "step.argand").stat().st_size)
        launches.append(step.report(target).launches)
    assert max(launches) < 20
    assert sizes[1] < 1.5 * sizes[0]


def test_rows_that_interact_repeat_a_few_launches():
    def loss_fn(model, x):
        h = x[0]
        for _ in range(TRIPS):
            h = model.a(h.roll(1, 0) - h.mean()).tanh().roll(1, 1)
        return h.square().mean()

    twins = twins_for(loss_fn, trips=1, rows=20_000)
    twins.check()
    assert all(each.remark.startswith("repeats") for each in twins.step.report().loops)


@pytest.mark.parametrize(("width", "repeats"), [(64, False), (192, True)])
def test_a_gpu_repeats_a_loop_whose_weights_outgrow_its_cache(width, repeats):
    step = argand.torch.compile_step(
        nn.LSTM(8, width), None, lambda model, x: model(x)[0].sum(), torch.randn(TRIPS, 16, 8)
    )
    assert {each.remark.startswith("repeats") for each in step.report("cuda").loops} == {repeats}


@pytest.mark.parametrize("name", ["ode", "mamba"])
def test_a_workload_is_a_small_cuda_graph(name):
    workload = field_models.WORKLOADS[name]()
    step = argand.torch.compile_step(
        workload.model, workload.optimizer, workload.loss_fn, workload.batch
    )
    assert step.report("cuda").launches <= 40


def test_a_checkpoint_in_a_loop_saves_memory():
    def arena_bytes(run):
        def loss_fn(model, x):
            h = x[0]
            for _ in range(20):
                h = run(run_rows, model, h, [x[0]] * 20)
            return h.sum()

        return twins_for(loss_fn, 1, 64).step.report().arena_bytes

    saving = arena_bytes(functools.partial(checkpoint, use_reentrant=False))
    assert saving < arena_bytes(lambda function, *args: function(*args)) / 4


def test_a_long_history_is_bounded_by_running_again():
    def loss_fn(model, x):
        h = x[0]
        for _ in range(400):
            h = model.a(h).tanh()
        return h.sum()

    state_bytes = 20_000 * WIDTH * 8
    assert twins_for(loss_fn, 1, 20_000).step.report().arena_bytes < 400 * state_bytes / 4


def test_the_report_says_why_a_loop_is_not_rolled(tmp_path):
    def loss_fn(model, x):
        history = [x[0]]
        for row in x:
            history.append(model(torch.stack(history).mean(0), row))
        return history[-1].sum()

    report = twins_for(loss_fn, trips=16).step.report()
    (only,) = report.loops
    assert not only.rolled
    assert "is not rolled: its shapes or options differ from trip to trip" in str(report)
    report.save(tmp_path / "page.html")
    assert only.remark in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("method", ["euler", "midpoint", "rk4"])
@pytest.mark.parametrize("step_size", [None, 0.025])
def test_torchdiffeq_is_rolled(method, step_size):
    from torchdiffeq import odeint

    times = torch.linspace(0, 1, 3 if step_size else TRIPS, dtype=torch.float64)

    def loss_fn(model, x):
        options = {"step_size": step_size} if step_size else {}
        path = odeint(lambda t, y: model(y, t * y), x[0], times, method=method, options=options)
        return F.mse_loss(path, x[: len(times)])

    twins = twins_for(loss_fn)
    twins.check(steps=2)
    assert max(rolled_trips(twins.step.report())) >= TRIPS // 2 - 2


def test_mambapy_is_rolled():
    from mambapy.mamba import Mamba, MambaConfig

    model = Mamba(MambaConfig(d_model=8, n_layers=2, d_state=4, pscan=False))
    x = torch.randn(2, TRIPS, 8)
    expected = model(x).square().mean()
    gradients = torch.autograd.grad(expected, list(model.parameters()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    step = argand.torch.compile_step(model, optimizer, lambda m, x: m(x).square().mean(), (x,))
    torch.testing.assert_close(step(x), expected.detach())
    torch.testing.assert_close(tuple(p.grad for p in model.parameters()), gradients)
    assert rolled_trips(step.report()) == [TRIPS] * 4
