"""Fused layers have the derivatives of their formulas, to the fourth order. Eager's do not."""

import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from opinfo.check import Batch
from opinfo.samples import Sample
from torch import Tensor
from twins import assert_close

from argand.torch import value_and_grad

# Takes x and w, both 2 x 4.
Layer = Callable[[Tensor, Tensor], Tensor]


def standardized(x: Tensor, *axes: int) -> Tensor:
    centered = x - x.mean(axes, keepdim=True)
    return centered / ((centered * centered).mean(axes, keepdim=True) + 0.1).sqrt()


def softmax(x: Tensor) -> Tensor:
    return x.exp() / x.exp().sum(-1, keepdim=True)


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + (-x).exp())


def softplus(x: Tensor) -> Tensor:
    return (1 + x.exp()).log()


def unit(x: Tensor) -> Tensor:
    return x / (x * x).sum(1, keepdim=True).sqrt()


def lower(x: Tensor) -> Tensor:
    """The first row sees nothing."""
    return torch.ones(4, 4, dtype=torch.bool, device=x.device).tril(-1)


def masked_attention(x: Tensor, w: Tensor) -> Tensor:
    weights = (x.T @ w / math.sqrt(2)).exp() * lower(x)
    return weights / (weights.sum(1, keepdim=True) + ~lower(x).any(1, keepdim=True)) @ x.T


def lstm_cell(x: Tensor, w: Tensor) -> Tensor:
    admit, keep, candidate, emit = (x[:, :2] @ w + x[:, 2:3] * w[0]).chunk(4, 1)
    return sigmoid(emit) * (sigmoid(keep) * x[:, 3:] + sigmoid(admit) * candidate.tanh()).tanh()


def gru_cell(x: Tensor, w: Tensor) -> Tensor:
    a, b = (x[:, :2] @ w[:, :3]).chunk(3, 1), (x[:, 2:3] * w[0, 1:]).chunk(3, 1)
    keep = sigmoid(a[1] + b[1])
    return (1 - keep) * (a[2] + sigmoid(a[0] + b[0]) * b[2]).tanh() + keep * x[:, 2:3]


def labels(x: Tensor) -> Tensor:
    return torch.arange(2, device=x.device)


# Each layer, and its formula.
LAYERS: dict[str, tuple[Layer, Layer]] = {
    "layer_norm": (
        lambda x, w: F.layer_norm(x, [4], w[0], w[1], 0.1),
        lambda x, w: standardized(x, 1) * w[0] + w[1],
    ),
    "batch_norm": (
        lambda x, w: F.batch_norm(x.T, None, None, w[:, 0], w[:, 1], True, eps=0.1),
        lambda x, w: standardized(x.T, 0) * w[:, 0] + w[:, 1],
    ),
    "native_norms": (
        lambda x, w: (
            torch.native_layer_norm(x, [4], w[0], w[1], 0.1)[0]
            + torch.native_batch_norm(x, w[1], w[0], None, None, True, 0.1, 0.1)[0]
        ),
        lambda x, w: standardized(x, 1) * w[0] + w[1] + standardized(x, 0) * w[1] + w[0],
    ),
    "instance_norm": (
        lambda x, w: F.instance_norm(x[None], weight=w[:, 0], bias=w[:, 1], eps=0.1)[0],
        lambda x, w: standardized(x, 1) * w[:, :1] + w[:, 1:2],
    ),
    "group_norm": (
        lambda x, w: F.group_norm(x, 1, w[0], w[1], 0.1),
        lambda x, w: standardized(x, 1) * w[0] + w[1],
    ),
    "rms_norm": (
        lambda x, w: F.rms_norm(x, [4], w[0], 0.1),
        lambda x, w: x / ((x * x).mean(1, keepdim=True) + 0.1).sqrt() * w[0],
    ),
    "weight_norm": (lambda x, w: torch._weight_norm(x, w[:, :1]), lambda x, w: unit(x) * w[:, :1]),
    "normalize": (lambda x, w: F.normalize(x * w), lambda x, w: unit(x * w)),
    "softmax": (
        lambda x, w: x.softmax(1) + w.log_softmax(1) + x.logsumexp(1, True),
        lambda x, w: softmax(x) + softmax(w).log() + x.exp().sum(1, True).log(),
    ),
    "gelu": (
        lambda x, w: F.gelu(x) + F.gelu(w, approximate="tanh"),
        lambda x, w: (
            x * (1 + (x / math.sqrt(2)).erf()) / 2
            + w * (1 + (math.sqrt(2 / math.pi) * (w + 0.044715 * w**3)).tanh()) / 2
        ),
    ),
    "silu_and_mish": (
        lambda x, w: F.silu(x) + F.mish(w),
        lambda x, w: x * sigmoid(x) + w * softplus(w).tanh(),
    ),
    "softplus_and_elu": (
        lambda x, w: F.softplus(x, 2) + F.logsigmoid(w) + F.elu(x),
        lambda x, w: softplus(2 * x) / 2 - softplus(-w) + torch.where(x > 0, x, x.exp() - 1),
    ),
    "glu": (lambda x, w: F.glu(x * w), lambda x, w: (x * w)[:, :2] * sigmoid((x * w)[:, 2:])),
    "attention": (
        lambda x, w: F.scaled_dot_product_attention(x.T, w.T, x.T, lower(x)),
        masked_attention,
    ),
    "lstm_cell": (
        lambda x, w: torch.lstm_cell(x[:, :2], (x[:, 2:3], x[:, 3:]), w.T, w[:1].T)[0],
        lstm_cell,
    ),
    "gru_cell": (
        lambda x, w: torch.gru_cell(x[:, :2], x[:, 2:3], w[:, :3].T, w[:1, 1:].T),
        gru_cell,
    ),
    "cross_entropy": (
        lambda x, w: F.cross_entropy(x * w, labels(x)) + F.mse_loss(x, w),
        lambda x, w: -softmax(x * w).diagonal().log().mean() + (x - w).square().mean(),
    ),
    "binary_cross_entropy": (
        lambda x, w: (
            F.binary_cross_entropy_with_logits(x, sigmoid(w))
            + F.binary_cross_entropy(sigmoid(x), sigmoid(w))
        ),
        lambda x, w: 2 * (softplus(x) - sigmoid(w) * x).mean(),
    ),
}


