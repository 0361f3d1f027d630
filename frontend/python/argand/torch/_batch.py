"""The arguments of a call: tensors and numbers, in nested tuples, lists and dicts."""

import enum
import inspect
import numbers
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from argand.torch._unchecked import Unchecked

# Arguments of these types select a variant. Python's other numbers are inputs.
_CONSTANTS = (bool, str, type(None), enum.Enum, torch.dtype, torch.device)
_NUMBERS: Any = ((numbers.Integral, int), (numbers.Real, float), (numbers.Complex, complex))

Key = tuple[Any, ...]


def as_arguments(example: Any) -> tuple[Any, ...]:
    """A tuple or a list holds the arguments, and anything else is the only one."""
    return tuple(example) if isinstance(example, (tuple, list)) else (example,)


def flatten(batch: Sequence[Any]) -> tuple[Key, list[Any]]:
    """All that a trace may assume of the batch, and its tensors and numbers in order."""
    key: list[Any] = []
    leaves: list[Any] = []
    _flatten(batch, key, leaves)
    return tuple(key), leaves


def _flatten(items: Any, key: list[Any], leaves: list[Any]) -> None:
    for item in items:
        if isinstance(item, torch.Tensor):
            if type(item) is Unchecked:
                # A step holds itself back after a fault, so its results may go in as they are.
                item = item.plain()
            key.append((item.dtype, item.shape, item.device, item.requires_grad))
            leaves.append(item)
        elif isinstance(item, (tuple, list)):
            key.append((type(item), len(item)))
            _flatten(item, key, leaves)
        elif isinstance(item, _CONSTANTS):
            key.append((type(item), item))
        elif isinstance(item, Mapping):
            key.append((type(item), tuple(item)))
            _flatten(item.values(), key, leaves)
        else:
            leaves.append(_as_number(item))
            key.append((type(leaves[-1]),))


def _as_number(item: Any) -> Any:
    if type(item) is float or type(item) is int:
        return item
    for kind, plain in _NUMBERS:
        if isinstance(item, kind):
            return plain(item)
    raise TypeError(
        "a batch holds tensors, numbers, strings and None, in tuples, lists and dicts, "
        f"but this one has a {type(item).__qualname__}"
    )


def map_leaves(function: Callable[[str, Any], Any], item: Any, name: str) -> Any:
    """`item` with function(name, leaf) for each leaf, called in the order of `flatten`."""
    if isinstance(item, (tuple, list)):
        labels = getattr(item, "_fields", range(len(item)))
        mapped = [map_leaves(function, x, f"{name}.{k}") for k, x in zip(labels, item, strict=True)]
        return type(item)(*mapped) if hasattr(item, "_fields") else type(item)(mapped)
    if isinstance(item, _CONSTANTS):
        return item
    if isinstance(item, Mapping):
        entries = {k: map_leaves(function, x, f"{name}.{k}") for k, x in item.items()}
        rebuild: Any = dict if isinstance(item, defaultdict) else type(item)
        return rebuild(entries)
    return function(name, item if isinstance(item, torch.Tensor) else _as_number(item))


def argument_names(function: Callable[..., Any], count: int, skip: int = 0) -> list[str]:
    """The names of the parameters that `count` arguments fill, after the first `skip`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][skip : skip + count]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "input")
    return named + [f"{rest}.{i}" for i in range(count - len(named))]


def describe_change(old: Key, new: Key) -> str:
    for before, after in zip(old, new, strict=False):
        if before != after:
            return f"the batch has {_describe(after)} where it had {_describe(before)}"
    return "the batch has another number of arguments"


def _describe(entry: tuple[Any, ...]) -> str:
    if not isinstance(entry[0], torch.dtype):
        return " ".join([entry[0].__name__, *map(repr, entry[1:])])
    dtype, shape, device, requires_grad = entry
    gradient = " that requires grad" if requires_grad else ""
    return f"a {dtype} tensor of shape {list(shape)} on {device}{gradient}"
