"""What `backward` would do, by the graph that autograd has built during the trace."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .aliases import Memory
from .custom_functions import Edge, is_custom
from .problems import Problems
from .tensors import tensors_in
from .values import Values


def nodes_behind(tensor: torch.Tensor, served: Mapping[Any, Sequence[Edge]]) -> Iterator[Any]:
    """The nodes to which a gradient comes, even one of zeros, and not None."""
    pending, seen = [(tensor.grad_fn, True)], set()
    while pending:
        node, has_gradient = visit = pending.pop()
        if node is None or visit in seen:
            continue
        seen.add(visit)
        # A custom function is given zeros in the place of None.
        has_gradient |= is_custom(node)
        if has_gradient:
            yield node
        for edge in node.next_functions:
            pending.append((edge[0], has_gradient and (node not in served or edge in served[node])))


def leaves_behind(
    tensor: torch.Tensor, served: Mapping[Any, Sequence[Edge]] | None = None
) -> list[torch.Tensor]:
    """Those whose `.grad` the tensor's backward pass would set."""
    if tensor.grad_fn is None:
        return [tensor] if tensor.requires_grad else []
    nodes = nodes_behind(tensor, served or {})
    leaves = (n.variable for n in nodes if isinstance(n, torch._C._functions.AccumulateGrad))
    return [leaf for leaf in leaves if leaf.requires_grad]


def has_come_from(tensor: torch.Tensor, source: torch.Tensor) -> bool:
    """Whether `source` is in the tensor's history."""
    if source.grad_fn is None:
        return tensor is not source and any(leaf is source for leaf in leaves_behind(tensor))
    edge = source.grad_fn, source.output_nr
    return any(edge in node.next_functions for node in nodes_behind(tensor, {}))


def changed_since_saved(
    nodes: Iterable[Any], values: Values, also_noticed: bool = False
) -> Iterator[Memory]:
    """What these nodes saved, and the code then wrote to. Eager's backward pass would read what
    came through `.data`, and raise for a write that it has noticed."""
    memories = (values.alias_of(tensor).memory for tensor in values.tensors)
    changed = {
        m for m in memories if m.writes and (m.is_exposed or (also_noticed and m.owner is not None))
    }
    if not changed:
        return
    last = max(memory.nodes_before_write for memory in changed)
    for node in (node for node in nodes if node._sequence_nr() < last):
        for name in (n for n in dir(node) if n.startswith("_saved_") or n == "saved_tensors"):
            try:
                saved = tensors_in(getattr(node, name))
            except RuntimeError:
                yield from changed if also_noticed else ()
                continue
            for memory in changed.intersection(map(values.memory_if_met, saved)):
                if node._sequence_nr() < memory.nodes_before_write:
                    yield memory


def check_saved_tensors(nodes: Iterable[Any], values: Values, problems: Problems) -> None:
    for memory in changed_since_saved(nodes, values):
        problems.add(
            "this changes a tensor that an earlier operation needs for its gradient, "
            "and `.data` hides that from autograd: change a clone",
            memory.line,
        )
