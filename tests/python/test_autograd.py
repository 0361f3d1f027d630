"""Gradients, `.grad` and shared memory are as eager leaves them, or the step is refused."""

import copy
from collections.abc import Callable
from typing import Any

import pytest
import random_programs
import torch
from torch import Tensor, nn, optim
from torch.optim.optimizer import register_optimizer_step_post_hook
from twins import Twins, adam, assert_close, eager_step, mse, sgd, small_batch, small_model, traces

from argand.torch import TraceError, compile_step, value_and_grad


def grads(model: nn.Module) -> list[Tensor | None]:
    return [p.grad for p in model.parameters()]


def step_of(function: Callable[..., Tensor], *batch: Any) -> Callable[..., Tensor]:
    """A step whose loss is the function's value."""
    model = nn.Linear(1, 1)
    return compile_step(model, None, lambda m, *b: function(*b) + 0 * m.bias.sum(), batch)


@pytest.mark.parametrize("way", ["step", "backend"])
def test_random_programs_are_right_or_refused(way: str) -> None:
    outcomes = [random_programs.check(seed, way) for seed in range(60 if way == "step" else 20)]
    assert outcomes.count("right") >= 0.9 * len(outcomes)


@pytest.mark.parametrize("seed", [15609, 16843, 103173, 110524, 113660, 117358, 117990])
def test_rare_programs_with_views_and_flags_are_right_or_refused(seed: int) -> None:
    assert random_programs.check(seed, "step").startswith(("right", "refused"))


def test_overlapping_arguments_see_each_others_writes() -> None:
    step = step_of(lambda a, b: (a.sub_(1) - b).sum(), torch.ones(2), torch.ones(2))
    u, x = torch.tensor([1.0, 2, 4]), torch.tensor([1.0, 2])
    assert step(u[:-1], u[1:]) == -4 and u.tolist() == [0, 1, 4]
    assert step(x, x) == 0 and x.tolist() == [0, 1]
    assert step(x, x.clone()) == -2


def test_an_error_after_a_write_to_overlapping_arguments_names_the_overlap() -> None:
    def loss_fn(model: nn.Linear, a: Tensor, b: Tensor) -> Tensor:
        b.copy_(model.bias)
        return torch.autograd.grad(a.sin().sum(), a, create_graph=True)[0].sum()

    u = torch.ones(3)
    with pytest.raises(TraceError, match="share memory"):
        compile_step(nn.Linear(1, 2), None, loss_fn, (u[:-1], u[1:]))


@pytest.mark.parametrize("stop", [0, 1])
def test_an_out_tensor_that_would_grow_into_its_base_is_refused(stop: int) -> None:
    def grow(x: Tensor) -> Tensor:
        base = 2 * x
        torch.add(x, 1, out=base[:stop])
        return base.sum()

    with pytest.raises(TraceError, match="would resize its `out`"):
        step_of(grow, torch.ones(3))
    x = torch.ones(3)
    assert step_of(lambda x: torch.add(x, 1, out=torch.empty(0)).sum(), x)(x) == 6


def test_a_buffer_that_required_grad_by_its_history_is_left_as_it_was() -> None:
    def loss_fn(model: Any) -> Tensor:
        return model.last.copy_(model.bias).requires_grad_().sum()

    model = nn.Linear(1, 2)
    model.register_buffer("last", torch.zeros(2))
    with pytest.raises(TraceError, match="keeps its history"):
        compile_step(model, None, loss_fn, ())
    assert not model.last.requires_grad


def test_a_transposed_argument_is_copied_where_eager_copies_it() -> None:
    step, x = step_of(lambda x: x.contiguous().mul_(2).sum(), torch.ones(2, 2)), torch.ones(2, 2)
    assert step(x.T) == 8 and x.sum() == 4
    assert step(x) == 8 and x.sum() == 8


def test_an_argument_that_is_a_written_buffer_is_refused() -> None:
    total = torch.zeros(2, 2)
    step = step_of(lambda x: (total.add_(1) * x).sum(), torch.ones(2, 2))
    with pytest.raises(TraceError, match="shares memory"):
        step(total.T)
    assert not total.any()


