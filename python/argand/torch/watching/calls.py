"""Calls of functions whose instructions are not followed: C's, and those that are trusted.

Such a function is known to depend only on its arguments, or has a rule here, or is refused.
"""

import collections
import contextvars
import copy
import functools
import io
import itertools
import json
import logging
import operator
import pickle
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy
import torch

from argand.torch import _live
from argand.torch._guards import ABSENT
from argand.torch._live import Live
from argand.torch.tracing.problems import is_called_by_user, user_line
from argand.torch.tracing.recovery import Unknown
from argand.torch.tracing.tensors import TracedTensor

from .caches import Caches
from .concurrency import MEETS_A_THREAD, meets_a_thread
from .draws import Draws, generator_of, makes_generator
from .invoking import UNCHANGED, invoke, map_nested
from .kinds import (
    ATOMS,
    CONTAINERS,
    Code,
    Wrapper,
    code_in,
    code_of,
    entries_of,
    is_a,
    is_within,
    package_of,
    proxied,
)
from .ledger import Ledger
from .logs import Logs, is_statistic
from .objects import Depth, Objects
from .outputs import Deferred, for_later, is_output
from .pytorch_calls import PyTorchCalls
from .readings import Readings, has_own_text

Function = Callable[..., Any]

_PURE_MODULES = (
    *("builtins.", "math.", "cmath.", "_math_integer.", "operator.", "_operator.", "itertools."),
    *("functools.", "_functools.", "collections.", "_collections.", "_bisect.", "_heapq."),
    *("types.", "typing.", "_typing.", "re.", "_sre.", "_struct.", "_string.", "_codecs."),
    *("unicodedata.", "decimal.", "_decimal.", "_statistics.", "_json.", "_hashlib.", "_opcode."),
    *("array.", "binascii.", "zlib.", "weakref.", "_weakref.", "_contextvars.", "_thread.", "sys."),
    *("_ast.", "ast.", "datetime.", "_datetime.", "numpy.", "scipy.", "optree."),
)
_IMPURE_MODULES = ("numpy.random.", "scipy.stats.")
_IMPURE_NAMES = {"input", "breakpoint", "fromfile", "tofile", "_load_from_filelike", "settrace"}
_IMPURE_NAMES |= {"start_new_thread", "start_joinable_thread", "now", "today", "utcnow"}
_PURE_NAMES = {"posix.fspath", "gc.collect", "_io.StringIO", "_io.BytesIO"}

# These look only at an object's class or identity, or keep it for later.
_INERT = {isinstance, issubclass, callable, super, property, staticmethod, classmethod}
_INERT |= {functools.partial, weakref.ref, weakref.proxy, types.MethodType, types.SimpleNamespace}
_INERT |= {object.__new__, object.__init__, globals, locals, sys._getframe, sys.exc_info}
_INERT |= {types.FunctionType, typing.cast, vars(sys.modules["builtins"])["__build_class__"]}
# They look at their caller's frame, so nothing may come between.
_READ_THEIR_FRAME = {eval, exec, dir}
_SHALLOW = {enumerate, zip, reversed, iter, next, list, tuple, collections.deque, itertools.islice}
_SHALLOW_METHODS = {"items", "keys", "values", "copy", "__iter__", "__reversed__", "clear"}
_SHALLOW_METHODS |= {"pop", "popleft", "popitem", "add", "discard", "insert", "appendleft"}
_SHALLOW_METHODS |= {"append", "get", "setdefault", "__getitem__", "__setitem__", "__delitem__"}
_CALL_THEIR_ARGUMENTS = {map, filter, sorted, min, max, iter, functools.reduce, itertools.starmap}
_CALL_THEIR_ARGUMENTS |= {itertools.accumulate, collections.defaultdict}
_READ_ATTRIBUTES = {"attrgetter", "methodcaller", "__reduce_ex__", "__reduce__", "__getstate__"}
_READ_ATTRIBUTES |= {"__get__", "format_map"}
# These run on the tape, if they are given a live value.
_ARITHMETIC = {abs, min, max, pow, round, float, int, complex, divmod}
_ARITHMETIC_MODULES = ("math.", "cmath.", "_math_integer.", "_bisect.", "numpy.", "scipy.")
_TEXT = {str, repr, ascii, format}

_RECEIVERS = (logging.Logger, io.IOBase)
_WRITES = ("write", "flush")


def _is_among(function: Any, table: Any) -> bool:
    """Without hashing an object whose class is the user's."""
    is_plain = is_a(function, (type, types.FunctionType, types.BuiltinFunctionType))
    return (is_plain or is_a(function, types.WrapperDescriptorType)) and function in table


