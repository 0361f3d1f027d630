"""compile_step: zero_grad, the loss, backward and the optimizer's step, as one program."""

import functools
import itertools
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch._subclasses import FakeTensor

from argand import _graph, _runtime
from argand._runtime import GuardKind
from argand.torch import _batch
from argand.torch._dispatch import Dispatcher, record_with_live_numbers
from argand.torch._export import EntrySource, Recorder, parse_entry, record_entry, record_together
from argand.torch._gradients import expose_result, loss_in
from argand.torch._guards import guard
from argand.torch._optimizer_state import OptimizerState, OptimizerUpdate
from argand.torch._optimizers import read_setting
from argand.torch._precision import convert_in_place, parse_precision
from argand.torch._ranks import ranks_of
from argand.torch._recording import Export, Held, Recording
from argand.torch._report import Report, report_on
from argand.torch._variant import Variant
from argand.torch.tracing.node_hooks import AccumulatorCheck

_TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


class CompiledStep:
    """A training step. Make one with compile_step."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer | None,
        loss_fn: Callable[..., Any],
        example_batch: tuple[Any, ...],
        precision: str,
        clip_grad_norm: float | None,
        accumulate: int,
    ) -> None:
        self._ranks = ranks_of(model)
        self._must_align = self._ranks is not None
        # Without the wrapper's prefix, what is saved fits the model in one process too.
        model = model.module if self._ranks else model
        self._model, self._loss_fn, self._example = model, loss_fn, example_batch
        self._precision, self._clip, self._accumulate = precision, clip_grad_norm, accumulate
        self._state = OptimizerState(optimizer) if optimizer is not None else None
        self._dispatcher = Dispatcher(functools.partial(record_with_live_numbers, self._record))
        if precision:
            convert_in_place(model, optimizer, precision)
        variant = self._dispatcher.variant_for(example_batch)
        # A model of fake tensors is for report and export, and has no device to compile for.
        if not any(isinstance(h.tensor, FakeTensor) for h in variant.recording.held.values()):
            if self._ranks:
                _runtime.check_same_program(variant.device, variant.artifact)
            variant.load()

    def __call__(self, *batch: Any) -> Any:
        """Takes one step, and returns what the loss function does, detached."""
        if self._ranks:
            self._ranks.check_wrapper()
            if self._must_align:
                with torch.inference_mode(False):
                    variant = self._dispatcher.variant_for(batch)
                    self._ranks.start_alike(variant.recording, variant.connect())
                self._must_align = False
        return self._dispatcher(batch)

    def report(self, target: str | None = None, architecture: str = "") -> Report:
        """Counts for the example batch. The target is "cpu" or "cuda", and need not be present."""
        variant = self._dispatcher.variant_for(self._example)
        return report_on(variant, type(self._model).__name__, target, architecture)

    def export(
        self,
        path: str | os.PathLike[str],
        target: str | None = None,
        architecture: str = "",
        *,
        entries: Mapping[str, EntrySource] | None = None,
        cubins: bool = True,
    ) -> None:
        """Writes the step for the example batch as an .argand file. `save` writes its state.

        Args:
            entries: More entry points by name, beside "step" and over the same state. Each is a
                function of (model, *batch), or a pair of one and its own example batch. It is
                traced with the model in eval mode, and no optimizer follows it.
            cubins: False leaves a GPU's code as PTX, even if this machine has a ptxas.
        """
        recorders: list[tuple[Recorder, tuple[Any, ...]]] = [(self._record, self._example)]
        for name, source in (entries or {}).items():
            function, batch = parse_entry(name, source, self._example)
            fixed = name, function, self._model, self._precision, function is self._loss_fn
            recorders.append((functools.partial(record_entry, *fixed), batch))
        recording = record_together(recorders, self._saved_names)
        target = target or recording.device.type
        artifact = Variant(recording).compile(target, architecture, cubins, fresh=True)
        artifact.save(os.fspath(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model's and the optimizer's state as safetensors, for argand-run's --state."""
        variant = self._dispatcher.variant_for(self._example)
        connection = variant.connect()
        tensors = {
            name: torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
            for name, (tensor, _) in connection.tensors.items()
        }
        for name, (group, key, index) in connection.settings.items():
            value = read_setting(group, (key, index))
            tensors[name] = torch.tensor(value, dtype=torch.float64, device="cpu")
        _runtime.write_safetensors(os.fspath(path), tensors)
        # The state is whole, but a GPU may have held the last calls back.
        variant.poll()

    def _saved_names(self) -> Collection[str]:
        return self._dispatcher.variant_for(self._example).buffers("state")

    def _record(
        self, batch: Sequence[Any], live: tuple[type, ...], export: Export | None = None
    ) -> Recording:
        model, loss_fn = self._model, self._loss_fn
        if any(getattr(leaf, "grad_fn", None) for leaf in _batch.flatten(batch)[1]):
            warnings.warn(
                "no gradient goes back through the batch to what computed it; "
                "detach the tensor, or compute it inside the loss function",
                stacklevel=2,
            )
        recording = Recording(live, model=model, precision=self._precision, export=export)
        update = OptimizerUpdate(self._state, recording) if self._state is not None else None
        recording.update = update
        arguments = recording.arguments(batch, _batch.argument_names(loss_fn, len(batch), skip=1))
        result = recording.run(loss_fn, self._ranks.stand_in if self._ranks else model, *arguments)
        exposed = expose_result(recording, result)

        if update is not None:
            candidates = update.parameters()
        else:
            candidates = [held.tensor for held in recording.held.values()]
        trained = _trained(recording, candidates)
        loss = recording.value_of(loss_in(result))
        gradients = _graph.backward(loss, [held.variable for held in trained])
        recording.keep_effects()
        if self._ranks:
            recording.join = self._ranks.join
            gradients = self._ranks.average(recording, gradients)
            self._ranks.keep_buffers_alike(recording)
            if export:
                recording.outputs["loss"] = _graph.mean_over_ranks(recording.outputs["loss"])
        if self._state is not None and self._accumulate > 1:
            reached = frozenset(pair.parameter.name for pair in gradients)
            recording.checks.append(functools.partial(self._state.check_accumulation, reached))

        def apply(mean: Sequence[_graph.ParameterGradient]) -> None:
            clipped = mean if self._clip is None else _graph.clip_by_norm(mean, self._clip)
            if update is not None:
                update.record(clipped)
            else:
                _set_grads(recording, clipped, list(model.parameters()))

        _graph.accumulate(gradients, self._accumulate, apply)
        recording.finish(exposed)
        return recording