@pytest.mark.parametrize("options", [{}, {"clip_grad_norm": 0.1}])
def test_grad_is_that_of_the_last_call(options: dict[str, Any]) -> None:
    model = small_model()
    model.unused = nn.Parameter(torch.ones(2))
    eager_model = copy.deepcopy(model)
    model.unused.grad, optimizer = torch.ones(2), adam(eager_model)
    step = compile_step(model, adam(model), mse, small_batch(), **options)
    kept, expected = [], []
    for size, keep in ((5, lambda g: g), (5, Tensor.detach), (3, Tensor.numpy), (5, Tensor.clone)):
        step(*(batch := small_batch(size)))
        optimizer.zero_grad()
        mse(eager_model, *batch).backward()
        nn.utils.clip_grad_norm_(eager_model.parameters(), options.get("clip_grad_norm", 1e9))
        optimizer.step()
        assert_close(grads(model), grads(eager_model))
        kept.append(keep(model[0].bias.grad))
        expected.append(keep(eager_model[0].bias.grad))
    assert_close(kept, expected)
    address = model[0].bias.grad.data_ptr()
    model.zero_grad()
    step(*batch)
    assert model[0].bias.grad.data_ptr() == address


def test_gradients_leave_through_the_batch_and_for_other_parameters() -> None:
    def run(make_step: Callable[..., Any]) -> Any:
        torch.manual_seed(0)
        encoder, model = nn.Linear(4, 4).double(), small_model()
        x, y = small_batch()
        step = make_step(model, sgd(model[0]), mse, (encoder(x), y.requires_grad_()))
        for _ in range(2):
            step(encoder(x), y)
        return grads(encoder), grads(model), y.grad

    assert_close(run(compile_step), run(lambda *given: lambda *b: eager_step(*given[:3], *b)))


def test_a_leaf_keeps_its_own_dtype_under_a_precision() -> None:
    gain, model = torch.tensor(2.0, requires_grad=True), nn.Linear(1, 1)
    step = compile_step(model, None, lambda m: m.bias.sum() + gain**2, (), precision="64")
    for _ in range(2):
        step()
        assert gain.grad == 4 and gain.grad.dtype == torch.float32


def test_a_batch_that_comes_from_a_trained_parameter_is_refused() -> None:
    twins = Twins()
    x, _ = twins.batch
    with pytest.raises(TraceError, match=r"test_autograd.py:\d+: 'y' comes from a parameter"):
        twins.step(x, twins.model(x))
    twins.check()


class GivesNone(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, gradient: None)


@pytest.mark.parametrize(
    "term",
    [
        lambda p: GivesNone.apply(p.sin()),
        lambda p: GivesNone.apply(GivesNone.apply(p)),
        lambda p: p.detach(),
        lambda p: p.clone().zero_(),
        lambda p: p.clone().copy_(torch.ones(2)),
        lambda p: p[:0],
        lambda p: p.round() * (p > 0),
        lambda p: torch.autograd.grad(p.sum() + p.abs().sum(), p, create_graph=True)[0],
    ],
)
def test_weight_decay_tells_no_gradient_from_zero(term: Callable[[Tensor], Tensor]) -> None:
    model = small_model()
    model.extra = nn.Parameter(torch.ones(2, dtype=torch.float64))
    twins = Twins(
        model,
        lambda m: optim.AdamW(m.parameters(), lr=0.1, weight_decay=0.5),
        lambda m, x, y: mse(m, x, y) + term(m.extra).sum(),
    )
    twins.check(steps=2)
    assert_close(*map(grads, twins.models))


def test_detaching_in_place_cuts_the_gradient() -> None:
    function = value_and_grad(lambda x: (2 * x).detach_().requires_grad_() * x)
    assert function(torch.tensor(3.0)) == (18, (6,))