def _is_taped_whole(function: Any) -> bool:
    """These are pure, and their Python would look too closely at a live value."""
    return function is json.dumps or is_statistic(function)


def _pinned_in_place(value: Any, depth: int | None) -> Any:
    """Lists and dicts stay the same objects, since C may go on to change them."""
    if type(value) not in (tuple, list, dict) or depth == 0:
        return _live.pin(value)
    old = dict(entries_of(value))
    new = {key: _pinned_in_place(x, depth and depth - 1) for key, x in old.items()}
    changed = [key for key in old if new[key] is not old[key]]
    if type(value) is tuple:
        return tuple(new.values()) if changed else value
    for key in changed:
        value[key] = new[key]
    return value


def _is_plain_data(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain_data, value.items() if type(value) is dict else value))
    return type(value) in ATOMS


def _asks_for_the_time(name: str, args: Sequence[Any]) -> bool:
    return name == "datetime64" and any(type(x) is str and x in ("now", "today") for x in args)


def _is_instance(number: Live, classes: Any) -> bool:
    """For one that may be an int or a float."""
    is_alike = isinstance(1, classes) == isinstance(1.0, classes)
    return isinstance(number if is_alike else _live.pin(number), classes)


class Calls:
    def __init__(
        self,
        ledger: Ledger,
        objects: Objects,
        pytorch: PyTorchCalls,
        readings: Readings,
        draws: Draws,
        logs: Logs,
        caches: Caches,
        deferred: list[Deferred],
    ) -> None:
        self._ledger, self._objects, self._pytorch = ledger, objects, pytorch
        self._readings, self._draws, self._logs = readings, draws, logs
        self._caches, self._deferred = caches, deferred
        # The cells that the code has made, by their ids.
        self.own_cells: dict[int, types.CellType] = {}

    def replacement_for(self, callee: Any, operands: Sequence[Any]) -> Function | None:
        """What to call in its place, if the call needs looking after."""
        if type(callee) is Unknown:
            return None
        if type(callee) is _live.Method:
            self._objects.use(tuple(operands), Depth.NESTED_ELEMENTS)
            return None
        if generator_of(callee, operands) is not None or makes_generator(callee):
            return self._looking_after(callee)
        function = self._target_of(callee)
        if id(function) in self._ledger.settled:
            return None
        if is_a(function, Wrapper) or meets_a_thread(function):
            return self._looking_after(callee)
        if _is_among(function, _READ_THEIR_FRAME) or (function is vars and not operands):
            self._objects.use(tuple(operands), Depth.NESTED_ELEMENTS)
            return None
        if function is isinstance and operands and _live.is_mixed(operands[0]):
            return _is_instance
        if _is_among(function, _INERT) or (function is type and len(operands) != 1):
            return None
        if not (
            is_output(function) or _is_taped_whole(function) or self._pytorch.has_rule(function)
        ):
            if self._is_followed(function):
                if self._ledger.is_outer(function):
                    self._ledger.settled[id(function)] = function
                return None
            # Most calls: an operation on tensors.
            are_plain = all(type(x) in ATOMS or is_a(x, torch.Tensor) for x in operands)
            if are_plain and self._pytorch.is_operation(function, operands):
                return None
        return self._looking_after(callee)

    def _looking_after(self, callee: Any) -> Function:
        return functools.partial(self._objects.recovery.attempt, self._call, callee)

    def _target_of(self, callee: Any) -> Any:
        while type(callee) in (types.MethodType, functools.partial, staticmethod):
            if type(callee) is functools.partial:
                self._objects.use(callee.keywords, Depth.ELEMENTS)
            elif is_a(getattr(callee, "__self__", None), torch.autograd.function.FunctionMeta):
                for name in ("forward", "setup_context", "backward"):
                    self._objects.look_up(callee.__self__, name)
            callee = callee.func if type(callee) is functools.partial else callee.__func__
        return proxied(callee)

    def _is_followed(self, function: Any) -> bool:
        """Also notes the code that the call runs."""
        if is_a(function, types.FunctionType):
            if self._ledger.is_outer(function) and code_of(function) is Code.WATCHED:
                self._note_code(function)
            return code_of(function) is not Code.TRUSTED
        method = self._objects.look_up(type(function), "__call__")
        if is_a(method, types.FunctionType):
            return self._is_followed(method)
        if not is_a(function, type) or code_in(function.__module__) is Code.TRUSTED:
            return False
        methods = [self._objects.look_up(function, name) for name in ("__new__", "__init__")]
        is_python = [is_a(self._target_of(each), types.FunctionType) for each in methods]
        return any(is_python) or self._objects.native_base(function) is None

    def _note_code(self, function: types.FunctionType) -> None:
        """A notebook that reloads a module changes its functions in place."""
        if package_of(function.__globals__.get("__name__")) != "torch":
            self._ledger.read_attribute(function, "__code__", function.__qualname__)
            if function.__defaults__:
                self._ledger.read_attribute(function, "__defaults__", function.__qualname__)

    def _call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        function = proxied(function)
        if type(function) is functools.partial:
            return self._call(function.func, *function.args, *args, **function.keywords | kwargs)
        if makes_generator(function):
            return self._draws.make(function, *args, **kwargs)
        if (generator := generator_of(function, args)) is not None:
            own = args if getattr(function, "__self__", None) is generator else args[1:]
            return self._draws.call(generator, function.__name__, *own, **kwargs)
        if is_a(function, Wrapper):
            self._is_followed(self._target_of(function.plain))
            return invoke(function.plain, args, kwargs)
        if type(function) in (types.MethodType, staticmethod):
            bound = [function.__self__] if type(function) is types.MethodType else []
            return self._call(function.__func__, *bound, *args, **kwargs)
        if meets_a_thread(function):
            raise self._objects.refuse(MEETS_A_THREAD)
        if is_output(function):
            return self._defer(for_later(function, args, self._objects), args, kwargs)
        if (figure := self._logs.call(function, args, kwargs)) is not UNCHANGED:
            return figure
        if _is_taped_whole(function):
            self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS)
            is_live = _live.can_be_taped(args, kwargs)
            return (_live.call if is_live else invoke)(function, args, kwargs)
        if _is_among(function, _BUILT_IN) and not kwargs:
            return _BUILT_IN[function](self, function, *args)
        if type(function) is functools._lru_cache_wrapper:
            return self._caches.call(function, args, kwargs)
        if is_a(function, weakref.ref) and self._ledger.is_outer(function):
            return self._read_result(function, function, None)

        receiver, operands = self._receiver_of(function, args)
        module, name = self._name_of(function, receiver)
        if name in ("__instancecheck__", "__subclasscheck__"):
            pass
        elif name in ("__getattribute__", "__setattr__", "__delattr__"):
            self._note_access(name, receiver, _live.pin(operands[0]))
        elif self._pytorch.has_rule(function) or package_of(module) == "torch":
            return self._pytorch.call(function, name, args, kwargs)
        elif is_a(receiver, CONTAINERS):
            if name == "extend" and operands and _live.has_known_shape(operands[0]):
                args = (*args[:-1], *(operands := [list(operands[0])]))
            self._note_method(receiver, name, operands, kwargs)
        elif module == "_csv" and name == "writerow" and self._ledger.is_outer(receiver):
            self._objects.use(args[-1], Depth.ELEMENTS)
            return self._defer(function, (*args[:-1], list(args[-1])), kwargs)
        elif is_a(receiver, io.IOBase) and name in _WRITES and self._ledger.is_outer(receiver):
            return self._defer(function, args, kwargs)
        elif is_a(receiver, contextvars.ContextVar) and name == "get":
            # One that the trace has set is checked at its end.
            self._read_result(functools.partial(receiver.get, ABSENT), receiver, "value")
        else:
            return self._call_pure(function, module, name, receiver, args, kwargs)
        return invoke(function, args, kwargs)

    def _call_pure(
        self, function: Any, module: str, name: str, receiver: Any, args: Any, kwargs: Any
    ) -> Any:
        self._objects.use(receiver, Depth.ELEMENTS)
        is_trusted = code_in(module) is Code.TRUSTED
        is_pure = is_within(module, _PURE_MODULES) and not is_within(module, _IMPURE_MODULES)
        is_listed = f"{module}.{name}" in _PURE_NAMES
        is_listed |= f"{module}.{type(receiver).__name__}" in _PURE_NAMES
        # A cache's key. Other objects would be pickled by code that is not followed.
        is_listed |= function is pickle.dumps and _is_plain_data(args)
        is_pure &= name not in _IMPURE_NAMES and not _asks_for_the_time(name, args)
        if not (is_trusted or is_listed or is_pure):
            raise self._objects.refuse(
                f"calls {module.lstrip('_')}.{name}, whose result or effect a compiled step would "
                "not repeat: call it between steps, and pass its value in the batch"
            )
        if module == "_thread" and name == "acquire" and not (args or kwargs):
            return self._objects.recovery.acquire(receiver)
        if module in ("math", "cmath") or _is_among(function, (float, int, complex)):
            args = tuple(map(self._readings.number, args))
        is_text = _is_among(function, _TEXT) or (is_a(receiver, str) and name in ("format", "join"))
        if is_text and name == "join" and is_a(args[-1], Iterator):
            self._objects.use(args[-1], Depth.ELEMENTS)
            args = (*args[:-1], list(args[-1]))
        if is_text and self._readings.is_changing((args, kwargs)):
            self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS)
            return self._readings.text(function, *args, **kwargs)
        is_arithmetic = is_within(module, _ARITHMETIC_MODULES) or _is_among(function, _ARITHMETIC)
        if is_arithmetic and not (is_a(receiver, numpy.ndarray) or name.startswith("insort")):
            if package_of(module) == "numpy":
                args, kwargs = map_nested(self._readings.array, (args, kwargs))
            if _live.can_be_taped(args, kwargs):
                self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS)
                return _live.call(function, args, kwargs)
        depth = Depth.ELEMENTS if _is_among(function, _SHALLOW) else Depth.NESTED_ELEMENTS
        if name in _READ_ATTRIBUTES or (name == "format" and "." in str(receiver)):
            depth = Depth.EVERYTHING
        for operand in (*args, *kwargs.values()):
            self._objects.use(operand, depth, is_trusted)
        if _is_among(function, _CALL_THEIR_ARGUMENTS):
            args, kwargs = map_nested(self._looked_after, (args, kwargs), depth=2)
        # Live values may stay inside what is only taken apart, or added up.
        levels = 2 if depth is Depth.ELEMENTS or function in (sum, map, filter) else None
        if function in (dict, collections.OrderedDict, tuple.__new__):
            return invoke(function, args, kwargs)
        return invoke(function, *_pinned_in_place((args, kwargs), levels))

    def _looked_after(self, value: Any) -> Any:
        is_function = type(value) is not Live and callable(value)
        return (is_function and self.replacement_for(value, [ABSENT])) or value

    def _receiver_of(self, function: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """The object whose method is called, and the other arguments."""
        if is_a(function, (types.MethodDescriptorType, types.WrapperDescriptorType)) and args:
            return proxied(args[0]), args[1:]
        if is_a(function, (types.BuiltinMethodType, types.MethodWrapperType)):
            owner = function.__self__
            return None if is_a(owner, types.ModuleType) else proxied(owner), args
        return None, args

    def _name_of(self, function: Any, receiver: Any) -> tuple[str, str]:
        """The module whose code runs, and the function's name there."""
        name = getattr(function, "__name__", type(function).__name__)
        if is_a(function, types.FunctionType):
            # A decorator's wrapper has the `__module__` of what it wraps.
            return str(function.__globals__.get("__name__")), name
        if is_a(function, type):
            owner = self._objects.native_base(function) or function
        elif is_a(receiver, type):
            owner = self._objects.native_base(receiver) or object
        elif receiver is not None and not getattr(function, "__module__", None):
            owner = self._objects.native_base(type(receiver)) or object
        elif getattr(function, "__module__", None):
            owner = function
        else:
            owner = type(function)
        return str(owner.__module__), str(name)

    def _note_access(self, method: str, subject: Any, name: str) -> None:
        if method == "__getattribute__":
            self._objects.read_attribute(subject, name)
        else:
            self._objects.write_attribute(subject, name, past_python=True)

    def _note_method(self, container: Any, name: str, args: Sequence[Any], kwargs: Any) -> None:
        objects, is_outer = self._objects, self._ledger.is_outer(container)
        key = _live.pin(args[0]) if args and is_a(container, dict) else next(iter(args), None)
        if name in ("get", "__getitem__", "setdefault") and args:
            objects.read_item(container, key)
            if name == "setdefault":
                objects.write_item(container, key, None)
        elif name == "__setitem__":
            objects.write_item(container, key, args[-1])
        elif name == "__contains__":
            objects.read_presence(container, key)
        elif name == "__len__":
            objects.read_size(container)
        elif name == "append" and is_outer:
            self._ledger.append(container, list(args))
        elif name == "extend" and is_outer and type(key) in (list, tuple):
            objects.use(key, Depth.ELEMENTS)
            self._ledger.append(container, list(key))  # type: ignore[arg-type]
        elif name in _SHALLOW_METHODS:
            objects.use(container, Depth.ELEMENTS)
        else:
            depth = Depth.ELEMENTS if name in ("extend", "update") else Depth.NESTED_ELEMENTS
            for operand in (container, *args, *kwargs.values()):
                objects.use(operand, depth)

    def _read_result(self, function: Function, about: Any, key: Any) -> Any:
        result = function()
        if self._ledger.is_outer(about):
            self._ledger.read_result(function, about, key, self._ledger.label_of(about))
            self._ledger.mark(result, self._ledger.label_of(about))
        return result

    def _defer(self, function: Function, args: Any, kwargs: Any) -> Any:
        if (
            function is print
            and kwargs.get("file") is None
            and sys.stdout is not self._objects.stdout
        ):
            if sys.stdout is None:
                return None
            kwargs = {**kwargs, "file": sys.stdout}
        if (file := kwargs.get("file")) is not None and not self._ledger.is_outer(file):
            return invoke(function, *map_nested(_live.pin, (args, kwargs)))

        is_text = function is print or getattr(function, "__module__", "") == "logging"

        def as_it_is_now(value: Any) -> Any:
            if value.__class__ is numpy.ndarray:
                return value.copy()
            if is_text and has_own_text(value) and not is_a(value, _RECEIVERS):
                return self._readings.text(str, value)
            if is_text and is_a(value, CONTAINERS):
                return copy.copy(value)
            return value.detach().clone() if is_a(value, torch.Tensor) else value

        self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS, is_trusted=True)
        args = map_nested(as_it_is_now, args, always_copy=True)
        is_text = False  # As for `file`.
        kwargs = map_nested(as_it_is_now, kwargs, always_copy=True)
        self._deferred.append(Deferred(function, args, kwargs, user_line()))
        return None

    def _get_attribute(self, function: Function, subject: Any, name: Any, *default: Any) -> Any:
        subject, name = subject if _live.is_data(subject) else _live.pin(subject), _live.pin(name)
        if isinstance(name, str) and type(subject) is not Live:
            self._objects.read_attribute(subject, name)
        return invoke(function, (subject, name, *default), {})

    def _set_attribute(self, function: Function, subject: Any, name: Any, *value: Any) -> Any:
        self._objects.write_attribute(subject, name := _live.pin(name))
        return invoke(function, (subject, name, *value), {})

    def _vars(self, function: Function, subject: Any) -> Any:
        self._objects.read_attribute(subject, "__dict__")
        return function(subject)

    def _measure(self, function: Function, value: Any = False) -> Any:
        if function is len and (length := self._logs.length(value)) is not UNCHANGED:
            return length
        if not _live.is_data(value):
            self._objects.read_size(value := _live.pin(value), only_emptiness=function is bool)
        return invoke(function, (value,), {})

    def _type(self, function: Function, *args: Any) -> Any:
        if len(args) != 1:
            return function(*args)
        if is_a(args[0], TracedTensor):
            return torch.nn.Parameter if isinstance(args[0], torch.nn.Parameter) else torch.Tensor
        if _live.is_mixed(args[0]):
            return type(_live.pin(args[0]))
        return args[0].__class__ if type(args[0]) is Live else type(args[0])

    def _id(self, function: Function, value: Any) -> Any:
        if _live.is_array(value):
            return _live.apply(id, value)
        # A library's own memo, such as that of `deepcopy`, ends with the call.
        if is_a(value, torch.Tensor) and is_called_by_user():
            return self._objects.batch.identity_of(value)
        return id(value)

    def _compare_identity(self, function: Function, a: Any, b: Any) -> Any:
        are_tensors = is_a(a, torch.Tensor) and is_a(b, torch.Tensor)
        if are_tensors and self._objects.are_same(a, b):
            return function(a, a)
        return function(_live.pin(a), _live.pin(b))

    def _make_cell(self, function: Function, *contents: Any) -> Any:
        cell = types.CellType(*contents)
        self.own_cells[id(cell)] = cell
        return cell

    def _get_item(self, function: Function, container: Any, key: Any) -> Any:
        self._objects.read_item(container, key := _live.pin(key))
        return invoke(function, (container, key), {})


_BUILT_IN: dict[Any, Function] = {
    getattr: Calls._get_attribute,
    hasattr: Calls._get_attribute,
    setattr: Calls._set_attribute,
    delattr: Calls._set_attribute,
    vars: Calls._vars,
    len: Calls._measure,
    bool: Calls._measure,
    type: Calls._type,
    id: Calls._id,
    operator.is_: Calls._compare_identity,
    operator.is_not: Calls._compare_identity,
    operator.getitem: Calls._get_item,
    types.CellType: Calls._make_cell,
}
