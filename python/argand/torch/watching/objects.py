"""Works out what C reads or writes when it is handed an object, and enters that in the ledger."""

import array
import enum
import functools
import gc
import sys
import threading
import types
import warnings
from collections.abc import Iterator
from typing import Any, Protocol

import numpy
import torch

from argand import _runtime
from argand._runtime import GuardKind
from argand.torch import _live
from argand.torch._guards import ABSENT
from argand.torch._tape import Tape
from argand.torch.tracing import Trace, TracedTensor
from argand.torch.tracing.problems import user_line
from argand.torch.tracing.tensors import StandIn

from .arrays import ArrayCopies
from .kinds import (
    ATOMS,
    CONTAINERS,
    Code,
    code_of,
    elements_of,
    is_a,
    is_mutable_class,
    namespace_of,
    native_base,
    package_of,
    proxied,
)
from .ledger import Ledger

# C's classes whose objects never change, or only as their attributes show.
_TRANSPARENT = (
    *(int, float, complex, str, bytes, slice, type, BaseException, types.ModuleType, property),
    *(types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.MethodWrapperType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType),
    *(types.GetSetDescriptorType, types.CodeType, types.GenericAlias, types.UnionType),
    *(types.SimpleNamespace, staticmethod, classmethod, functools.partial),
)
_TRANSPARENT_PACKAGES = {"torch", "numpy", "datetime", "decimal", "re", "operator", "functools"}
_TRANSPARENT_PACKAGES |= {"weakref", "typing", "_thread", "_struct", "_contextvars", "optree"}
_WITHOUT_PARTS = ATOMS | {_live.Live, TracedTensor}
_DICT_VIEWS = tuple(map(type, ({}.keys(), {}.values(), {}.items())))
# Special methods that no operator calls.
_HOUSEKEEPING = {"init", "new", "del", "repr", "dir", "getstate", "setstate", "reduce", "reduce_ex"}


class Depth(enum.IntEnum):
    """How far C may read into what it is given."""

    ELEMENTS = enum.auto()
    NESTED_ELEMENTS = enum.auto()
    # The attributes of objects too, at any depth.
    EVERYTHING = enum.auto()


class Batch(Protocol):
    """The arguments of the call, which have stand-ins."""

    tape: Tape

    def input_at(self, position: int, name: str) -> torch.Tensor:
        """A stand-in for the tensor at this position on the tape."""

    def note_use(self, container: Any) -> None: ...

    def note_attribute(self, tensor: torch.Tensor, name: str) -> Any:
        """Gives the value that the stand-in has from the real tensor, if any."""

    def are_same(self, a: torch.Tensor, b: torch.Tensor) -> bool: ...

    def identity_of(self, tensor: torch.Tensor) -> Any: ...

    def is_key_of(self, table: Any, tensor: torch.Tensor) -> bool: ...


def _is_buffer(value: Any) -> bool:
    return is_a(value, (numpy.ndarray, bytearray, array.array, memoryview))


def _bytes_in(buffer: Any) -> tuple[Any, ...]:
    if not hasattr(buffer, "dtype"):
        return (bytes(buffer),)
    return buffer.shape, buffer.strides, buffer.dtype.str, buffer.tobytes()


