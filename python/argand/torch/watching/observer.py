"""Sees each instruction of the traced code just before it runs, with its operands."""

import contextlib
import contextvars
import inspect
import operator
import sys
import types
from collections.abc import Hashable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from argand import _runtime
from argand.torch import _live
from argand.torch._live import Live
from argand.torch.tracing import Trace, TracedTensor, TraceError
from argand.torch.tracing.custom_functions import run_backward
from argand.torch.tracing.problems import line_of
from argand.torch.tracing.recorder import Recorder

from . import frames
from .bodies import BodyWatcher
from .bytecode import Instruction, instructions_of
from .caches import Caches
from .calls import Calls
from .draws import Draws
from .indexing import Indexing, pinned
from .invoking import UNCHANGED, UNSEEN, invoke, map_nested
from .kinds import ATOMS, CONTAINERS, Code, code_in, is_a, is_within
from .ledger import Ledger
from .logs import Logs
from .objects import Batch, Depth, Objects
from .outputs import Deferred
from .pytorch_calls import PyTorchCalls
from .readings import Readings
from .tables import Tables

# What these call is the user's, whoever has called them.
_OPENERS = {invoke.__code__, run_backward.__code__}
# What these call is not.
_CLOSERS = {UNSEEN, Recorder.__torch_dispatch__.__code__}
# A module's code runs only once in eager too.
_IMPORTING = ("importlib._bootstrap", "_frozen_importlib")

# An operator on these alone is arithmetic, or an operation that the tracer sees.
_INERT_OPERANDS = {int, float, TracedTensor}

_TAKE_ANY_OBJECT = {"iterate", "read_attribute", "write_attribute", "read_item", "write_item"}
_TAKE_ANY_OBJECT |= {"contains", "operate", "test", "call_unpacking"}

_WRITES_TO_VIEW = "writes to an array that shares a tensor's or a table's memory: write to a copy"


class _Site:
    """An instruction in a running frame."""

    __slots__ = ("frame", "stack", "slots", "name", "result")

    def __init__(self, frame: FrameType, stack: frames.Slots, instruction: Instruction) -> None:
        self.frame, self.stack = frame, stack
        self.slots, self.name = instruction.slots, instruction.name
        self.result: Any = frames.EMPTY

    def operands(self) -> list[Any]:
        return [frames.read(self.stack, slot) for slot in self.slots]

    def replace(self, position: int, value: Any) -> Any:
        frames.write(self.stack, self.slots[position], value)
        return value

    def give(self, result: Any, *harmless: Any) -> None:
        """The instruction runs on these operands instead, and `result` then replaces its own."""
        for position, operand in enumerate(harmless):
            self.replace(position, operand)
        self.result = result

    def pinned(self, *positions: int) -> list[Any]:
        """The operands, after live ones have given way to their values. By default all do."""
        operands = self.operands()
        for i in positions or range(len(operands)):
            if type(operands[i]) is Live:
                operands[i] = self.replace(i, _live.pin(operands[i]))
        return operands


