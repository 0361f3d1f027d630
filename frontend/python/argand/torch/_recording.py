"""One trace of the user's function: its program, and how that connects to PyTorch's objects."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import nn

from argand import _graph, _runtime
from argand.torch._guards import Guard, global_guards, metadata_guards
from argand.torch._held import Export, HeldTensors
from argand.torch._layout import Layout
from argand.torch._names import ClosureNames
from argand.torch._precision import working_precision
from argand.torch.arguments.stand_ins import Arguments, Plan
from argand.torch.effects import refusals
from argand.torch.effects.carrying import Carrying, is_counter
from argand.torch.effects.keeping import Effect, Keeping
from argand.torch.effects.templates import Node, Output, Path, Replay, Same, Templates
from argand.torch.tracing import Trace, TraceError
from argand.torch.tracing.problems import line_of, refusal
from argand.torch.tracing.tensors import ESCAPED, StandIn, tensors_in
from argand.torch.tracing.trace import ONE_AT_A_TIME
from argand.torch.watching.calls import Deferred
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.observer import Observer
from argand.torch.watching.places import Change, Place
from argand.torch.watching.pytorch_calls import invoke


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


class LiveValueRejected(Exception):
    """Calls for another trace, with plain values."""


def draw_seed() -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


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
        self.held = HeldTensors(self.program, model, export, closure_names or ClosureNames())
        # For a held tensor that each call replaces, the name of the output that does so.
        self.successors: dict[int, str] = {}
        self.outputs: dict[str, _graph.Tensor] = {}
        # May bind state that the connection leaves out.
        self.before_replay: Callable[[_runtime.State], None] | None = None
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

        self._model = model
        self._observer: Observer | None = None
        self._changes: list[Change] = []
        self._shown: list[Deferred] = []
        self._behind_loss: set[int] = set()
        self._results: dict[int, _graph.Tensor] = {}

    @property
    def device(self) -> torch.device:
        return self.held.device

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: Any) -> None:
        """Lets go of all that only tracing needs, whose cycles would keep the model alive."""
        if "_trace" in vars(self):
            self._trace.close()
        if "_arguments" in vars(self):
            self.tape.close()
        for name in (
            "_trace",
            "_arguments",
            "_ledger",
            "_observer",
            "_changes",
            "_shown",
            "_results",
        ):
            vars(self).pop(name, None)
        self.reached = []

    def arguments(
        self, batch: Sequence[Any], names: Sequence[str], differentiable: bool = False
    ) -> list[Any]:
        """The batch with a stand-in for each input."""
        self._arguments = Arguments(self.program, batch, self.plan, self.precision, self.for_export)
        self.tape, self.pattern = self._arguments.tape, self._arguments.pattern
        self.input_names = self._arguments.names
        for tensor in (*self._arguments.leaves, *(self._model.parameters() if self._model else ())):
            if isinstance(tensor, torch.Tensor):
                self.held.note_device(tensor)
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
        self._ledger = Ledger(trace.is_in_checkpoint)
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
                self._results = {id(x): trace.value_of(x) for x in tensors_in(result)}
                if loss_in is not None and not trace.problems:
                    self.reached = trace.leaves_behind(loss := loss_in(result))
                    self._behind_loss = trace.values.differentiably_behind(loss)
            self._arguments.write_back(trace)
        if self._observer and self._observer.has_rejected_live:
            raise LiveValueRejected
        return result

    def value_of(self, tensor: torch.Tensor) -> _graph.Tensor:
        # Entering the trace again costs time for each tensor that it has met.
        known = self._results.get(id(tensor))
        return self._trace.value_of(tensor) if known is None else known

    def output(self, name: str, value: _graph.Tensor) -> Output:
        while not name or name in self.outputs:
            name += "_"
        self.outputs[name] = value
        return Output(len(self.outputs) - 1)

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

    def keep_effects(self) -> None:
        """Makes each call change tensors and Python's objects as the function did."""
        self._keep_writes()
        carrying = Carrying(self._ledger, self._changes)
        self.guards += carrying.guards
        refusals.refuse_kept_history(self.held, self._behind_loss, carrying, self._trace)
        refusals.refuse_recomputed(self._changes, self._ledger, self.held)
        if self.for_export:
            refusals.refuse_to_export(carrying.unsteady, self._trace)
            for each in carrying.tensors.values():
                if id(each.old) in self.held or id(each.old) in self.held.names:
                    self.held.assign(
                        self.held.hold(each.old, self._ledger), self.value_of(each.new)
                    )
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
        refusals.refuse_kept_gradients(keeping, self.reached)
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
        self.program.add_entry(entry, self.outputs)
        plan = self._arguments.settle(self._trace, is_watched=self._observer is not None)
        self.better_plan = dataclasses.replace(plan, counters=self.better_plan.counters)
        if self.for_export:
            return
        self.guards += self._ledger.guards()
        self.guards += self.held.guards(self._trace.values.sees_strides)
        for key, tensor in self._trace.inspected.items() if self._observer else ():
            if key not in self.held and not isinstance(tensor, StandIn):
                self.guards += metadata_guards(tensor, self.held.names.get(key, "tensor"))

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

    def _keep_writes(self) -> None:
        finals = {}
        for tensor, value in self._trace.mutated():
            if held := self.held.get(id(tensor)):
                self.held.assign(held, value)
            elif (position := self.position_of(tensor)) is not None:
                finals[position] = self.output(f"{self.input_names[position]}.final", value)

        def write_back(replay: Replay) -> None:
            for position, final in finals.items():
                replay.values[position].detach().copy_(replay.outputs[final.position])

        if finals:
            self.effects.append(write_back)
        if finals or self.held.assigned:
            read = self._arguments.positions_read(self._trace)
            self.checks.append(refusals.OverlapCheck(self.held, read, list(finals)))

    def _call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        try:
            return invoke(function, arguments, {})
        except RuntimeError as error:
            line = line_of(error)
            if not isinstance(error, TraceError) and (
                self.plan.groups or self._arguments.has_written_shared_memory(self._trace)
            ):
                what = "writes to arguments that share memory, in a way that is not followed"
                raise refusal(f"{what}: pass a clone", line) from error
            # Stand-ins are leaves, to which autograd allows no write.
            if "leaf Variable" in str(error) and self._arguments.requires_grad():
                what = (
                    "writes to a parameter, or to an argument that requires grad: write to a clone"
                )
                raise refusal(what, line) from None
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

    def _capture(self, tensor: torch.Tensor) -> _graph.Tensor:
        if isinstance(tensor, StandIn):
            if id(tensor) not in self._arguments.inputs:
                raise TraceError(ESCAPED)
            return self.input_value(tensor)
        is_known = id(tensor) in self.held.names or self._ledger.is_outer(tensor)
        if self._observer and not (is_known or self._observer.pytorch.is_in_script):
            self._trace.problems.add(
                "uses a tensor that came by a way that is not followed, and may be another on the "
                "next call: keep it in a variable or a buffer"
            )
        is_constant = self._observer is not None and id(tensor) in self._observer.pytorch.constants
        held = self.held.hold(tensor, self._ledger, is_constant)
        return held.layout.logical(held.variable.value)
