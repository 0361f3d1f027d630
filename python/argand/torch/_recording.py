"""One trace of the user's function: its program, and how that connects to PyTorch's objects."""

import contextlib
import dataclasses
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import nn

from argand import _graph, _runtime
from argand._runtime import GuardKind
from argand.torch import _live
from argand.torch._guards import Guard, global_guards, guard, metadata_guards
from argand.torch._held import Export, HeldTensors
from argand.torch._layout import Layout
from argand.torch._names import ClosureNames
from argand.torch._plan import Differentiation, Plan
from argand.torch._precision import working_precision
from argand.torch._pytorch_errors import refusal_for
from argand.torch.arguments import relations, variables
from argand.torch.arguments.stand_ins import Arguments
from argand.torch.arguments.variables import Variables
from argand.torch.effects import refusals
from argand.torch.effects.keeping import Effect
from argand.torch.effects.templates import Node, Output, Path, Same, Templates
from argand.torch.tracing import Trace, TraceError
from argand.torch.tracing.backward import Backward
from argand.torch.tracing.guesses import Guess
from argand.torch.tracing.kernels.calling import draws
from argand.torch.tracing.problems import Problems, Retrace
from argand.torch.tracing.shadows import Shadows
from argand.torch.tracing.tensors import ESCAPED, StandIn, tensors_in
from argand.torch.tracing.threads import suspended
from argand.torch.tracing.trace import ONE_AT_A_TIME
from argand.torch.tracing.virtual.sparse import placement_of
from argand.torch.watching.invoking import invoke
from argand.torch.watching.ledger import Ledger
from argand.torch.watching.observer import Observer
from argand.torch.watching.outputs import Deferred
from argand.torch.watching.places import Change, Place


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


_MOST_COPIED_BACK = 1 << 14
_FOR_TRACING = (
    *("trace", "stand_ins", "ledger", "taken", "changes", "deferred", "backward_observers"),
    *("_observer", "_results", "returned"),
)
# Takes back what was prepared for a replay that then fails.
Undo = Callable[[], None] | None


class LiveValueRejected(Exception):
    """Calls for another trace, with plain values."""


class NeedsElements(Retrace):
    """The code takes the end of a log apart, and so needs a live value for each number."""


def draw_seed() -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


@contextlib.contextmanager
def _keeping_grad_mode(problems: Problems) -> Iterator[None]:
    with torch.set_grad_enabled(before := torch.is_grad_enabled()):
        yield
        if torch.is_grad_enabled() != before:
            problems.add("leaves PyTorch's grad mode changed: set it in a `with` block")


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """A trace keeps nearly all that it makes, so the collector would search it again and again."""
    with contextlib.ExitStack() as undo:
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        yield


