"""`python -m harness.whole_steps DEVICE NAME...` runs the functions check_NAME.

They compare argand.torch.compile and the torch.compile back end on the device with the plain
function on the CPU.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

import argand.torch
from argand.torch._backend import backend
from harness.steps import Classifier, assert_close

Step = Callable[[torch.Tensor, torch.Tensor], Any]
Script = Callable[[nn.Module, torch.optim.Optimizer], Step]

_CALLS = 6


def _play(script: Script, device: str, wrap: Callable[[Step], Step]) -> list[Any]:
    torch.manual_seed(0)
    model = Classifier().to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    step, seen = wrap(script(model, optimizer)), []
    for _ in range(_CALLS):
        x, labels = torch.randn(8, 4, 132, dtype=torch.float64), torch.randint(10, (8,))
        seen.append(step(x.to(device), labels.to(device)))
    grads = [parameter.grad for parameter in model.parameters()]
    return [seen, grads, model.state_dict(), optimizer.state_dict()["state"]]


def _compare(script: Script, device: str) -> None:
    actual = _play(script, device, argand.torch.compile(strict=True))
    assert_close(actual, _play(script, "cpu", lambda step: step))


def _train(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> torch.Tensor:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def _with_penalty(penalty: Callable[[torch.Tensor], torch.Tensor]) -> Script:
    def script(model: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
        def step(x: torch.Tensor, labels: torch.Tensor) -> Any:
            scores = model(x)
            return _train(optimizer, F.cross_entropy(scores, labels) + penalty(scores))

        return step

    return script


def check_a_schedule_clipping_an_average_and_a_log(device: str) -> None:
    def script(model: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        average, log = torch.optim.swa_utils.AveragedModel(model), []

        def step(x: torch.Tensor, labels: torch.Tensor) -> Any:
            optimizer.zero_grad()
            (loss := F.cross_entropy(model(x), labels)).backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            schedule.step()
            average.update_parameters(model)
            log.append(loss.item())
            return norm, sum(log) / len(log), average.module.head.bias.detach().clone()

        return step

    _compare(script, device)


def check_a_branch_on_a_value(device: str) -> None:
    def script(model: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
        def step(x: torch.Tensor, labels: torch.Tensor) -> Any:
            loss = F.cross_entropy(model(x), labels)
            return loss.detach() if labels[0] % 2 else _train(optimizer, loss)

        return step

    _compare(script, device)


def check_a_loop_that_depends_on_values(device: str) -> None:
    def halved(scores: torch.Tensor) -> torch.Tensor:
        start = (scores.detach().abs().sum(),)
        (scale,) = torch.while_loop(lambda total: total > 1, lambda total: (total / 2,), start)
        return scale * scores.square().mean()

    _compare(_with_penalty(halved), device)


def check_a_solver_that_splits_the_graph(device: str) -> None:
    def largest(scores: torch.Tensor) -> torch.Tensor:
        return torch.linalg.eigvalsh(scores.view(-1, 1) * scores.view(1, -1))[-1]

    _compare(_with_penalty(largest), device)


def check_the_back_end_with_a_second_derivative(device: str) -> None:
    def script(model: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
        def step(x: torch.Tensor, labels: torch.Tensor) -> Any:
            loss = F.cross_entropy(model(x.requires_grad_()), labels)
            (slope,) = torch.autograd.grad(loss, x, create_graph=True)
            return _train(optimizer, loss + slope.square().sum())

        return step

    def compiled(model: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
        return script(torch.compile(model, backend=backend, fullgraph=True), optimizer)

    assert_close(
        _play(compiled, device, lambda step: step), _play(script, "cpu", lambda step: step)
    )


if __name__ == "__main__":
    for name in sys.argv[2:]:
        globals()[f"check_{name}"](sys.argv[1])
