"""One trace of the user's function: its program, and how that connects to PyTorch's objects."""

import contextlib
import dataclasses
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import nn

from argand import _graph, _runtime
from argand._runtime import GuardKind
from argand.torch import _sharing
from argand.torch._arguments import Arguments, Plan
from argand.torch._effects import Carrying, Effect, Keeping, is_counter, refuse_to_export
from argand.torch._guards import Guard, global_guards, guard, metadata_guards
from argand.torch._layout import Layout, graph_dtype
from argand.torch._names import ClosureNames, model_state
from argand.torch._precision import working_precision
from argand.torch._templates import Node, Output, Path, Replay, Same, Templates
from argand.torch.tracing import Trace, TraceError
from argand.torch.tracing.problems import refusal
from argand.torch.tracing.tensors import ESCAPED, StandIn, bytes_of, tensors_in
from argand.torch.tracing.trace import ONE_AT_A_TIME
from argand.torch.watching.calls import Deferred
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.observer import Observer
from argand.torch.watching.places import Change, Place
from argand.torch.watching.pytorch_calls import invoke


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


class KeptOutputs(Protocol):
    """Outputs that go to the same tensors on each call."""

    values: dict[str, _graph.Tensor]

    def prepare(self, call: _runtime.Call) -> None: ...

    def abandon(self) -> None:
        """The replay has failed."""


class LiveValueRejected(Exception):
    """Calls for another trace, with plain values."""


def draw_seed() -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


@dataclass
class Export:
    """What the entry points of an exported program share. Its tensors are all row-major."""

    program: _graph.Program = field(default_factory=lambda: _graph.Program(torch.initial_seed()))
    held: dict[int, Held] = field(default_factory=dict)
    # The values that the artifact is to bring along, by the ids of their tensors.
    initial_values: dict[int, bytes] = field(default_factory=dict)


