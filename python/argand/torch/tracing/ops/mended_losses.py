"""The losses whose formulas in PyTorch, in some release from 2.11 on, differ from its kernels."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ..registry import decomposition
from .losses import MEAN, NONE

aten = torch.ops.aten


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    if reduction == NONE:
        return losses
    return losses.mean() if reduction == MEAN else losses.sum()


def _hinge(margins: Tensor, counts: Tensor) -> Tensor:
    """The kernels pass over a NaN."""
    return margins.where(counts & (margins > 0), 0)


@decomposition("multi_margin_loss")
def _multi_margin_loss(
    x: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1,
    weight: Tensor | None = None,
    reduction: int = MEAN,
) -> Tensor:
    # For its checks of the arguments.
    decomposition_table[aten.multi_margin_loss.default](x, target, p, margin, weight, reduction)
    scores, labels = torch.atleast_2d(x), target.reshape(-1, 1)
    is_other = torch.arange(scores.size(1), device=x.device) != labels
    losses = (_hinge(margin - scores.gather(1, labels) + scores, is_other) ** p).mean(1)
    if weight is not None:
        losses = losses * weight.index_select(0, labels.flatten())
    return _reduced(losses.view(target.shape), reduction)


@decomposition("multilabel_margin_loss_forward")
def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> Any:
    """A row's labels end at its first -1, but the kernel checks the later ones too."""
    formula = decomposition_table[aten.multilabel_margin_loss_forward.default]
    is_target = formula(x, target, reduction)[1]
    scores, labels = torch.atleast_2d(x, target)
    is_end = labels == -1
    chosen = scores.gather(1, labels.masked_fill(is_end, 0))
    pairs = (is_end.cumsum(1) == 0)[:, :, None] & (is_target.view(scores.shape) == 0)[:, None]
    losses = _hinge(1 - chosen[:, :, None] + scores[:, None], pairs).sum(1).mean(1)
    return _reduced(losses.view(x.shape[:-1]), reduction), is_target


@decomposition("binary_cross_entropy_with_logits")
def _binary_cross_entropy_with_logits(x: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Any:
    formula = decomposition_table[aten.binary_cross_entropy_with_logits.default]
    return formula(x, target, *args, **kwargs).to(target.dtype)
