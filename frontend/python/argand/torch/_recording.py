"""One trace of the user's function: its program, and how that connects to PyTorch's objects."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from argand import _graph, _runtime
from argand._runtime import GuardKind
from argand.torch import _batch
from argand.torch._guards import Guard, guard
from argand.torch._layout import Layout, graph_dtype, is_inexact
from argand.torch._numbers import as_number
from argand.torch._precision import working_dtype, working_precision
from argand.torch._watch import Assignment, Watcher, tensors_in
from argand.torch.tracing import Trace

# Watching modules and setting the default dtype affect the whole process.
_TRACING = threading.RLock()

# The tensors that steps may overwrite in place of an assignment, each with where it is assigned.
_OWNED = WeakIdKeyDictionary()

# Runs after a replay, on its outputs and on the leaves of its batch.
Effect = Callable[[list[torch.Tensor], list[Any]], None]


@dataclass
class Held:
    """A tensor that outlives the call, whose memory the step shares."""

    name: str
    tensor: torch.Tensor
    layout: Layout
    variable: _graph.Variable
    traced_as: tuple[Any, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.traced_as = self.description()

    def description(self) -> tuple[Any, ...]:
        return self.tensor.dtype, self.tensor.shape, self.tensor.device, Layout.of(self.tensor)


@dataclass(frozen=True)
class Output:
    """Stands for one of a replay's outputs."""

    position: int


@dataclass
class Connection:
    """State that is not the traced function's own, and what must stay true for it to be current."""

    tensors: dict[str, tuple[torch.Tensor, Layout]] = field(default_factory=dict)
    settings: dict[str, tuple[dict[str, Any], Any, int | None]] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)


class Update(Protocol):
    """The part of a program that follows the gradients."""

    def change(self) -> str | None:
        """Why it would be recorded differently by now, if it would."""

    def connect(self, buffers: Sequence[_runtime.Buffer], device: torch.device) -> Connection:
        """Finds or makes the tensors for the state that it declared."""


def draw_seed() -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


def builder(template: Any) -> Callable[[list[torch.Tensor]], Any]:
    """A function that puts a replay's outputs in the place of each Output in `template`."""
    if isinstance(template, Output):
        position = template.position
        return lambda outputs: outputs[position]
    if type(template) in (tuple, list):
        kind, parts = type(template), [builder(part) for part in template]
        return lambda outputs: kind([part(outputs) for part in parts])
    if type(template) is dict:
        entries = {key: builder(part) for key, part in template.items()}
        return lambda outputs: {key: part(outputs) for key, part in entries.items()}
    leaves, structure = pytree.tree_flatten(template)
    if not any(isinstance(leaf, Output) for leaf in leaves):
        return lambda outputs: template
    build_leaves = builder(leaves)
    return lambda outputs: pytree.tree_unflatten(build_leaves(outputs), structure)


@dataclass
class Export:
    """What the entry points of an exported program share. Its tensors are all row-major."""

    program: _graph.Program = field(default_factory=lambda: _graph.Program(torch.initial_seed()))
    held: dict[int, Held] = field(default_factory=dict)
    # The values that the artifact is to bring along, by the ids of their tensors.
    initial_values: dict[int, bytes] = field(default_factory=dict)


