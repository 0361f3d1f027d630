"""Steps that are wide and not deep: each has `count` pieces of one kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn


class Wide(NamedTuple):
    model: nn.ParameterList
    optimizer: torch.optim.Optimizer
    loss_fn: Callable[..., Any]
    batch: tuple[Any, ...]


def _with_sgd(parameters: list[torch.Tensor], loss_fn: Callable[..., Any], *batch: Any) -> Wide:
    model = nn.ParameterList(parameters)
    return Wide(model, torch.optim.SGD(model.parameters(), 0.01), loss_fn, batch)


def _stacked_loss(model: nn.ParameterList, x: torch.Tensor) -> torch.Tensor:
    return (torch.stack(list(model)) * x).square().mean()


def _joined_loss(model: nn.ParameterList, x: torch.Tensor) -> torch.Tensor:
    return (torch.cat(list(model)) * x).square().mean()


def stack(count: int) -> Wide:
    return _with_sgd([torch.randn(()) for _ in range(count)], _stacked_loss, torch.randn(count))


def stack_adam(count: int) -> Wide:
    model = nn.ParameterList(torch.randn(3) for _ in range(count))
    optimizer = torch.optim.Adam(model.parameters())
    return Wide(model, optimizer, _stacked_loss, (torch.randn(count, 3),))


def cat(count: int) -> Wide:
    pieces = [torch.randn(size) for size in torch.randint(1, 8, (count,)).tolist()]
    x = torch.randn(sum(map(len, pieces)))
    return _with_sgd(pieces, _joined_loss, x)


def shapes(count: int) -> Wide:
    """A tenth as many, since each size needs code of its own. Those under 100 would need less."""
    pieces = [torch.randn(100 + number) for number in range(count // 10)]
    x = torch.randn(sum(map(len, pieces)))
    return _with_sgd(pieces, _joined_loss, x)


def terms(count: int) -> Wide:
    def loss_fn(model: nn.ParameterList, x: torch.Tensor) -> Any:
        return sum((p * x).square().sum() for p in model)

    return _with_sgd([torch.randn(4) for _ in range(count)], loss_fn, torch.randn(4))


def unbind(count: int) -> Wide:
    def loss_fn(model: nn.ParameterList, x: torch.Tensor) -> Any:
        total: Any = sum(a * b for a, b in zip(model[0].unbind(), x.unbind(), strict=True))
        return total.square().mean()

    return _with_sgd([torch.randn(count, 4)], loss_fn, torch.randn(count, 4))


def split(count: int) -> Wide:
    def loss_fn(model: nn.ParameterList, x: torch.Tensor) -> torch.Tensor:
        return (torch.cat([piece.square() for piece in model[0].split(2)[::-1]]) * x).mean()

    return _with_sgd([torch.randn(2 * count)], loss_fn, torch.randn(2 * count))


def ports(count: int) -> Wide:
    def loss_fn(model: nn.ParameterList, xs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        weight = model[0]
        scaled = {f"scaled{number}": weight.detach() * x for number, x in enumerate(xs)}
        return {"loss": (torch.stack(xs) * weight).square().mean(), **scaled}

    return _with_sgd([torch.randn(4)], loss_fn, [torch.randn(4) for _ in range(count)])


MODELS = {
    build.__name__: build for build in (stack, stack_adam, cat, shapes, terms, unbind, split, ports)
}
