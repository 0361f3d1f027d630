"""Lets PyTorch take its roads for CUDA tensors on a machine that has no GPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.autograd.function import BackwardCFunction
from torch.utils._mode_utils import no_dispatch

from argand.torch.tracing.tensors import meta_of, with_bits_of

# One of the outputs of a node in autograd's graph. A leaf's id stands for its node.
Edge = tuple[Any, int]


@contextmanager
def fake_cuda() -> Iterator[FakeTensorMode]:
    """Within it CUDA tensors can be made, autocast and differentiated. They have no elements."""
    with (
        FakeTensorMode(allow_non_fake_inputs=True) as mode,
        engine_in_python(),
        patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False),
        patch("torch.cuda.is_bf16_supported", lambda: True),
    ):
        yield mode


def cuda_twin(mode: FakeTensorMode, tensor: Tensor) -> Tensor:
    """A fake CUDA tensor that is laid out in the same way."""
    with no_dispatch():
        twin = FakeTensor(mode, meta_of(tensor).detach(), torch.device("cuda", 0))
    return with_bits_of(tensor, twin).requires_grad_(tensor.requires_grad)


def engine_in_python() -> Any:
    """Autograd's engine asks the driver for streams. This one calls the same nodes without."""
    return patch("torch.autograd._engine_run_backward", _run_backward)


def _edge_of(tensor: Tensor) -> Edge:
    return (id(tensor), 0) if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)


def _edges_from(node: Any) -> list[Edge]:
    return [
        _edge_of(following.variable) if hasattr(following, "variable") else (following, number)
        for following, number in node.next_functions
    ]


def _nodes_between(roots: Sequence[Edge], leaves: Sequence[Edge]) -> list[Any]:
    """The nodes that pass a gradient towards the leaves, each before those that it feeds."""
    ends, passes, order = {node for node, _ in leaves}, {}, []

    def visit(node: Any) -> bool:
        if hasattr(node, "next_functions") and node not in passes:
            passes[node] = any([visit(following) for following, _ in _edges_from(node)])
            order.append(node)
        return node in ends or passes.get(node, False)

    for node, _ in roots:
        visit(node)
    return [node for node in reversed(order) if passes[node]]


def _run_backward(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    retain_graph: bool,
    create_graph: bool,
    inputs: Sequence[Tensor],
    *_: Any,
    **__: Any,
) -> tuple[Tensor | None, ...]:
    roots, leaves = [*map(_edge_of, outputs)], [*map(_edge_of, inputs)]
    arrived: dict[Edge, Tensor] = {}

    def send(edge: Edge, gradient: Tensor, like: Any) -> None:
        gradient = gradient.sum_to_size(like.shape).to(like.dtype)
        arrived[edge] = arrived[edge] + gradient if edge in arrived else gradient

    with torch.set_grad_enabled(create_graph):
        for root, seed in zip(roots, seeds, strict=True):
            send(root, seed, seed)
        for node in _nodes_between(roots, leaves):
            given = [arrived.get((node, n)) for n in range(len(node._input_metadata))]
            results = node.apply(*given) if isinstance(node, BackwardCFunction) else node(*given)
            results = results if isinstance(results, tuple) else [results]
            for (following, number), edge, gradient in zip(
                node.next_functions, _edges_from(node), results, strict=False
            ):
                if following is not None and gradient is not None:
                    send(edge, gradient, following._input_metadata[number])
    return tuple(arrived.get(leaf) for leaf in leaves)
