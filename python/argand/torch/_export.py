"""Records a training step and other entry points as one program, over one state."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch._subclasses import FakeTensor

from argand.torch import _batch
from argand.torch._dispatch import record
from argand.torch._gradients import expose_result, output_name
from argand.torch._held import Export
from argand.torch._kernel_calls import refuse_calls
from argand.torch._plan import Plan
from argand.torch._recording import Recording
from argand.torch._repeating import repeat_effects, run_followed
from argand.torch._training import Training
from argand.torch._variant import Variant
from argand.torch.tracing.tensors import bytes_of
from argand.torch.watching.places import Place

Function = Callable[..., Any]
EntrySource = Function | tuple[Function, Any]
# Traces a batch into the export.
Recorder = Callable[[Sequence[Any], Plan, Export], Recording]


def parse_entry(
    name: str, source: EntrySource, example: tuple[Any, ...]
) -> tuple[Function, tuple[Any, ...]]:
    """A function with no batch of its own gets as much of the step's as it has parameters for."""
    if not isinstance(name, str) or name in ("", "step"):
        raise ValueError(f"an entry point needs a name other than 'step', but has {name!r}")
    match source:
        case (function, batch) if callable(function):
            return function, _batch.as_arguments(batch)
        case function if callable(function):
            for count in range(len(example), -1, -1):
                with contextlib.suppress(TypeError):
                    inspect.signature(function).bind(None, *example[:count])
                    return function, example[:count]
    raise TypeError(
        f"entry point '{name}' must be a function of the model and the start of the step's batch, "
        f"or a pair of a function and its example batch, but is {source!r}"
    )


@contextlib.contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        yield
    finally:
        # A module may override `train`, so this goes through it; parents come before children.
        for module, training in modes:
            if module.training != training:
                module.train(training)


def record_entry(
    training: Training,
    name: str,
    function: Function,
    batch: Sequence[Any],
    plan: Plan,
    export: Export,
) -> Recording:
    with training.new_recording(plan, export) as recording:
        arguments = recording.arguments(batch, _batch.argument_names(function, len(batch), skip=1))
        with _evaluating(training.model):
            result = run_followed(recording, function, training.model, *arguments)
        if function is training.loss_fn:
            exposed = expose_result(recording, result)
        else:
            named = {"output": result} if isinstance(result, torch.Tensor) else result
            exposed = recording.expose(named, lambda tensor, path: output_name(recording, path))
        if not recording.outputs:
            raise TypeError(f"entry point '{name}' must return a tensor, but returned {result!r}")
        repeat_effects(recording)
        recording.finish(exposed, name)
    return recording


def record_together(entries: Sequence[tuple[Recorder, tuple[Any, ...]]]) -> Recording:
    """Gives the first entry's recording, whose program has them all.

    That entry's state comes in a file of its own. The artifact brings the rest along.
    """

    def alone(recorder: Recorder, batch: Sequence[Any], plan: Plan) -> Recording:
        return recorder(batch, plan, Export())

    # A trace may fail or be repeated, which the shared program must not see.
    trials = [record(functools.partial(alone, recorder), batch) for recorder, batch in entries]
    if len(trials) == 1:
        return trials[0]

    export, in_file = Export(), {held.name for held in trials[0].held.values()}
    for held in (held for trial in trials[1:] for held in trial.held.values()):
        if held.name not in in_file and not isinstance(held.tensor, FakeTensor):
            export.initial_values[id(held.tensor)] = bytes_of(held.tensor)
    pairs = zip(entries, trials, strict=True)
    return [recorder(batch, trial.plan, export) for (recorder, batch), trial in pairs][0]


def write_export(
    path: str | os.PathLike[str],
    step: tuple[Recorder, tuple[Any, ...]],
    entries: Sequence[tuple[Recorder, tuple[Any, ...]]],
    target: str | None,
    architecture: str,
    cubins: bool,
) -> None:
    recording = record_together([step, *entries])
    target = target or recording.device.type
    artifact = Variant(recording).compile(target, architecture, cubins, fresh=True)
    refuse_calls(artifact)
    artifact.save(os.fspath(path))


def entry_recorders(
    training: Training, entries: Mapping[str, EntrySource] | None, example: tuple[Any, ...]
) -> list[tuple[Recorder, tuple[Any, ...]]]:
    parsed = {name: parse_entry(name, source, example) for name, source in (entries or {}).items()}
    return [
        (functools.partial(record_entry, training, name, function), batch)
        for name, (function, batch) in parsed.items()
    ]


def with_variables(recorder: Recorder, places: tuple[Place, ...]) -> Recorder:
    """The numbers at these places become state."""
    return lambda batch, plan, export: recorder(batch, replace(plan, variables=places), export)
