"""Runs a whole step plainly and compiled, each in its own scene, and compares all they leave."""

import collections
import contextlib
import copy
import io
import random
import warnings
from collections.abc import Callable
from typing import Any

import numpy
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from twins import small_batch, small_model

import argand.torch


class Scene:
    """All of its attributes are compared. A script may replace `arguments` and `between`."""

    def __init__(self) -> None:
        self.model = small_model()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1, weight_decay=0.1)
        self.log: list[Any] = []
        self.n = 0
        self.arguments: Callable[[int], Any] = lambda call: small_batch()
        self.between: Callable[[int], Any] = lambda call: None

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return F.mse_loss(self.model(x), y)

    def train(self, loss: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss


Script = Callable[[Scene], Callable[..., Any]]


def snapshot(value: Any) -> Any:
    """As nested dicts, lists, tensors and numbers, with each type's name."""
    if isinstance(value, Tensor):
        is_leaf = value.is_leaf and value.requires_grad
        grad = snapshot(value.grad) if is_leaf else None
        return {"elements": value.detach().clone(), "grad": grad}
    if isinstance(value, nn.Module):
        return snapshot(value.state_dict(keep_vars=True))
    if hasattr(value, "state_dict"):
        return snapshot(value.state_dict())
    if isinstance(value, dict):
        return {str(key): snapshot(x) for key, x in value.items() if not callable(x) or is_kept(x)}
    if isinstance(value, (list, tuple, collections.deque)):
        return [snapshot(x) for x in value]
    if isinstance(value, (numpy.ndarray, numpy.generic, bool, int, float, complex)):
        return {type(value).__name__: copy.copy(value)}
    if hasattr(value, "__dataclass_fields__"):
        return snapshot(vars(value))
    return {repr(value) if value is None or isinstance(value, str) else type(value).__name__: None}


def is_kept(value: Any) -> bool:
    return isinstance(value, nn.Module)


def play(script: Script, calls: int, wrap: Callable[..., Any]) -> tuple[Any, list[Any]]:
    torch.manual_seed(0)
    random.seed(0)
    numpy.random.seed(0)
    scene, seen = Scene(), []
    step = wrap(script(scene))
    for call in range(calls):
        arguments = scene.arguments(call)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                result = step(*arguments)
            except ArithmeticError as error:
                result = repr(error)
        chance = random.random(), numpy.random.rand()
        seen.append(snapshot([result, arguments, vars(scene), printed.getvalue(), chance]))
        scene.between(call)
    return step, seen


def check(script: Script, calls: int = 4, traces: int = 1, rtol: float = 1e-9) -> Any:
    """The compiled function may be traced that often, and must be at least once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning)
        warnings.filterwarnings("error", category=argand.torch.RecompileWarning)
        expected = play(script, calls, lambda function: function)[1]
        step, actual = play(script, calls, argand.torch.compile(strict=True))
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=rtol / 100, equal_nan=True)
    assert 1 <= step._dispatcher._traces <= traces
    return step


def script(**options: Any) -> Callable[[Script], Any]:
    """Makes a test of a function that sets a scene up and gives its step."""

    def make(function: Script) -> Any:
        def test() -> None:
            check(function, **options)

        test.__name__ = function.__name__
        return test

    return make
