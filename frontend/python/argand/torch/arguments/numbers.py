"""A live number where PyTorch takes a tensor too: one of the step's inputs."""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch

from argand.torch import _live
from argand.torch._live import Live, Tape

# Takes a meta tensor, and two positions on the tape: the input's source, and what it stands for.
Declare = Callable[[torch.Tensor, int, int], torch.Tensor]

_WIDE = {int: torch.int64, float: torch.float64, complex: torch.complex128}
# An export has no host, so it does such arithmetic on its numbers itself.
_IN_GRAPH: dict[Any, Callable[..., Any]] = {
    **{f: f for f in (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg)},
    **{f: f for f in (operator.floordiv, operator.mod, operator.pow, operator.abs, abs)},
    **{getattr(math, name): getattr(torch, name) for name in ("sqrt", "exp", "log", "sin", "cos")},
    float: torch.Tensor.double,
}


def _plain_type(number: Any) -> type:
    kinds: Any = ((numbers.Integral, int), (numbers.Real, float), (numbers.Complex, complex))
    return next(plain for kind, plain in kinds if isinstance(number, kind))  # type: ignore[no-any-return]


class Numbers:
    def __init__(self, tape: Tape, declare: Declare, export: bool) -> None:
        self._tape, self._declare, self._export = tape, declare, export
        self._numbers: dict[int, torch.Tensor] = {}

    def as_tensor(self, live: Live, beside: Sequence[torch.Tensor]) -> torch.Tensor | None:
        position = _live.position_of(live)
        plain = _plain_type(self._tape.values[position])
        dtype = functools.reduce(
            torch.promote_types, (torch.result_type(x, plain(0)) for x in beside)
        )
        dtype = dtype if plain is complex or not dtype.is_complex else dtype.to_real()
        if dtype.is_floating_point and dtype.itemsize < 4 and all(x.dim() for x in beside):
            dtype = torch.float32  # As PyTorch's kernels keep it, and it widens no result.
        # A narrow type would round or wrap the number where PyTorch does not.
        if dtype.itemsize < (4 if dtype.is_floating_point else 8):
            return None
        # As the power of an integer, a negative number is an error where a tensor is not.
        if dtype == torch.int64 and not self._export and live < 0:  # type: ignore[operator]
            return None
        wide = self._number_at(position)
        return None if wide is None else wide.to(beside[0].device, dtype)

    def _number_at(self, position: int) -> torch.Tensor | None:
        """In 64 bits, as Python has it."""
        if position in self._numbers:
            return self._numbers[position]
        number, step = self._tape.values[position], self._tape.steps.get(position)
        plain = _plain_type(number)
        if self._export and step is not None:
            # A precision policy would narrow the arithmetic.
            with torch._C.DisableTorchFunction():
                return self._compute(*step, plain)
        source = position
        if type(number) is not plain and not self._export:
            source = self._tape.step(plain, [position])
        with torch._C.DisableTorchFunction(), no_dispatch():
            meta = torch.empty((), dtype=_WIDE[plain], device="meta")
            self._numbers[position] = self._declare(meta, source, position)
        return self._numbers[position]

    def _compute(self, function: Any, positions: list[int], plain: type) -> torch.Tensor | None:
        if function not in _IN_GRAPH or (function is math.log and len(positions) > 1):
            return None
        operands = []
        for position in positions:
            operand = self._tape.values[position]
            if position in self._tape.steps or position < self._tape.leaf_count:
                if (operand := self._number_at(position)) is None:
                    return None
                operand = operand.to(_WIDE[plain]) if not operand.is_complex() else operand
            operands.append(operand)
        return _IN_GRAPH[function](*operands)
