"""Records zero_grad, the loss, backward and the optimizer's step as one program."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from argand import _graph
from argand._runtime import GuardKind
from argand.torch import _batch, _written_steps
from argand.torch._gradients import expose_result, loss_in
from argand.torch._grads import GradBuffers, KeptGrads, replace_grads, send_back
from argand.torch._guards import guard
from argand.torch._held import Export, Held
from argand.torch._names import ClosureNames, StateNames
from argand.torch._optimizer_state import OptimizerState, OptimizerUpdate, step_hooks
from argand.torch._optimizers import rule_for
from argand.torch._plan import Plan
from argand.torch._precision import working_dtype
from argand.torch._ranks import ranks_of
from argand.torch._recording import Recording
from argand.torch._repeating import repeat_effects, run_followed
from argand.torch._whole_step import WholeStep
from argand.torch.tracing.backward import TENSOR_HOOKS, check_for_anomaly
from argand.torch.tracing.node_hooks import AccumulatorCheck

Gradients = Sequence[_graph.ParameterGradient]


@dataclass(frozen=True)
class Options:
    precision: str
    clip_grad_norm: float | None
    accumulate: int


class Training:
    """What all of a step's variants are recorded from."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer | None,
        loss_fn: Callable[..., Any],
        options: Options,
    ) -> None:
        self.loss_fn, self.options, self._optimizer = loss_fn, options, optimizer
        self.closure_names, self._buffers = ClosureNames(), GradBuffers()
        self.state: OptimizerState | None = None
        # The step, if its optimizer's own code is traced.
        self.whole: WholeStep | None = None
        if optimizer is not None and (rule := rule_for(optimizer)) and not step_hooks(optimizer):
            self.state = OptimizerState(optimizer, rule, options.accumulate > 1)
        elif optimizer is not None:
            settings = options.clip_grad_norm, options.accumulate
            step = _written_steps.training(model, optimizer, loss_fn, loss_in, *settings)
            self.whole = WholeStep(lambda batch: (step, self._names_of(batch)), options.precision)
        self.ranks = ranks_of(model) if self.whole is None else None
        # Without the wrapper's prefix, what is saved fits the model in one process too.
        self.model = model.module if isinstance(model, DistributedDataParallel) else model

    def state_names(self) -> StateNames:
        return StateNames([("model", self.model), ("optimizer", self._optimizer)])

    def _names_of(self, batch: Sequence[Any]) -> list[str]:
        return _batch.argument_names(self.loss_fn, len(batch), skip=1)

    def new_recording(self, plan: Plan, export: Export | None) -> Recording:
        precision, names = self.options.precision, self.closure_names
        return Recording(
            plan, model=self.model, precision=precision, export=export, closure_names=names
        )

    def record(self, batch: Sequence[Any], plan: Plan, export: Export | None = None) -> Recording:
        if self.whole is not None:
            self.whole.names = self.state_names() if export else self.whole.names
            return self.whole.record(batch, plan, export)
        with self.new_recording(plan, export) as recording:
            update = OptimizerUpdate(self.state, recording) if self.state is not None else None
            recording.update = update
            zeroed = update.parameters() if update is not None else list(self.model.parameters())
            model = self.ranks.stand_in if self.ranks else self.model
            with _without_grads(zeroed, recording):
                arguments = recording.arguments(batch, self._names_of(batch))
                result = run_followed(recording, self.loss_fn, model, *arguments, loss_in=loss_in)
            exposed = expose_result(recording, result)
            self._record_backward(recording, recording.value_of(loss_in(result)), update, zeroed)
            recording.finish(exposed)
        return recording

    def _record_backward(
        self,
        recording: Recording,
        loss: _graph.Tensor,
        update: OptimizerUpdate | None,
        zeroed: list[torch.Tensor],
    ) -> None:
        trained, others, inputs = _sort_reached(recording, zeroed, takes_all=update is None)
        xs = [held.variable.value for held in (*trained, *others)]
        found = _graph.grad(loss, xs + [recording.input_value(x) for x in inputs])
        for gradient in found:
            check_for_anomaly(gradient)
        pairs = zip((*trained, *others), found, strict=False)
        gradients = [_graph.ParameterGradient(held.variable, g) for held, g in pairs]
        repeat_effects(recording)
        if self.ranks:
            recording.join = self.ranks.join
            gradients = self.ranks.average(recording, gradients)
            self.ranks.keep_buffers_alike(recording)
            if recording.for_export:
                recording.outputs["loss"] = _graph.mean_over_ranks(recording.outputs["loss"])
        if update is not None and self.options.accumulate > 1:
            update.check_accumulation(trained)

        left = list(zip(trained, self._apply(gradients[: len(trained)], update), strict=True))
        if update is None:
            replace_grads(recording, left, zeroed)
        if recording.for_export:
            return
        rest = [pair.gradient for pair in gradients[len(trained) :]] + found[len(xs) :]
        if (count := self.options.accumulate) > 1:
            rest = [gradient / count for gradient in rest]
        to_held = list(zip(others, rest, strict=False))
        if update is not None:
            kept = KeptGrads(self._buffers, zeroed)
            recording.before_replay = kept.prepare
            for held, gradient in left:
                dtype = working_dtype(held.tensor.dtype, self.options.precision)
                if (held.tensor.device, held.tensor.dtype) == (recording.device, dtype):
                    kept.add(held, gradient)
                else:
                    # Kernels cannot write it, so it is set to None and then given its gradient.
                    to_held.append((held, gradient))
        positions: Any = map(recording.position_of, inputs)
        is_used = update is not None or self.options.clip_grad_norm is not None
        send_back(
            recording,
            to_held,
            list(zip(positions, rest[len(others) :], strict=True)),
            too_late_for=zeroed if is_used else (),
        )

    def _apply(self, gradients: Gradients, update: OptimizerUpdate | None) -> list[_graph.Tensor]:
        """Gives what is left in each `.grad`."""
        clip, count = self.options.clip_grad_norm, self.options.accumulate
        means: list[_graph.ParameterGradient] = []
        clipped: list[_graph.ParameterGradient] = []

        def apply(mean: Gradients) -> None:
            means.extend(mean)
            clipped.extend(mean if clip is None else _graph.clip_by_norm(mean, clip))
            if update is not None:
                update.record(clipped)

        if count == 1 or clip is None or not gradients:
            _graph.accumulate(gradients, count, apply)
            return [pair.gradient for pair in clipped]
        is_last = (
            gradients[0].parameter.slot("accumulated_steps", _graph.DType.i64, []) >= count - 1
        )
        _graph.accumulate(gradients, count, apply)
        pairs = zip(clipped, means, strict=True)
        return [_graph.select(is_last, last.gradient, sum.gradient) for last, sum in pairs]


