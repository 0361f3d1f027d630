"""What a loss can do with an operator, beside calling it, that leads to other ATen operations."""

from typing import Any

import torch
from torch import Tensor

from argand.torch.tracing.tensors import map_tensors, tensors_in

from .modules import FunctionalModule


def _seed(y: Tensor) -> Tensor:
    """Multiples of 1/4 are the same in every dtype."""
    quarters = torch.arange(y.numel(), device=y.device) * 7 % 11 - 4
    return (quarters / 4).to(y.dtype).view(y.shape)


def _gradients(op: Any, args: Any, kwargs: Any, create_graph: bool) -> list[Tensor]:
    ys = [y for y in tensors_in(op(*args, **kwargs)) if y.requires_grad]
    xs = [x for x in tensors_in((args, kwargs)) if x.requires_grad]
    seeds = [_seed(y) for y in ys]
    gradients = torch.autograd.grad(ys, xs, seeds, create_graph=create_graph, allow_unused=True)
    return tensors_in(gradients)


def grad(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """Runs PyTorch's fused backward operations."""
    return _gradients(op, args, kwargs, create_graph=False)


def grad_with_graph(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """Runs the formulas that PyTorch can differentiate again."""
    return _gradients(op, args, kwargs, create_graph=True)


def grad_of_grad(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    return grad(lambda *given, **named: grad_with_graph(op, given, named), args, kwargs)


def autocast(op: Any, args: Any, kwargs: Any) -> Any:
    """For an f16 sample. On CUDA a module holds f32 tensors, as in mixed-precision training."""
    state = args[0] if isinstance(op, FunctionalModule) else {}
    wide = map_tensors(lambda x: x.float() if x.is_cuda and x.is_floating_point() else x, state)
    with torch.autocast("cuda", torch.float16):
        results = op(*((wide, *args[1:]) if state else args), **kwargs)
    for name, buffer in state.items():
        if buffer is not wide[name] and not buffer.requires_grad:
            buffer.copy_(wide[name])
    return map_tensors(lambda y: y.half() if y.dtype == torch.float32 else y, results)


def grad_of_autocast(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    return grad(lambda *given, **named: autocast(op, given, named), args, kwargs)
