"""A Python number that is an input: a 0-d tensor that keeps to Python's rules where they differ.

What it cannot do raises, and the function is then traced again with the number itself.
"""

from collections.abc import Callable
from typing import Any

import torch

from argand.torch.tracing.tensors import TracedTensor


class Number(torch.Tensor):  # type: ignore[misc]
    __module__ = TracedTensor.__module__
    __torch_function__ = torch._C._disabled_torch_function_impl

    # What an integer becomes beside a float. PyTorch's default dtype may be narrower.
    float_dtype: torch.dtype

    def __hash__(self) -> int:
        raise TypeError("a number's hash depends on its value")


class _TracedNumber(Number, TracedTensor):
    __module__ = TracedTensor.__module__


def as_number(tensor: torch.Tensor, float_dtype: torch.dtype) -> torch.Tensor:
    # A subclass of another kind, such as a fake tensor, needs its class.
    tensor.__class__ = _CLASSES.get(type(tensor), type(tensor))
    tensor.float_dtype = float_dtype
    return tensor


def _is_integer(x: Any) -> bool:
    return x.dtype == torch.int64 if isinstance(x, torch.Tensor) else isinstance(x, int)


def _operator(name: str) -> Callable[..., Any]:
    def apply(number: Number, *others: Any) -> Any:
        operands = [number, *others]
        function = getattr(torch.Tensor, f"__{name}__")
        if not all(isinstance(x, (Number, int, float, complex)) for x in operands):
            return function(*operands)
        if "truediv" in name or not all(map(_is_integer, operands)):
            operands = [
                x.to(x.float_dtype) if isinstance(x, Number) and _is_integer(x) else x
                for x in operands
            ]
        elif "pow" in name:
            raise TypeError("a power of integers may be a fraction, or exceed 64 bits")
        return as_number(function(*operands), number.float_dtype)

    return apply


_CLASSES: dict[type, type] = {torch.Tensor: Number, TracedTensor: _TracedNumber}
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__{_name}__", _operator(_name))
    setattr(Number, f"__r{_name}__", _operator(f"r{_name}"))
    # `n += 1` makes a new number, and leaves the other names of the old one alone.
    setattr(Number, f"__i{_name}__", _operator(_name))
for _name in ("neg", "abs"):
    setattr(Number, f"__{_name}__", _operator(_name))
