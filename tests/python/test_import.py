"""Values and gradients of traced code, against eager PyTorch's."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, func
from torch.utils.checkpoint import checkpoint

from argand.torch import value_and_grad

Function = Callable[[Tensor, Tensor], Tensor]


def weighted(y: Tensor) -> Tensor:
    """A number that depends on each element in its own way."""
    y = torch.view_as_real(y.resolve_conj()) if y.is_complex() else y
    return (y.flatten() * torch.arange(1, y.numel() + 1, dtype=torch.float64).cos()).sum()


def check(function: Function, *arguments: Tensor, tolerance: float = 1e-9) -> None:
    def loss(*tensors: Tensor) -> Tensor:
        return weighted(function(*tensors))

    leaves = [argument.clone().requires_grad_() for argument in arguments]
    expected = loss(*leaves)
    expected.backward()
    value, gradients = value_and_grad(loss)(*arguments)
    torch.testing.assert_close(value, expected.detach(), rtol=tolerance, atol=tolerance)
    for gradient, leaf in zip(gradients, leaves, strict=True):
        wanted = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
        torch.testing.assert_close(gradient, wanted, rtol=tolerance, atol=tolerance)


def pair(dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.randn(2, 4, 4, dtype=dtype, generator=torch.Generator().manual_seed(1))


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return -gradient.clamp(-0.5, 0.5)


class TwoResults(torch.autograd.Function):
    """Its backward is deliberately not the derivative."""

    @staticmethod
    def forward(context: Any, scale: float, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        product = x * y * scale
        context.save_for_backward(x, product)
        return product, x.round()

    @staticmethod
    def backward(context: Any, first: Tensor, second: Tensor) -> tuple[None, Tensor, Tensor]:
        x, product = context.saved_tensors
        return None, first * product + second, (first * second * x).tanh()


class Dirty(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * 7


def without_gradient(x: Tensor, y: Tensor) -> Tensor:
    with torch.no_grad():
        scale, row = x.exp(), y[0]
    return scale * x + row * y


def unseen_writes(x: Tensor, y: Tensor) -> Tensor:
    z = x + y
    with torch.no_grad():
        z.clamp_(-0.5, 0.5)
    z.data[0].mul_(3)
    return z.sin()


def writes_through_views(x: Tensor, y: Tensor) -> Tensor:
    z = x.clone()
    column = z.t()[1]
    z[1:3, ::2] = y[:2, :2]
    z.diagonal().add_(y[0])
    z.view(-1)[-1] = 5
    z.unbind()
    column += 1
    return z * column


def in_place(x: Tensor, y: Tensor) -> Tensor:
    z = torch.zeros_like(x).add_(x).relu_()
    z = z + torch.add(x.detach(), 1, out=x.new_empty(0))
    z[y > 0] = 2.0
    return z.unsqueeze_(0).transpose_(1, 2) * y


def derivative(function: Function) -> Function:
    def differentiated(x: Tensor, y: Tensor) -> Tensor:
        value = weighted(function(x, y).sin())
        return torch.stack(torch.autograd.grad(value, (x, y), create_graph=True))

    return differentiated


def fresh_leaf(x: Tensor, y: Tensor) -> Tensor:
    points = x.detach().requires_grad_()
    (slope,) = torch.autograd.grad((points @ y).tanh().sum(), points, create_graph=True)
    (fixed,) = torch.autograd.grad(slope.exp().sum(), points, retain_graph=True)
    return slope * fixed + points * x


def layer(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y).tanh()


def image(x: Tensor) -> Tensor:
    return x.view(1, 1, 4, 4)


CONSTANT = torch.linspace(0, 1, 4, dtype=torch.float64)
LABELS = torch.tensor([2, -100, 0, 3])
ROWS = torch.tensor([3, -1, 0])

AUTOGRAD: dict[str, Function] = {
    "detach": lambda x, y: x.detach() * x + y.data * y,
    "no_grad": without_gradient,
    "unseen_writes": unseen_writes,
    "writes_through_views": writes_through_views,
    "in_place": in_place,
    "tied_and_closed_over": lambda x, y: x @ x.T * CONSTANT + y * torch.tensor([1.0, 2, 3, 4]),
    "branch_on_constant": lambda x, y: x * y if (torch.arange(3) < 5).all() else x,
    "fresh_leaf": fresh_leaf,
    "vmap": lambda x, y: func.vmap(layer, (0, None))(x, y),
    "jvp": lambda x, y: func.jvp(lambda v: layer(v, y) * v, (x,), (y,))[1],
    "jacrev": lambda x, y: func.jacrev(layer)(x[0], y),
    "hessian": lambda x, y: func.hessian(lambda v: layer(v, y).sum())(x[0]),
    "custom_used_twice": lambda x, y: (z := Reversed.apply(x * y)).sin() + z,
    "custom_chain": lambda x, y: Reversed.apply(Reversed.apply(x)[1:].exp()) * y[0],
    "custom_two_results": lambda x, y: torch.mul(*TwoResults.apply(2.0, x.sin(), y)),
    "custom_in_place": lambda x, y: Dirty.apply(x * y).sin(),
    "custom_nested": derivative(lambda x, y: torch.add(*TwoResults.apply(2.0, x, y))),
    "checkpoint": derivative(lambda x, y: checkpoint(layer, x, y, use_reentrant=False)),
    "reentrant_checkpoint": lambda x, y: checkpoint(lambda v: layer(v, y), x, use_reentrant=True),
}

LAYERS: dict[str, Function] = {
    "layer_norm": lambda x, y: F.layer_norm(x, [4], y[0], y[1]),
    "batch_norm": lambda x, y: F.batch_norm(x, None, None, y[0], y[1], training=True),
    "group_norm": lambda x, y: F.group_norm(x.view(1, 4, 4), 2, y[0], y[1]),
    "attention": lambda x, y: F.scaled_dot_product_attention(x, y, x, is_causal=True),
    "masked_attention": lambda x, y: F.scaled_dot_product_attention(x, y, y, x.tril(-1) != 0),
    "cross_entropy": lambda x, y: F.cross_entropy(x * y, LABELS, CONSTANT, label_smoothing=0.1),
    "embedding": lambda x, y: F.embedding(LABELS % 4, x, padding_idx=2) * y,
    "convolution": lambda x, y: F.conv2d(image(x), image(y)[..., :2, :3], y[3, :1], padding=1),
    "pooling": lambda x, y: F.max_pool2d(image(x), 2) * F.avg_pool2d(image(y), 2),
    "nearest": lambda x, y: F.interpolate(image(x * y), size=(8, 5)),
    "bilinear": lambda x, y: F.interpolate(image(x * y), size=(3, 7), mode="bilinear"),
    "bicubic": lambda x, y: F.interpolate(image(x * y), scale_factor=1.5, mode="bicubic"),
    "fft": lambda x, y: torch.fft.irfft2(
        torch.fft.rfft2(x) * torch.fft.fft(y, norm="ortho")[:, :3]
    ),
    "indexing": lambda x, y: x[ROWS, ROWS - 1] * y[:, ROWS] + x.max(0).values[:3],
    "scatter": lambda x, y: x.index_put((ROWS,), y[0], True).scatter(
        1, LABELS[None, 2:], y[:1, :2]
    ),
    "activations": lambda x, y: F.gelu(x) * F.silu(y) + F.elu(x) * F.leaky_relu(y).softmax(0),
}

EXTREMES: dict[str, Callable[[Tensor], Tensor]] = {
    "softplus": F.softplus,
    "sigmoid": torch.sigmoid,
    "logsigmoid": F.logsigmoid,
    "elu": F.elu,
    "mish": F.mish,
    "logsumexp": lambda x: x.logsumexp(0),
    "logaddexp": lambda x: torch.logaddexp(x, x.flip(0)),
    "norm": lambda x: x[:, None].norm(dim=1),
    "bce": lambda x: F.binary_cross_entropy(x.sigmoid(), torch.full_like(x, 0.25)),
    "bce_with_logits": lambda x: F.binary_cross_entropy_with_logits(x, torch.ones_like(x)),
}


@pytest.mark.parametrize("name", [*AUTOGRAD, *LAYERS])
def test_agrees_with_eager(name: str) -> None:
    check({**AUTOGRAD, **LAYERS}[name], *pair())


@pytest.mark.parametrize("name", LAYERS)
def test_a_loss_may_hold_a_layers_derivative(name: str) -> None:
    check(derivative(LAYERS[name]), *pair())


@pytest.mark.parametrize("name", EXTREMES)
def test_gradients_at_extreme_inputs(name: str) -> None:
    x = torch.tensor([-1000.0, -130, 0, 130, 1000])
    check(lambda x, y: EXTREMES[name](x) + y.sum(), x, x * 0, tolerance=1e-5)


def test_writes_through_complex_views() -> None:
    def function(x: Tensor, y: Tensor) -> Tensor:
        z = x.clone()
        z.conj()[0] = y[1]
        z.conj().imag[1].add_(y.real[0])
        return z.mH @ y + z.conj().imag

    check(function, *pair(torch.complex128))


def test_autocast_rounds_the_product() -> None:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return (x @ y).float().sum()

    value, (of_x, of_y) = value_and_grad(loss)(torch.tensor([[257.0]]), torch.tensor([[3.0]]))
    assert (value.item(), of_x.item(), of_y.item()) == (768, 3, 256)


def test_dropout_and_its_gradient_share_a_mask() -> None:
    value, (gradient,) = value_and_grad(lambda x: F.dropout(x, 0.75).sum())(torch.ones(4096))
    assert gradient.unique().tolist() == [0, 4]
    assert value == gradient.sum()
    assert 0.9 < gradient.mean() < 1.1


@pytest.mark.parametrize(
    "loss", [lambda x, i: x[i - 4, i].sum(), lambda x, i: F.cross_entropy(x[:1], i)]
)
def test_a_bad_index_fails_the_step(loss: Function) -> None:
    with pytest.raises(IndexError):
        float(value_and_grad(loss)(torch.ones(4, 4), torch.tensor([4]))[0])
