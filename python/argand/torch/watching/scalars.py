"""Gives PyTorch a tensor where the code gives it a live number, so that no value is pinned."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
import torch.nn.functional as F

from argand.torch import _live
from argand.torch._live import Live

from .kinds import is_a

Function = Callable[..., Any]
Call = tuple[Function, Any, dict[str, Any]]

# Each number that these take by position, or by one of the keywords, may be a tensor instead.
_TAKE_TENSORS = {"add", "sub", "subtract", "rsub", "mul", "multiply", "div", "divide", "pow"}
_TAKE_TENSORS |= {"true_divide", "floor_divide", "remainder", "fmod", "lerp", "xlogy"}
_TAKE_TENSORS |= {"lt", "le", "gt", "ge", "eq", "ne", "where", "masked_fill", "fill", "copy"}
_TAKE_TENSORS |= {"clamp", "clip", "clamp_min", "clamp_max"}
_OPERAND_KEYWORDS = {"other", "exponent", "min", "max", "value", "weight"}
# The position of the value that these fill their result with.
_FILLS = {"full": 1, "full_like": 1, "new_full": 2}
# The keyword of the factor for the second operand, and the number of tensors.
_SCALED = {"add": ("alpha", 2), "sub": ("alpha", 2), "subtract": ("alpha", 2)}
_SCALED |= {"addcmul": ("value", 3), "addcdiv": ("value", 3)}
_RANGES = {
    **{
        t: (torch.finfo(t).min, torch.finfo(t).max)
        for t in (torch.float16, torch.bfloat16, torch.float32)
    },
    **{t: (torch.iinfo(t).min, torch.iinfo(t).max) for t in (torch.uint8, torch.int32)},
}


def is_scaled(function: Any) -> bool:
    """Whether it has a factor, whose value PyTorch would read even from a tensor."""
    return getattr(function, "__name__", "").rstrip("_") in _SCALED


def with_tensors(function: Function, name: str, args: Any, kwargs: dict[str, Any]) -> Call:
    if len(args) > _FILLS.get(name, len(args)) and type(args[_FILLS[name]]) is Live:
        return _fill, (function, _FILLS[name], args, kwargs), {}
    if name in _FILLS and type(kwargs.get("fill_value")) is Live:
        return with_tensors(function, name, (*args, kwargs.pop("fill_value")), kwargs)
    if function is F.batch_norm and len(args) == 8 and _live.is_open(args[6]):
        return _batch_norm, args, kwargs
    if name.rstrip("_") in _SCALED:
        args, kwargs = _scaled(name, list(args), dict(kwargs))
    if name.strip("_") in _TAKE_TENSORS:
        args, kwargs = _converted(name, args, kwargs)
    return function, args, kwargs


def _scaled(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Multiplies the second operand by the factor, in the dtype that the kernel would."""
    keyword, count = _SCALED[name.rstrip("_")]
    if len(args) == count + 1 and keyword not in kwargs:
        kwargs[keyword] = args.pop(1)  # As PyTorch once had it.
    factor: Any = kwargs.get(keyword)
    if len(args) < 2 or not (_live.is_open(factor) or is_a(factor, torch.Tensor)):
        return args, kwargs
    if is_a(args[1], torch.Tensor) and _overflows(factor, torch.result_type(args[0], args[1])):
        return args, kwargs
    del kwargs[keyword]
    factor = factor.detach().reshape(()) if is_a(factor, torch.Tensor) else factor
    if is_a(args[1], torch.Tensor):
        dtype = torch.result_type(args[0], args[1])
        is_narrow = name.endswith("_") and dtype in (torch.float16, torch.bfloat16)
        args[1] = args[1].to(torch.float32 if is_narrow else dtype)
    args[1] = _live.apply(lambda a, b: a * b, args[1], factor)
    return args, kwargs


def _converted(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    operands = [*args, *(x for key, x in kwargs.items() if key in _OPERAND_KEYWORDS)]
    beside = [x for x in operands if is_a(x, torch.Tensor)]
    if name in ("where", "masked_fill", "masked_fill_"):
        beside = beside[1:] if name == "where" else beside[:1]
    if not beside or not any(type(x) is Live for x in operands):
        return args, kwargs

    is_clamp = name.startswith(("clamp", "clip"))
    numbers = [x for x in operands if type(x) in (int, float, Live) and _live.is_number(x)]
    if is_clamp or name.strip("_") in ("where", "pow", "masked_fill", "lerp"):
        # Left as numbers, they meet PyTorch's own rules for one that does not fit.
        dtypes = [torch.result_type(beside[0], x.__class__(0)) for x in numbers]
        if any(map(_overflows, numbers, dtypes)):
            return args, kwargs

    def convert(value: Any) -> Any:
        value = _live.as_tensor(value, beside)
        # These take two tensors or two numbers.
        if is_clamp and isinstance(value, (int, float)):
            dtype = torch.result_type(beside[0], value)
            return torch.full((), value, dtype=dtype, device=beside[0].device)
        return value

    named = {k: convert(x) if k in _OPERAND_KEYWORDS else x for k, x in kwargs.items()}
    return [convert(x) for x in args], named


def _overflows(number: Any, dtype: torch.dtype) -> bool:
    """For a live number this is a branch, and for one from a tensor's value it is not asked."""
    is_real = issubclass(number.__class__, Real) and not _live.is_late(number)
    if not is_real or dtype not in _RANGES:
        return False
    return bool(_live.apply(_is_outside, number, *_RANGES[dtype]))


def _is_outside(number: float, least: float, most: float) -> bool:
    return (number < least or number > most) and abs(number) != math.inf


def _fill(function: Function, position: int, args: Any, kwargs: dict[str, Any]) -> Any:
    value, flag = args[position], kwargs.pop("requires_grad", False)
    sizes = [
        [*map(_live.pin, x)] if type(x) in (tuple, list) else _live.pin(x) for x in args[:position]
    ]
    result = function(*sizes, value.__class__(0), *args[position + 1 :], **kwargs)
    return result.fill_(_live.as_tensor(value, [result])).requires_grad_(flag)


def _batch_norm(x: torch.Tensor, mean: Any, variance: Any, *rest: Any) -> Any:
    """With a live momentum, as for a cumulative average."""
    weight, bias, is_training, momentum, eps = rest
    is_training, eps = _live.pin(is_training), _live.pin(eps)
    if not is_training or mean is None or variance is None or not x.numel():
        return F.batch_norm(x, mean, variance, weight, bias, is_training, 0.0, eps)
    latest = torch.zeros_like(mean), torch.zeros_like(variance)
    result = F.batch_norm(x, *latest, weight, bias, True, 1.0, eps)
    for running, value in zip((mean, variance), latest, strict=True):
        share = _live.as_tensor(momentum, [value])
        # PyTorch's kernel does not tell autograd of this write either.
        running.data.copy_((1 - share) * running.data + share * value)
    return result