class Recording:
    def __init__(
        self,
        live: tuple[type, ...],
        *,
        model: nn.Module | None = None,
        precision: str = "",
        export: Export | None = None,
    ) -> None:
        """Numbers in the batch are inputs if their type is `live`, and otherwise constants.

        A program for export has real initial values. Others hold no value that a call supplies, so
        that the cache serves them whatever those are.
        """
        self.program = export.program if export else _graph.Program(seed=0)
        self.live, self.precision, self.for_export = live, precision, export is not None
        self.device = torch.device("cpu")
        self.held: dict[int, Held] = export.held if export else {}
        self.assigned: dict[int, Held] = {}
        self.input_names: list[str] = []
        self.constants: list[tuple[int, Any]] = []
        self.outputs: dict[str, _graph.Tensor] = {}
        self.guards: list[Guard] = []
        # Each runs before a replay, and may refuse it.
        self.checks: list[Callable[[], None]] = []
        self.effects: list[Effect] = []
        # Whether a tensor that was read has since been replaced, which calls for a new trace.
        self.is_outdated = False
        self.result: Any = None
        self.update: Update | None = None
        self.next_seed: Callable[[], int] = draw_seed
        # Gives the device that the step runs on, for the one of a process alone.
        self.join: Callable[[_runtime.Device], _runtime.Device] = lambda device: device

        self._model, self._initial_values = model, export.initial_values if export else {}
        self._inputs: dict[int, tuple[torch.Tensor, int, _graph.Tensor]] = {}
        self._assignments: list[Assignment] = []
        self._names = _state_names(model) if model is not None else {}

    def name_tensor(self, tensor: torch.Tensor, name: str) -> None:
        self._names.setdefault(id(tensor), name)

    def arguments(
        self, batch: Sequence[Any], names: Sequence[str], differentiable: bool = False
    ) -> list[Any]:
        """The batch with a stand-in for each input. A tensor that is given twice gets two."""
        tensors = tensors_in(list(batch))
        if self._model is not None:
            tensors += self._model.parameters()
        for tensor in tensors:
            self._note_device(tensor)
        # A 0-d tensor is weak only beside tensors with axes: it must not widen a 0-d loss.
        is_wide = any(t.dtype in (torch.float64, torch.complex128) for t in tensors)
        real = torch.float64 if is_wide else torch.float32
        number_dtypes = {int: torch.int64, float: real, complex: real.to_complex()}

        def stand_in(name: str, leaf: Any) -> Any:
            position = len(self.input_names)
            self.input_names.append(name)
            if isinstance(leaf, torch.Tensor):
                graph_dtype(leaf, name)
                dtype = working_dtype(leaf.dtype, self.precision)
                tensor = leaf.detach().new_empty(leaf.shape, dtype=dtype)
                if leaf.requires_grad or (differentiable and is_inexact(tensor)):
                    tensor.requires_grad_()
            elif isinstance(leaf, self.live):
                dtype = working_dtype(number_dtypes[type(leaf)], self.precision)
                tensor = torch.empty((), dtype=dtype, device="cpu")
                if tensors:
                    tensor = tensors[-1].detach().new_empty((), dtype=dtype)
                tensor = as_number(tensor, working_dtype(real, self.precision))
            else:
                self.constants.append((position, leaf))
                return leaf
            value = self.program.input(name, graph_dtype(tensor, name), list(tensor.shape))
            self._inputs[id(tensor)] = tensor, position, value
            return tensor

        return [_batch.map_leaves(stand_in, x, name) for x, name in zip(batch, names, strict=True)]

    def input_value(self, stand_in: torch.Tensor) -> _graph.Tensor:
        return self._inputs[id(stand_in)][2]

    def run(self, function: Callable[..., Any], *arguments: Any, watch: bool = True) -> Any:
        """Traces the function. Its tensors are for `value_of` and `expose`."""
        modules = self._model.named_modules(prefix="model") if self._model is not None else ()
        watcher = Watcher({id(module): name for name, module in modules})
        self._trace = Trace(self.program, self._capture)
        with _TRACING, contextlib.ExitStack() as stack:
            if watch:
                self.guards += _global_guards()
                stack.enter_context(watcher.watching(function, self._was_read))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(self._trace)
            stack.enter_context(working_precision(self.precision))
            result = function(*arguments)
        self.guards += watcher.guards
        for key, tensor in self._trace.inspected.items() if watch else ():
            if key not in self.held and key not in self._inputs:
                self.guards += _metadata_guards(tensor, self._names.get(key, "tensor"))
        self._assignments = watcher.assignments
        return result

    def value_of(self, tensor: torch.Tensor) -> _graph.Tensor:
        return self._trace.value_of(tensor)

    def output(self, name: str, value: _graph.Tensor) -> Output:
        while name in self.outputs:
            name += "_"
        self.outputs[name] = value
        return Output(len(self.outputs) - 1)

    def expose(
        self, tree: Any, name_of: Callable[[torch.Tensor, Any], str], kept: tuple[type, ...] = ()
    ) -> Any:
        """`tree` with an Output for each tensor, named by name_of(tensor, path in the tree).

        Objects of the `kept` types stay themselves.
        """
        leaves, structure = pytree.tree_flatten_with_path(tree)
        exposed = []
        for path, leaf in leaves:
            if isinstance(leaf, kept):
                exposed.append(leaf)
            elif isinstance(leaf, torch.Tensor):
                exposed.append(self.output(name_of(leaf, path), self.value_of(leaf)))
            elif tensors_in(list(getattr(leaf, "__dict__", {}).values())):
                raise TypeError(
                    f"a compiled function cannot hand back tensors inside a {type(leaf).__name__}; "
                    "use a tuple, a list or a dict"
                )
            else:
                exposed.append(leaf)
        return pytree.tree_unflatten(exposed, structure)

    def mutated_inputs(self) -> dict[int, Output]:
        """The final values of the batch's leaves that the function changed in place."""
        finals = {}
        for tensor, value in self._trace.mutated():
            if id(tensor) in self._inputs:
                position = self._inputs[id(tensor)][1]
                finals[position] = self.output(f"{self.input_names[position]}.final", value)
        return finals

    def keep_effects(self) -> None:
        """Makes each call change tensors and attributes as the function did."""
        for assignment in self._assignments:
            self._keep_assignment(assignment)
        for tensor, value in self._trace.mutated():
            if held := self.held.get(id(tensor)):
                self._assign(held, value)
        if finals := self.mutated_inputs():

            def write_back(outputs: list[torch.Tensor], leaves: list[Any]) -> None:
                for position, final in finals.items():
                    if isinstance(leaves[position], torch.Tensor):
                        leaves[position].detach().copy_(outputs[final.position])

            self.effects.append(write_back)

    def finish(self, result: Any, entry: str = "step") -> None:
        """Ends the entry point. `result` is what a call returns, with an Output for each tensor."""
        self.result = result
        self.program.add_entry(entry, self.outputs)
        self._inputs.clear()
        self._assignments = []
        del self._trace

    def change(self, leaves: list[Any]) -> str | None:
        """The first of the trace's assumptions that no longer holds."""
        for position, value in self.constants:
            if leaves[position] != value:
                return f"'{self.input_names[position]}' changed, and is needed as a Python number"
        broken = _runtime.first_broken(self.guards)
        if broken is not None:
            return f"'{self.guards[broken].label}' changed"
        for held in self.held.values():
            if held.description() != held.traced_as:
                return f"the dtype, shape, device or strides of '{held.name}' changed"
        return self.update.change() if self.update else None

    def _assign(self, held: Held, value: _graph.Tensor) -> None:
        held.variable.assign(held.layout.stored(value))
        self.assigned[id(held.tensor)] = held

    def _was_read(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self.held or id(tensor) in self._trace.inspected

    def _keep_assignment(self, assignment: Assignment) -> None:
        old, new, label = assignment.place.expected, assignment.value, assignment.place.label
        if (
            isinstance(new, nn.Module)
            and any(True for _ in new.parameters())
            or (isinstance(new, nn.Parameter) and id(new) not in self._names)
        ):
            raise ValueError(f"'{label}' is made during the step; run the model once beforehand")
        (olds, structure), (news, new_structure) = map(pytree.tree_flatten, (old, new))
        is_alike = structure == new_structure and all(map(_can_take, olds, news))
        if is_alike and (assignment.is_buffer or any(map(self._was_read, olds))):
            # A new tensor on each call would be a new address, so the old one takes the value.
            self._own(assignment)
            for tensor, value in zip(olds, news, strict=True):
                self._assign(self._hold(tensor), self.value_of(value))
            return
        kept = nn.Parameter, nn.Module
        build = builder(self.expose(new, lambda tensor, path: label + pytree.keystr(path), kept))
        self.effects.append(lambda outputs, leaves: assignment.repeat(build(outputs)))

    def _own(self, assignment: Assignment) -> None:
        """Puts copies in the place of tensors that may have other names, as a first state has."""
        place = assignment.place
        tensors, structure = pytree.tree_flatten(place.expected)
        homes = [(id(place.subject), place.key, i) for i in range(len(tensors))]
        if [_OWNED.get(tensor) for tensor in tensors] != homes:
            copies = [tensor.clone() for tensor in tensors]
            for copy, home in zip(copies, homes, strict=True):
                _OWNED[copy] = home
            assignment.repeat(pytree.tree_unflatten(copies, structure))
            self.is_outdated = True

    def _capture(self, tensor: torch.Tensor) -> _graph.Tensor:
        if id(tensor) in self._inputs:
            return self.input_value(tensor)
        held = self._hold(tensor)
        return held.layout.logical(held.variable.value)

    def _hold(self, tensor: torch.Tensor) -> Held:
        if id(tensor) not in self.held:
            name = self._names.get(id(tensor), f"closure.{len(self.held)}")
            dtype = graph_dtype(tensor, name)
            layout = Layout() if self.for_export else Layout.of(tensor)
            declare = self.program.parameter if tensor.requires_grad else self.program.buffer
            initial = self._initial_values.get(id(tensor))
            variable = declare(name, dtype, layout.stored_shape(tensor), initial)
            self.held[id(tensor)] = Held(name, tensor, layout, variable)
            self.guards.append(
                guard(GuardKind.ATTRIBUTE, tensor, "requires_grad", f"{name}.requires_grad")
            )
            self._note_device(tensor)
        return self.held[id(tensor)]

    def _note_device(self, tensor: torch.Tensor) -> None:
        device = tensor.device
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"Argand runs on the CPU and on CUDA, but a tensor is on {device}")
        if device.type == "cuda" and self.device.type == "cuda" and device != self.device:
            raise ValueError(f"a step runs on one device, but has {self.device} and {device}")
        if device.type == "cuda":
            self.device = device