def by_autograd(u: Callable[[Tensor], Tensor], t: Tensor) -> Tensor:
    derivatives = [u(t)]
    for _ in range(3):
        derivatives += torch.autograd.grad(derivatives[-1], t, create_graph=True)
    return torch.stack(derivatives)


def by_transforms(u: Callable[[Tensor], Tensor], t: Tensor) -> Tensor:
    func = torch.func
    return torch.stack([func.jacfwd(func.jacfwd(u))(t), func.jacrev(func.hessian(u))(t)])


def loss_of(layer: Layer, derive: Any) -> Callable[..., Tensor]:
    """Made of derivatives to the third order, so that its gradient is of the fourth."""

    def loss(x: Tensor, w: Tensor, t: Tensor) -> Tensor:
        def u(t: Tensor) -> Tensor:
            return layer(x + t * w, w - t * x).sin().sum()

        return derive(u, t).sum()

    return loss


def arguments() -> list[Tensor]:
    shapes = (2, 4), (2, 4), ()
    return [(torch.randn(shape, dtype=torch.float64) / 2).requires_grad_() for shape in shapes]


# PyTorch raises for a gradient of the forward-mode derivative of `norm`.
CASES = [(name, by_autograd) for name in LAYERS]
CASES += [(name, by_transforms) for name in LAYERS if name != "normalize"]


@pytest.mark.parametrize(("name", "derive"), CASES)
def test_a_layer_has_the_derivatives_of_its_formula(name: str, derive: Any) -> None:
    (layer, formula), given = LAYERS[name], arguments()
    value = loss_of(formula, derive)(*given)
    expected = value, torch.autograd.grad(value, given)
    assert_close(value_and_grad(loss_of(layer, derive))(*(x.detach() for x in given)), expected)


@pytest.mark.parametrize("name", [name for name in LAYERS if name.endswith(("_norm", "_cell"))])
def test_on_cuda_tensors_too(name: str) -> None:
    (layer, formula), given = LAYERS[name], arguments()
    sample, batch = Sample(loss_of(layer, by_autograd), torch.float64, 0, given, {}), Batch("cuda")
    batch.add(sample)
    found = batch.run()[str(sample)]
    value = loss_of(formula, by_autograd)(*given)
    assert_close(found["result 0"], value)
    # The batch weighs the result by a number of its own.
    slopes = torch.autograd.grad(value, given)
    assert_close(found["gradient 1"] / found["gradient 2"], slopes[1] / slopes[2])
