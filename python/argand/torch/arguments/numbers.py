"""A live number where PyTorch takes a tensor too.

An early one is an input of the step. The graph computes a late one itself, in 64 bits.
"""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch
from torch.utils._mode_utils import no_dispatch

from argand.torch import _live
from argand.torch._live import Live
from argand.torch._tape import Tape
from argand.torch.tracing import Trace
from argand.torch.tracing.tensors import is_computed
from argand.torch.tracing.threads import suspended

# Takes a meta tensor, and two positions on the tape: the input's source, and what it stands for.
Declare = Callable[[torch.Tensor, int, int], torch.Tensor]

_WIDE = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_OPERATORS = "add sub mul truediv floordiv mod pow neg pos abs lt le gt ge eq ne"
_FUNCTIONS = "sqrt exp log log2 log10 log1p expm1 sin cos tan tanh floor ceil trunc"
_FUNCTIONS += " isnan isinf isfinite"


_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_MAY_RAISE = (*_DIVISIONS, operator.pow, pow, int, round)


def _pick(is_better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """As Python's `min` and `max`, which keep the first beside a NaN."""
    return lambda *xs: functools.reduce(lambda a, b: torch.where(is_better(b, a), b, a), xs)


# With the number of operands that each takes, if it is not any.
_IN_GRAPH: dict[Any, tuple[Callable[..., Any], int | None]] = {
    **{getattr(operator, name): (getattr(operator, name), None) for name in _OPERATORS.split()},
    **{
        getattr(module, name): (getattr(torch, name), 1)
        for module in (math, numpy)
        for name in _FUNCTIONS.split()
    },
    **dict.fromkeys((float, int, bool, numpy.float64), (torch.clone, 1)),
    **dict.fromkeys((abs, math.fabs, numpy.abs), (torch.abs, 1)),
    **dict.fromkeys((pow, math.pow, numpy.power), (torch.pow, 2)),
    min: (_pick(operator.lt), None),
    max: (_pick(operator.gt), None),
    round: (torch.round, 1),
}


def _plain_type(number: Any) -> type:
    kinds: Any = (
        ((bool, numpy.bool_), bool),
        (numbers.Integral, int),
        (numbers.Real, float),
        (numbers.Complex, complex),
    )
    return next(plain for kind, plain in kinds if isinstance(number, kind))  # type: ignore[no-any-return]


class Numbers:
    def __init__(self, tape: Tape, declare: Declare, export: bool) -> None:
        self._tape, self._declare, self._export = tape, declare, export
        self._numbers: dict[int, torch.Tensor | None] = {}
        self.trace: Trace | None = None

    def as_tensor(self, live: Live, beside: Sequence[torch.Tensor]) -> torch.Tensor | None:
        position = _live.position_of(live)
        if position in self._tape.mixed and not all(
            x.is_floating_point() or x.is_complex() for x in beside
        ):
            return None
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
        wide = self.number_at(position)
        return None if wide is None else wide.to(beside[0].device, dtype)

    def check(self, position: int) -> None:
        function = self._tape.late_steps[position][0]
        if function in _MAY_RAISE or getattr(function, "__module__", "") == "math":
            self.number_at(position)

    def count_writes(self, tensor: torch.Tensor) -> int:
        assert self.trace is not None
        with suspended():
            return self.trace.values.count_writes(tensor)

    def guess(self, position: int) -> Any:
        tape = self._tape
        assert self.trace is not None
        if position in tape.reads:
            return self.trace.guesses.elements_of(tape.reads[position])
        sample = tape.values[position]
        is_number = isinstance(sample, (numbers.Complex, numpy.bool_))
        if (
            is_number
            and position not in tape.mixed
            and (tensor := self.number_at(position)) is not None
        ):
            found = self.trace.guesses.elements_of(tensor)
            with suspended():
                return type(sample)(found.item())
        function, positions = tape.late_steps[position]
        operands = [
            tape.require(i, "a number that a guess is made from changed") for i in positions
        ]
        with suspended():
            found = function(*operands)
        if position in tape.views:
            found.flags.writeable = False  # A write would not reach the tensor.
        return found

    def number_at(self, position: int) -> torch.Tensor | None:
        """In 64 bits, as Python has it."""
        tape = self._tape
        # A value may be far down a chain, as a running sum is.
        pending, made = [position], []
        while pending:
            step = self._step_in_graph(pending[-1])
            inner = [i for i in step[1] if not tape.is_constant(i)] if step else []
            if missing := [i for i in inner if i not in self._numbers and i not in tape.reads]:
                pending += missing
            elif (last := pending.pop()) not in self._numbers:
                # A precision policy would narrow the arithmetic.
                with torch._C.DisableTorchFunction():
                    self._numbers[last] = self._make(last, step)
                made.append(last)
        number = self._numbers[position]
        # What the body of a loop or a branch computes ends with it.
        for i in made if self.trace and self.trace.values.is_in_body else ():
            if is_computed(self._numbers[i]):
                del self._numbers[i]
        return number

    def _step_in_graph(self, position: int) -> tuple[Any, list[int]] | None:
        """An export has no host, so it does the early arithmetic too."""
        early = self._tape.steps.get(position) if self._export else None
        return self._tape.late_steps.get(position, early)

    def _make(self, position: int, step: tuple[Any, list[int]] | None) -> torch.Tensor | None:
        number = self._tape.values[position]
        if not isinstance(number, (numbers.Complex, numpy.bool_)):
            return None
        plain = _plain_type(number)
        if step is not None:
            # NumPy's narrow numbers round as they go.
            is_wide = isinstance(number, (plain, numpy.bool_, numpy.int64))
            result = self._compute(*step, plain) if is_wide else None
            return None if result is None else result.to(_WIDE[plain])
        source = position
        if type(number) is not plain and not self._export:
            source = self._tape.step(plain, [position])
        with no_dispatch():
            meta = torch.empty((), dtype=_WIDE[int if plain is bool else plain], device="meta")
            return self._declare(meta, source, position)

    def _compute(self, function: Any, positions: list[int], plain: type) -> torch.Tensor | None:
        tape = self._tape
        if function is torch.Tensor.item:
            return tape.reads[positions[0]].reshape(())
        compute, count = _IN_GRAPH.get(function, (None, None))
        operands = [
            tape.values[i] if tape.is_constant(i) else self._numbers.get(i) for i in positions
        ]
        are_numbers = all(isinstance(x, (torch.Tensor, numbers.Complex)) for x in operands)
        if compute is None or count not in (None, len(positions)) or not are_numbers:
            return None
        kinds = [plain, *(_plain_type(tape.values[i]) for i in positions), int]
        wide = _WIDE[max(kinds, key=list(_WIDE).index)]
        device = next(x.device for x in operands if isinstance(x, torch.Tensor))
        operands = [
            x.to(wide)
            if isinstance(x, torch.Tensor)
            else torch.full((), x, dtype=wide, device=device)
            for x in operands
        ]
        self._check_as_python(function, operands, result := compute(*operands), plain)
        return result

    def _check_as_python(
        self, function: Any, operands: list[Any], result: torch.Tensor, plain: type
    ) -> None:
        """Python raises where a tensor would hold an infinity or a NaN."""
        assert self.trace is not None
        varies = [self.trace.values.alias_of(x).memory.varies for x in operands]
        if function in _DIVISIONS:
            if varies[1]:
                torch._assert_async(operands[1] != 0, "division by zero")
        elif function in (operator.mul, operator.pow, pow) and plain is int and any(varies):
            size = function(operands[0].double(), operands[1].double()).abs()
            torch._assert_async(size < 2**63, "this integer needs more than 64 bits")
        elif not (any(varies) and result.is_floating_point()):
            return
        elif plain is int:
            torch._assert_async(result.abs() < 2**63, "this number cannot become an integer")
        elif function in _MAY_RAISE or getattr(function, "__module__", "") == "math":
            was_finite = functools.reduce(operator.and_, (x.isfinite() for x in operands))
            torch._assert_async(result.isfinite() | ~was_finite, "math domain or range error")
