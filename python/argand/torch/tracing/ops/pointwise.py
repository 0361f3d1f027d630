"""Arithmetic, comparisons and elementary functions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from argand import _graph as g

from ..registry import Call, Operand, rule
from .checks import require, require_fits
from .common import NARROW, widened


def _register(names: str, function: Callable[..., g.Tensor], promotes: bool) -> None:
    @rule(names)
    def _(call: Call, *operands: Operand) -> g.Tensor:
        return call.cast(function(*(_promoted(call, *operands) if promotes else operands)))


def _promoted(call: Call, *operands: Operand) -> list[Any]:
    """Integers that give floats take the result's precision, whatever the program's default is.

    Real operands stay real beside complex ones, which is cheaper, and numbers stay weak.
    """
    if not any(isinstance(x, g.Tensor) for x in operands):
        return [call.cast(x) for x in operands]
    real = g.real_of(call.dtype)
    # A 0-d one stays weak in f32, where it cannot overflow.
    weak = g.DType.f32 if real in NARROW and call.results[0].dim() else real
    return [
        g.convert(x, real if x.rank else weak)
        if isinstance(x, g.Tensor) and not g.is_inexact(x.dtype)
        else x
        for x in operands
    ]


def _logical_if_bool(logical: Callable[..., Any], other: Callable[..., Any]) -> Callable[..., Any]:
    def apply(a: Operand, b: Operand) -> Any:
        bools = (
            x.dtype == g.DType.bool if isinstance(x, g.Tensor) else type(x) is bool for x in (a, b)
        )
        return logical(a, b) if all(bools) else other(a, b)

    return apply


def _with_wide_factor(a: Operand, b: Operand) -> list[Any]:
    """A 0-d factor, such as a loss scale, is not rounded to the 16 bits of what it multiplies."""
    tensors = [x for x in (a, b) if isinstance(x, g.Tensor)]
    is_narrow = [x.dtype in NARROW for x in tensors if x.rank]
    return [*map(widened, tensors)] if len(tensors) == 2 and is_narrow == [True] else [a, b]


_SAME_NAME = """abs sign floor ceil trunc sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p
sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc angle atan2 hypot
maximum minimum bitwise_not"""
for _name in _SAME_NAME.split():
    _register(_name, getattr(g, _name), promotes=True)

_PROMOTING: dict[str, Callable[..., g.Tensor]] = {
    "sgn": g.sign,
    "neg": operator.neg,
    "mul": _logical_if_bool(operator.and_, lambda a, b: operator.mul(*_with_wide_factor(a, b))),
    "copysign": g.copy_sign,
    "conj_physical _conj_physical": g.conj,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "frac": lambda x: x - g.trunc(x),
}
_TESTS: dict[str, Callable[..., g.Tensor]] = {
    "eq": g.equal,
    "ne": g.not_equal,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "isnan": g.is_nan,
    "isinf": g.is_inf,
    "logical_not": g.logical_not,
    "logical_and": g.logical_and,
    "logical_or": g.logical_or,
    "logical_xor": g.logical_xor,
    "signbit": lambda x: (g.copy_sign(1, x) if g.is_float(x.dtype) else x) < 0,
}
for _table in (_PROMOTING, _TESTS):
    for _name, _function in _table.items():
        _register(_name, _function, promotes=_table is _PROMOTING)


def _join(function: Callable[..., g.Tensor], call: Call, a: g.Tensor, b: g.Tensor) -> g.Tensor:
    require(a.dtype == b.dtype, f"the parts of a complex number differ in dtype: {a} and {b}")
    return call.cast(function(a, b))


rule("complex")(functools.partial(_join, g.make_complex))
rule("polar")(functools.partial(_join, g.polar))


@rule("add")
def _add(call: Call, a: Operand, b: Operand, alpha: complex = 1) -> g.Tensor:
    x, y = _promoted(call, a, b)
    if call.dtype == g.DType.bool:
        return call.cast(x) | (call.cast(y) & bool(alpha))
    return call.cast(x + (y if alpha == 1 else y * alpha))


@rule("sub")
def _sub(call: Call, a: Operand, b: Operand, alpha: complex = 1) -> g.Tensor:
    x, y = _promoted(call, a, b)
    return call.cast(x - (y if alpha == 1 else y * alpha))


@rule("rsub")
def _rsub(call: Call, a: Operand, b: Operand, alpha: complex = 1) -> g.Tensor:
    return _sub(call, b, a, alpha)


def _divide(function: Callable[..., g.Tensor], call: Call, a: Operand, b: Operand) -> g.Tensor:
    if g.is_integer(call.dtype) and call.results[0].numel():
        # The divisor is converted first, so that 256 is 0 beside bytes.
        modulus = 256 ** call.results[0].element_size()
        is_nonzero = bool(b % modulus) if isinstance(b, int) else g.not_equal(call.cast(b), 0)
        require(is_nonzero, "ZeroDivisionError: an integer is divided by zero")
    return call.cast(function(*_promoted(call, a, b)))


for _name in ("fmod", "remainder", "floor_divide"):
    rule(_name)(functools.partial(_divide, getattr(g, _name)))


@rule("div")
def _div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> g.Tensor:
    if rounding_mode is None:
        return call.cast(operator.truediv(*_with_wide_factor(*_promoted(call, a, b))))
    return _divide(g.floor_divide if rounding_mode == "floor" else g.trunc_divide, call, a, b)


# PyTorch has kernels of their own for these exponents.
_POWERS: dict[complex, Callable[[g.Tensor], g.Tensor]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: g.sqrt,
    -0.5: g.rsqrt,
    -1: g.reciprocal,
    -2: lambda x: g.reciprocal(x * x),
}


@rule("pow")
def _pow(call: Call, base: Operand, exponent: Operand) -> g.Tensor:
    if isinstance(exponent, int) and not g.is_inexact(call.dtype):
        require(exponent >= 0, "Integers to negative integer powers are not allowed")
    x, y = _promoted(call, base, exponent)
    if not isinstance(y, g.Tensor) and y in _POWERS:
        return call.cast(_POWERS[y](widened(call.cast(x))))
    return call.cast(g.pow(x, y))


@rule("round")
def _round(call: Call, x: g.Tensor, decimals: int = 0) -> g.Tensor:
    if decimals == 0:
        return g.round(x)
    scale = 10.0 ** abs(decimals)
    x = widened(x)
    return call.cast(g.round(x * scale) / scale if decimals > 0 else g.round(x / scale) * scale)


@rule("clamp clamp_min")
def _clamp(
    call: Call, x: g.Tensor, min: Operand | None = None, max: Operand | None = None
) -> g.Tensor:
    x = call.cast(x)
    if g.is_integer(call.dtype):
        # A bound beyond the dtype's range holds nothing back, and must not wrap round.
        limits = torch.iinfo(call.results[0].dtype)
        min = None if isinstance(min, int) and min < limits.min else min
        max = None if isinstance(max, int) and max > limits.max else max
    if min is not None:
        x = g.clamp_min(x, min) if max is None else g.clamp(x, min, max)
    elif max is not None:
        x = g.clamp_max(x, max)
    return call.cast(x)


@rule("clamp_max")
def _clamp_max(call: Call, x: g.Tensor, max: Operand) -> g.Tensor:
    return _clamp(call, x, None, max)


@rule("where.self")
def _where(call: Call, condition: g.Tensor, a: Operand, b: Operand) -> g.Tensor:
    return g.select(g.convert(condition, g.DType.bool), call.cast(a), call.cast(b))


@rule("masked_fill")
def _masked_fill(call: Call, x: g.Tensor, mask: g.Tensor, value: Operand) -> g.Tensor:
    require_fits(call, value)
    return _where(call, mask, value, x)


@rule("logaddexp")
def _logaddexp(call: Call, a: g.Tensor, b: g.Tensor) -> g.Tensor:
    a, b = call.filled(a), call.filled(b)
    if not g.is_complex(call.dtype):
        return g.log_sum_exp(g.stack([a, b]), 0)
    # The logarithm's branch is that of the operand with the greater real part.
    a_is_less = g.real(a) < g.real(b)
    high, low = g.select(a_is_less, b, a), g.select(a_is_less, a, b)
    return high + g.log1p(g.exp(low - high))


@rule("logaddexp2")
def _logaddexp2(call: Call, a: g.Tensor, b: g.Tensor) -> g.Tensor:
    return _logaddexp(call, a * math.log(2), b * math.log(2)) / math.log(2)


@rule("sinc")
def _sinc(call: Call, x: g.Tensor) -> g.Tensor:
    angle = widened(call.cast(x)) * math.pi
    at_zero = g.equal(angle, 0)
    safe = g.select(at_zero, 1, angle)
    return call.cast(g.select(at_zero, 1 - angle * angle / 6, g.sin(safe) / safe))


@rule("fmax")
def _fmax(call: Call, a: g.Tensor, b: g.Tensor) -> g.Tensor:
    return _where(call, (a >= b) | g.is_nan(b), a, b)


@rule("fmin")
def _fmin(call: Call, a: g.Tensor, b: g.Tensor) -> g.Tensor:
    return _where(call, (a <= b) | g.is_nan(b), a, b)