class Recording:
    """Call `arguments`, `run`, `keep_effects` and `finish`, in that order and within `with`."""

    def __init__(
        self,
        plan: Plan,
        *,
        model: nn.Module | None = None,
        precision: str = "",
        export: Export | None = None,
        closure_names: ClosureNames | None = None,
    ) -> None:
        """A program for export has real initial values.

        Others hold no value that a call supplies, so that the cache serves them whatever those are.
        """
        self.program = export.program if export else _graph.Program(seed=0)
        self.precision, self.for_export = precision, export is not None
        # If `finish` leaves the two different, this recording is wrong and must be made again.
        self.plan = self.better_plan = plan
        self.device = torch.device("cpu")
        self.held: dict[int, Held] = export.held if export else {}
        self.assigned: dict[int, Held] = {}
        # For a held tensor that each call replaces, the name of the output that does so.
        self.successors: dict[int, str] = {}
        self.outputs: dict[str, _graph.Tensor] = {}
        self.kept: KeptOutputs | None = None
        self.guards: list[Guard] = []
        # Each runs before a replay, on the values of the tape, and may refuse it.
        self.checks: list[Callable[[list[Any]], None]] = []
        self.effects: list[Effect] = []
        self.result: Any = None
        self.update: Update | None = None
        self.next_seed: Callable[[], int] = draw_seed
        # Gives the device that the step runs on, for the one of a process alone.
        self.join: Callable[[_runtime.Device], _runtime.Device] = lambda device: device
        # The leaves whose `.grad` the loss's backward pass would set.
        self.reached: list[torch.Tensor] = []

        self._model, self._initial_values = model, export.initial_values if export else {}
        self._names = {id(x): name for name, x in model_state(model)} if model is not None else {}
        self._taken = {*self._names.values(), *(held.name for held in self.held.values())}
        self._closure_names = closure_names or ClosureNames()
        self._ledger = Ledger()
        self._observer: Observer | None = None
        self._changes: list[Change] = []
        self._shown: list[Deferred] = []
        self._behind_loss: set[int] = set()

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: Any) -> None:
        """Lets go of all that only tracing needs, whose cycles would keep the model alive."""
        if "_trace" in vars(self):
            self._trace.close()
        if "_arguments" in vars(self):
            self.tape.close()
        for name in ("_trace", "_arguments", "_ledger", "_observer", "_changes", "_shown"):
            vars(self).pop(name, None)
        self.reached = []

    def name_tensor(self, tensor: torch.Tensor, name: str) -> str:
        """Gives its name, which is this one unless the model has it."""
        return self._names.setdefault(id(tensor), name)

    def arguments(
        self, batch: Sequence[Any], names: Sequence[str], differentiable: bool = False
    ) -> list[Any]:
        """The batch with a stand-in for each input."""
        self._arguments = Arguments(self.program, batch, self.plan, self.precision, self.for_export)
        self.tape, self.pattern = self._arguments.tape, self._arguments.pattern
        self.input_names = self._arguments.names
        for tensor in (*self._arguments.leaves, *(self._model.parameters() if self._model else ())):
            if isinstance(tensor, torch.Tensor):
                self._note_device(tensor)
        return self._arguments.stand_ins(names, differentiable)

    def input_value(self, stand_in: torch.Tensor) -> _graph.Tensor:
        return self._arguments.inputs[id(stand_in)].value

    def position_of(self, tensor: torch.Tensor) -> int | None:
        """Among the batch's leaves, if it is a stand-in."""
        return self._arguments.positions.get(id(tensor))

    def run(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        watch: bool = True,
        loss_in: Callable[[Any], torch.Tensor] | None = None,
    ) -> Any:
        """Traces the function. Its tensors are for `value_of` and `expose`."""
        self._trace = trace = Trace(self.program, self._capture)
        with ONE_AT_A_TIME, contextlib.ExitStack() as stack:
            if watch:
                self.guards += global_guards()
                self._observer = Observer(self._ledger, trace, self._arguments)
                stack.enter_context(self._undoing(function, arguments))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(trace)
            stack.enter_context(working_precision(self.precision))
            arguments = tuple(self._arguments.share_memory(arguments, trace))
            with self._observer.following() if self._observer else contextlib.nullcontext():
                result = self._call(function, arguments)
                # This runs the backward of any custom function that is still to be traced.
                for tensor in tensors_in(result):
                    trace.value_of(tensor)
                if loss_in is not None and not trace.problems:
                    self.reached = trace.leaves_behind(loss := loss_in(result))
                    self._behind_loss = trace.values.differentiably_behind(loss)
            self._arguments.write_back(trace)
        if self._observer and self._observer.has_rejected_live:
            raise LiveValueRejected
        return result

    def value_of(self, tensor: torch.Tensor) -> _graph.Tensor:
        return self._trace.value_of(tensor)

    def output(self, name: str, value: _graph.Tensor) -> Output:
        self.outputs[self.unused_output_name(name)] = value
        return Output(len(self.outputs) - 1)

    def unused_output_name(self, name: str) -> str:
        while not name or name in self.outputs or (self.kept and name in self.kept.values):
            name += "_"
        return name

    def expose(self, tree: Any, name_of: Callable[[torch.Tensor, Path], str]) -> Any:
        """A template of `tree`, with an Output for each tensor that `name_of` names."""

        def for_tensor(tensor: torch.Tensor, path: Path) -> Output:
            return self.output(name_of(tensor, path), self.value_of(tensor))

        def for_outer(value: Any) -> Node | None:
            self._arguments.note_use(value)
            return (
                Same(value) if self._ledger.is_outer(value) and type(value) is not tuple else None
            )

        return Templates(for_tensor, for_outer, {}).of(tree, is_shared=False)

    def mutated_inputs(self) -> dict[int, Output]:
        """The final values of the batch's leaves that the function changed in place."""
        finals = {}
        for tensor, value in self._trace.mutated():
            if (position := self.position_of(tensor)) is not None:
                finals[position] = self.output(f"{self.input_names[position]}.final", value)
        return finals

    def keep_effects(self) -> None:
        """Makes each call change tensors and Python's objects as the function did."""
        for tensor, value in self._trace.mutated():
            if held := self.held.get(id(tensor)):
                self._assign(held, value)
        if finals := self.mutated_inputs():

            def write_back(replay: Replay) -> None:
                for position, final in finals.items():
                    replay.values[position].detach().copy_(replay.outputs[final.position])

            self.effects.append(write_back)
        self._refuse_overlaps(list(finals))

        carrying = Carrying(self._ledger, self._changes)
        self.guards += carrying.guards
        self._refuse_kept_history(carrying)
        if self.for_export:
            refuse_to_export(carrying.unsteady, self._trace)
            for each in carrying.tensors.values():
                if id(each.old) in self.held or id(each.old) in self._names:
                    self._assign(self._hold(each.old), self.value_of(each.new))
            return
        if self.plan.plain is not None:
            fresh = tuple(change.place for change in carrying.unsteady if is_counter(change))
            self.better_plan = dataclasses.replace(self.plan, counters=self.plan.counters + fresh)

        keeping = Keeping(self._trace, self._arguments, self._ledger, carrying.fetches, self.output)
        for change in self._changes:
            keeping.assign(change)
        for tensor in self._trace.flipped:
            keeping.flip_requires_grad(tensor)
        keeping.change_batch()
        for call in self._shown:
            keeping.show(call)
        self._refuse_kept_gradients(keeping)
        if effect := keeping.effect():
            self.effects.append(effect)
        for key, each in carrying.tensors.items():
            if key in self.held:
                self.held[key].fetch = each.fetch
                if output := keeping.outputs.get(id(each.new)):
                    self.successors[key] = list(self.outputs)[output.position]

    def finish(self, result: Any, entry: str = "step") -> None:
        """Ends the entry point. `result` is the template of what a call returns."""
        self.result = result
        self.program.add_entry(entry, self.outputs | (self.kept.values if self.kept else {}))
        plan = self._arguments.settle(self._trace, is_watched=self._observer is not None)
        self.better_plan = dataclasses.replace(plan, counters=self.better_plan.counters)
        if self.for_export:
            return
        self.guards += self._ledger.guards()
        for held in self.held.values():
            if held.fetch is None:
                label = f"{held.name}.requires_grad"
                self.guards.append(guard(GuardKind.ATTRIBUTE, held.tensor, "requires_grad", label))
                if self._trace.values.sees_strides and not held.tensor.is_contiguous():
                    label = f"{held.name}.stride()"
                    self.guards.append(guard(GuardKind.RESULT, held.tensor.stride, None, label))
        for key, tensor in self._trace.inspected.items() if self._observer else ():
            if key not in self.held and not isinstance(tensor, StandIn):
                self.guards += metadata_guards(tensor, self._names.get(key, "tensor"))

    def forget_reads_of(self, subject: Any, attribute: str) -> None:
        """For an attribute that is the step's own to set."""
        self._ledger.forget_attribute(subject, attribute)

    def values_for(self, leaves: list[Any]) -> list[Any] | str:
        """The tape's values for a call, or else the first assumption that no longer holds."""
        if (broken := _runtime.Guards(self.guards).first_broken()) is not None:
            return f"'{self.guards[broken].label}' changed"
        for held in self.held.values():
            if held.description() != held.traced_as:
                return f"the dtype, shape, device or strides of '{held.name}' changed"
        return (self.update and self.update.change()) or self.tape.run(leaves)

    def _call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        try:
            return invoke(function, arguments, {})
        except RuntimeError as error:
            # Stand-ins are leaves, to which autograd allows no write.
            if "leaf Variable" in str(error) and self._arguments.requires_grad():
                frame = traceback.extract_tb(error.__traceback__)[-1]
                what = (
                    "writes to a parameter, or to an argument that requires grad: write to a clone"
                )
                raise refusal(what, (frame.filename, frame.lineno or 0)) from None
            raise

    @contextlib.contextmanager
    def _undoing(self, function: Any, arguments: Sequence[Any]) -> Iterator[None]:
        """Whatever the code writes to outer objects is taken back at the end."""
        ledger = self._ledger
        for name, module in self._model.named_modules(prefix="model") if self._model else ():
            ledger.mark(module, name)
        ledger.mark(function, "self")
        for argument in arguments:
            if isinstance(argument, nn.Module):
                ledger.mark(argument, "model")
        counters = [(place, place.get()) for place in self.plan.counters]
        for place, _ in counters:
            place.put(self._live_counter(place))
        try:
            yield
        finally:
            self._changes = ledger.undo()
            for place, number in counters:
                place.put(number)
                ledger.forget(place)
            for change in self._changes:
                change.was_read &= not any(change.place.is_at(place) for place, _ in counters)
            self._shown = self._observer.calls.deferred if self._observer else []

    def _live_counter(self, place: Place) -> Any:
        position = self.tape.step(place.get, [])
        self.tape.require_result(type, [position], f"the type of '{place.label}' changed")
        return self._arguments.live(position, place.label)

    def _refuse_overlaps(self, written: list[int]) -> None:
        """An input is a value of its own, so no write may pass between it and a held tensor."""
        assigned = [held.tensor for held in self.assigned.values()]
        read = self._arguments.positions_read(self._trace)
        others = [held.tensor for held in self.held.values()] if written else []
        if not (written or assigned):
            return

        def check(values: list[Any]) -> None:
            if _sharing.overlaps([values[i] for i in written], others) or _sharing.overlaps(
                [values[i] for i in read], assigned
            ):
                raise refusal(
                    "a tensor in the batch shares memory with one that the function reads or "
                    "writes by itself, and one of the two is written: pass a clone"
                )

        self.checks.append(check)

    def _refuse_kept_history(self, carrying: Carrying) -> None:
        """In eager, the next call's gradient would go on into this call."""
        values = self._trace.values
        for key in self._behind_loss & self.held.keys():
            carried = carrying.tensors.get(key)
            if key in values.with_history or (carried and carried.new.requires_grad):
                line = (
                    carried.line if carried else values.alias_of(self.held[key].tensor).memory.line
                )
                raise refusal(
                    f"'{self.held[key].name}' keeps its history for the next call, which uses it: "
                    "detach the value that it is given",
                    line,
                )

    def _refuse_kept_gradients(self, keeping: Keeping) -> None:
        reached = set(map(id, self.reached))
        for key, (tensor, name, _) in keeping.tensors.items():
            if key in reached or tensor.retains_grad:
                raise refusal(
                    f"'{name}' is kept, but would get no `.grad`: keep it detached, and take its "
                    "gradient with torch.autograd.grad",
                    keeping.lines[key],
                )

    def _assign(self, held: Held, value: _graph.Tensor) -> None:
        held.variable.assign(held.layout.stored(value))
        self.assigned[id(held.tensor)] = held

    def _capture(self, tensor: torch.Tensor) -> _graph.Tensor:
        if isinstance(tensor, StandIn):
            if id(tensor) not in self._arguments.inputs:
                raise TraceError(ESCAPED)
            return self.input_value(tensor)
        is_known = id(tensor) in self._names or self._ledger.is_outer(tensor)
        if self._observer and not (is_known or self._observer.pytorch.is_in_script):
            self._trace.problems.add(
                "uses a tensor that came by a way that is not followed, and may be another on the "
                "next call: keep it in a variable or a buffer"
            )
        held = self._hold(tensor)
        return held.layout.logical(held.variable.value)

    def _hold(self, tensor: torch.Tensor) -> Held:
        if id(tensor) not in self.held:
            name = self._names.get(id(tensor))
            name = name or self._closure_names.name(tensor, self._ledger, self._taken)
            self._taken.add(name)
            dtype = graph_dtype(tensor, name)
            layout = Layout() if self.for_export else Layout.of(tensor)
            declare = self.program.parameter if tensor.requires_grad else self.program.buffer
            initial = self._initial_values.get(id(tensor))
            if (
                self.for_export
                and self._observer
                and id(tensor) in self._observer.pytorch.constants
            ):
                initial = bytes_of(tensor)
            variable = declare(name, dtype, layout.stored_shape(tensor), initial)
            self.held[id(tensor)] = Held(name, tensor, layout, variable)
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