def _metadata_guards(tensor: torch.Tensor, name: str) -> list[Guard]:
    """For a tensor whose elements were not read."""
    keys = "shape", "dtype", "is_cuda", "requires_grad"
    guards = [guard(GuardKind.ATTRIBUTE, tensor, key, f"{name}.{key}") for key in keys]
    if tensor.layout == torch.strided and not tensor.is_nested:
        guards.append(guard(GuardKind.RESULT, tensor.stride, None, f"{name}.stride()"))
    return guards


def _can_take(old: Any, new: Any) -> bool:
    return (
        isinstance(old, torch.Tensor)
        and isinstance(new, torch.Tensor)
        and not old.requires_grad
        and (old.dtype, old.shape, old.device) == (new.dtype, new.shape, new.device)
    )


def _state_names(model: nn.Module) -> dict[int, str]:
    """The state_dict name of each tensor, by its id; for tied weights, the first."""
    names: dict[int, str] = {}
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        names.setdefault(id(tensor), name)
    for prefix, module in model.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, torch.Tensor):
                names.setdefault(id(value), f"{prefix}.{name}".lstrip("."))
    return names


def _autocast_state() -> tuple[Any, ...]:
    if not torch._C._is_any_autocast_enabled():
        return ()
    return tuple(
        torch.is_autocast_enabled(d) and torch.get_autocast_dtype(d) for d in ("cpu", "cuda")
    )


def _global_guards() -> list[Guard]:
    kinds = "forward", "forward_pre", "backward", "backward_pre"
    tables = [getattr(nn.modules.module, f"_global_{kind}_hooks") for kind in kinds]
    return [
        *(guard(GuardKind.CONTENTS, table, label="the hooks on all modules") for table in tables),
        guard(GuardKind.RESULT, torch.get_default_dtype, label="the default dtype"),
        guard(GuardKind.RESULT, _autocast_state, label="torch.autocast"),
    ]