def _trained(recording: Recording, candidates: Sequence[torch.Tensor]) -> list[Held]:
    """Those that the loss read and that require grad, each once."""
    for held in recording.held.values():
        if held.tensor.grad_fn is not None:
            raise ValueError(
                f"the loss reads '{held.name}', which was computed outside it and requires grad; "
                "detach it, or compute it inside the loss function"
            )
    ids = dict.fromkeys(id(tensor) for tensor in candidates if tensor.requires_grad)
    trained = [recording.held[key] for key in ids if key in recording.held]
    if not trained:
        raise ValueError("the loss reads no parameter that requires grad and is to be trained")
    # The tracer refuses gradient hooks, and so must see any that are added.
    for held, name in itertools.product(trained, _TENSOR_HOOKS):
        label = f"the hooks on {held.name}"
        recording.guards.append(guard(GuardKind.ATTRIBUTE, held.tensor, name, label))
        if (hooks := getattr(held.tensor, name)) is not None:
            recording.guards.append(guard(GuardKind.CONTENTS, hooks, None, label))
    recording.checks.append(AccumulatorCheck({held.name: held.tensor for held in trained}))
    return trained


def _set_grads(
    recording: Recording,
    gradients: Sequence[_graph.ParameterGradient],
    parameters: Sequence[torch.Tensor],
) -> None:
    """Makes each call leave `.grad` as zero_grad and backward would."""
    by_name = {held.name: held for held in recording.held.values()}
    reached = []
    for pair in gradients:
        held = by_name[pair.parameter.name]
        reached.append((held, recording.output(f"{held.name}.grad", pair.gradient).position))
    ids = {id(held.tensor) for held, _ in reached}
    unreached = [parameter for parameter in parameters if id(parameter) not in ids]

    def set_grads(outputs: list[torch.Tensor], leaves: list[Any]) -> None:
        for held, position in reached:
            held.tensor.grad = held.layout.logical_view(outputs[position])
        for parameter in unreached:
            parameter.grad = None

    recording.effects.append(set_grads)


def compile_step(
    model: nn.Module,
    optimizer: torch.optim.Optimizer | None,
    loss_fn: Callable[..., Any],
    example_batch: Any,
    precision: str | None = None,
    clip_grad_norm: float | None = None,
    accumulate: int = 1,
) -> CompiledStep:
    """Compiles `zero_grad(); loss_fn(model, *batch).backward(); optimizer.step()`.

    The step shares its memory with the model and the optimizer. Compiling takes no step.

    Args:
        model: With a DistributedDataParallel one, all ranks compile and call the step together.
        optimizer: None makes the step only set each parameter's `.grad`.
        loss_fn: Returns the loss, a tuple that starts with it, or a dict with the key "loss".
        example_batch: The arguments of a call, as a tuple or a list; anything else is one argument.
        precision: "64", "32" or "bf16-mixed". Converts the model and the optimizer in place.
        clip_grad_norm: The largest 2-norm of all the gradients together.
        accumulate: The optimizer steps once in this many calls, on their mean gradient.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is a {type(model).__name__}")
    if optimizer is not None and not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"optimizer must be an Optimizer or None, but is {optimizer!r}")
    if not callable(loss_fn):
        raise TypeError(f"loss_fn must be a function of (model, *batch), but is {loss_fn!r}")
    if not isinstance(accumulate, int) or accumulate < 1:
        raise ValueError(f"accumulate must be a whole number from 1, but is {accumulate!r}")
    if accumulate > 1 and optimizer is None:
        raise ValueError("accumulate needs an optimizer: without one, each call replaces .grad")
    clip = None if clip_grad_norm is None else float(clip_grad_norm)
    if clip is not None and not clip > 0:
        raise ValueError(f"clip_grad_norm must be positive, but is {clip}")
    batch, policy = _batch.as_arguments(example_batch), parse_precision(precision)
    return CompiledStep(model, optimizer, loss_fn, batch, policy, clip, accumulate)
