"""What stands in for a call's batch during a trace, and what the trace comes to assume of it."""

import functools
import numbers
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy
import torch
from torch._subclasses import FakeTensor
from torch.utils._mode_utils import no_dispatch

from argand import _graph
from argand.torch import _batch, _live
from argand.torch._guards import ABSENT
from argand.torch._layout import graph_dtype, is_inexact
from argand.torch._live import Live, result_at
from argand.torch._plan import Plan
from argand.torch._precision import working_dtype
from argand.torch._tape import Tape
from argand.torch.arguments import sharing
from argand.torch.arguments.numbers import Numbers
from argand.torch.tracing import Trace
from argand.torch.tracing.problems import refusal
from argand.torch.tracing.tensors import StandIn, is_computed, meta_of, subclass_refusal
from argand.torch.tracing.threads import suspended

_VALUES = (numbers.Complex, str, bytes, numpy.ndarray)


@dataclass
class Container:
    """One in the batch or in a variable, as the code was given it."""

    value: Any
    # The keys on the way to it in the batch, or else its position on the tape.
    path: tuple[Any, ...] | int
    children: dict[Any, Any]
    pattern: _batch.Pattern


@dataclass
class _Input:
    tensor: torch.Tensor
    position: int
    value: _graph.Tensor
    pattern: _batch.Pattern | None = None
    attributes: set[str] = field(default_factory=set)


def _layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.stride(), tensor.is_conj(), tensor.is_neg()


def _form_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    kind = tensor.dtype, tuple(tensor.shape), str(tensor.device), tensor.requires_grad
    return *kind, *_layout_of(tensor)


def _has_no_grad(tensor: torch.Tensor) -> bool:
    return not tensor.is_leaf or tensor.grad is None


