"""The tensors from outside that the code differentiates by, and the others that take part."""

from collections.abc import Iterable

import torch

from .autograd_graph import nodes_behind
from .problems import user_line
from .tensors import StandIn, is_computed
from .values import Values


class OuterVariables:
    def __init__(self, values: Values) -> None:
        self._values = values
        # A variable and another tensor, of which one is an argument. They are by their ids.
        self.pairs: dict[tuple[int, int], tuple[torch.Tensor, torch.Tensor, tuple[str, int]]] = {}

    def note(self, outputs: Iterable[torch.Tensor], variables: Iterable[torch.Tensor]) -> None:
        if not (variables := [x for x in variables if not is_computed(x)]):
            return
        with torch._C.DisableTorchFunction():
            others = self._outer_behind(list(outputs))
        arguments, line = [x for x in others if isinstance(x, StandIn)], user_line()
        for variable in variables:
            for other in others if isinstance(variable, StandIn) else arguments:
                self.pairs.setdefault((id(variable), id(other)), (variable, other, line))

    def _outer_behind(self, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        nodes = {node for y in outputs for node in nodes_behind(y, {})}
        leaves = (n.variable for n in nodes if isinstance(n, torch._C._functions.AccumulateGrad))
        found = [x for x in (*outputs, *leaves) if not is_computed(x)]
        return found + [x for x in self._values.with_outer_history() if x.grad_fn in nodes]
