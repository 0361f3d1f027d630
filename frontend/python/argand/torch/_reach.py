"""Finds the Python values that a function can read, by following the names in its code."""

import dis
import functools
import inspect
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import torch

from argand._runtime import GuardKind
from argand.torch._guards import Guard, guard

# Checking a container costs a few nanoseconds for each element, on every call.
MOST_ELEMENTS = 1024
_MOST_DEPTH = 6
_OPAQUE = (int, float, complex, str, bytes, type(None), torch.Tensor, torch.nn.Module)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def _is_installed(file: str | None) -> bool:
    return file is None or file.startswith((*_INSTALLED, "<frozen")) or "-packages/" in file


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


class Reach:
    """Collects guards on closures, defaults, globals, and what is inside their values.

    Modules are left out: their attributes are seen as they are read.
    """

    def __init__(self) -> None:
        self.guards: list[Guard] = []
        # Variables that the code only assigns.
        self.assigned: list[Guard] = []
        self._visited: dict[int, Any] = {}
        self._places: set[tuple[int, Any]] = set()
        # Which object a name in the code belongs to is not known, so each is tried on all.
        self._names = {"__call__", "__getitem__", "__getattr__"}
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
        elif not (inspect.ismodule(value) and _is_installed(vars(value).get("__file__"))):
            self._visit_object(value, label, depth)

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
        elif isinstance(found, (types.FunctionType, property, staticmethod, classmethod)):
            self.visit(found, label)
