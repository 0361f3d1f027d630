"""A function's value and its gradients, as one compiled program."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from argand import _graph
from argand.torch import _batch
from argand.torch._dispatch import Dispatcher
from argand.torch._plan import Plan
from argand.torch._recording import Recording
from argand.torch._repeating import repeat_effects, run_followed
from argand.torch.effects.templates import Output, Path
from argand.torch.tracing.tensors import StandIn


def loss_in(result: Any) -> torch.Tensor:
    """The tensor to differentiate: the result, its first element, or its entry "loss"."""
    loss = result
    if isinstance(result, Mapping):
        loss = result.get("loss")
    elif isinstance(result, (tuple, list)) and result:
        loss = result[0]
    if not isinstance(loss, torch.Tensor):
        raise TypeError(
            "the function must return a loss, a tuple that starts with one or a dict with the key "
            f"'loss', but returned a {type(result).__name__}"
        )
    if loss.numel() != 1 or not loss.dtype.is_floating_point:
        raise ValueError(
            "the loss must be one real floating-point number, but is "
            f"{loss.dtype} of shape {list(loss.shape)}"
        )
    return loss


def output_name(recording: Recording, path: Path) -> str:
    """The keys on the way to a tensor in the result, or else its position."""
    return ".".join(map(str, path)) or f"output.{len(recording.outputs)}"


def expose_result(recording: Recording, result: Any) -> Any:
    """Makes outputs of the loss, which is "loss", and of the metrics, named by their keys."""
    loss = loss_in(result)

    def name_of(tensor: torch.Tensor, path: Path) -> str:
        if tensor is loss and "loss" not in recording.outputs:
            return "loss"
        return output_name(recording, path)

    return recording.expose(result, name_of)


def expose_gradients(
    recording: Recording, value: torch.Tensor, arguments: Sequence[Any], names: Sequence[str]
) -> tuple[Any, ...]:
    """The arguments with an Output for each stand-in that requires grad, and None elsewhere."""
    leaves = _batch.flatten(arguments)[1]
    wanted = [x for x in leaves if type(x) is StandIn and x.requires_grad]
    inputs = [recording.input_value(x) for x in wanted]
    gradients = _graph.grad(recording.value_of(value), inputs) if wanted else []
    by_id = dict(zip(map(id, wanted), gradients, strict=True))

    def expose(name: str, leaf: Any) -> Output | None:
        return recording.output(f"{name}.grad", by_id[id(leaf)]) if id(leaf) in by_id else None

    return tuple(
        _batch.map_leaves(expose, x, name) if _batch.flatten([x])[1] else None
        for x, name in zip(arguments, names, strict=True)
    )


def value_and_grad(function: Callable[..., Any]) -> Callable[..., tuple[Any, tuple[Any, ...]]]:
    """Compiles `function`, which returns one real number, together with its gradients.

    The result returns (value, gradients), with one gradient for each argument: None for integer
    tensors and for Python's numbers. The function may return metrics too, as a loss function may.
    """

    def record(batch: Sequence[Any], plan: Plan) -> Recording:
        with Recording(plan) as recording:
            names = _batch.argument_names(function, len(batch))
            arguments = recording.arguments(batch, names, differentiable=True)
            # The function may change the containers that it is given.
            given = [_batch.map_leaves(lambda name, leaf: leaf, x, "") for x in arguments]
            result = run_followed(recording, function, *arguments, loss_in=loss_in)
            exposed = expose_result(recording, result)
            gradients = expose_gradients(recording, loss_in(result), given, names)
            repeat_effects(recording)
            recording.finish((exposed, gradients))
        return recording

    dispatcher = Dispatcher(record)

    @functools.wraps(function)
    def compiled(*arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        value, gradients = dispatcher(arguments)
        return value, gradients

    return compiled