class Recording:
    """Call `arguments`, `run`, `repeat_effects` and `finish`, in that order and within `with`."""

    def __init__(
        self,
        plan: Plan,
        *,
        model: nn.Module | None = None,
        precision: str = "",
        export: Export | None = None,
        closure_names: ClosureNames | None = None,
        is_whole_step: bool = False,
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
        self.before_replay: Callable[[_runtime.State, Any], Undo] | None = None
        self.guards: list[Guard] = []
        # Each runs before a replay, on the values of the tape, and may refuse it.
        self.checks: list[Callable[[list[Any]], None]] = []
        # Whether the caller can run the plain function, which may catch the error.
        self.leaves_faults_to_python = False
        self.check_batch: Callable[[Sequence[Any]], None] | None = None
        self.effects: list[Effect] = []
        self.result: Any = None
        self.update: Update | None = None
        self.next_seed: Callable[[], int] = draw_seed
        # Gives the device that the step runs on, for the one of a process alone.
        self.join: Callable[[_runtime.Device], _runtime.Device] = lambda device: device
        # The leaves whose `.grad` the loss's backward pass would set.
        self.reached: list[torch.Tensor] = []

        self.guesses: list[Guess] = []
        # The position of the output that has what the guesses stand for.
        self.guessed: int | None = None
        # For each tensor that the tape reads: its position there, its output and its device.
        self.reads: list[tuple[int, int, torch.device]] = []
        # What the trace took as fixed and could have taken for a variable, and those that it did.
        self.fixed: list[tuple[Place, Any]] = []
        self.variables: tuple[Place, ...] = ()
        # The modules and optimizers that the code has used, each with its label.
        self.owners: list[tuple[str, Any]] = []
        # Each is told of the leaves before a backward pass, and may give what to call after it.
        self.backward_observers: list[Callable[[list[torch.Tensor]], Any]] = []
        self.name_for_number: Callable[[Place], str] = lambda place: f"closure.{place.label}"

        self._model, self._is_whole_step, self._trains_model = model, is_whole_step, False
        self.ledger = Ledger(lambda: self.trace.is_in_checkpoint())
        self._observer: Observer | None = None
        self.changes: list[Change] = []
        self.deferred: list[Deferred] = []
        self.behind_loss: set[int] = set()
        # Has the function's result once there is one, even if `run` then raises.
        self.returned: tuple[Any, ...] = ()
        self._results: dict[int, _graph.Tensor] = {}

    @property
    def device(self) -> torch.device:
        return self.held.device

    @property
    def backward(self) -> Backward:
        assert self.trace.backward is not None
        return self.trace.backward

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: Any) -> None:
        """Lets go of all that only tracing needs, whose cycles would keep the model alive."""
        if "trace" in vars(self):
            self.trace.close()
        if "stand_ins" in vars(self):
            self.tape.close()
            del self.stand_ins.numbers  # It calls back into the stand-ins.
        for name in _FOR_TRACING:
            vars(self).pop(name, None)
        self.reached = []

    def arguments(
        self, batch: Sequence[Any], names: Sequence[str], differentiable: bool = False
    ) -> list[Any]:
        """The batch with a stand-in for each input."""
        mark = self.ledger.mark if self._is_whole_step else None
        self.stand_ins = Arguments(
            self.program, batch, self.plan, self.precision, self.for_export, mark
        )
        self._kept = self.stand_ins.kept
        self.tape, self.pattern = self.stand_ins.tape, self.stand_ins.pattern
        self.tape.has_series = self.plan.has_series
        self.input_names = self.stand_ins.names
        for tensor in (*self.stand_ins.leaves, *(self._model.parameters() if self._model else ())):
            if isinstance(tensor, torch.Tensor):
                self.held.note_device(tensor)
        return self.stand_ins.stand_ins(names, differentiable)

    def input_value(self, stand_in: torch.Tensor) -> _graph.Tensor:
        return self.stand_ins.inputs[id(stand_in)].value

    def position_of(self, tensor: torch.Tensor) -> int | None:
        """Among the batch's leaves, if it is a stand-in."""
        return self.stand_ins.positions.get(id(tensor))

    def name_of(self, tensor: torch.Tensor) -> str:
        if (position := self.position_of(tensor)) is not None:
            return self.input_names[position]
        if self.ledger.is_outer(tensor) and id(tensor) not in self.held.names:
            return self.ledger.label_of(tensor)
        return self.held.names.get(id(tensor), "")

    def run(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        watch: bool = True,
        loss_in: Callable[[Any], torch.Tensor] | None = None,
    ) -> Any:
        """Traces the function. Its tensors are for `value_of` and `expose`."""
        self._trains_model = self._model is not None and loss_in is not None
        self.trace = self.stand_ins.numbers.trace = trace = self._new_trace(watch)
        with ONE_AT_A_TIME, _without_collections(), contextlib.ExitStack() as stack:
            stack.enter_context(self._retracing_for_elements())
            if watch:
                self.guards += global_guards(with_grad_mode=self._is_whole_step)
                self._observer = Observer(self.ledger, trace, self.stand_ins, self.for_export)
                self._observer.is_plain = self.plan.plain is None
                stack.enter_context(self._undoing(function, arguments))
            if not self._is_whole_step:
                stack.enter_context(torch.enable_grad())
            stack.enter_context(trace)
            stack.enter_context(working_precision(self.precision))
            arguments = tuple(self.stand_ins.share_memory(arguments, trace))
            with self._observer.following() if self._observer else contextlib.nullcontext():
                with _keeping_grad_mode(trace.problems):
                    result = self._call(function, arguments)
                self.returned = (result,)
                # This runs the backward of any custom function that is still to be traced.
                self._results = {id(x): trace.value_of(x) for x in tensors_in(result)}
                if loss_in is not None:
                    with trace.problems.noted():
                        self.reached = trace.leaves_behind(loss := loss_in(result))
                        self.behind_loss = trace.values.differentiably_behind(loss)
            with trace.problems.noted():
                self.stand_ins.write_back(trace)
            if self.tape.has_stale_pins():
                trace.problems.add(_live.STALE_ARRAY)
            if self._observer:
                refusals.refuse_arrays_over_written(self._observer.arrays_read, trace)
        if self._observer and self._observer.has_rejected_live:
            raise LiveValueRejected
        return result

    def value_of(self, tensor: torch.Tensor) -> _graph.Tensor:
        # Entering the trace again costs time for each tensor that it has met.
        known = self._results.get(id(tensor))
        return self.trace.value_of(tensor) if known is None else known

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
            self.stand_ins.note_use(value)
            return Same(value) if self.ledger.is_outer(value) and type(value) is not tuple else None

        return Templates(for_tensor, for_outer, {}).of(tree, is_shared=False)

    def finish(self, result: Any, entry: str = "step") -> None:
        """Ends the entry point. `result` is the template of what a call returns."""
        self.result, trace = result, self.trace
        for position, tensor in self.tape.keep_late().items():
            name = "loss" if self.for_export and not self.outputs else "value"
            output = self.output(name, self.value_of(tensor))
            self.reads.append((position, output.position, tensor.device))
        self.guesses = list(trace.guesses.made.values())
        if (guessed := trace.guesses.check()) is not None and not self.for_export:
            self.guessed = self.output("guessed", guessed).position
        if self._is_whole_step and not (self.outputs or self.held.assigned):
            # A program must do something, even if all the work is Python's.
            self.output("nothing", self.program.full(_graph.DType.bool, [], 0))
        self.program.add_entry(entry, self.outputs)
        self.stand_ins.refuse_changes(trace)
        trace.problems.raise_if_any()
        self._check_relations()
        plan = self.stand_ins.settle(trace, is_watched=self._observer is not None)
        self.improve(plain=plan.plain, groups=plan.groups)
        if self.plan.differentiation is Differentiation.PROBING:
            self.improve(differentiation=Differentiation.PROBED, answers=dict(self.guesses))
        if self._is_whole_step:
            self.owners = self.ledger.outer_objects((nn.Module, torch.optim.Optimizer))
        if self.for_export:
            return
        self.guards += self.ledger.guards()
        for op in trace.called:
            self.guards.append(guard(GuardKind.RESULT, functools.partial(draws, op), label=str(op)))
        self.guards += self.held.guards(trace.values.sees_strides or trace.values.writes_by_strides)
        grads = trace.backward.grads.by_old if trace.backward else {}
        for key, tensor in trace.inspected.items() if self._observer else ():
            if key not in self.held and key not in grads and not isinstance(tensor, StandIn):
                self.guards += metadata_guards(tensor, self.held.names.get(key, "tensor"))
        self._note_fixed()

    def values_for(self, leaves: list[Any]) -> list[Any] | str:
        """The tape's values for a call, or else the first assumption that no longer holds."""
        if (broken := _runtime.Guards(self.guards).first_broken()) is not None:
            *_, label, line = self.guards[broken]
            return f"'{label}' changed" + (f", and is read at {line[0]}:{line[1]}" if line else "")
        for held in self.held.values():
            if held.description() != held.traced_as:
                return f"the dtype, shape, device or strides of '{held.name}' changed"
        return (self.update and self.update.change()) or self.tape.run(leaves)

    def _new_trace(self, watch: bool) -> Trace:
        trace = Trace(self.program, self._capture, self._is_whole_step)
        trace.values.name_of, trace.guesses.answers = self.name_of, self.plan.answers
        trace.control.unrolls = self.plan.unrolls
        if watch:
            trace.guesses.shadows = Shadows(self.stand_ins.example_of)
        if trace.backward is not None:
            engines = Differentiation.PROBING, Differentiation.ENGINE
            trace.backward.needs_engine = self.plan.differentiation in engines
            trace.backward.serves_all_leaves = self.plan.serves_all_leaves
            trace.backward.observers += self.backward_observers
        return trace

    def improve(self, **changes: Any) -> None:
        self.better_plan = dataclasses.replace(self.better_plan, **changes)

    def _check_relations(self) -> None:
        def outer(tensor: torch.Tensor) -> relations.Outer:
            position = self.position_of(tensor)
            held = tensor if position is None else None
            return relations.Outer(self.name_of(tensor) or "a tensor", position, held)

        pairs = []
        for variable, other, line in self.trace.variable_pairs.values():
            self.stand_ins.take_as_one_if_same(variable, other)
            if variable is not other:
                pairs.append(relations.Pair(outer(variable), outer(other), line))
        if pairs:
            self.checks.append(relations.RelationCheck(pairs).check)

    def _note_fixed(self) -> None:
        """A variable's tensor is an input, which is copied back if it is written. So those that
        are trained, or large and written, do not count."""
        trained = {*map(id, self.reached), *self.trace.values.rebound}
        trained.update(self.backward.grads if self._is_whole_step else ())
        for place in self.ledger.places_read():
            if variables.form_of(value := place.get()) is not None:
                ids = set(map(id, tensors_in(value)))
                is_small = torch.is_tensor(value) and value.numel() <= _MOST_COPIED_BACK
                if ids.isdisjoint(trained) and (is_small or ids.isdisjoint(self.held.assigned)):
                    self.fixed.append((place, value))

    def _call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        try:
            return invoke(function, arguments, {})
        except RuntimeError as error:
            is_shared = bool(self.plan.groups) or self.stand_ins.has_written_shared_memory(
                self.trace
            )
            if refused := refusal_for(error, self.stand_ins, is_shared):
                raise refused from error
            raise

    @contextlib.contextmanager
    def _retracing_for_elements(self) -> Iterator[None]:
        """The code then went on with samples, so nothing counts that it has done or raised."""
        try:
            yield
        except Exception:
            if not self.tape.needs_elements:
                raise
        if self.tape.needs_elements:
            raise NeedsElements

    @contextlib.contextmanager
    def _undoing(self, function: Any, arguments: Sequence[Any]) -> Iterator[None]:
        """Whatever the code writes to outer objects is taken back at the end."""
        ledger = self.ledger
        for name, module in self._model.named_modules(prefix="model") if self._model else ():
            ledger.mark(module, name)
        ledger.mark(function, "self")
        for argument in arguments:
            if isinstance(argument, nn.Module):
                ledger.mark(argument, "model")
        self.taken = taken = Variables(self.plan.variables, self.stand_ins, ledger)
        try:
            taken.put_stand_ins(self.for_export)
            self.held.add_names({id(x): self.name_for_number(place) for place, x in taken.state})
            yield
        finally:
            self.changes = ledger.undo()
            taken.put_back(self.changes)
            self.variables = taken.used
            self.deferred = self._observer.deferred if self._observer else []
        if taken.has_met_an_original():
            raise LiveValueRejected

    def _name_if_sparse_part(self, tensor: torch.Tensor) -> str:
        """The step shares the memory of a sparse tensor's indices and values, while it has them."""
        for number, (whole, parts) in enumerate(self.trace.sparse.values()):
            name = next((key.lstrip("_") for key, part in parts.items() if part is tensor), None)
            if name and (label := self.name_of(whole)):
                placement = functools.partial(placement_of, whole)
                with suspended():
                    self.guards.append(guard(GuardKind.RESULT, placement, label=label))
                return f"{self.held.names.get(id(whole), f'sparse{number}')}.{name}"
        return ""

    def _capture(self, tensor: torch.Tensor) -> _graph.Tensor:
        if isinstance(tensor, StandIn):
            if id(tensor) not in self.stand_ins.inputs:
                raise TraceError(ESCAPED)
            return self.input_value(tensor)
        if self._is_whole_step and (owners := self.backward.grads.by_old.get(id(tensor))):
            leaf = self.held.hold(owners[0].leaf, self.ledger)
            self.held.add_names({id(tensor): f"{leaf.name}.grad"})
        if sparse_name := self._name_if_sparse_part(tensor):
            self.held.add_names({id(tensor): sparse_name})
        is_known = id(tensor) in self.held.names or self.ledger.is_outer(tensor)
        if self._observer and not (is_known or self._observer.pytorch.scripts.is_running):
            self.trace.problems.add(
                "uses a tensor that came by a way that is not followed, and may be another on the "
                "next call: keep it in a variable or a buffer"
            )
        is_constant = self._observer is not None and self._observer.is_constant(tensor)
        held = self.held.hold(tensor, self.ledger, is_constant or bool(sparse_name))
        if self._trains_model and tensor.grad_fn is not None:
            self.trace.problems.add(
                f"the loss reads '{held.name}', which was computed outside it and requires grad; "
                "detach it, pass it in the batch, or compute it inside the loss function"
            )
        return held.layout.logical(held.variable.value)
