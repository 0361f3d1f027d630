"""Which graph value each tensor stands for, and whether a gradient flows through it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import _disable_current_modes

from argand import _graph as g

from .aliases import Alias, Memory, stopped, with_gradient_of
from .node_hooks import hooks_on
from .ops.views import strided_view
from .problems import WHOLE_STEP, Problems, TraceError
from .tensors import (
    DTYPES,
    ESCAPED,
    StandIn,
    TracedTensor,
    is_computed,
    map_tensors,
    meta_of,
    span_of,
)


@dataclass
class _Captured:
    tensor: torch.Tensor
    was_leaf: bool
    start: g.Tensor
    # Of its memory, which it leaves if its `.data` is assigned.
    alias: Alias


class _Scope(NamedTuple):
    """The traced code as a whole has one, and so has the body of a loop or a branch."""

    program: g.Program
    tensors: list[torch.Tensor]
    aliases: dict[int, Alias]
    runs_hooks: bool
    # For a body: the scope around it, and what gives the value for a tensor from there.
    outer: "tuple[_Scope, Callable[[torch.Tensor], g.Tensor]] | None"


class Values:
    def __init__(
        self, program: g.Program, capture: Callable[[torch.Tensor], g.Tensor], problems: Problems
    ) -> None:
        self.program, self._capture, self._problems = program, capture, problems
        # Every tensor that has been met. Holding them keeps their ids apart.
        self.tensors: list[torch.Tensor] = []
        self._aliases: dict[int, Alias] = {}
        self._outer: tuple[_Scope, Callable[[torch.Tensor], g.Tensor]] | None = None
        # The tensors of the bodies that have ended.
        self._ended: list[torch.Tensor] = []
        self._views: dict[Memory, list[torch.Tensor]] = defaultdict(list)
        self._captured: dict[int, _Captured] = {}
        # The alias that had each value first. An operation that changes nothing makes no new one.
        self._first_holders: dict[int, Alias] = {}
        # How some values were made, for rules that then go back to the operands.
        self.notes: dict[g.Tensor, Any] = {}
        self._stopped: dict[g.Tensor, g.Tensor] = {}
        self._sources: dict[Memory, set[Memory]] = defaultdict(set)
        self._cut: set[Memory] = set()
        # The ids of the tensors from outside that were cut themselves, and not a detached alias.
        self._made_leaves: set[int] = set()
        # Those that have been made a leaf again. In eager one `.grad` serves all their values.
        self.cut_again: set[Memory] = set()
        self._with_old_history: dict[Memory, int] = {}
        # The tensors from outside to which a write gave a history, by id.
        self.with_history: set[int] = set()
        self._outer_history: list[torch.Tensor] = []
        # Those whose `.data` was assigned, by id, each with a tensor of its new memory.
        self.rebound: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.nodes_before_trace = torch.autograd._get_sequence_nr()
        self.nodes_before_rebinding = 0
        # Whether the code calls `backward` itself, so that hooks and custom functions run then.
        self.runs_hooks = False
        # The handles of virtual/, by id, each with its refusal and the line that made it.
        self.without_value: dict[int, tuple[str, tuple[str, int]]] = {}
        # For messages.
        self.name_of: Callable[[torch.Tensor], str] = lambda _: ""
        # The number of custom backward functions that are being traced.
        self.depth = 0
        # Whether the code could tell how its arguments lie in memory, and where they start.
        self.sees_strides = self.sees_offsets = False
        # Whether it has written to a tensor that another's strides may have made a copy or a view.
        self.writes_by_strides = False
        self.has_drawn = False
        # How often a followed tensor has been used in a way that hides its gradient from the graph.
        self.unrecorded_uses = 0
        # Whether autograd may see a tensor otherwise than the operations that have used it did: its
        # elements were changed through `.data`, or its `requires_grad` was.
        self.has_hidden_changes = False
        # The results of operations that are not known to be as smooth in the graph as in PyTorch.
        self.kinked: list[g.Tensor] = []

    @property
    def is_in_body(self) -> bool:
        return self._outer is not None

    @contextmanager
    def in_body(
        self, program: g.Program, lend: Callable[[torch.Tensor], g.Tensor]
    ) -> Iterator[None]:
        """Within it, each earlier tensor is *borrowed*: it has a new alias, which is read-only and
        has the value that `lend` gives. The tensors that are made end with it."""
        with self._within(_Scope(program, [], {}, False, (self._scope(), lend))):
            try:
                yield
            finally:
                self._ended += self.tensors

    def is_given(self, tensor: torch.Tensor) -> bool:
        """Whether it is an argument of the present body, or borrowed."""
        alias = self.alias_of(tensor)
        return alias.memory.is_read_only and alias.parent is None

    def is_borrowed(self, tensor: torch.Tensor) -> bool:
        return (
            self._outer is not None
            and self.is_given(tensor)
            and id(tensor) in self._outer[0].aliases
        )

    def _scope(self) -> _Scope:
        return _Scope(self.program, self.tensors, self._aliases, self.runs_hooks, self._outer)

    @contextmanager
    def _within(self, scope: _Scope) -> Iterator[None]:
        before = self._scope()
        try:
            self.program, self.tensors, self._aliases, self.runs_hooks, self._outer = scope
            yield
        finally:
            self.program, self.tensors, self._aliases, self.runs_hooks, self._outer = before

    def bind(self, tensor: torch.Tensor, alias: Alias) -> None:
        self.tensors.append(tensor)
        self._aliases[id(tensor)] = alias
        self._first_holders.setdefault(alias.read().identity, alias)
        if alias.view is not None:
            self._views[alias.memory].append(tensor)

    def tensor_for(self, alias: Alias, device: torch.device) -> torch.Tensor:
        tensor = TracedTensor(alias.meta, device)
        self.bind(tensor, alias)
        return tensor

    def new(self, value: g.Tensor, meta: torch.Tensor, device: torch.device) -> torch.Tensor:
        return self.tensor_for(Alias(value, meta, Memory(self.depth)), device)

    def placeholder(self, meta: torch.Tensor) -> g.Tensor:
        """Lets tracing go on after a problem."""
        return self.program.full(DTYPES.get(meta.dtype, g.DType.f32), meta.shape, 0)

    def metas_of(self, tree: Any) -> Any:
        return map_tensors(lambda tensor: self.alias_of(tensor).meta, tree)

    def alias_of(self, tensor: torch.Tensor) -> Alias:
        if (alias := self._aliases.get(id(tensor))) is None:
            self.bind(tensor, alias := self._meet(tensor))
        return alias

    def decided(self, tensor: torch.Tensor) -> Alias:
        """The alias of a tensor that is being used: if it is detached, its gradient stops."""
        alias = self.alias_of(tensor)
        if alias.undecided:
            value = alias.read()
            if tensor.is_leaf and tensor.requires_grad:
                self.give_own(alias, stopped(value))
            else:
                alias.redefine(self.stopped(value) if tensor.is_leaf else value)
        return alias

    def give_own(self, alias: Alias, value: g.Tensor) -> None:
        alias.redefine(value)
        self._first_holders.setdefault(value.identity, alias)

    def has_own_value(self, tensor: torch.Tensor) -> bool:
        """Whether all that reads its value in the graph was computed from the tensor itself."""
        alias = self.decided(tensor)
        value = alias.read()
        return self._first_holders.get(value.identity) is alias and value not in self.notes

    def stopped(self, value: g.Tensor) -> g.Tensor:
        if value not in self._stopped:
            self._stopped[value] = stopped(value)
        return self._stopped[value]

    def refuse_if_without_value(self, tensor: torch.Tensor) -> None:
        if id(tensor) in self.without_value:
            self._problems.add(*self.without_value[id(tensor)])
            raise self._problems.error()

    def _meet(self, tensor: torch.Tensor) -> Alias:
        self.refuse_if_without_value(tensor)
        if self._outer is not None:
            scope, lend = self._outer
            with self._within(scope), torch._C.DisableTorchFunction():
                lent, value = self.alias_of(tensor), lend(tensor)
            memory = Memory(self.depth, origin=lent.memory.origin, varies=True, is_read_only=True)
            memory.has_batch_layout = lent.memory.has_batch_layout
            return Alias(value, lent.meta, memory)
        if is_computed(tensor):
            raise TraceError(ESCAPED)
        if tensor.layout != torch.strided or tensor.is_nested:
            self._problems.add("a sparse or nested tensor is not supported here")
            raise self._problems.error()
        with no_dispatch():
            meta = meta_of(tensor)
        if tensor.dtype not in DTYPES:
            self._problems.add(f"{tensor.dtype} is not supported")
            return Alias(self.placeholder(meta), meta, Memory(0))
        node_hooks = tensor.grad_fn is not None and hooks_on(tensor.grad_fn)
        has_hooks = tensor._backward_hooks or tensor._post_accumulate_grad_hooks
        if node_hooks or (has_hooks and not self.runs_hooks):
            self._problems.add(
                f"a tensor that is used here has a gradient hook, which would not run: {WHOLE_STEP}"
            )
        if isinstance(tensor._base, torch.nn.Parameter) and not tensor.is_leaf:
            base = self.alias_of(tensor._base)
            return base.viewed(strided_view(base.meta, meta), meta)
        varies = isinstance(tensor, StandIn) or tensor.requires_grad
        with _disable_current_modes():
            start = self._capture(tensor)
        alias = Alias(start, meta, Memory(0, owner=tensor, origin=tensor, varies=varies))
        alias.memory.has_batch_layout = isinstance(tensor, StandIn) and tensor.dim() > 0
        self._captured[id(tensor)] = _Captured(tensor, tensor.is_leaf, start, alias)
        if tensor.grad_fn is not None:
            self._outer_history.append(tensor)
        return alias

    def with_outer_history(self) -> list[torch.Tensor]:
        return self._outer_history

    def start_of(self, tensor: torch.Tensor) -> g.Tensor:
        """The value to which the gradients of a tensor from outside go."""
        self.alias_of(tensor)
        return self._captured[id(tensor)].start

    def rebind(self, tensor: torch.Tensor, other: torch.Tensor) -> None:
        """`tensor.data = other`. It keeps its own gradient, and its earlier views their memory."""
        before, alias = self.decided(tensor).read(), self.alias_of(other).detached()
        value = alias.read()
        alias.redefine(with_gradient_of(value, before) if tensor.requires_grad else stopped(value))
        self.bind(tensor, alias)
        self.has_hidden_changes = True
        if tensor.requires_grad:
            self.nodes_before_rebinding = torch.autograd._get_sequence_nr()
        if not is_computed(tensor):
            self.rebound[id(tensor)] = tensor, self.tensor_for(alias, tensor.device)

    def memory_if_met(self, tensor: torch.Tensor) -> Memory | None:
        """For a borrowed tensor, the one that it has outside."""
        alias, outer = self._aliases.get(id(tensor)), self._outer
        while outer is not None:
            alias, outer = outer[0].aliases.get(id(tensor), alias), outer[0].outer
        return alias.memory if alias else None

    def count_writes(self, tensor: torch.Tensor) -> int:
        """Negative for memory from outside, which others may write to as well."""
        memory = self.memory_if_met(tensor) or self.alias_of(tensor).memory
        return memory.writes if memory.owner is None else -1 - memory.writes

    def has_written(self, tensor: torch.Tensor) -> bool:
        memory = self.memory_if_met(tensor)
        return isinstance(tensor, TracedTensor) or bool(memory and memory.writes)

    def note_sources(
        self, operands: list[torch.Tensor], results: list[torch.Tensor], is_random: bool
    ) -> None:
        self.has_drawn |= is_random
        varies, has_batch_layout, origin, passing = is_random, False, None, set()
        for alias in map(self.alias_of, operands):
            varies |= alias.memory.varies
            has_batch_layout |= alias.memory.has_batch_layout
            origin = alias.memory.origin if origin is None else origin
            if torch.is_grad_enabled() and not alias.is_detached():
                passing.add(alias.memory)
        for result in results:
            memory = self.alias_of(result).memory
            memory.varies |= varies
            memory.has_batch_layout |= has_batch_layout and not memory.writes
            memory.origin = origin if memory.origin is None else memory.origin
            if result.dtype.is_floating_point or result.dtype.is_complex:
                self._sources[memory] |= passing
                if any(each.is_followed for each in passing):
                    memory.is_followed = True
                    self.unrecorded_uses += memory.owner is not None

    def names_behind(self, tensors: list[torch.Tensor]) -> list[str]:
        """Of the tensors from outside that these are, or else of one that each came from."""
        origins = (memory.origin for memory in map(self.memory_if_met, tensors) if memory)
        own, earlier = (
            [
                name
                for x in some
                if x is not None and not is_computed(x)
                if (name := self.name_of(x))
            ]
            for some in (tensors, origins)
        )
        phrases = [*map(repr, own), *(f"a value made from {x!r}" for x in earlier if x not in own)]
        return list(dict.fromkeys(phrases))

    def differentiably_behind(self, tensor: torch.Tensor) -> set[int]:
        """The ids of the tensors from outside that would get its gradient, if they required one."""
        pending, seen = [self.alias_of(tensor).memory], set()
        while pending:
            if (memory := pending.pop()) not in seen:
                seen.add(memory)
                pending += self._sources[memory]
        return {id(memory.owner) for memory in seen} - self._made_leaves

    def make_leaf(self, tensor: torch.Tensor) -> None:
        """From here on its gradient is its own, whatever has been written to it."""
        alias, captured = self.alias_of(tensor), self._captured.get(id(tensor))
        if captured is None:
            if not tensor.requires_grad:
                self._note_views_of(alias)
            self.give_own(alias, stopped(alias.read()))
        elif alias.memory.writes:
            alias.redefine(with_gradient_of(alias.read(), captured.start))
        if captured is not None:
            self._made_leaves.add(id(tensor))
        (self.cut_again if alias.memory in self._cut else self._cut).add(alias.memory)
        if tensor.requires_grad and alias.memory.writes:
            for each in self._aliases.values():
                if each.memory is alias.memory and each is not alias:
                    each.renew_if_written_since_made()

    def _note_views_of(self, detached: Alias) -> None:
        for tensor in self._views[detached.memory] if detached.parent is None else ():
            alias = self._aliases[id(tensor)]
            if alias.memory is detached.memory and alias.view is not None and tensor.requires_grad:
                self._with_old_history.setdefault(alias.memory, alias.memory.writes)

    def check_detached_bases(self) -> None:
        """A view keeps its history until autograd notices a write, and `.data` hides one."""
        for memory, writes in self._with_old_history.items():
            if memory.writes > (0 if memory.is_exposed else writes):
                what = "writes to a tensor that is detached in place, and has views with a history"
                self._problems.add(f"{what}: use detach()", memory.line)

    def mutated(self) -> list[tuple[torch.Tensor, g.Tensor]]:
        aliases = ((each.tensor, each.alias) for each in self._captured.values())
        return [(tensor, stopped(alias.read())) for tensor, alias in aliases if alias.memory.writes]

    def check_overlaps(self) -> None:
        """Each real tensor is a value of its own, so none may see what is written to another."""
        sharing = defaultdict(list)
        for each in self._captured.values():
            sharing[each.tensor.untyped_storage()._cdata].append(each.tensor)
        for tensor, _ in self.mutated():
            others = sharing[tensor.untyped_storage()._cdata]
            if any(other is not tensor and _overlap(other, tensor) for other in others):
                self._problems.add(
                    "this writes to a tensor that shares memory with another one from outside the "
                    "traced code: take the view inside it",
                    self.alias_of(tensor).memory.line,
                )

    def has_gained_history(self, tensor: torch.Tensor) -> bool:
        """Autograd gives a real tensor a history when a traced one is written to it."""
        captured = self._captured.get(id(tensor))
        return captured is not None and captured.was_leaf and not tensor.is_leaf

    def restore_leaves(self) -> None:
        for each in self._captured.values():
            if self.has_gained_history(each.tensor) and not isinstance(each.tensor, StandIn):
                self.with_history.add(id(each.tensor))
                (each.tensor if each.tensor._base is None else each.tensor._base).detach_()


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    def span(tensor: torch.Tensor) -> tuple[int, int]:
        first = int(tensor.storage_offset())
        return first * tensor.element_size(), (first + span_of(tensor)) * tensor.element_size()

    (a_start, a_stop), (b_start, b_stop) = span(a), span(b)
    return a.numel() > 0 and b.numel() > 0 and a_start < b_stop and b_start < a_stop