def test_a_flag_that_the_loss_sets_stays_set() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        model[0].requires_grad_(False)
        return mse(model, x.requires_grad_(), y)

    twins = Twins(loss_fn=loss_fn)
    assert twins.model[0].bias.requires_grad and not twins.batch[0].requires_grad
    x, y = small_batch()
    twins.step(ours := x.clone(), y)
    eager_step(twins.eager_model, twins.eager_optimizer, loss_fn, x, y)
    assert_close(ours.grad, x.grad)
    assert not twins.model[0].bias.requires_grad
    twins.check(steps=2)
    assert traces(twins.step) <= 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, h: h.retain_grad() or setattr(m, "kept", h), "would get no `.grad`"),
        (lambda m, h: m.state.add_(h.sum()), "keeps its history"),
        (lambda m, h: setattr(m, "state", m.state + h.sum()), "keeps its history"),
        (lambda m, h: h.data.mul_(2), "`.data` hides that from autograd"),
    ],
)
def test_what_eagers_backward_would_see_is_refused(change: Any, message: str) -> None:
    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        hidden = (model(x) + model.state).tanh()
        change(model, hidden)
        return hidden.sum()

    model = nn.Linear(2, 2)
    model.state = torch.zeros(())
    with pytest.raises(TraceError, match=f"py:{change.__code__.co_firstlineno}: .*{message}"):
        compile_step(model, sgd(model), loss_fn, torch.ones(2))


def test_a_running_total_may_keep_its_history() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        model.total += (loss := mse(model, x, y))
        return loss

    model = small_model()
    model.register_buffer("total", torch.zeros((), dtype=torch.float64))
    Twins(model, loss_fn=loss_fn).check(steps=2)


class Quintupling(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.mark_dirty(x)
        return x.mul_(2)

    backward = staticmethod(lambda context, gradient: gradient * 5)


def slope_of_a_phase(x: Tensor) -> Tensor:
    (slope,) = torch.autograd.grad((x * 1j + 1).exp().real.sum(), x, create_graph=True)
    return slope


def masked_tangent(x: Tensor) -> Tensor:
    mask = torch.tensor([0, -torch.inf], dtype=x.dtype)
    return torch.func.jvp(lambda v: ((v + mask) * x.detach().exp()).exp(), (x,), (x,))[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: Quintupling.apply(x[None] @ x),
        lambda x: Quintupling.apply(nn.functional.linear(x[0], x)),
        slope_of_a_phase,
        masked_tangent,
    ],
)
def test_what_autograd_does_by_itself(function: Callable[[Tensor], Tensor]) -> None:
    x = torch.randn(2, 2, dtype=torch.float64, requires_grad=True)
    value, gradients = value_and_grad(lambda x: function(x).sum())(x)
    expected = function(x).sum()
    assert_close((value, gradients), (expected, torch.autograd.grad(expected, x)))


def test_a_write_that_overlaps_its_own_source_is_refused() -> None:
    x = torch.arange(4.0).view(2, 2)
    assert step_of(lambda x: x[:, 0].add_(x[:, 1]).mul_(x[:, 0]).sum(), x)(x) == 1 + 25
    with pytest.raises(TraceError, match="overlaps its own source"):
        step_of(lambda x: x.sub_(x[:, :1]).sum(), x)


def test_a_write_through_an_expanded_tensor_is_refused() -> None:
    with pytest.raises(TraceError, match="elements share memory"):
        step_of(lambda x: (x + 1).expand(2, 2)[0].add_(1).sum(), torch.ones(1, 2))


def test_a_global_optimizer_hook_is_refused() -> None:
    twins = Twins()
    with register_optimizer_step_post_hook(print), pytest.raises(TraceError, match="step hook"):
        twins.step(*twins.batch)
    twins.check()


class Doubled(Tensor):
    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(Tensor) * 2 if function is Tensor.sum else result


def test_a_subclass_with_rules_of_its_own_is_refused() -> None:
    x, step = torch.ones(2).as_subclass(Doubled), step_of(lambda x: x.sum(), torch.ones(2))
    with pytest.raises(TraceError, match=r"test_autograd.py:\d+: 'b.0': a Doubled is a subclass"):
        step(x)
    with pytest.raises(TraceError, match=r"test_autograd.py:\d+: a Doubled is a subclass"):
        step_of(lambda: x.sum())
