"""What several rules need."""

from collections.abc import Callable, Sequence

from argand import _graph as g

from ..aliases import with_gradient_of

NARROW = g.DType.f16, g.DType.bf16


def widened(x: g.Tensor) -> g.Tensor:
    """16-bit floats are computed in f32, and rounded once."""
    return g.convert(x, g.DType.f32) if x.dtype in NARROW else x


def along(axis: int, size: int, rank: int) -> list[int]:
    """The shape of `rank` axes that has `size` elements along one."""
    shape = [1] * rank
    shape[axis] = size
    return shape


def positions(x: g.Tensor, axis: int) -> g.Tensor:
    """0, 1, 2, ... along an axis of x, ready to broadcast against it."""
    if x.rank == 0:
        return x.program.full(g.DType.i64, [], 0)
    return x.program.iota(along(axis, x.shape[axis], x.rank), axis)


def pulled_back(
    function: Callable[..., g.Tensor], xs: Sequence[g.Tensor], gradient: g.Tensor
) -> list[g.Tensor]:
    """What a *_backward operation gives, from the forward one and Argand's own autodiff.

    PyTorch's formulas take saved statistics as constants, so they cannot be differentiated again.
    """
    # Copies keep the derivatives partial where one of xs was computed from another.
    copies = [with_gradient_of(x, x) for x in xs]
    y = function(*copies)
    return g.vjp(y, g.convert(gradient, y.dtype), copies)


def masked(values: Sequence[g.Tensor], mask: Sequence[bool]) -> list[g.Tensor]:
    return [value for value, wanted in zip(values, mask, strict=False) if wanted]
