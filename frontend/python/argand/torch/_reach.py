"""Finds the Python values that a function can read, by following the names in its code."""

import dis
import functools
import inspect
import io
import random
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch

from argand._runtime import GuardKind
from argand.torch._guards import Guard, guard

# Checking a container costs a few nanoseconds for each element, on every call.
MOST_ELEMENTS = 1024
_MOST_DEPTH = 6
_OPAQUE = (int, float, complex, str, bytes, type(None), torch.Tensor, torch.nn.Module)
_CODE = (types.FunctionType, property, staticmethod, classmethod)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def _is_installed(file: str | None) -> bool:
    return file is None or file.startswith((*_INSTALLED, "<frozen")) or "-packages/" in file


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _random_state(value: Any) -> Callable[[], str] | None:
    numpy = sys.modules.get("numpy.random")
    if value is random or type(value) is random.Random:
        return lambda: repr(value.getstate())
    if numpy and (value is numpy or isinstance(value, numpy.RandomState)):
        return lambda: repr(value.get_state(legacy=False))
    if numpy and isinstance(value, numpy.Generator):
        return lambda: repr(value.bit_generator.state)
    return None


class Reach:
    """Collects guards on closures, defaults, globals, and what is inside their values.

    Modules are left out: their attributes are seen as they are read.
    """

    def __init__(self) -> None:
        self.guards: list[Guard] = []
        # Variables that the code only assigns.
        self.assigned: list[Guard] = []
        # Each object's attributes, the names that it had at first, and its label.
        self.namespaces: list[tuple[dict[str, Any], set[str], str]] = []
        # Each source of random numbers outside PyTorch, what reads its state, and its first state.
        self._generators: list[tuple[str, Callable[[], str], str]] = []
        self._iterators: list[str] = []
        self._calls_next = False
        self._visited: dict[int, Any] = {}
        self._places: set[tuple[int, Any]] = set()
        # Which object a name in the code belongs to is not known, so each is tried on all.
        self._names = {"__call__", "__getitem__", "__getattr__"}
        # An autograd.Function's methods are called by way of `apply`.
        self._names |= {"forward", "setup_context", "backward"}
        self._objects: list[tuple[Any, set[str], str, int]] = []

    def watch(self, kind: GuardKind, subject: Any, key: Any, label: str, depth: int = 0) -> None:
        if (id(subject), key) in self._places:
            return
        self._places.add((id(subject), key))
        self.guards.append(guard(kind, subject, key, label))
        self.visit(self.guards[-1].expected, label, depth)

    def visit(self, value: Any, label: str, depth: int = 0) -> None:
        if isinstance(value, _OPAQUE) or id(value) in self._visited or depth > _MOST_DEPTH:
            return
        self._visited[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, (types.MethodType, staticmethod, classmethod)):
            self.visit(value.__func__, label)
            self.visit(getattr(value, "__self__", None), "self", depth)
        elif isinstance(value, property):
            self.visit(value.fget, label)
        elif isinstance(value, functools.partial):
            for part in (value.func, value.args, value.keywords):
                self.visit(part, label, depth)
        elif isinstance(value, (tuple, list, set, dict)):
            self._visit_container(value, label, depth)
            if type(value).__module__ not in ("builtins", "collections"):
                self._visit_object(value, label, depth)
        elif isinstance(value, deque):
            if len(value) <= MOST_ELEMENTS:
                self._watch_result(functools.partial(tuple, value), label)
        elif isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ())):
            if value.size <= MOST_ELEMENTS:
                self._watch_result(lambda: value.tobytes().decode("latin-1"), label)
        elif state := _random_state(value):
            self._generators.append((label, state, state()))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self._iterators.append(label)
            self._visit_object(value, label, depth)
        elif not (inspect.ismodule(value) and _is_installed(vars(value).get("__file__"))):
            self._visit_object(value, label, depth)

    def drawn_from(self) -> list[str]:
        """The generators that have advanced since they were found, and iterators that may have."""
        advanced = [label for label, state, before in self._generators if state() != before]
        return advanced + (self._iterators if self._calls_next else [])

    def _watch_result(self, function: Callable[[], Any], label: str) -> None:
        self.guards.append(guard(GuardKind.RESULT, function, None, label))

    def _visit_container(self, container: Any, label: str, depth: int) -> None:
        if len(container) > MOST_ELEMENTS:
            return
        if not isinstance(container, tuple):
            self.guards.append(guard(GuardKind.CONTENTS, container, None, label))
        entries = dict.items(container) if isinstance(container, dict) else enumerate(container)
        for key, element in entries:
            if not isinstance(element, _OPAQUE):
                self.visit(element, f"{label}[{key!r}]", depth + 1)

    def _visit_function(self, function: types.FunctionType) -> None:
        self.visit(getattr(function, "__wrapped__", None), function.__name__)
        if function.__globals__.get("__name__", "").partition(".")[0] in ("torch", "argand"):
            return
        code = function.__code__
        instructions = list(_instructions(code))

        def operands(*operations: str) -> list[str]:
            return [i.argval for i in instructions if i.opname in operations]

        read = operands("LOAD_DEREF", "LOAD_CLASSDEREF")
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in read:
                self.watch(GuardKind.ATTRIBUTE, cell, "cell_contents", name)
            else:
                self.assigned.append(guard(GuardKind.ATTRIBUTE, cell, "cell_contents", name))
        # A library's globals lead to the whole of the library.
        if not _is_installed(code.co_filename):
            scope = function.__globals__
            self._calls_next |= "next" in operands("LOAD_GLOBAL")
            for name in operands("LOAD_GLOBAL"):
                if name in scope:
                    self.watch(GuardKind.ITEM, scope, name, name)
            self.assigned += [guard(GuardKind.ITEM, scope, n, n) for n in operands("STORE_GLOBAL")]
            for default in (function.__defaults__, function.__kwdefaults__):
                self.visit(default, f"a default of {function.__name__}")

        # Strings count too, for getattr.
        mentioned = operands("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")
        self._names.update(name for name in mentioned if isinstance(name, str))
        for entry in list(self._objects):
            self._watch_attributes(*entry)

    def _visit_object(self, value: Any, label: str, depth: int) -> None:
        classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
        names = {name for cls in classes if cls.__module__ != "builtins" for name in vars(cls)}
        if not isinstance(value, type) and type(value).__dictoffset__:
            names.update(vars(value))
            if not inspect.ismodule(value):
                self.namespaces.append((vars(value), set(vars(value)), label))
        self._objects.append((value, names - {"__dict__", "__class__"}, label, depth))
        self._watch_attributes(*self._objects[-1])

    def _watch_attributes(self, value: Any, unwatched: set[str], label: str, depth: int) -> None:
        names = unwatched & self._names
        unwatched -= names
        for name in sorted(names):
            self.watch_attribute(value, name, f"{label}.{name}", depth + 1)

    def watch_attribute(self, value: Any, name: str, label: str, depth: int = 0) -> None:
        """Watches data, and follows methods and properties without running them."""
        found = inspect.getattr_static(value, name, None)
        is_own = not isinstance(value, type) and name in getattr(value, "__dict__", ())
        if is_own and not inspect.isdatadescriptor(found):
            self.watch(GuardKind.ITEM, vars(value), name, label, depth)
        elif not hasattr(type(found), "__get__") or isinstance(found, types.MemberDescriptorType):
            self.watch(GuardKind.ATTRIBUTE, value, name, label, depth)
        elif isinstance(found, _CODE):
            owner = value if isinstance(value, type) else type(value)
            if isinstance(found, types.FunctionType):
                self.watch(GuardKind.ATTRIBUTE, owner, name, label)
            # super() leads to the definitions that this one overrides.
            for cls in owner.__mro__:
                if isinstance(definition := vars(cls).get(name), _CODE):
                    self.visit(definition, label)