class Arguments:
    def __init__(
        self,
        program: _graph.Program,
        batch: Sequence[Any],
        plan: Plan,
        precision: str,
        export: bool,
        mark_outer: Callable[[Any, str], None] | None,
    ) -> None:
        """With `mark_outer`, the code may use any object in the batch."""
        self._program, self._plan, self._precision, self._export = program, plan, precision, export
        self._batch, self._mark_outer = batch, mark_outer
        self.leaves = _batch.flatten(batch)[1]
        self.tape = Tape(self.leaves)
        self.tape.graph = self.numbers = Numbers(self.tape, self._declare_number, export)
        self.tape.is_plain = plan.plain is None
        # The arguments that are known by their ids, which must not go to other objects.
        self.kept: list[Any] = []
        # The stand-ins for tensors that come from the tape, by their ids.
        self._from_tape: dict[int, _Input] = {}
        # The positions of those that are the user's own tensors, and so may be written to.
        self.writable: set[int] = set()
        # The name of each position on the tape that is an input.
        self.names: dict[int, str] = {}
        self.pattern = _batch.Pattern((tuple, len(batch)), len(self.leaves))
        self.containers: dict[int, Container] = {}
        self.inputs: dict[int, _Input] = {}
        # The position of each tensor that the code was given.
        self.positions: dict[int, int] = {}
        self._leaf_names: list[str] = []
        self._taken: set[str] = set()
        self._used: set[int] = set()
        self._merged: set[int] = set()
        self._groups: list[sharing.Group] = []
        self._differentiable = False

    def stand_ins(self, names: Sequence[str], differentiable: bool) -> list[Any]:
        """A tensor that is given twice gets two."""
        self._differentiable = differentiable
        pairs = enumerate(zip(self._batch, names, strict=True))
        return [self._stand_in(x, name, (i,), self.pattern) for i, (x, name) in pairs]

    def share_memory(self, arguments: Sequence[Any], trace: Trace) -> list[Any]:
        """Within the trace: the arguments again, with views for those that overlap."""
        stand_ins = {each.position: each.tensor for each in self.inputs.values()}
        views: dict[int, torch.Tensor] = {}
        for members in self._plan.groups:
            size = self.leaves[members[0].position].element_size()
            self._groups.append(sharing.Group(members, stand_ins, size, trace))
            for position, view in self._groups[-1].views.items():
                views[id(stand_ins[position])] = view
                self.positions.setdefault(id(view), position)
                self._used.add(id(stand_ins[position]))
        return [self._replaced(x, views) for x in arguments] if views else list(arguments)

    def _replaced(self, item: Any, views: dict[int, torch.Tensor]) -> Any:
        if (known := self.containers.pop(id(item), None)) is None:
            return views.get(id(item), item)
        known.children = {key: self._replaced(x, views) for key, x in known.children.items()}
        known.value = _batch.rebuilt(item, known.children)
        self.containers[id(known.value)] = known
        return known.value

    def write_back(self, trace: Trace) -> None:
        for group in self._groups:
            group.write_back(trace)

    def positions_read(self, trace: Trace) -> list[int]:
        """Those of the batch's tensors whose elements the trace has used."""
        used = set(map(id, trace.values.tensors))
        tensors = {key: x for key, x in self.inputs.items() if x.pattern} | self._from_tape
        return [x.position for key, x in tensors.items() if key in used]

    def requires_grad(self) -> bool:
        """Whether any argument does by now."""
        return any(each.tensor.requires_grad for each in self.inputs.values())

    def live(self, position: int, label: str) -> Live:
        if type(value := self.tape.values[position]) is numpy.ndarray:
            self.tape.protect(value, label)
        return Live(self.tape, position, label)

    def input_at(self, position: int, name: str) -> torch.Tensor:
        with suspended():
            self.tape.require_result(_form_of, [position], f"the form of '{name}' changed")
            tensor = self._tensor_for(self.tape.values[position], position, None, name)
        self._from_tape[id(tensor)] = self.inputs[id(tensor)]
        return tensor

    def add_container(self, value: Any, position: int, children: dict[Any, Any]) -> None:
        self.containers[id(value)] = Container(value, position, children, _batch.Pattern((), 0))

    def example_of(self, stand_in: torch.Tensor) -> torch.Tensor:
        value = self.tape.values[self.inputs[id(stand_in)].position]
        return torch.as_tensor(value, dtype=stand_in.dtype)

    def was_used(self, container: Container) -> bool:
        return id(container.value) in self._used or _batch.is_record(container.value)

    def note_use(self, container: Any) -> None:
        self._used.add(id(container))

    def note_attribute(self, tensor: torch.Tensor, name: str) -> Any:
        known = self.inputs.get(id(tensor))
        if known is None or (hasattr(torch.Tensor, name) and name not in ("grad", "__dict__")):
            return None
        self._used.add(id(tensor))
        label, real = f"{self.names[known.position]}.{name}", self.tape.values[known.position]
        if name == "__dict__" or (name == "grad" and real.is_leaf and real.grad is not None):
            raise refusal(f"reads '{label}', which is not followed: pass it in the batch")
        if name == "grad":
            self.tape.require_result(_has_no_grad, [known.position], f"'{label}' changed")
            return None
        read = operator.methodcaller("get", name, ABSENT)
        attributes = self.tape.step(vars, [known.position])
        return self.tape.require_result(read, [attributes], f"'{label}' changed")

    def are_same(self, a: torch.Tensor, b: torch.Tensor) -> bool:
        """What `a is b` gives for the real tensors."""
        positions = [self.positions.get(id(x)) for x in (a, b)]
        pairs = list(zip((a, b), positions, strict=True))
        has_new = any(is_computed(x) and i is None for x, i in pairs)
        if a is b or has_new or positions == [None, None]:
            return a is b
        self._used |= {id(a), id(b)}
        both = [self.tape.constant(x) if i is None else i for x, i in pairs]
        return bool(self.tape.require_result(operator.is_, both, "which tensor is which changed"))

    def identity_of(self, tensor: torch.Tensor) -> Any:
        """What `id` gives for the real tensor, on each call."""
        if (position := self.positions.get(id(tensor))) is None or self._export:
            return id(tensor)
        self._used.add(id(tensor))
        return result_at(self.tape, self.tape.step(id, [position]), f"id({self.names[position]})")

    def is_key_of(self, table: Any, tensor: torch.Tensor) -> bool:
        """Whether it stands in for a tensor that the dict or the set has before the call."""
        if (position := self.positions.get(id(tensor))) is None:
            return False
        self._used.add(id(tensor))
        cause = f"whether '{self.names[position]}' is a key changed"
        return bool(self.tape.require_result(table.__contains__, [position], cause))

    def take_as_one_if_same(self, a: torch.Tensor, b: torch.Tensor) -> None:
        """Two arguments that are the same tensor get one stand-in, in the next trace."""
        positions = [self.positions.get(id(x)) for x in (a, b)]
        if None in positions or self._differentiable:
            return
        is_merged = any(x.position in positions for group in self._plan.groups for x in group)
        if is_merged or (a is not b and self.are_same(a, b)):
            if id(a) in self._from_tape or id(b) in self._from_tape:
                raise refusal("takes a derivative by a tensor that has two names: use just one")
            self._merged.update(i for i in positions if i is not None)

    def has_history(self) -> bool:
        return any(isinstance(x, torch.Tensor) and not x.is_leaf for x in self.leaves)

    def refuse_changes(self, trace: Trace) -> None:
        """Those to the stand-ins that would not reach the real tensors."""
        self._check_writes_to_tape(trace)
        tensors = (each for each in self.inputs.values() if each.pattern is not None)
        for each in (*tensors, *self._from_tape.values()):
            if vars(each.tensor).keys() - each.attributes:
                trace.problems.add(f"sets an attribute of '{self.names[each.position]}': return it")

    def settle(self, trace: Trace, is_watched: bool) -> Plan:
        """Guards what the trace has assumed. Gives the plan that it should have had."""
        tensors = {key: each for key, each in self.inputs.items() if each.pattern is not None}
        plain = self._plan.plain
        if self._export:
            plain = None if plain is None else plain | self._pinned_leaves()
            return replace(self._plan, plain=plain)
        if is_watched and not self._differentiable:
            self._loosen_pattern(trace)
        read = [each.position for each in tensors.values() if each.pattern and each.pattern.is_read]
        if any(isinstance(self.leaves[position], FakeTensor) for position in read):
            return self._plan
        for position in read if trace.values.sees_strides else ():
            cause = f"the strides of '{self.names[position]}' changed"
            self.tape.require_result(_layout_of, [position], cause)
            if trace.values.sees_offsets:
                self.tape.require_result(torch.Tensor.storage_offset, [position], cause)
        written = {tensors[id(x)].position for x, _ in trace.mutated() if id(x) in tensors}
        flipped = {tensors[id(x)].position for x in trace.flipped if id(x) in tensors}
        for position in {
            tensors[id(x)].position for x in trace.taken_for_leaves if id(x) in tensors
        }:
            cause = f"whether '{self.names[position]}' is a leaf changed"
            if not self.tape.require_result(operator.attrgetter("is_leaf"), [position], cause):
                raise refusal(
                    f"detaches '{self.names[position]}' in place, or retains its gradient, "
                    "though it has a history: do that before the call"
                )
        return replace(self._plan, groups=self._groups_for(read, written, flipped))

    def _check_writes_to_tape(self, trace: Trace) -> None:
        for tensor, _ in trace.mutated():
            each, memory = self._from_tape.get(id(tensor)), trace.values.memory_if_met(tensor)
            if each is None or memory is None:
                continue
            read, name = self.positions_read(trace), self.names[each.position]
            groups_of = functools.partial(sharing.groups_of, read, {each.position})
            cause = f"'{name}' shares memory in another way"
            if each.position not in self.writable or self.tape.require_result(
                groups_of, read, cause
            ):
                what = f"writes to '{name}', whose memory is shared: write to a clone"
                trace.problems.add(what, memory.line)

    def has_written_shared_memory(self, trace: Trace) -> bool:
        tensors = {
            key: each.position for key, each in self.inputs.items() if each.pattern is not None
        }
        written = {tensors[id(x)] for x, _ in trace.mutated() if id(x) in tensors}
        positions = list(tensors.values())
        return bool(
            written and sharing.groups_of(positions, written, *(self.leaves[i] for i in positions))
        )

    def _loosen_pattern(self, trace: Trace) -> None:
        used = {*self._used, *trace.inspected, *map(id, trace.values.tensors)}
        for key, known in self.containers.items():
            known.pattern.is_read = key in used or _batch.is_record(known.value)
        for key, each in self.inputs.items():
            if each.pattern is not None:
                each.pattern.is_read = key in used
        self.pattern.spread_reads()

    def _groups_for(self, read: list[int], written: set[int], flipped: set[int]) -> sharing.Groups:
        """Those in which the code could tell that memory is shared."""
        watched = written | flipped | self._merged.intersection(read)
        if not watched or len(read) < 2:
            return ()
        groups_of = functools.partial(sharing.groups_of, read, watched)
        cause = "the batch's tensors share memory in another way"
        groups = []
        for group in self.tape.require_result(groups_of, read, cause):
            distinct = len({member.same_as for member in group})
            flips_views = any(x.is_base_of_another and x.position in flipped for x in group)
            if written or distinct < len(group) or flips_views:
                if distinct > 1 and any(member.position in flipped for member in group):
                    raise refusal("sets requires_grad of an argument that shares memory: clone it")
                groups.append(group)
        return tuple(groups)

    def _pinned_leaves(self) -> set[int]:
        steps = self.tape.steps
        values = (i for i in self.tape.conditions if i not in steps or steps[i][0] is not type)
        return {leaf for position in values for leaf in self.tape.sources(position)}

    def _stand_in(self, item: Any, name: str, path: tuple[Any, ...], parent: _batch.Pattern) -> Any:
        key, leaves = _batch.flatten([item])
        parent.children.append(pattern := _batch.Pattern(key[0], len(leaves)))
        if (children := _batch.children_of(item)) is not None:
            children = {
                k: self._stand_in(x, _batch.name_of_child(item, k, name), (*path, k), pattern)
                for k, x in children.items()
            }
            value = _batch.rebuilt(item, children)
            # Python has only one empty tuple, so its use says nothing of this one's.
            if children or type(value) is not tuple:
                self.containers[id(value)] = Container(value, path, children, pattern)
            return value
        if type(item) is _batch.ByIdentity and self._mark_outer:
            self._mark_outer(item.value, name)
            self.kept.append(item.value)
            return item.value
        if not leaves:
            return item
        position, leaf = len(self._leaf_names), leaves[0]
        self._leaf_names.append(name)
        if (error := self._refusal_of(leaf, name)) is not None:
            return Live(self.tape, position, name, error)
        if isinstance(leaf, torch.Tensor):
            return self._tensor_for(leaf, position, pattern, name)
        if self._mark_outer and not isinstance(leaf, _VALUES):
            self._mark_outer(leaf, name)
        if self._export and isinstance(leaf, numpy.ndarray):
            raise TypeError(f"an export takes tensors, but '{name}' is a NumPy array")
        if self._plan.plain is None or position in self._plan.plain:
            return _live.pin(self.live(position, name))
        return self.live(position, name)

    def _refusal_of(self, leaf: Any, name: str) -> Callable[[], Exception] | None:
        """For a leaf that the code may have, but not use."""
        if isinstance(leaf, torch.Tensor):
            if what := subclass_refusal(type(leaf)):
                return functools.partial(refusal, f"'{name}': {what}")
            try:
                graph_dtype(leaf, name)
            except TypeError as error:
                return functools.partial(TypeError, str(error))
        elif not (self._mark_outer or isinstance(leaf, _VALUES) or hasattr(leaf, "__fspath__")):
            return functools.partial(
                TypeError,
                "a batch holds tensors, arrays, numbers, strings and None, in tuples, lists, dicts "
                f"and dataclasses, but this one has a {type(leaf).__qualname__}",
            )
        return None

    def _tensor_for(
        self, real: torch.Tensor, position: int, pattern: _batch.Pattern | None, name: str
    ) -> Any:
        dtype = working_dtype(real.dtype, self._precision)
        with no_dispatch():
            meta = torch.empty(real.shape, dtype=dtype, device="meta")
            meta = meta if self._export else meta_of(real, dtype)
        tensor = self._declare(meta, real.device, position, name)
        if real.requires_grad or (self._differentiable and pattern and is_inexact(tensor)):
            tensor.requires_grad_()
        if not isinstance(real, FakeTensor):
            vars(tensor).update(vars(real))
        if isinstance(real, torch.nn.Parameter):
            tensor._is_param = True
        known = self.inputs[id(tensor)]
        known.pattern, known.attributes = pattern, set(vars(tensor))
        self.positions[id(tensor)] = position
        return tensor

    def _declare(self, meta: torch.Tensor, device: torch.device, position: int, name: str) -> Any:
        name = name if name not in self._taken else f"{name}.{position}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        tensor, self.names[position] = StandIn(meta, device), name
        value = self._program.input(name, graph_dtype(meta, name), list(meta.shape))
        self.inputs[id(tensor)] = _Input(tensor, position, value)
        return tensor

    def _declare_number(self, meta: torch.Tensor, source: int, position: int) -> Any:
        name = self._leaf_names[position] if position < len(self.leaves) else "number"
        return self._declare(meta, torch.device("cpu"), source, name)
