"""A part of a graph that only computes, as one node of autograd's graph.

The segment is run on fake tensors, and the graph that autograd builds for those is kept. A backward
pass is then whatever autograd does with that graph, recorded and compiled. It reads the tensors
that eager's would read, so the forward program gives them as further outputs. With `create_graph`
it is a node in turn, made in the same way, and so on to any order. Where it reads a result, as the
derivative of `exp` does, its own gradient goes to that result, and so through the user's hooks.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch

from argand.torch.tracing import TraceError

from .forms import FAKING, NEEDS_VALUES, Form, Linked, Modes, checked_form
from .program import Program, sources_of, warn_of_pytorch
from .tape import Slot, Step, Tape, Values

Maybe: TypeAlias = torch.Tensor | None
Function = Callable[[Sequence[torch.Tensor]], Sequence[torch.Tensor]]


class _Pass:
    """The forward pass, or a backward pass of another pass."""

    def __init__(
        self,
        tape: Tape,
        steps: list[Step],
        operands: list[torch.Tensor],
        leaves: list[torch.Tensor],
        results: Sequence[Maybe],
        is_backward: bool,
    ) -> None:
        """`leaves` are the fakes that gradients could reach, and `operands` those it is given."""
        self._tape, self._fake_results = tape, results
        self._operands = [tape.slot_of(x) for x in operands]
        self._results = [x if x is None else tape.slot_of(x) for x in results]
        self.differentiable = [x is not None and x.requires_grad for x in results]
        self.reached = _reached([x for x in results if x is not None and x.requires_grad], leaves)
        self._leaves = [leaves[i] for i in self.reached]
        self._backwards: dict[Any, list[_Pass]] = {}

        results_slots = [slot for slot in self._results if slot is not None]
        self.saved: list[Slot] = []
        # If a backward pass has no derivative, the error comes again when that is asked for.
        with contextlib.suppress(RuntimeError) if is_backward else contextlib.nullcontext():
            self.saved = self._find_saved() if self._leaves else []
        self._program = Program(tape, steps, results_slots + self.saved, is_backward)
        owners = set(map(tape.owner_of, self.saved))
        # The positions of the results with a history that its backward passes may read.
        self.reread = list(
            {
                id(x): i
                for i, x in enumerate(results)
                if x is not None and x.grad_fn and tape.owner_of(tape.slot_of(x)) in owners
            }.values()
        )
        # What it takes from the pass that it differentiates.
        self.inherited = set(sources_of(tape, steps, results_slots + self.saved))
        self.inherited -= {*self._operands, *(tape.aliases[slot] for slot in self._operands)}
        changed = {tape.slot_of(x) for x in operands if x._version}
        self._counted = [slot in changed for slot in self._program.written]

    def __call__(self, values: Values, operands: Sequence[Any], leaves: Sequence[Any]) -> Any:
        values.update(zip(self._operands, operands, strict=True))
        if not self._leaves:
            with torch.no_grad():
                return self.run(values)
        leaves = [leaves[i] for i in self.reached]
        results = _Node.apply(self, values, [_edge_to(x) for x in leaves], *leaves)
        # PyTorch follows `retain_grad` through a write only for a node's first result, so the
        # others get a node each. One that a backward pass reads must stay this node's own.
        later = {id(x): x for x in results if x is not None and x.output_nr}
        for i in self.reread:
            later.pop(id(results[i]), None)
        linked = {key: Linked.apply(x, x) for key, x in later.items()}
        return [linked.get(id(x), x) for x in results]

    def run(self, values: Values) -> tuple[Maybe, ...]:
        finals = self._program.run(values)
        for slot, final, counted in zip(self._program.written, finals, self._counted, strict=True):
            # Autograd is not told of a write through `.data`, nor of a running mean's.
            (values[slot] if counted else values[slot].data).copy_(final)
        return tuple(
            slot if slot is None else self.value_of(slot, values) for slot in self._results
        )

    def value_of(self, slot: Slot, values: Values) -> torch.Tensor:
        if slot not in values:
            values[slot] = self._tape.value_of(slot, values).detach()
        return values[slot]

    def backward(self, gradients: Sequence[Maybe], wanted: tuple[bool, ...]) -> list["_Pass"]:
        """A gradient that is computed from another, whose hooks must see its share, comes from a
        later pass. That has all the gradients so far as further leaves."""
        forms = tuple(x if x is None else checked_form(x) for x in gradients)
        key = forms, wanted, torch.is_grad_enabled()
        if key in self._backwards:
            return self._backwards[key]
        with FAKING:
            steps, seeds, results = self._record_backward(*key)
            leaves = self._leaves + seeds + [self._fake_results[i] for i in self.reread]
            passes = []
            for stage in _in_stages(results):
                passes.append(_Pass(self._tape, steps, seeds, leaves, stage, is_backward=True))
                leaves = leaves + _distinct(stage)
            if not all(each.inherited <= set(self.saved) for each in passes):
                raise TraceError("this backward pass needs a tensor that Argand has not kept")
            self._backwards[key] = passes
        return passes

    def _record_backward(
        self, forms: Sequence[Form | None], wanted: Sequence[bool], create_graph: bool
    ) -> tuple[list[Step], list[torch.Tensor], list[Maybe]]:
        outputs = [x for x, form in zip(self._fake_results, forms, strict=True) if form]
        seeds = [self._tape.operand(form) for form in forms if form]
        leaves = [x for x, is_wanted in zip(self._leaves, wanted, strict=True) if is_wanted]
        with _ending_at(self._leaves), self._tape.recording() as steps, torch._C._DisableAutocast():
            found = torch.autograd.grad(
                outputs, leaves, seeds, True, create_graph, allow_unused=True
            )
        remaining = iter(found)
        return steps, seeds, [next(remaining) if is_wanted else None for is_wanted in wanted]

    def _find_saved(self) -> list[Slot]:
        """What a backward pass from all the results to all the leaves reads."""
        first_new = len(self._tape.forms)
        pairs = zip(self._fake_results, self.differentiable, strict=True)
        forms = [Form.of(x)._replace(requires_grad=False) if flag else None for x, flag in pairs]

        def read(create_graph: bool) -> set[Slot]:
            steps, _, found = self._record_backward(forms, [True] * len(self._leaves), create_graph)
            results = [self._tape.slot_of(x) for x in found if x is not None]
            return {slot for slot in sources_of(self._tape, steps, results) if slot < first_new}

        saved = read(create_graph=False)
        # `create_graph` changes some formulas. An error in those can wait until they are used.
        with contextlib.suppress(RuntimeError):
            saved |= read(create_graph=True)
        return sorted(saved)


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, this: _Pass, values: Values, edges: list[Any], *leaves: Any) -> Any:
        results = this.run(values)
        ctx.this, ctx.edges = this, edges
        saved = [this.value_of(slot, values) for slot in this.saved]
        # A result that is saved as itself keeps its history, but cannot be unpacked alone.
        returned = set(map(id, results))
        saved = [x.detach() if id(x) in returned else x for x in saved]
        ctx.save_for_backward(*saved, *(results[i] for i in this.reread))
        ctx.set_materialize_grads(False)
        pairs = zip(results, this.differentiable, strict=True)
        ctx.mark_non_differentiable(*(x for x, flag in pairs if x is not None and not flag))
        return results

    @staticmethod
    @torch.compiler.disable  # type: ignore[misc]
    def backward(ctx: Any, *gradients: Maybe) -> tuple[Maybe, ...]:
        wanted = tuple(_is_wanted(node) for node, _ in ctx.next_functions)
        given = [x for x in gradients if x is not None]
        if not given or not any(wanted):
            return (None,) * (3 + len(wanted))
        refuse_transforms()
        passes = ctx.this.backward(gradients, wanted)
        leaves, found = ctx.edges + given, [None] * len(wanted)
        reread = range(len(leaves), len(leaves) + len(ctx.this.reread))
        rereads = any(i in reread for each in passes for i in each.reached)
        values, results = _unpacked(ctx, set().union(*(p.inherited for p in passes)), rereads)
        leaves += results if rereads else [None] * len(reread)
        for backward in passes:
            stage = backward(dict(values), given, leaves)
            leaves = leaves + _distinct(stage)
            found = [old if new is None else new for old, new in zip(found, stage, strict=True)]
        return None, None, None, *found


class Segment:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._forwards: dict[Any, _Pass | None] = {}

    def __call__(self, operands: Sequence[torch.Tensor]) -> Any:
        key = Modes.now(), tuple(map(Form.of, operands))
        if key not in self._forwards:
            self._forwards[key] = self._record(key[1])
        forward = self._forwards[key]
        return self._function(operands) if forward is None else forward({}, operands, operands)

    def _record(self, forms: Sequence[Form]) -> _Pass | None:
        """None if PyTorch has to run it."""
        tape = Tape()
        operands = [tape.operand(form) for form in forms]
        with tape.recording() as steps:
            results = self._function(operands)
        # The plan rules these out, unless a real tensor has other strides than it foresaw.
        owners = [tape.owner_of(tape.slot_of(x)) for x in (*operands, *results)]
        if len(set(owners)) < len(owners):
            warn_of_pytorch("its results share memory in a way that was not foreseen")
            return None
        try:
            return _Pass(tape, steps, operands, operands, results, is_backward=False)
        except NEEDS_VALUES as error:
            warn_of_pytorch(f"its backward pass calls {error.func}, which needs a tensor's values")
            return None
        except RuntimeError as error:
            # Such as after a write to a tensor that it needs.
            warn_of_pytorch(f"it has no backward pass: {error}")
            return None


def refuse_transforms() -> None:
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        raise TraceError(
            "a function that Argand compiled cannot run within a torch.func transform or "
            "forward-mode AD: apply torch.compile outside the transform"
        )


def _reached(tensors: Sequence[torch.Tensor], among: Sequence[torch.Tensor]) -> list[int]:
    """The positions of those that a backward pass from `tensors` would give a gradient."""
    edges = {(x.grad_fn, x.output_nr) for x in tensors}
    found: set[Any] = set()
    waiting = [x.grad_fn for x in tensors]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found:
            found.add(node)
            edges.update(node.next_functions)
            waiting += [following for following, _ in node.next_functions]
    leaves = [
        node.variable for node in found if isinstance(node, torch._C._functions.AccumulateGrad)
    ]
    ids = set(map(id, [*tensors, *leaves]))
    return [
        i
        for i, x in enumerate(among)
        if id(x) in ids or (x.grad_fn and (x.grad_fn, x.output_nr) in edges)
    ]


def _distinct(tensors: Sequence[Maybe]) -> list[torch.Tensor]:
    return list({id(x): x for x in tensors if x is not None}.values())


def _in_stages(results: Sequence[Maybe]) -> Iterator[list[Maybe]]:
    """Each has None for the others' results. None of its own is computed from another."""
    with_history = [x for x in _distinct(results) if x.grad_fn is not None]
    behind = {id(x): len(_reached([x], with_history)) for x in with_history}
    counts = [behind.get(id(x), 1) for x in results]
    for count in sorted(set(counts)):
        yield [x if own == count else None for x, own in zip(results, counts, strict=True)]


