"""Parts of a step that Argand writes for the user. A trace follows them as the user's own."""

import operator
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree


class Keywords(tuple[str, ...]):
    """The names of a call's keyword arguments, which come after their values."""


def with_keywords(function: Callable[..., Any], has_keywords: bool) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        *given, names = arguments
        count = len(given) - len(names)
        return function(*given[:count], **dict(zip(names, given[count:], strict=True)))

    return call if has_keywords else lambda *arguments: function(*arguments)


def with_cells(
    closure: types.FunctionType, lasting: tuple[types.CellType | None, ...]
) -> Callable[..., Any]:
    """Takes the values for the cells that are not `lasting`, and gives back those that change."""
    code, scope = closure.__code__, closure.__globals__

    def call(args: Any, kwargs: Any, *contents: Any) -> tuple[Any, dict[int, Any]]:
        cells = [types.CellType(value) for value in contents]
        remaining = cells[::-1]
        all_cells = tuple([remaining.pop() if cell is None else cell for cell in lasting])
        result = types.FunctionType(code, scope, None, None, all_cells)(*args, **kwargs)
        now = [cell.cell_contents for cell in cells]
        # `is` would need the values of live numbers.
        return result, {i: new for i, new in enumerate(now) if id(new) != id(contents[i])}

    return call


def calling(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def evaluating(make_closure: Callable[..., Any]) -> Callable[..., Any]:
    """One evaluation of the closure that Lightning gives its optimizer."""
    return lambda *arguments: make_closure(*arguments).closure()


def training(
    model: Any, optimizer: Any, loss_fn: Any, loss_in: Any, clip: float | None, accumulate: int
) -> Callable[..., Any]:
    """What compile_step compiles, for an optimizer that has no rule of its own."""
    waiting = [0]

    def step(*batch: Any) -> Any:
        if accumulate == 1 or waiting[0] == 0:
            optimizer.zero_grad()
        with torch.enable_grad():
            result = loss_fn(model, *batch)
            loss = loss_in(result)
            (loss if accumulate == 1 else loss / accumulate).backward()
        if accumulate > 1:
            waiting[0] = (waiting[0] + 1) % accumulate
        if accumulate == 1 or waiting[0] == 0:
            if clip is not None:
                parameters = [p for group in optimizer.param_groups for p in group["params"]]
                torch.nn.utils.clip_grad_norm_(parameters, clip)
            optimizer.step()
        return pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, result)

    return step


def data_parallel_forward(ranks: Any) -> Callable[..., Any]:
    """As DistributedDataParallel's own, which leaves the collectives to `ranks`."""

    def forward(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        ranks.meet(wrapper, wrapper.broadcast_buffers and wrapper.require_forward_param_sync)
        if wrapper.device_ids:
            move = operator.methodcaller("to", wrapper.device_ids[0])
            args, kwargs = pytree.tree_map_only(torch.Tensor, move, (args, kwargs))
        result = wrapper.module(*args, **kwargs)
        will_average = torch.is_grad_enabled() and wrapper.require_backward_grad_sync
        wrapper.require_forward_param_sync = will_average
        if will_average:
            ranks.expect_backward(wrapper.reducer)
        return result

    return forward
