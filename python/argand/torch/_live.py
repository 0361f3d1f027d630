"""Python values that change from call to call, and what the traced code computes from them.

The code gets a Live in the place of each number, string or NumPy array of that kind. Pure functions
of it go on the tape. Any other use *pins* the value: the variant then serves only calls that have
the same one.
"""

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy
import torch
from torch.utils import _pytree as pytree

from argand.torch._tape import NoSample, Tape
from argand.torch.tracing.problems import refusal, user_line

# What a Live may stand for, once it is computed.
_KINDS = (Number, str, numpy.ndarray)
# Operands that the tape may keep, since nothing changes them.
_FIXED = (Number, str, bytes, range, slice, type, type(None), type(...), numpy.dtype, numpy.generic)
_ARRAY_FORM = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")
STALE_ARRAY = "uses an array from `numpy()` whose tensor has changed since: take a copy"
_WRITES_LATE = "changes an array in place, where a tensor's values take part: make a new array"
_KEEP_THE_TYPE = {operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, float}


class Live:
    """It is no subclass of the value's class, so C cannot read the value without asking for it."""

    __slots__ = ("_tape", "_position", "_label", "_refusal")
    # Has an array leave an operator to the Live beside it.
    __array_ufunc__ = None

    def __init__(
        self, tape: Tape, position: int, label: str, refusal: Callable[[], Exception] | None = None
    ) -> None:
        """With a `refusal`, the code may pass the value around but not use it."""
        self._tape, self._position, self._label, self._refusal = tape, position, label, refusal

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` answer as for the value."""
        return type(self._tape.values[self._position])

    def __getattr__(self, name: str) -> Any:
        if not is_data(self) or name.startswith("_"):
            return getattr(pin(self), name)
        found = getattr(self._tape.values[self._position], name)
        if callable(found):
            return Method(name, self)
        return found if name in _ARRAY_FORM and is_array(self) else apply(getattr, self, name)

    def __bool__(self) -> bool:
        return bool(apply(bool, length_of_series(self) if is_series(self) else self))

    def __len__(self) -> int:
        return len(self._tape.values[self._position] if has_known_shape(self) else pin(self))

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self))) if has_known_shape(self) else iter(pin(self))  # type: ignore[index]


class Method:
    """One of a Live's value."""

    def __init__(self, name: str, receiver: Live) -> None:
        self._name, self._receiver = name, receiver

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        method = getattr(self._receiver.__class__, self._name)
        return call(method, (self._receiver, *args), kwargs)


def position_of(live: Live) -> int:
    return live._position


def wanted_at(live: Live) -> int:
    """Its position, where each call is to have its value after the replay."""
    live._tape.wanted.add(live._position)
    return live._position


def label_of(live: Live) -> str:
    return live._label


def is_late(value: Any) -> bool:
    return is_open(value) and value._tape.is_late(value._position)


def is_mixed(value: Any) -> bool:
    return is_open(value) and value._position in value._tape.mixed


def viewed_by(live: Live) -> torch.Tensor | None:
    """For an array that outlives the call: the tensor to take it from, if a copy will not do."""
    tape, position = live._tape, live._position
    if position not in tape.views:
        return None
    tensor = tape.views[position][0]
    if _is_whole_tensor(live):
        return tensor
    if tape.is_stale(position) or (tape.graph and tape.graph.count_writes(tensor) < 0):
        raise refusal("keeps a view of an array from `numpy()`, whose tensor changes: keep a copy")
    return None


def is_open(value: Any) -> bool:
    """Whether it is a Live that nothing has pinned."""
    return type(value) is Live and not value._tape.is_pinned(value._position)


def is_data(value: Any) -> bool:
    return is_open(value) and value._refusal is None and issubclass(value.__class__, _KINDS)


def is_number(value: Any) -> bool:
    return issubclass(value.__class__, Number)


def is_array(value: Any) -> bool:
    """Whether it is an early one, whose shape is known."""
    return is_data(value) and value.__class__ is numpy.ndarray and not is_late(value)


def has_known_shape(value: Any) -> bool:
    """Whether it is an early array, or the array of a tensor."""
    return _is_whole_tensor(value) if is_late(value) else is_array(value)


def _is_whole_tensor(live: Live) -> bool:
    tape, position = live._tape, live._position
    return position in tape.views and tape.late_steps[position][1][0] in tape.reads


def series(
    tape: Tape,
    join: Callable[..., list[Any]],
    length: Callable[[Any], int],
    older: int,
    added: Sequence[Any],
    label: str,
) -> Live:
    """A list of numbers of any length, which `join` makes of an early tuple and `added`."""
    position = tape.step(join, [older, *(_position_for(x, tape) for x in added)])
    tape.series[position] = tape.step(length, [older])
    return Live(tape, position, label)


def is_series(value: Any) -> bool:
    return type(value) is Live and value._position in value._tape.series


def length_of_series(live: Live) -> Any:
    return Live(live._tape, live._tape.series[live._position], f"len({live._label})")


def of_series(function: Callable[..., Any], live: Live, *constants: Any) -> Any:
    """As `apply`, for a function that neither keeps nor changes the list."""
    tape = live._tape
    # With fewer than two numbers some functions raise, which the code may catch.
    few = [tape.series[live._position], tape.constant(2)]
    tape.require_result(min, few, f"'{live._label}' is nearly empty, or no longer so")
    try:
        position = tape.step(function, [live._position, *map(tape.constant, constants)])
    except NoSample:
        return function(pin(live), *constants)
    return result_at(tape, position, live._label)


def pin(value: Any) -> Any:
    """The plain value."""
    if type(value) is not Live:
        return value
    if value._refusal is not None:
        raise value._refusal()
    if is_series(value):
        value._tape.needs_elements = True
        return value._tape.values[value._position]
    if value._tape.is_stale(value._position):
        raise refusal(STALE_ARRAY)
    return _require(value, value._position, "is needed as a Python value")


def _require(live: Live, position: int, why: str) -> Any:
    tape = live._tape
    file, line = user_line()
    return tape.require(position, f"'{live._label}' changed, and {why} at {file}:{line}")


def as_tensor(value: Any, beside: Sequence[torch.Tensor]) -> Any:
    """A tensor that acts as the number would beside these. Failing that, the plain value."""
    if is_open(value) and is_number(value) and (graph := value._tape.graph) is not None:
        tensor = graph.as_tensor(value, beside)
        return pin(value) if tensor is None else tensor
    return pin(value)


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """A pure function of values, some of them live."""
    if tensors := [x for x in operands if issubclass(type(x), torch.Tensor)]:
        return function(*(as_tensor(x, tensors) for x in operands))
    lives = [x for x in operands if is_open(x)]
    if not lives or not all(map(_can_be_taped, operands)):
        return function(*map(pin, operands))
    tape = lives[0]._tape
    positions = [_position_for(x, tape) for x in operands]
    if any(map(tape.is_stale, positions)):
        raise refusal(STALE_ARRAY)
    try:
        position = tape.shared_step(function, positions)
    except NoSample:
        return function(*map(pin, operands))
    value = tape.values[position]
    for x in operands if type(value) is numpy.ndarray else ():
        if type(x) is numpy.ndarray and value.base is not None:
            tape.protect(x, "that a live value has indexed")
    if tape.is_late(position):
        if value is None:
            raise refusal(_WRITES_LATE)
        if tape.graph is not None:
            tape.graph.check(position)
    if function in _KEEP_THE_TYPE and all(map(is_number, operands)):
        return Live(tape, position, lives[0]._label)
    return result_at(tape, position, lives[0]._label)


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """As `apply`, with keywords, and with operands inside tuples, lists and dicts."""
    if is_late(kwargs.get("out")):
        raise refusal(_WRITES_LATE)
    flat, operands = _flattened(function, args, kwargs)
    return (
        apply(flat, *operands) if all(map(_can_be_taped, operands)) else flat(*map(pin, operands))
    )


def can_be_taped(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether some operand is live, and the tape can keep the others."""
    operands = pytree.tree_leaves((tuple(args), kwargs), _is_leaf)
    return any(map(is_open, operands)) and all(map(_can_be_taped, operands))


def step_on(tape: Tape, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> int:
    """For a function that is not pure: each call runs it, before the replay."""
    flat, operands = _flattened(function, args, kwargs)
    return tape.step(flat, [_position_for(x, tape) for x in operands])


def with_late_pinned(args: Any, kwargs: dict[str, Any]) -> Any:
    return pytree.tree_map(lambda x: pin(x) if is_late(x) else x, (args, kwargs), is_leaf=_is_leaf)


def _is_leaf(value: Any) -> bool:
    return type(value) not in (tuple, list, dict)


def _flattened(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any]]:
    if not kwargs and all(map(_is_leaf, args)):
        return function, list(args)
    operands, structure = pytree.tree_flatten((tuple(args), kwargs), _is_leaf)

    def flat(*leaves: Any) -> Any:
        given, named = pytree.tree_unflatten(leaves, structure)
        return function(*given, **named)

    return flat, operands


def result_at(tape: Tape, position: int, label: str) -> Any:
    """What the code is given for a step's result."""
    value, live = tape.values[position], Live(tape, position, label)
    is_early = not tape.is_late(position)
    if type(value) in (tuple, list):
        if not is_early:
            return pin(live) if tape.is_plain else live
        tape.require_result(len, [position], f"'{label}' changed the length of a result")
        parts = (tape.step(operator.itemgetter(i), [position]) for i in range(len(value)))
        return type(value)([result_at(tape, part, label) for part in parts])
    # True and False are compared by identity, which no stand-in could keep.
    if isinstance(value, (bool, numpy.bool_)):
        return _require(live, position, "decides a branch")
    if tape.is_plain or not isinstance(value, _KINDS):
        return pin(live)
    if is_early:
        tape.require_result(form_of, [position], f"'{label}' changed its type or its shape")
    return live


def form_of(value: Any) -> Any:
    return (value.dtype.str, value.shape) if type(value) is numpy.ndarray else type(value)


def _can_be_taped(value: Any) -> bool:
    if type(value) is Live:
        return value._refusal is None and issubclass(value.__class__, (*_KINDS, torch.Tensor))
    return issubclass(type(value), _FIXED) or type(value) is numpy.ndarray


def _position_for(value: Any, tape: Tape) -> int:
    if is_open(value):
        return value._position  # type: ignore[no-any-return]
    value = pin(value)
    if type(value) is not numpy.ndarray:
        return tape.constant(value)
    # The code may go on to change the array. A step that does must have the array itself.
    copy = value.copy()
    copy.flags.writeable = False
    return tape.constant(copy)


def _define_operators() -> None:
    def define(name: str, method: Callable[..., Any]) -> None:
        setattr(Live, f"__{name}__", method)

    def computed(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
        return lambda *operands: apply(function, *operands[::order])

    def in_place(name: str) -> Callable[..., Any]:
        def method(a: Live, b: Any) -> Any:
            is_mutable = a.__class__ is numpy.ndarray
            if is_mutable and (is_late(a) or is_late(b)):
                raise refusal(_WRITES_LATE)
            return apply(getattr(operator, f"__i{name}__" if is_mutable else f"__{name}__"), a, b)

        return method

    def pinned(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *operands: function(*map(pin, operands))

    binary = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul"
    for name in binary.split():
        define(name, computed(getattr(operator, f"__{name}__")))
        define(f"r{name}", computed(getattr(operator, f"__{name}__"), order=-1))
        define(f"i{name}", in_place(name))
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        define(name, computed(getattr(operator, name)))
    for function in (operator.getitem, operator.setitem):
        define(function.__name__, lambda *operands, f=function: call(f, operands, {}))
    conversions = (int, float, complex, str, repr, format, hash, round, divmod)
    for conversion in (*conversions, operator.index, operator.contains):
        define(conversion.__name__, pinned(conversion))
    define("array", lambda self, *args, **kwargs: numpy.asarray(pin(self), *args, **kwargs))


_define_operators()