@contextlib.contextmanager
def _ending_at(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """Gradients go no further than these, since the nodes that made them take it from there."""

    def drop(position: int, gradients: Sequence[Maybe]) -> tuple[Maybe, ...]:
        return tuple(None if i == position else x for i, x in enumerate(gradients))

    with contextlib.ExitStack() as hooks:
        for x in tensors:
            if x.grad_fn:
                hooks.enter_context(x.grad_fn.register_prehook(partial(drop, x.output_nr)))
        yield


def _edge_to(x: torch.Tensor) -> torch.Tensor:
    """Leads to x's history as it is now, whatever is later written to x, and keeps no memory."""
    if x.is_leaf:
        return x
    return Linked.apply(
        x, torch.empty_strided(x.shape, [0] * x.dim(), dtype=x.dtype, device=x.device)
    )


def _unpacked(ctx: Any, needed: set[Slot], with_results: bool) -> tuple[Values, list[Any]]:
    """Unpacking raises for a tensor that has changed. An older PyTorch can only unpack all."""
    slots = ctx.this.saved
    if with_results or not hasattr(torch._C._autograd.SavedTensor, "unpack"):
        tensors = ctx.saved_tensors
        return dict(zip(slots, tensors, strict=False)), list(tensors[len(slots) :])
    pairs = zip(slots, ctx._raw_saved_tensors, strict=False)
    return {slot: saved.unpack() for slot, saved in pairs if slot in needed}, []


def _is_wanted(node: Any) -> bool:
    try:
        return node is not None and bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:
        return True  # PyTorch's answer for a leaf that torch.autograd.grad asks for.
