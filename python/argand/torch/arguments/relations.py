"""Tensors from outside that autograd knows to be related, as `x` and `sin(x)` are in a batch.

Each is a leaf of its own in the trace. That is right until the code asks for a derivative by one,
of something that it has computed from the other.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from argand.torch.tracing.autograd_graph import has_come_from
from argand.torch.tracing.problems import refusal


class Outer(NamedTuple):
    """An argument, at its position on the tape, or else a tensor that the step holds."""

    name: str
    position: int | None
    held: torch.Tensor | None

    def among(self, values: list[Any]) -> Any:
        return self.held if self.position is None else values[self.position]


class Pair(NamedTuple):
    """The code differentiates by `variable` what it has computed from `other`."""

    variable: Outer
    other: Outer
    line: tuple[str, int]


class RelationCheck:
    def __init__(self, pairs: Iterable[Pair]) -> None:
        # Both are by an argument's position, so that a call's cost does not grow with the model.
        self._held: dict[int, dict[int, Pair]] = defaultdict(dict)
        self._variables: dict[int, list[Pair]] = defaultdict(list)
        self._with_history: list[Pair] = []
        for pair in pairs:
            variable, other, _ = pair
            if other.position is not None:
                self._variables[other.position].append(pair)
                if variable.held is not None:
                    self._held[other.position][id(variable.held)] = pair
            elif variable.position is not None and other.held is not None:
                self._held[variable.position][id(other.held)] = pair
                self._with_history += [] if other.held.is_leaf else [pair]

    def check(self, values: list[Any]) -> None:
        for position, held in self._held.items():
            if pair := held.get(id(values[position])):
                raise refusal(
                    f"takes a derivative by '{pair.variable.name}', and uses the same tensor as "
                    f"'{pair.other.name}': use just one of the two",
                    pair.line,
                )
        for position, pairs in self._variables.items():
            if values[position].grad_fn is not None:
                _check_histories(pairs, values)
        _check_histories(self._with_history, values)


def _check_histories(pairs: Iterable[Pair], values: list[Any]) -> None:
    for variable, other, line in pairs:
        if has_come_from(other.among(values), variable.among(values)):
            raise refusal(
                f"takes a derivative by '{variable.name}', from which '{other.name}' was computed "
                "before the call: compute it inside, or detach it",
                line,
            )
