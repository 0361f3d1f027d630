"""What keeps the arena small leaves eager PyTorch's gradients as they are."""

import functools
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from twins import Twins, assert_close, small_batch

from argand.torch import TraceError, compile_step, value_and_grad

Call = Callable[[nn.Module, Tensor], Tensor]
WIDTH = 64
plain_checkpoint = functools.partial(checkpoint, use_reentrant=False)


def block() -> nn.Module:
    return nn.Sequential(nn.Linear(4, WIDTH), nn.GELU(), nn.Linear(WIDTH, 4), nn.Tanh()).double()


def rollout(call: Call, steps: int) -> Callable[..., Tensor]:
    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        for _ in range(steps):
            x = x + call(model, x)
        return x.square().mean()

    return loss_fn


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_rollout_keeps_one_steps_activations(reentrant: bool) -> None:
    # No chain can cut a prime number of rows, which would spare the activations another way.
    x = small_batch(257)[0]
    activation = len(x) * WIDTH * 8
    plain = compile_step(block(), None, rollout(lambda model, x: model(x), 8), x)
    loss_fn = rollout(functools.partial(checkpoint, use_reentrant=reentrant), 8)
    twins = Twins(block(), loss_fn=loss_fn, batch=(x,))
    twins.check(steps=2)
    for target in ("cpu", "cuda"):
        assert plain.report(target).arena_bytes > 16 * activation
        assert twins.step.report(target).arena_bytes < 6 * activation


def test_checkpoints_in_a_checkpoint_keep_fewer_inputs() -> None:
    def loss_fn(outer: Call, model: nn.Module, x: Tensor) -> Tensor:
        def stretch(x: Tensor) -> Tensor:
            for _ in range(5):
                x = plain_checkpoint(model, x)
            return x

        for _ in range(5):
            x = outer(stretch, x)
        return x.square().mean()

    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).double(), small_batch(512)[0]
    flat = compile_step(model, None, functools.partial(loss_fn, lambda f, x: f(x)), x)
    twins = Twins(model, loss_fn=functools.partial(loss_fn, plain_checkpoint), batch=(x,))
    twins.check()
    assert flat.report().arena_bytes > 24 * x.nbytes
    assert twins.step.report().arena_bytes < 14 * x.nbytes


def test_checkpoint_sequential() -> None:
    def loss_fn(segments: int, model: nn.Module, x: Tensor) -> Tensor:
        return checkpoint_sequential(model, segments, x, use_reentrant=False).square().mean()

    model, x = nn.Sequential(*(block() for _ in range(4))), small_batch(256)[0]
    whole = compile_step(model, None, functools.partial(loss_fn, 1), x)
    twins = Twins(model, loss_fn=functools.partial(loss_fn, 4), batch=(x,))
    twins.check()
    assert twins.step.report().arena_bytes < 0.6 * whole.report().arena_bytes


def test_what_leaves_a_checkpoint_by_other_ways_keeps_its_gradient() -> None:
    class Clipped(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Tensor) -> Tensor:
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context: Any, gradient: Tensor) -> Tensor:
            return gradient * context.saved_tensors[0].clamp(-0.5, 0.5)

    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        hidden = []

        def part(x: Tensor) -> tuple[Tensor, Tensor]:
            hidden.append(model[0](x).tanh())
            return Clipped.apply(hidden[-1]).mul_(3)[:, 1:], hidden[-1].exp()

        used, _ = plain_checkpoint(part, x)
        return used.square().mean() + hidden[0].cos().mean()

    Twins(block(), loss_fn=loss_fn, batch=small_batch()[:1]).check(steps=2)


def test_both_passes_have_the_same_dropout_mask() -> None:
    def loss(x: Tensor) -> Tensor:
        return plain_checkpoint(lambda v: F.dropout(v, 0.5).square(), x).sum()

    x = torch.rand(4096, dtype=torch.float64) + 1
    value, (gradient,) = value_and_grad(loss)(x)
    kept = gradient != 0
    assert 0.4 < kept.double().mean() < 0.6
    assert_close(gradient, 8 * x * kept)
    assert_close(value, (4 * x.square() * kept).sum())


def test_a_shared_weights_gradients_are_added_as_they_come() -> None:
    model = nn.Sequential(nn.Linear(128, 128), nn.Tanh()).double()
    loss_fn, x = rollout(lambda model, x: model(x), 12), torch.randn(4, 128, dtype=torch.float64)
    twins = Twins(model, loss_fn=loss_fn, batch=(x,))
    twins.check()
    assert twins.step.report().arena_bytes < 4 * model[0].weight.nbytes


def test_a_normalised_tensor_is_not_kept_beside_its_source() -> None:
    layers = (m for _ in range(6) for m in (nn.Linear(16, 16), nn.LayerNorm(16)))
    batch = tuple(torch.randn(2, 8192, 16, dtype=torch.float64))
    twins = Twins(nn.Sequential(*layers).double(), batch=batch)
    twins.check()
    # Eager keeps two tensors for each of the six layers, and works on two more.
    assert twins.step.report().arena_bytes < 12 * batch[0].nbytes


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_updates_statistics_as_often_as_eager(reentrant: bool) -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        hidden = model[0](x)
        checkpoint(model[2], hidden, use_reentrant=reentrant)
        return F.mse_loss(checkpoint(model[1], hidden, use_reentrant=reentrant), y)

    model = nn.Sequential(nn.Linear(4, 2, bias=False), nn.BatchNorm1d(2), nn.BatchNorm1d(2))
    Twins(model.double(), loss_fn=loss_fn).check(steps=2)
    assert [model[i].num_batches_tracked for i in (1, 2)] == [4, 2]
    model = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 2).double())
    with pytest.raises(TraceError, match="eager would change a tensor again"):
        compile_step(model, None, lambda m, x: plain_checkpoint(m, x).sum(), small_batch()[0])