@contextlib.contextmanager
def _without_grads(parameters: Sequence[torch.Tensor], recording: Recording) -> Iterator[None]:
    """The loss comes after `zero_grad`."""
    with contextlib.ExitStack() as undo:
        for parameter in parameters:
            if parameter.is_leaf and parameter.grad is not None:
                undo.callback(setattr, parameter, "grad", parameter.grad)
                parameter.grad = None
        yield
    for parameter in parameters:
        recording.ledger.forget_attribute(parameter, "grad")


def _sort_reached(
    recording: Recording, zeroed: Sequence[torch.Tensor], takes_all: bool
) -> tuple[list[Held], list[Held], list[torch.Tensor]]:
    """Of the leaves that get a gradient: those to train, the other held ones, and the inputs."""
    reached = {id(leaf): leaf for leaf in recording.reached}
    everything = [held for key, held in recording.held.items() if key in reached]
    own = dict.fromkeys(key for key in map(id, zeroed) if key in reached and key in recording.held)
    trained = everything if takes_all else [recording.held[key] for key in own]
    if not (trained or (reached and recording.held.keys() & set(map(id, zeroed)))):
        raise ValueError("the loss reads no parameter that requires grad and is to be trained")
    # The tracer refuses gradient hooks, and so must see any that are added.
    for held, name in itertools.product(everything, TENSOR_HOOKS):
        label = f"the hooks on {held.name}"
        recording.guards.append(guard(GuardKind.ATTRIBUTE, held.tensor, name, label))
        if (hooks := getattr(held.tensor, name)) is not None:
            recording.guards.append(guard(GuardKind.CONTENTS, hooks, None, label))
    recording.checks.append(AccumulatorCheck({held.name: held.tensor for held in trained}))
    others = [] if takes_all else [held for held in everything if id(held.tensor) not in own]
    inputs = [leaf for leaf in reached.values() if recording.position_of(leaf) is not None]
    return trained, others, inputs
