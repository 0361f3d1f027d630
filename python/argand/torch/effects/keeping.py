"""What the traced code has stored or shown, as calls that follow each replay."""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch

from argand import _graph
from argand.torch import _batch
from argand.torch.arguments.stand_ins import Arguments
from argand.torch.effects.carrying import Fetch
from argand.torch.effects.templates import (
    InBatch,
    Made,
    Node,
    OnTape,
    Output,
    Path,
    Replay,
    Same,
    Templates,
    builder,
)
from argand.torch.tracing import Trace, TraceError
from argand.torch.tracing.aliases import Memory
from argand.torch.tracing.tensors import is_computed, with_bits_of
from argand.torch.watching.kinds import is_a
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.outputs import Deferred
from argand.torch.watching.places import Change, Tail

Effect = Callable[[Replay], None]


def _view_like(view: torch.Tensor, root: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
    """The part of `memory` that `view` is of `root`. Those two are on the meta device."""
    if memory.stride() != root.stride():
        memory = memory.new_empty_strided(root.shape, root.stride()).copy_(memory)
    moved = (memory.storage_offset() - root.storage_offset()) * root.element_size()
    offset = view.storage_offset() + moved // view.element_size()
    result = torch.empty(0, dtype=view.dtype, device=memory.device)
    result.set_(memory.untyped_storage(), offset, view.shape, view.stride())
    return with_bits_of(view, result)


class Keeping:
    """Makes the templates of what the code has stored or shown."""

    def __init__(
        self,
        trace: Trace,
        arguments: Arguments,
        ledger: Ledger,
        fetches: Mapping[int, Fetch],
        output: Callable[[str, _graph.Tensor], Output],
        device: Callable[[], torch.device],
    ) -> None:
        self._trace, self._arguments, self._ledger = trace, arguments, ledger
        self._fetches, self._output, self._device = fetches, output, device
        # The computed tensors, each with its name and a node that is still to be filled in.
        self.tensors: dict[int, tuple[torch.Tensor, str, Made]] = {}
        self._actions: list[tuple[Callable[..., Any], Any, Any]] = []
        self._made: dict[int, Any] = {}
        self._memories: set[Memory] = set()
        self._outer_tensors: set[int] = set()
        grads = trace.backward.grads.values() if trace.backward else ()
        computed = (each.new for each in grads if each.new is not None and is_computed(each.new))
        self._of_grads = Counter(trace.values.alias_of(new).memory for new in computed)
        self._with_flags: dict[int, Any] = {}
        self.outputs: dict[int, Output] = {}
        # Where each was stored.
        self.lines: dict[int, tuple[str, int] | None] = {}
        self._line: tuple[str, int] | None = None

    def assign(self, change: Change) -> None:
        self._line = change.line
        place = change.place
        if type(place) is Tail and id(place.subject) in self._fetches:
            self._add(list.extend, (place.subject, change.new), {}, place.label)
        else:
            self._add(place.put, (change.new,), {}, place.label)

    def show(self, call: Deferred) -> None:
        self._line = call.line
        self._add(call.function, call.args, call.kwargs, "shown")

    def change_batch(self) -> bool:
        """For the lists and dicts that the code was given. Gives whether it has changed any."""
        count = len(self._actions)
        for known in self._arguments.containers.values():
            now = _batch.children_of(known.value) or {}
            before = known.children
            if list(now) != list(before) or any(now[key] is not before[key] for key in now):
                self._arguments.note_use(known.value)
                new = list(now.values()) if isinstance(known.value, list) else now
                self._add(_batch.refill, (known.value, new), {}, "batch")
        return len(self._actions) > count

    def result(self, value: Any) -> Any:
        return self._template_of(value, "output")

    def set(self, tensor: torch.Tensor, name: str, value: Any, label: str) -> None:
        self._add(setattr, (tensor, name, value), {}, label)

    def refers_to(self, tensor: torch.Tensor | None) -> bool:
        """Whether anything so far refers to the memory of this tensor from outside."""
        return id(tensor) in self._outer_tensors

    def claim(self, tensor: torch.Tensor) -> bool:
        """Whether a computed tensor has its memory to itself, among all that outlive the call."""
        memory = self._trace.values.alias_of(tensor).memory
        is_free = memory.owner is None and memory not in self._memories
        return is_free and self._of_grads[memory] == 1

    def flip_requires_grad(self, tensor: torch.Tensor) -> None:
        self._add(torch.Tensor.requires_grad_, (tensor, not tensor.requires_grad), {}, "")

    def effect(self) -> Effect | None:
        self._fill_in_tensors()
        actions = [
            (function, builder(args), builder(named)) for function, args, named in self._actions
        ]

        def repeat(replay: Replay) -> None:
            # All are built first, since some are what the others replace.
            calls = [(function, args(replay), named(replay)) for function, args, named in actions]
            for function, args, named in calls:
                function(*args, **named)

        return repeat if actions else None

    def _add(self, function: Callable[..., Any], args: Any, named: Any, label: str) -> None:
        if templates := self._template_of((tuple(args), named), label):
            self._actions.append((function, *templates))

    def _template_of(self, value: Any, label: str) -> Any:
        """None after a refusal, which leaves the rest to be looked at."""
        with self._trace.problems.noted():
            return Templates(self._of_tensor, self._of_outer, self._made).of(value, (label,))

    def _refuse(self, what: str) -> None:
        self._trace.problems.add(what, self._line)

    def _of_outer(self, value: Any) -> Node | None:
        if (known := self._arguments.containers.get(id(value))) is not None:
            return OnTape(known.path) if isinstance(known.path, int) else InBatch(known.path)
        if id(value) in (tape := self._arguments.tape).generators:
            return OnTape(tape.step(functools.partial(copy.deepcopy, value), []))
        if id(value) in self._fetches:
            return Made(self._fetches[id(value)], ())
        is_new_module = is_a(value, torch.nn.Module) and not self._ledger.is_outer(value)
        if is_new_module and any(True for _ in value.parameters()):
            self._refuse("makes a module and keeps it: run the model once beforehand")
            return Same(value)
        return Same(value) if self._ledger.is_outer(value) else None

    def _of_tensor(self, tensor: torch.Tensor, path: Path) -> Any:
        if (position := self._arguments.positions.get(id(tensor))) is not None:
            self._arguments.note_use(tensor)
            return OnTape(position)
        if not is_computed(tensor):
            self._outer_tensors.add(id(tensor))
            return self._of_outer(tensor) or Same(tensor)
        name = ".".join(map(str, path))
        if isinstance(tensor, torch.nn.Parameter):
            return self._refuse(f"makes the parameter '{name}': run the model once beforehand")
        self.lines.setdefault(id(tensor), self._line)
        if id(tensor) not in self.tensors:
            self.tensors[id(tensor)] = tensor, name, (node := Made(_first, ()))
            self._memories.add(memory := self._trace.values.alias_of(tensor).memory)
            if memory.stands_for_view:
                self._refuse(f"keeps '{name}', a view that a live value chooses: keep a clone")
            self._outer_tensors.update(() if memory.owner is None else [id(memory.owner)])
            self._with_flags[id(tensor)] = self._as_autograd_has_it(tensor, node, path)
        return self._with_flags[id(tensor)]

    def _as_autograd_has_it(self, tensor: torch.Tensor, node: Made, path: Path) -> Made:
        backward = self._trace.backward
        if backward is None or not tensor.requires_grad:
            return node
        if tensor.is_leaf or tensor.retains_grad:
            backward.require_grad_of(tensor)
            grad = None if tensor.grad is None else self._of_tensor(tensor.grad, (*path, "grad"))
            return Made(_as_leaf, [node, grad])
        return Made(_with_lost_history, [node]) if backward.has_open_history(tensor) else node

    def _fill_in_tensors(self) -> None:
        """Those that share memory in eager, with each other or with older ones, do here too."""
        values = self._trace.values
        aliases = {key: values.alias_of(kept[0]) for key, kept in self.tensors.items()}
        counts = Counter(alias.memory for alias in aliases.values())
        roots: dict[Memory, Any] = {}
        for key, (tensor, name, node) in self.tensors.items():
            alias, owner = aliases[key], aliases[key].memory.owner
            root = alias.chain()[-1]
            position = self._arguments.positions.get(id(owner))
            if (
                position is not None
                and self._arguments.tape.values[position].dtype != root.meta.dtype
            ):
                owner = None
            if owner is not None:
                values.sees_strides = True
                roots.setdefault(alias.memory, self._of_tensor(owner, ()))
            elif counts[alias.memory] > 1 and alias.memory not in roots:
                roots[alias.memory] = self._output(name, values.stopped(root.read()))
                if not root.meta.is_contiguous():
                    relay = functools.partial(_view_like, root.meta, root.meta)
                    roots[alias.memory] = Made(relay, [roots[alias.memory]])
            if alias.memory in roots:
                node.make = functools.partial(_view_like, alias.meta, root.meta)
                node.parts = [roots[alias.memory]]
            else:
                self.outputs[key] = self._output(name, values.stopped(alias.read()))
                node.parts = [self.outputs[key]]
                if tensor.device != self._device():
                    node.make = functools.partial(torch.Tensor.to, device=tensor.device)


def simplified(template: Any) -> Any:
    """After `effect`: an output that needs nothing done to it, as itself."""
    return template.parts[0] if type(template) is Made and template.make is _first else template


def _first(value: Any) -> Any:
    return value


def _as_leaf(tensor: torch.Tensor, grad: torch.Tensor | None) -> torch.Tensor:
    leaf = tensor.detach().requires_grad_()
    leaf.grad = grad
    return leaf


class _LostHistory(torch.autograd.Function):  # type: ignore[misc]
    """A result that eager could go backward from. Without it, a gradient would just be missing."""

    @staticmethod
    def forward(context: Any, anchor: torch.Tensor, held: list[torch.Tensor]) -> torch.Tensor:
        return held[0].detach()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> None:
        raise TraceError(
            "this tensor comes from a compiled function, which keeps no history: call backward() "
            "inside that function, or compile the model with torch.compile(backend='argand')"
        )


_ANCHOR = torch.empty(0, device="cpu", requires_grad=True)


def _with_lost_history(tensor: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        return _LostHistory.apply(_ANCHOR, [tensor])