class Observer:
    """It has a method for each Action. Some return whether the instruction is *settled*: whether
    it would tell the ledger nothing new if it ran again on the same objects."""

    def __init__(self, ledger: Ledger, trace: Trace, batch: Batch, is_export: bool) -> None:
        if not frames.IS_SUPPORTED:
            raise TraceError("Argand cannot trace on this version of Python: use 3.10 to 3.15")
        self._ledger = ledger
        self._objects = Objects(ledger, trace, batch)
        self._readings = Readings(batch.tape, trace)
        draws = Draws(ledger, self._objects, trace, is_export)
        self.deferred: list[Deferred] = []
        tables = Tables(ledger, self._objects, self.deferred)
        logs = Logs(ledger, batch.tape, is_export)
        self._indexing = Indexing(ledger, self._objects, trace, tables, logs, is_export)
        self.pytorch = PyTorchCalls(
            ledger, self._objects, trace, self._readings, draws, self._indexing
        )
        self._caches = Caches(ledger, self._objects, trace)
        self.calls = Calls(
            ledger,
            self._objects,
            self.pytorch,
            self._readings,
            draws,
            logs,
            self._caches,
            self.deferred,
        )
        # Whether C has turned a Live away, which the code may then have caught.
        self.has_rejected_live = False
        # Whether this is the trace that takes every value as it is, after such a refusal.
        self.is_plain = False
        self.arrays_read: list[tuple[Any, str]] = []
        self._problems, self._pauses, self._control = trace.problems, trace.pauses, trace.control
        # Both are by the code's id, since its hash is slow.
        self._kinds: dict[int, tuple[Code, CodeType]] = {}
        self._instructions: dict[int, dict[int, Instruction]] = {}
        self._own_cells = self.calls.own_cells

    def is_constant(self, tensor: torch.Tensor) -> bool:
        """Whether it is a real tensor that the code has made, as it might a constant."""
        return id(tensor) in self.pytorch.shared_tensors or id(tensor) in self._caches.tensors

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Follows what this thread calls by way of `invoke`."""
        before, context = sys.gettrace(), contextvars.copy_context()
        # Python 3.12 announces instructions only if some frame had asked when tracing began.
        sys._getframe().f_trace_opcodes = True
        self._control.watch = BodyWatcher(
            self._ledger, self._own_cells, self.deferred, self._problems
        )
        self._pauses.follower, self._objects.recovery.is_possible = self._enter, True
        sys.settrace(self._pauses.follower)
        try:
            yield
        finally:
            was_following = sys.gettrace() == self._enter
            sys.settrace(before)
            self._pauses.follower = self._control.watch = None
            self._objects.check_buffers()
            self.arrays_read = self._objects.arrays_read()
            self._check_context(context)
            self.pytorch.restore_settings()
            self.has_rejected_live |= self._indexing.needs_plain_values()
        if not was_following and not self._problems:
            self._problems.add("the code was not followed to its end, as happens under a debugger")

    def note(self, error: BaseException) -> None:
        """Some errors are the tracer's doing, and count even if the code catches them."""
        if type(error) is TypeError and "Live" in str(error):
            self.has_rejected_live = True
        elif type(error) is ValueError and "read-only" in str(error):
            # With plain values, the array may be the code's own.
            if self.is_plain:
                self._problems.add(_WRITES_TO_VIEW, line_of(error))
            else:
                self.has_rejected_live = True

    def go_on_after(self, error: TraceError, site: _Site, method: str) -> None:
        """The instruction runs on something that takes any use, if it can."""
        if method not in _TAKE_ANY_OBJECT:
            raise error
        unknown = self._objects.recovery.result_after(error)
        for position, operand in enumerate(site.operands()):
            is_keywords = method == "call_unpacking" and type(operand) is dict
            if operand is not frames.EMPTY and not is_keywords:
                site.replace(position, unknown)

    def _check_context(self, before: contextvars.Context) -> None:
        for variable, value in contextvars.copy_context().items():
            if variable in before and not _runtime.is_same(before[variable], value):
                variable.set(before[variable])
            elif variable in before or not self._ledger.is_outer(variable):
                continue
            self._problems.add(f"leaves the context variable '{variable.name}' changed: reset it")

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if (known := self._kinds.get(id(code))) is None:
            module = str(frame.f_globals.get("__name__"))
            kind = Code.TRUSTED if is_within(module, _IMPORTING) else code_in(module)
            known = self._kinds[id(code)] = kind, code
        if known[0] is Code.TRUSTED or not self._is_for_the_user(frame, known[0]):
            return None
        self._ledger.mark_namespace(frame.f_globals, "")
        if (instructions := self._instructions.get(id(code))) is None:
            instructions = self._instructions[id(code)] = instructions_of(code)
        frame.f_trace = _Follower(self, frame, instructions, self._ledger.settled)
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return frame.f_trace

    def _is_for_the_user(self, frame: FrameType, kind: Code) -> bool:
        caller = frame.f_back
        while caller is not None:
            if type(caller.f_trace) is _Follower or caller.f_code in _OPENERS:
                return True
            if kind is Code.HELPER or caller.f_code in _CLOSERS:
                return False
            if is_within(str(caller.f_globals.get("__name__")), _IMPORTING):
                return False
            caller = caller.f_back
        return False

    def read_global(self, site: _Site) -> bool:
        if site.name in site.frame.f_globals:
            self._ledger.read_item(site.frame.f_globals, site.name)
        return self._ledger.is_untouched(site.frame.f_globals)

    def write_global(self, site: _Site) -> None:
        frame = site.frame
        is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        if is_function or frame.f_locals is frame.f_globals:
            self._ledger.write_item(frame.f_globals, site.name)

    def make_function(self, site: _Site) -> None:
        self._own_cells |= {id(c): c for c in site.operands() if type(c) is types.CellType}

    def read_cell(self, site: _Site) -> None:
        if id(cell := site.operands()[0]) not in self._own_cells:
            self._ledger.read_attribute(cell, "cell_contents", site.name)

    def write_cell(self, site: _Site) -> None:
        if id(cell := site.operands()[0]) not in self._own_cells:
            self._ledger.write_attribute(cell, "cell_contents", site.name)

    def read_attribute(self, site: _Site) -> bool:
        if _live.is_data(site.operands()[0]) or type(subject := site.pinned()[0]) in ATOMS:
            return False
        self._objects.read_attribute(subject, site.name)
        return self._objects.is_plain_attribute(subject, site.name)

    def read_of_super(self, site: _Site) -> None:
        subject = site.operands()[0]
        cls = subject if is_a(subject, type) else type(subject)
        self._objects.look_up(cls, site.name, all_bases=True)

    def write_attribute(self, site: _Site) -> None:
        self._objects.write_attribute(site.pinned()[0], site.name)

    def read_item(self, site: _Site) -> bool:
        container, key = site.operands()
        if (found := self._indexing.read(container, key)) is UNCHANGED:
            self._objects.read_item(*self._with_plain_key(site, 0))
        else:
            site.give(found, (0,), 0)
        return self._is_plain_item(container, key)

    def _is_plain_item(self, container: Any, key: Any) -> bool:
        return type(key) is str and type(container) is dict and self._ledger.is_untouched(container)

    def write_item(self, site: _Site) -> None:
        value, container, key = site.operands()
        if self._indexing.write(container, key, value):
            site.give(frames.EMPTY, None, {}, 0)
            return
        container, key = self._with_plain_key(site, 1)
        if type(value) is Live and is_a(container, torch.Tensor):
            value = site.replace(0, _live.as_tensor(value, [container]))
        self._objects.write_item(container, key, value)

    def read_slice(self, site: _Site) -> None:
        container, start, stop = site.operands()
        if (found := self._indexing.read(container, slice(start, stop))) is UNCHANGED:
            self.iterate(site)
        else:
            site.give(found, (), 0, 0)

    def write_slice(self, site: _Site) -> None:
        value, container, start, stop = site.operands()
        if self._indexing.write(container, slice(start, stop), value):
            site.give(frames.EMPTY, (), [], 0, 0)
        else:
            self.use(site)

    def _with_plain_key(self, site: _Site, position: int) -> tuple[Any, Any]:
        container, key = site.pinned(position, position + 1)[position:]
        if (plain := map_nested(pinned, key)) is not key:
            site.replace(position + 1, plain)
        return container, plain

    def contains(self, site: _Site) -> bool:
        key, container = site.operands()
        if (found := self._indexing.contains(container, key)) is UNCHANGED:
            self._objects.read_presence(*reversed(site.pinned()))
        else:
            site.give(frames.EMPTY, 0, (0,) if found else ())
        return self._is_plain_item(container, key)

    def test(self, site: _Site) -> bool:
        value = site.operands()[0]
        if type(value) not in ATOMS and not is_a(value, (Live, torch.Tensor)):
            self._objects.read_size(value, only_emptiness=True)
        return type(value) is bool or (is_a(value, CONTAINERS) and self._ledger.is_untouched(value))

    def iterate(self, site: _Site) -> None:
        for i, operand in enumerate(site.operands()):
            if not _live.is_array(operand):
                self._objects.use(site.pinned(i)[i], Depth.ELEMENTS)

    def format(self, site: _Site) -> None:
        value, *spec = operands = site.operands()
        self._objects.use(tuple(operands), Depth.NESTED_ELEMENTS)
        if not self._readings.is_changing(operands):
            return
        if callable(site.name):
            value = self._text(site.name, value)
        site.give(self._text(format, value, *spec), *[""] * len(operands))

    def _text(self, *call: Any) -> Any:
        """Python follows nothing within a trace function, and this may run the user's `__str__`."""

        def followed() -> Any:
            sys.settrace(sys.gettrace())  # Until Python 3.12, it is otherwise still off.
            return self._readings.text(*call)

        return sys.call_tracing(followed, ())

    def join(self, site: _Site) -> None:
        if Live in map(type, parts := site.operands()):
            site.give(_live.call("".join, (parts,), {}), *[""] * len(parts))

    def use(self, site: _Site) -> None:
        self._objects.use(tuple(site.pinned()), Depth.NESTED_ELEMENTS)

    def take_apart(self, site: _Site) -> None:
        self._objects.use(site.pinned()[0], Depth.EVERYTHING)

    def operate(self, site: _Site) -> None:
        operands = site.operands()
        if _INERT_OPERANDS.issuperset(map(type, operands)):
            return
        if (
            site.name == "%"
            and isinstance(operands[0], str)
            and self._readings.is_changing(operands)
        ):
            self._objects.use(tuple(operands), Depth.NESTED_ELEMENTS)
            site.give(self._text(operator.mod, *operands), "", ())
            return
        tensors = [x for x in operands if is_a(x, torch.Tensor)]
        for i, operand in enumerate(operands):
            if type(operand) is Live:
                # A tensor would turn it away, and `x += w` would then not write to x.
                if tensors:
                    site.replace(i, _live.as_tensor(operand, tensors))
                elif not _live.can_be_taped(operands, {}) or {tuple, list} & {*map(type, operands)}:
                    site.pinned(i)
            elif type(operand) not in ATOMS:
                self._objects.use(operand, Depth.NESTED_ELEMENTS)

    def compare_identity(self, site: _Site) -> None:
        a, b = site.operands()
        if Live in (type(a), type(b)) and a.__class__ is b.__class__:
            site.pinned()
        elif is_a(a, torch.Tensor) and is_a(b, torch.Tensor) and self._objects.are_same(a, b):
            site.replace(1, a)

    def call(self, site: _Site) -> bool:
        position, callee, operands = _callee_at(site)
        if replacement := self.calls.replacement_for(callee, operands):
            site.replace(position, replacement)
        return not (replacement or operands) and type(callee) is types.BuiltinFunctionType

    def call_unpacking(self, site: _Site) -> None:
        position, callee, packed = _callee_at(site)
        for each in packed:
            self._objects.use(each, Depth.ELEMENTS)
        are_known = all(type(each) in (tuple, list, dict) for each in packed)
        parts = (each.values() if type(each) is dict else each for each in packed)
        operands = [x for part in parts for x in part] if are_known else [packed]
        if replacement := self.calls.replacement_for(callee, operands):
            site.replace(position, replacement)


