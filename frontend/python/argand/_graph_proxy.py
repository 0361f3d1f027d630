"""The interface of `_graph`, with each call going through its program's transcript.

With the compiler, calls are passed on and the answers are saved in the cache. Without it, they are
answered from there. Either way the tracer runs as it always does, and sets the same guards.
"""

import enum
import functools
import hashlib
import importlib
import itertools
import math
import operator
import reprlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from argand._store import cache_directory
from argand._transcript import Transcript

_compiler: Any = None
_why_absent = ""
try:
    _compiler = importlib.import_module("argand._graph")
except ImportError as error:
    _why_absent = str(error)

HAS_COMPILER = _compiler is not None


class GraphError(ValueError):
    pass


def _raise_miss(what: str) -> NoReturn:
    raise RuntimeError(
        f"Argand's compiler cannot be loaded ({_why_absent}), and the cache "
        f"({cache_directory() or 'turned off'}) has no {what}. Fill it with ARGAND_PREFILL=1, "
        "from the same code and shapes, with the same versions of Argand and PyTorch."
    )


DType = enum.Enum("DType", "bool u8 i32 i64 f16 bf16 f32 f64 c64 c128")
FftNorm = enum.Enum("FftNorm", "backward forward ortho")
PadMode = enum.Enum("PadMode", "reflect replicate circular")
ComplexMoments = enum.Enum("ComplexMoments", "per_part per_number")


def is_complex(dtype: DType) -> bool:
    return dtype in (DType.c64, DType.c128)


def is_float(dtype: DType) -> bool:
    return dtype in (DType.f16, DType.bf16, DType.f32, DType.f64)


def is_integer(dtype: DType) -> bool:
    return dtype in (DType.u8, DType.i32, DType.i64)


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or is_complex(dtype)


