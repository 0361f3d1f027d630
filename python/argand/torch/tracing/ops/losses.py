"""Losses, and the log-softmax that cross-entropy arrives as."""

from collections.abc import Sequence
from dataclasses import dataclass

from argand import _graph as g

from ..registry import Call, rule
from .checks import checks_indices, require_probabilities
from .common import positions, widened

# ATen's numbers for a loss's reduction.
NONE, MEAN = 0, 1


@dataclass
class _LogSoftmax:
    axis: int
    shifted: g.Tensor
    log_total: g.Tensor


def _reduced(call: Call, losses: g.Tensor, reduction: int) -> g.Tensor:
    if reduction != NONE:
        losses = g.mean(losses) if reduction == MEAN else g.sum(losses)
    return call.cast(losses)


@rule("_log_softmax")
def _log_softmax(call: Call, x: g.Tensor, dim: int, half_to_float: bool) -> g.Tensor:
    if x.size == 0 or x.rank == 0:
        return g.log_softmax(call.cast(x), dim)
    shifted = widened(x) - g.stop_gradient(g.max(widened(x), dim, True))
    log_total = g.log(g.sum(g.exp(shifted), dim, True))
    result = call.cast(shifted - log_total)
    call.notes[result] = _LogSoftmax(dim % x.rank, shifted, log_total)
    return result


@rule("nll_loss_forward nll_loss2d_forward")
@checks_indices
def _nll_loss(
    call: Call,
    x: g.Tensor,
    target: g.Tensor,
    weight: g.Tensor | None,
    reduction: int,
    ignore_index: int,
) -> list[g.Tensor]:
    axis = min(x.rank - 1, 1)
    target = g.reshape(target, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    counts = g.not_equal(target, ignore_index)
    label = g.check_index(g.select(counts, target, 0), x.shape[axis], "nll_loss: label")
    # Picking by a comparison, not a gather, keeps the loss and its gradient in one pass over a row.
    is_label = g.equal(positions(x, axis), label)
    note = call.notes.get(x)
    if isinstance(note, _LogSoftmax) and note.axis == axis:
        losses = note.log_total - g.sum(g.select(is_label, note.shifted, 0), axis, True)
    else:
        losses = -g.sum(g.select(is_label, widened(x), 0), axis, True)
    shares = g.convert(counts, losses.dtype)
    if weight is not None:
        shares = shares * g.index_select(weight, 0, label)
        losses = losses * shares
    losses, total = g.select(counts, losses, 0), g.sum(shares)
    if reduction != NONE:
        losses = g.sum(losses) / total if reduction == MEAN else g.sum(losses)
    return [call.cast(g.reshape(losses, call.shape)), call.cast(total)]


@rule("mse_loss")
def _mse_loss(call: Call, x: g.Tensor, target: g.Tensor, reduction: int = MEAN) -> g.Tensor:
    return _reduced(call, g.square(widened(x) - widened(target)), reduction)


@rule("binary_cross_entropy")
def _binary_cross_entropy(
    call: Call,
    x: g.Tensor,
    target: g.Tensor,
    weight: g.Tensor | None = None,
    reduction: int = MEAN,
) -> g.Tensor:
    """PyTorch bounds the logarithms and the gradient, each in its own way."""
    x, target = widened(x), widened(target)
    require_probabilities(x, "binary_cross_entropy: all elements of the input")
    require_probabilities(target, "binary_cross_entropy: all elements of the target")
    log_yes, log_no = g.maximum(g.log(x), -100), g.maximum(g.log1p(-x), -100)

    def backward(_: Sequence[g.Tensor], gradients: Sequence[g.Tensor]) -> list[g.Tensor]:
        slope = (x - target) / g.maximum((1 - x) * x, 1e-12)
        return [gradients[0] * slope, gradients[0] * (g.log1p(-x) - g.log(x))]

    (losses,) = g.custom_gradient([(target - 1) * log_no - target * log_yes], [x, target], backward)
    return _reduced(call, losses if weight is None else losses * weight, reduction)