def _callee_at(site: _Site) -> tuple[int, Any, list[Any]]:
    """Before the arguments come the function and its `self`, or the function and an empty slot."""
    (position, callee), *rest = [p for p in enumerate(site.operands()) if p[1] is not frames.EMPTY]
    if type(callee) is Live:
        callee = site.pinned(position)[position]
    return position, callee, [operand for _, operand in rest]


class _Follower:
    """The trace function of one frame."""

    __slots__ = ("_observer", "_instructions", "_stack", "_scope", "_settled", "_giving")

    def __init__(
        self,
        observer: Observer,
        frame: FrameType,
        instructions: dict[int, Instruction],
        settled: dict[Hashable, Any],
    ) -> None:
        self._observer, self._instructions = observer, instructions
        self._stack, self._scope = frames.slots_of(frame), id(frame.f_globals)
        self._settled = settled
        self._giving: _Site | None = None

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "opcode":
            if self._giving is not None:
                self._giving.replace(0, self._giving.result)
                self._giving = None
            if instruction := self._instructions.get(frame.f_lasti):
                bits = self._stack[instruction.span]
                if (key := (instruction, self._scope, *bits)) not in self._settled:
                    site = _Site(frame, self._stack, instruction)
                    try:
                        is_settled = getattr(self._observer, instruction.method)(site)
                    except TraceError as error:
                        self._observer.go_on_after(error, site, instruction.method)
                        return self
                    if is_settled and bits == self._stack[instruction.span]:
                        self._settled[key] = site.operands()
                    self._giving = None if site.result is frames.EMPTY else site
        elif event == "return":
            # A generator may go on after the trace, or on behalf of another caller.
            frame.f_trace = None
            return None
        elif event == "exception":
            self._observer.note(argument[1])
        return self
