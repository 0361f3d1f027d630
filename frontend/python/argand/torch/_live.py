"""Python values that change from call to call, and what the traced code computes from them.

The code gets a Live in the place of each. Its arithmetic goes on a tape, which each call runs on
the host. Any other use *pins* the value: the variant then serves only calls that have the same one.
"""

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import torch

from argand import _runtime

# Gives a live number as a 0-d tensor, to take its place beside these tensors, or else None.
AsTensor = Callable[["Live", Sequence[torch.Tensor]], torch.Tensor | None]


class Tape:
    """Values by position: the batch's leaves, and after them the results of steps."""

    def __init__(self, leaves: Sequence[Any]) -> None:
        self.values = list(leaves)
        self.as_tensor: AsTensor | None = None
        self.steps: dict[int, tuple[Callable[..., Any], list[int]]] = {}
        # What the values at these positions must be, and what to say if they are not.
        self.conditions: dict[int, tuple[Any, str]] = {}
        self.leaf_count = len(leaves)
        self._constants: list[Any] = []

    def step(self, function: Callable[..., Any], positions: list[int]) -> int:
        position = self._add(function(*(self.values[i] for i in positions)), None)
        self.steps[position] = function, positions
        return position

    def constant(self, value: Any) -> int:
        return self._add(value, value)

    def require(self, position: int, cause: str) -> Any:
        self.conditions.setdefault(position, (self.values[position], cause))
        return self.values[position]

    def require_result(self, function: Callable[..., Any], positions: list[int], cause: str) -> Any:
        return self.require(self.step(function, positions), cause)

    def sources(self, position: int) -> set[int]:
        """The leaves that a value comes from."""
        found, pending = set(), [position]
        while pending:
            if (position := pending.pop()) not in found:
                found.add(position)
                pending += self.steps[position][1] if position in self.steps else ()
        return {position for position in found if position < self.leaf_count}

    @property
    def size(self) -> int:
        return self.leaf_count + len(self._constants)

    def is_empty(self) -> bool:
        return not (self._constants or self.conditions)

    def close(self) -> None:
        """Lets go of the example."""
        self.values, self.as_tensor = [], None

    def run(self, leaves: list[Any]) -> list[Any] | str:
        """All the values, or why the trace does not hold for these leaves."""
        values = leaves + self._constants
        try:
            for position, (function, operands) in self.steps.items():
                values[position] = function(*[values[i] for i in operands])
        except (ArithmeticError, TypeError, ValueError) as error:
            # The function may avoid this by another branch. If not, its trace raises the error.
            return f"its numbers lead to another branch ({error})"
        for position, (expected, cause) in self.conditions.items():
            if not _are_equal(values[position], expected):
                return cause
        return values

    def _add(self, value: Any, constant: Any) -> int:
        self.values.append(value)
        self._constants.append(constant)
        return len(self.values) - 1


def _are_equal(a: Any, b: Any) -> bool:
    if _runtime.is_same(a, b):
        return True
    # Such as NumPy's numbers, and paths.
    is_value = type(a) is type(b) and not isinstance(a, (float, tuple, torch.Tensor))
    return is_value and (isinstance(a, Number) or hasattr(a, "__fspath__")) and bool(a == b)


class Live:
    """It is no subclass of the value's class, so C cannot read the value without asking for it."""

    __slots__ = ("_tape", "_position", "_label", "_refusal")

    def __init__(
        self, tape: Tape, position: int, label: str, refusal: Callable[[], Exception] | None = None
    ) -> None:
        """With a `refusal`, the code may pass the value around but not use it."""
        self._tape, self._position, self._label, self._refusal = tape, position, label, refusal

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` answer as for the value."""
        return type(_peek(self))

    def __getattr__(self, name: str) -> Any:
        return getattr(pin(self), name)

    def __bool__(self) -> bool:
        return bool(apply(bool, self))


def _peek(live: Live) -> Any:
    return live._tape.values[live._position]


def position_of(live: Live) -> int:
    return live._position


def pin(value: Any) -> Any:
    """The plain value."""
    if type(value) is not Live:
        return value
    if value._refusal is not None:
        raise value._refusal()
    cause = f"'{value._label}' changed, and is needed as a Python value"
    return value._tape.require(value._position, cause)


def is_number(value: Any) -> bool:
    return issubclass(value.__class__, Number)


def as_tensor(value: Any, beside: Sequence[torch.Tensor]) -> Any:
    """A tensor that acts as the number would beside these. Failing that, the plain value."""
    if type(value) is Live and is_number(value) and value._position not in value._tape.conditions:
        convert = value._tape.as_tensor
        if convert is not None and (tensor := convert(value, beside)) is not None:
            return tensor
    return pin(value)


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """A pure function of values, some of them live."""
    if tensors := [x for x in operands if issubclass(type(x), torch.Tensor)]:
        return function(*(as_tensor(x, tensors) for x in operands))
    lives = [x for x in operands if type(x) is Live and x._position not in x._tape.conditions]
    is_comparison = function in (operator.eq, operator.ne, bool)
    are_strings = is_comparison and all(x.__class__ is str for x in operands)
    if not lives or not (are_strings or all(map(is_number, operands))):
        return function(*map(pin, operands))
    tape, label = lives[0]._tape, lives[0]._label
    positions = [x._position if type(x) is Live else tape.constant(x) for x in operands]
    result = Live(tape, tape.step(function, positions), label)
    # True and False are compared by identity, which no stand-in could keep.
    if not is_number(result) or result.__class__.__name__ in ("bool", "bool_"):
        return tape.require(result._position, f"'{label}' changed, and decides a branch")
    if function not in _KEEP_THE_TYPE:
        tape.require_result(type, [result._position], f"'{label}' changed the type of a result")
    return result


_KEEP_THE_TYPE = {operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, float}


def _define_operators() -> None:
    def define(name: str, method: Callable[..., Any]) -> None:
        setattr(Live, f"__{name}__", method)

    def computed(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
        return lambda *operands: apply(function, *operands[::order])

    def pinned(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *operands: function(*map(pin, operands))

    binary = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
    for name in binary.split():
        define(name, computed(getattr(operator, f"__{name}__")))
        define(f"r{name}", computed(getattr(operator, f"__{name}__"), order=-1))
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        define(name, computed(getattr(operator, name)))
    conversions = (int, float, complex, str, repr, format, hash, len, iter, round, divmod)
    for function in (*conversions, operator.index, operator.getitem, operator.contains):
        define(function.__name__, pinned(function))


_define_operators()
