"""The tensors that outlive a call, as the state of a program."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from argand import _graph
from argand._runtime import GuardKind
from argand.torch._guards import Guard, guard
from argand.torch._layout import Layout, graph_dtype
from argand.torch._names import ClosureNames, model_state
from argand.torch.tracing.tensors import bytes_of
from argand.torch.watching.ledger import Ledger


@dataclass
class Held:
    """A tensor that outlives the call, whose memory the step shares."""

    name: str
    tensor: torch.Tensor
    layout: Layout
    variable: _graph.Variable
    # For one that each call replaces: gives the one that is there now.
    fetch: Callable[[], torch.Tensor] | None = None
    traced_as: tuple[Any, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.traced_as = self.description()

    def description(self) -> tuple[Any, ...]:
        return self.tensor.dtype, self.tensor.shape, self.tensor.device, Layout.of(self.tensor)

    def current(self) -> torch.Tensor:
        return self.tensor if self.fetch is None else self.fetch()

    def stored_view(self) -> torch.Tensor:
        return self.layout.stored_view(self.current())


@dataclass
class Export:
    """What the entry points of an exported program share. Its tensors are all row-major."""

    program: _graph.Program = field(default_factory=lambda: _graph.Program(torch.initial_seed()))
    held: dict[int, Held] = field(default_factory=dict)
    # The values that the artifact is to bring along, by the ids of their tensors.
    initial_values: dict[int, bytes] = field(default_factory=dict)


class HeldTensors(dict[int, Held]):
    """Those of one recording, by their ids."""

    def __init__(
        self,
        program: _graph.Program,
        model: nn.Module | None,
        export: Export | None,
        closure_names: ClosureNames,
    ) -> None:
        super().__init__(export.held if export else {})
        self.device = torch.device("cpu")
        self.assigned: dict[int, Held] = {}
        # How often they have been bound, each time perhaps at other addresses.
        self.bindings = 0
        # Of the model's and the optimizer's tensors, held or not.
        self.names = {id(x): name for name, x in model_state(model)} if model is not None else {}
        self._program, self._export, self._closure_names = program, export, closure_names
        self._taken = {*self.names.values(), *(held.name for held in self.values())}

    def add_names(self, names: dict[int, str]) -> None:
        self.names |= names
        self._taken.update(names.values())

    def release(self, held: Held) -> Held:
        """Leaves it to the caller to bind this one."""
        self.assigned.pop(id(held.tensor), None)
        return self.pop(id(held.tensor))

    def hold(self, tensor: torch.Tensor, ledger: Ledger, is_constant: bool = False) -> Held:
        """An export brings along the value of one that `is_constant`."""
        if id(tensor) in self:
            return self[id(tensor)]
        name = self.names.get(id(tensor)) or self._closure_names.name(tensor, ledger, self._taken)
        self._taken.add(name)
        dtype, layout, initial = graph_dtype(tensor, name), Layout.of(tensor), None
        if self._export:
            layout = Layout()
            initial = (
                bytes_of(tensor) if is_constant else self._export.initial_values.get(id(tensor))
            )
        declare = self._program.parameter if tensor.requires_grad else self._program.buffer
        variable = declare(name, dtype, layout.stored_shape(tensor), initial)
        self[id(tensor)] = held = Held(name, tensor, layout, variable)
        if self._export:
            self._export.held[id(tensor)] = held
        self.note_device(tensor)
        return held

    def assign(self, held: Held, value: _graph.Tensor) -> None:
        held.variable.assign(held.layout.stored(value))
        self.assigned[id(held.tensor)] = held

    def guards(self, sees_strides: bool) -> list[Guard]:
        """For what a new binding would not follow."""
        guards = []
        for held in (each for each in self.values() if each.fetch is None):
            label = f"{held.name}.requires_grad"
            guards.append(guard(GuardKind.ATTRIBUTE, held.tensor, "requires_grad", label))
            if sees_strides and not held.tensor.is_contiguous():
                label = f"{held.name}.stride()"
                guards.append(guard(GuardKind.RESULT, held.tensor.stride, None, label))
        return guards

    def note_device(self, tensor: torch.Tensor) -> None:
        device = tensor.device
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"Argand runs on the CPU and on CUDA, but a tensor is on {device}")
        if device.type == "cuda" and self.device.type == "cuda" and device != self.device:
            raise ValueError(f"a step runs on one device, but has {self.device} and {device}")
        if device.type == "cuda":
            self.device = device