class Objects:
    def __init__(self, ledger: Ledger, trace: Trace, batch: Batch) -> None:
        self._ledger, self.problems, self.batch = ledger, trace.problems, batch
        self.copies, self.recovery = ArrayCopies(trace), trace.recovery
        # The tracer sees what is done to these attributes of a tensor.
        self._traced = ("data", "requires_grad", *(("grad", "_grad") if trace.backward else ()))
        self._looked_up: dict[tuple[type, str], Any] = {}
        self._operated_on: set[type] = set()
        self._filters, self.stdout = warnings.filters, sys.stdout
        self._forbidden: dict[tuple[int, str | None], str] = {}
        self._native_bases: dict[type, type | None] = {}
        self._buffers: dict[int, tuple[Any, tuple[Any, ...], str, tuple[str, int] | None]] = {}

    def native_base(self, cls: type) -> type | None:
        if cls not in self._native_bases:
            self._native_bases[cls] = native_base(cls)
        return self._native_bases[cls]

    def refuse(self, what: str) -> Exception:
        return self.problems.error(what)

    def forbid(self, subject: Any, what: str, attribute: str | None = None) -> None:
        """From here on, reading it is refused, or only that one attribute."""
        if subject is not None:
            self._forbidden[id(subject), attribute] = what
            self._ledger.settled.clear()

    def check_allowed(self, subject: Any, attribute: str | None = None) -> None:
        for key in ((id(subject), None), (id(subject), attribute)) if self._forbidden else ():
            if key in self._forbidden:
                raise self.refuse(self._forbidden[key])

    def has_own_filters(self) -> bool:
        """Whether the code is within a `catch_warnings` of its own."""
        return warnings.filters is not self._filters

    def look_up(self, cls: type, name: str, all_bases: bool = False) -> Any:
        """The class's attribute as it is stored, or ABSENT."""
        if all_bases or (cls, name) not in self._looked_up:
            found = ABSENT
            for base in cls.__mro__:
                table = namespace_of(base) or {}
                # PyTorch's own methods of tensors are known by the operations that they call.
                if is_mutable_class(base) and base.__module__ not in (
                    "torch",
                    "torch.nn.parameter",
                ):
                    self._ledger.mark_namespace(table, base.__name__, base)
                    self._ledger.read_item(table, name)
                found = table.get(name, ABSENT) if found is ABSENT else found
                if found is not ABSENT and not all_bases:
                    break
            self._looked_up[cls, name] = found
        return self._looked_up[cls, name]

    def read_attribute(self, subject: Any, name: str) -> None:
        """What Python code does on the way, as in a property, is followed by itself."""
        self.check_allowed(subject := proxied(subject), name)
        if is_a(subject, super):
            self.look_up(subject.__self_class__, name, all_bases=True)
            return
        if is_a(subject, type):
            if name == "__dict__":
                self._ledger.mark_namespace(namespace_of(subject) or {}, subject.__name__, subject)
            if self.look_up(subject, name) is ABSENT:
                self.look_up(type(subject), name)
            return
        if is_a(subject, torch.Tensor):
            if not self._ledger.is_outer(subject):
                self._ledger.mark(self.batch.note_attribute(subject, name), f"a tensor's {name}")
            # The tracer guards what PyTorch's own attributes tell.
            is_followed = name in self._traced or name not in ("grad", "_base", "__dict__")
            if hasattr(torch.Tensor, name) and is_followed:
                return
        own = self._namespace_if_outer(subject)
        if name in ("__dict__", "__class__"):
            return
        # A descriptor that overrides the object's own value would have kept that from being made.
        is_own = own is not None and name in own
        found = ABSENT if is_own else self.look_up(type(subject), name)
        if not self._ledger.is_outer(subject):
            return
        label = f"{self._ledger.label_of(subject)}.{name}"
        if is_a(subject, threading.local) and not hasattr(type(found), "__get__"):
            self._ledger.read_attribute(subject, name, label)
        elif is_a(found, (types.MemberDescriptorType, types.GetSetDescriptorType)):
            self._read_native_attribute(subject, name, label)
        elif own is not None:
            self._ledger.read_item(own, name)

    def is_plain_attribute(self, subject: Any, name: str) -> bool:
        """After a read: whether only a write that the ledger is told of could change it."""
        if is_a(subject, (type, super, threading.local, torch.Tensor)):
            return False
        if proxied(subject) is not subject or not self._ledger.is_outer(subject):
            return False
        found = self._looked_up.get((type(subject), name))
        is_native = is_a(found, (types.MemberDescriptorType, types.GetSetDescriptorType))
        return not is_native and self._ledger.is_untouched(namespace_of(subject))

    def write_attribute(self, subject: Any, name: str, past_python: bool = False) -> None:
        """`past_python` is for a call of `object.__setattr__`, and its kin."""
        subject = proxied(subject)
        own = self._namespace_if_outer(subject)
        if not (self._ledger.is_outer(subject) or is_a(subject, type)):
            return
        label = subject.__name__ if is_a(subject, type) else self._ledger.label_of(subject)
        hook = None if past_python else self.look_up(type(subject), "__setattr__")
        found = self.look_up(type(subject), name)
        for setter in (hook, self.look_up(type(found), "__set__"), getattr(found, "fset", None)):
            if is_a(setter, types.FunctionType):
                if code_of(setter) is Code.TRUSTED:  # type: ignore[arg-type]
                    raise self._refuse_write(f"{label}.{name}")
                return
        if is_a(subject, type):
            table = namespace_of(subject) or {}
            self._ledger.mark_namespace(table, label, subject)
            self._ledger.write_item(table, name)
            self._looked_up.clear()
            self._ledger.settled.clear()
        elif is_a(subject, threading.local) or is_a(found, types.MemberDescriptorType):
            self._ledger.write_attribute(subject, name, f"{label}.{name}")
        elif is_a(subject, torch.Tensor) and name in self._traced:
            pass
        elif hasattr(type(found), "__set__"):
            raise self._refuse_write(f"{label}.{name}")
        elif own is not None:
            self._ledger.write_item(own, name)

    def are_same(self, a: torch.Tensor, b: torch.Tensor) -> bool:
        for tensor in filter(self._ledger.is_outer, (a, b)):
            self._ledger.note_identity(tensor)
        return self.batch.are_same(a, b)

    def read_item(self, container: Any, key: Any) -> None:
        self._check_key(container := proxied(container), key)
        if is_a(container, tuple):
            self.batch.note_use(container)
        elif self._has_items(container, key):
            self._ledger.read_item(container, key)
            if hasattr(type(container), "__missing__") and key not in dict.keys(container):
                self._ledger.write_item(container, key)
        else:
            self.use(container, Depth.ELEMENTS)
            self.use(key, Depth.NESTED_ELEMENTS)

    def write_item(self, container: Any, key: Any, value: Any) -> None:
        self._check_key(container := proxied(container), key, is_write=True)
        if self._has_items(container, key):
            self._ledger.write_item(container, key)
            return
        self.use(container, Depth.ELEMENTS)
        if is_a(key, slice) or not is_a(container, CONTAINERS):
            self.use((key, value), Depth.NESTED_ELEMENTS)

    def read_presence(self, container: Any, key: Any) -> None:
        self._check_key(container := proxied(container), key)
        if is_a(container, dict) and self._has_items(container, key):
            self._ledger.read_presence(container, key)
        elif is_a(container, set) and self._ledger.is_outer(container) and type(key) in ATOMS:
            has = functools.partial(set.__contains__, container, key)
            self._ledger.read_result(has, container, ("has", key), self._ledger.label_of(container))
        else:
            self.use((container, key), Depth.NESTED_ELEMENTS)

    def read_size(self, value: Any, only_emptiness: bool = False) -> None:
        value = proxied(value)
        if is_a(value, CONTAINERS) and self._ledger.is_outer(value):
            self._ledger.read_size(value, only_emptiness)
        elif _is_buffer(value) and self._ledger.is_outer(value) and not only_emptiness:
            self._ledger.read_result(value.__len__, value, "length", self._ledger.label_of(value))
        elif hasattr(type(value), "__len__") or hasattr(type(value), "__bool__"):
            self.use(value, Depth.ELEMENTS)

    def use(self, value: Any, depth: Depth, is_trusted: bool = False) -> None:
        """C is about to work on the value. Trusted code only passes on what it does not know."""
        pending, seen = [value], set()
        while pending:
            value = proxied(pending.pop())
            if type(value) not in _WITHOUT_PARTS and id(value) not in seen:
                seen.add(id(value))
                pending += self._use_one(value, depth, is_trusted)

    def protect(self, buffer: Any, label: str) -> None:
        self.check_allowed(buffer)
        self._buffers.setdefault(id(buffer), (buffer, _bytes_in(buffer), label, user_line()))

    def arrays_read(self) -> list[tuple[Any, str]]:
        own = [(x, label) for x, _, label, _ in self._buffers.values() if hasattr(x, "dtype")]
        return own + self.batch.tape.arrays

    def check_buffers(self) -> None:
        """At the end. Puts back what the trace has written to arrays."""
        self.copies.check([x for x in self._ledger.changeable().stored if type(x) is numpy.ndarray])
        for buffer, before, label, line in self._buffers.values():
            if not _runtime.is_same(_bytes_in(buffer), before):
                if hasattr(buffer, "dtype"):
                    buffer[...] = numpy.frombuffer(before[-1], buffer.dtype).reshape(before[0])
                else:
                    memoryview(buffer).cast("B")[:] = before[-1]
                self.problems.add(
                    f"changes the array '{label}', which a compiled step would not repeat: "
                    "change it between calls, change a copy, or keep it in a tensor",
                    line,
                )

    def _use_one(self, value: Any, depth: Depth, is_trusted: bool) -> list[Any]:
        """Gives what is to be used next."""
        is_outer, inner = self._ledger.is_outer(value), []
        if is_a(value, torch.Tensor):
            return []
        self._note_operators(type(value))
        if is_a(value, _DICT_VIEWS):
            if is_outer:
                self._ledger.mark(gc.get_referents(value)[0], self._ledger.label_of(value))
            return gc.get_referents(value)[:1]
        if is_a(value, (*CONTAINERS, tuple, frozenset)):
            self.batch.note_use(value)
            if is_outer and is_a(value, CONTAINERS):
                self._ledger.read_contents(value)
            if depth > Depth.ELEMENTS:
                inner = elements_of(value)
                inner = list(inner.values()) if isinstance(inner, dict) else inner
        elif is_outer and _is_buffer(value):
            inner = self._read_buffer(value)
        elif type(value) is numpy.ndarray:
            self.copies.note_use(value)
        elif is_outer and not is_trusted and not self._is_transparent(value):
            if is_a(value, types.BuiltinFunctionType):
                raise self.refuse(
                    f"calls '{self._ledger.label_of(value)}', whose work cannot be seen: "
                    "make it an operator with torch.library.custom_op"
                )
            what = "draws from" if is_a(value, Iterator) else "uses the hidden state of"
            raise self.refuse(
                f"{what} '{self._ledger.label_of(value)}', which a compiled step would not repeat: "
                "do that between calls, and pass the values in the batch"
            )
        if depth is Depth.EVERYTHING and not is_a(value, types.FunctionType):
            inner += self._all_attributes(value)
        return inner

    def _all_attributes(self, value: Any) -> list[Any]:
        cls = value if is_a(value, type) else type(value)
        classes = filter(is_mutable_class, cls.__mro__)
        names = {name for base in classes for name in vars(base) if not name.startswith("__")}
        found = [self.look_up(cls, name) for name in names]
        if cls is value:
            return found
        slots = [x.__name__ for x in found if is_a(x, types.MemberDescriptorType)]
        for name in slots:
            self.read_attribute(value, name)
        own = self._namespace_if_outer(value) or namespace_of(value)
        return [own, *found, *(getattr(value, name, None) for name in slots)]

    def _read_buffer(self, buffer: Any) -> list[Any]:
        label = self._ledger.label_of(buffer)
        self.check_allowed(buffer)
        if id(buffer) not in self._buffers:
            self.protect(buffer, label)
        self._ledger.read_result(functools.partial(_bytes_in, buffer), buffer, "bytes", label)
        if not getattr(getattr(buffer, "dtype", None), "hasobject", False):
            return []
        objects = tuple(buffer.flat)
        self._ledger.mark(objects, label)
        return [objects]

    def _read_native_attribute(self, subject: Any, name: str, label: str) -> None:
        first, second = (_runtime.observe(GuardKind.ATTRIBUTE, subject, name) for _ in range(2))
        if _runtime.is_same(first, second):
            self._ledger.read_attribute(subject, name, label)
        else:
            self.use(subject, Depth.ELEMENTS)

    def _namespace_if_outer(self, subject: Any) -> dict[str, Any] | None:
        if is_a(subject, types.ModuleType):
            self._ledger.mark(subject, str(vars(subject).get("__name__")))
        if not self._ledger.is_outer(subject) or is_a(subject, type):
            return None
        label = self._ledger.label_of(subject)
        if is_a(subject, threading.local):
            own: dict[str, Any] | None = vars(subject)
            self._ledger.read_attribute(subject, "__dict__", label)
        else:
            own = namespace_of(subject)
            if is_mutable_class(type(subject)):
                self._ledger.read(GuardKind.INSTANCE, subject, None, f"the class of {label}")
        if own is not None:
            self._ledger.mark_namespace(own, label)
        return own

    def _check_key(self, container: Any, key: Any, is_write: bool = False) -> None:
        """A tensor is found by its identity, which its stand-in lacks."""
        is_table = is_a(container, (dict, set, frozenset)) and self._ledger.is_outer(container)
        if is_table and is_a(key, StandIn) and (is_write or self.batch.is_key_of(container, key)):
            raise self.refuse(
                f"uses an argument as a key of '{self._ledger.label_of(container)}': "
                "do that between calls, and pass the value in the batch"
            )

    def _has_items(self, container: Any, key: Any) -> bool:
        """Whether this is one item of an outer container."""
        if not self._ledger.is_outer(container):
            return False
        if is_a(container, list):
            return type(key) is int
        return is_a(container, dict) and not is_a(key, slice) and type(key).__hash__ is not None

    def _is_transparent(self, value: Any) -> bool:
        base = self.native_base(type(value))
        if base is None or is_a(value, _TRANSPARENT):
            return True
        is_random = base.__module__.startswith("numpy.random")
        has_state = is_random or is_a(value, (Iterator, torch._C.StorageBase))
        return package_of(base.__module__) in _TRANSPARENT_PACKAGES and not has_state

    def _note_operators(self, cls: type) -> None:
        """C finds these with no instruction that names them."""
        if cls in self._operated_on:
            return
        self._operated_on.add(cls)
        for base in filter(is_mutable_class, cls.__mro__):
            if package_of(base.__module__) == "torch":
                continue
            for name, value in list(vars(base).items()):
                is_operator = name.startswith("__") and name.strip("_") not in _HOUSEKEEPING
                if is_operator and is_a(value, types.FunctionType):
                    self.look_up(cls, name)

    def _refuse_write(self, label: str) -> Exception:
        return self.refuse(
            f"sets '{label}', which a compiled step would not repeat: set it between calls"
        )
