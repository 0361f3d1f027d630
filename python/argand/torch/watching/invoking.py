"""Calls that the watcher makes itself."""

from collections.abc import Callable, Sequence
from typing import Any

Function = Callable[..., Any]

# What a rule gives if it leaves the matter to Python.
UNCHANGED: Any = object()


def invoke(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A call on behalf of watched code. The Observer knows this function's frames."""
    return function(*args, **kwargs)


def run_unseen(function: Function) -> Any:
    """The Observer does not follow what this calls."""
    return function()


UNSEEN = run_unseen.__code__


def map_nested(
    function: Function, value: Any, depth: int | None = None, always_copy: bool = False
) -> Any:
    """Goes through plain tuples, lists and dicts. One in which nothing changes stays itself."""
    if type(value) not in (tuple, list, dict) or depth == 0:
        return function(value)
    old = list(value.values() if type(value) is dict else value)
    new = [map_nested(function, x, depth and depth - 1, always_copy) for x in old]
    if not always_copy and all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)