def real_of(dtype: DType) -> DType:
    return {DType.c64: DType.f32, DType.c128: DType.f64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    return DType.c128 if real_of(dtype) is DType.f64 else DType.c64


def set_line(file: str | None, line: int = 0) -> None:
    """Lines are no part of a transcript, as the code may lie elsewhere when it is looked up."""
    if HAS_COMPILER:
        _compiler.set_line(file, line)


class _Proxy:
    """The object with this number, among those that a program has given out."""

    def __init__(self, program: "Program") -> None:
        self.program, self.number = program, next(program.numbers)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(_call, f"{type(self).__name__}.{name}", self)


class _Value(_Proxy):
    def __init__(self, program: "Program", dtype: str, shape: Sequence[int]) -> None:
        super().__init__(program)
        self.dtype, self.shape = DType[dtype], tuple(shape)
        self.rank, self.size = len(shape), math.prod(shape)

    def __bool__(self) -> bool:
        raise GraphError("a tensor has no value until a step runs")

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"


class Tensor(_Value):
    pass


class Variable(_Value):
    def __init__(self, program: "Program", dtype: str, shape: Sequence[int], name: str) -> None:
        super().__init__(program, dtype, shape)
        self.name = name

    @property
    def value(self) -> Any:
        return _call("Variable.value.fget", self)


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *others: _call(f"{type(self).__name__}.__{name}__", self, *others)


_OPERATORS = """add radd sub rsub mul rmul truediv rtruediv floordiv mod pow rpow and or xor lt le
gt ge neg invert matmul"""
for _name in _OPERATORS.split():
    setattr(_Value, f"__{_name}__", _operator(_name))


class ParameterGradient(NamedTuple):
    parameter: Variable
    gradient: Tensor


class Program(_Proxy):
    def __init__(self, seed: int = 0, default_dtype: DType = DType.f32) -> None:
        self.default_dtype = default_dtype
        self.transcript, self.numbers = Transcript(), itertools.count()
        super().__init__(self)
        self.transcript.append(_spell([seed, default_dtype]))
        # The compiler's objects, by the numbers of their proxies.
        self.originals = [_compiler.Program(seed, _original(default_dtype))] if HAS_COMPILER else []


def compile(program: Program, target: str, architecture: str, *options: Any, **named: Any) -> Any:
    if not HAS_COMPILER:
        _raise_miss(f"code for this step on {target} {architecture}".rstrip())
    return _compiler.compile(_original(program), target, architecture, *options, **named)


def report_page(program: Program, *options: Any, **named: Any) -> Any:
    if not HAS_COMPILER:
        raise RuntimeError(
            f"a report's page needs Argand's compiler, which cannot be loaded ({_why_absent})"
        )
    return _compiler.report_page(_original(program), *options, **named)


def __getattr__(name: str) -> Callable[..., Any]:
    """Every other function of `_graph`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return functools.partial(_call, name)


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    leaves = list(_leaves((args, kwargs)))
    programs = {leaf.program for leaf in leaves if isinstance(leaf, _Proxy)}
    if len(programs) > 1:
        raise GraphError(f"{name}: its values belong to different programs")
    # A call with no value, such as an optimizer's for an empty group, has a transcript of its own.
    program = next(iter(programs), None) or Program()
    callbacks = [leaf for leaf in leaves if callable(leaf)]
    program.transcript.append([name, _spell(args), _spell(kwargs)])
    try:
        if HAS_COMPILER:
            return _pass_on(program, name, args, kwargs, callbacks)
        return _look_up(program, name, args, callbacks)
    finally:
        # Otherwise the calls that follow an exception could pass for those of a callback.
        program.transcript.append("end")
        if HAS_COMPILER and (name == "Program.add_entry" or not programs):
            program.transcript.save()


def _pass_on(program: Program, name: str, args: Any, kwargs: Any, callbacks: list[Any]) -> Any:
    def answer(kind: str | int, value: Any) -> Any:
        return _hear(program, [kind, _describe(value, program.originals)])

    def relay(callback: Callable[..., Any]) -> Callable[..., Any]:
        position = callbacks.index(callback)
        return lambda *given: _original(_call_back(program, callback, answer(position, given)))

    function = operator.attrgetter(name)(_compiler)
    try:
        result = function(*_original(args, relay), **_original(kwargs, relay))
    except _compiler.GraphError as error:
        return answer("raise", str(error))
    return answer("return", result)


def _look_up(program: Program, name: str, args: Any, callbacks: list[Any]) -> Any:
    while answer := program.transcript.stored_answer():
        kind, value = answer[0], _hear(program, answer)
        if kind == "return":
            return value
        _call_back(program, callbacks[kind], value)
    _raise_miss(f"step that goes on as this one does, with {name}{reprlib.repr(args)}")


def _hear(program: Program, answer: list[Any]) -> Any:
    """Answers are "return", "raise" or a callback's position, each with a described value."""
    program.transcript.append_answer(answer)
    kind, value = answer
    if kind == "raise":
        raise GraphError(value)
    return _revive(value, program)


def _call_back(program: Program, callback: Callable[..., Any], arguments: Any) -> Any:
    result = callback(*arguments)
    program.transcript.append(["resume", _spell(result)])
    return result


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _spell(argument: Any) -> Any:
    """For the transcript. Arguments that the frontend can tell apart are spelled differently."""
    match argument:
        case None | int() | str():
            return argument
        case _Proxy():
            return {"object": argument.number}
        case list() | tuple() | range():
            return [_spell(item) for item in argument]
        case dict():
            return {"dict": _spell(list(argument.items()))}
        case float():
            return {"float": struct.pack("<d", argument).hex()}
        case complex():
            return {"complex": _spell([argument.real, argument.imag])}
        case bytes():
            return {"bytes": hashlib.sha256(argument).hexdigest()}
        case enum.Enum():
            return {type(argument).__name__: argument.name}
    if callable(argument):
        return {"callback": None}
    raise TypeError(f"the graph cannot take a {type(argument).__name__}")


def _original(argument: Any, relay: Callable[[Any], Any] | None = None) -> Any:
    """As the compiler takes it."""
    match argument:
        case _Proxy():
            return argument.program.originals[argument.number]
        case ParameterGradient():
            return _compiler.ParameterGradient(*map(_original, argument))
        case list() | tuple():
            return [_original(item, relay) for item in argument]
        case dict():
            return {key: _original(item, relay) for key, item in argument.items()}
        case enum.Enum():
            return getattr(_compiler, type(argument).__name__)[argument.name]
    return relay(argument) if relay and callable(argument) else argument


def _describe(result: Any, originals: list[Any]) -> Any:
    """All that the tracer can learn of a result. Keeps its objects in the order of `_revive`."""
    kind = type(result).__name__
    if kind in ("Tensor", "Variable"):
        originals.append(result)
        name = [result.name] if kind == "Variable" else []
        return [kind, result.dtype.name, result.shape, *name]
    if kind == "ParameterGradient":
        result = result.parameter, result.gradient
    if isinstance(result, (list, tuple)):
        return [kind, *(_describe(item, originals) for item in result)]
    return result


def _revive(described: Any, program: Program) -> Any:
    match described:
        case ["Tensor", *fields]:
            return Tensor(program, *fields)
        case ["Variable", *fields]:
            return Variable(program, *fields)
        case [kind, *items]:
            make: Any = {"list": list, "tuple": tuple}.get(kind, ParameterGradient._make)
            return make(_revive(item, program) for item in items)
    return described
