"""Makes each call of a recording change tensors and Python's objects as the function did."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from argand.torch import _live
from argand.torch._guards import metadata_guards
from argand.torch._recording import Recording
from argand.torch.arguments import variables
from argand.torch.effects import refusals
from argand.torch.effects.carrying import Carrying
from argand.torch.effects.keeping import Keeping, simplified
from argand.torch.effects.templates import Replay
from argand.torch.tracing.problems import TraceError, refusal


def run_followed(
    recording: Recording,
    function: Callable[..., Any],
    *arguments: Any,
    loss_in: Callable[[Any], torch.Tensor] | None = None,
) -> Any:
    """As `Recording.run`, but its error lists the problems of the function's effects too."""
    try:
        return recording.run(function, *arguments, loss_in=loss_in)
    except TraceError as error:
        if not (recording.returned and recording.trace.problems.take(error)):
            raise
        with recording.trace.problems.noted():
            repeat_effects(recording, recording.returned[0], keep_grads=lambda keeping: None)
        raise recording.trace.problems.error() from error.__cause__


def repeat_effects(
    recording: Recording, result: Any = None, keep_grads: Callable[[Keeping], None] | None = None
) -> Any:
    """Gives a template of `result`, which shares objects and memory with the others as in eager."""
    with (problems := recording.trace.problems).noted():
        template = _repeat(recording, result, keep_grads)
    if problems:
        # `finish` would look for these, but is not reached.
        recording.stand_ins.refuse_changes(recording.trace)
        raise problems.error()
    return template


def _repeat(recording: Recording, result: Any, keep_grads: Callable[[Keeping], None] | None) -> Any:
    trace, held, ledger = recording.trace, recording.held, recording.ledger
    _keep_writes(recording)
    carrying = Carrying(ledger, recording.changes)
    recording.guards += carrying.guards
    behind = trace.backward.behind if trace.backward else recording.behind_loss
    refusals.refuse_kept_history(held, behind, carrying, trace)
    refusals.refuse_recomputed(recording.changes, ledger, held, trace.problems)
    if recording.for_export:
        _keep_as_state(recording, carrying)
        return None
    if recording.plan.plain is not None:
        fresh = (change.place for change in carrying.unsteady if variables.is_renewed(change))
        recording.improve(variables=variables.joined(recording.plan.variables, fresh))

    keeping = Keeping(
        trace, recording.stand_ins, ledger, carrying.fetches, recording.output, lambda: held.device
    )
    template = keeping.result(result)
    _keep_objects(recording, keeping)
    carried = {key: each for key, each in carrying.tensors.items() if key in held}
    for key, each in carried.items():
        held[key].fetch = each.fetch
    # A gradient goes to an argument once that requires one.
    before_grads = len(recording.effects)
    if keep_grads is None:
        refusals.refuse_kept_gradients(keeping, recording.reached, trace.problems)
    else:
        keep_grads(keeping)
    if effect := keeping.effect():
        recording.effects.insert(before_grads, effect)
    for key, each in carried.items():
        if output := keeping.outputs.get(id(each.new)):
            recording.successors[key] = list(recording.outputs)[output.position]
    return simplified(template)


def _keep_writes(recording: Recording) -> None:
    finals = {}
    for tensor, value in recording.trace.mutated():
        if held := recording.held.get(id(tensor)):
            recording.held.assign(held, value)
        elif (position := recording.position_of(tensor)) is not None:
            finals[position] = recording.output(f"{recording.input_names[position]}.final", value)

    def write_back(replay: Replay) -> None:
        for position, final in finals.items():
            replay.values[position].detach().copy_(replay.outputs[final.position])

    if finals:
        recording.effects.append(write_back)
    if finals or recording.held.assigned:
        read = recording.stand_ins.positions_read(recording.trace)
        recording.checks.append(refusals.OverlapCheck(recording.held, read, finals).check)


def _keep_objects(recording: Recording, keeping: Keeping) -> None:
    for change in recording.changes:
        keeping.assign(change)
    for tensor, data in recording.trace.values.rebound.values():
        name = recording.name_of(tensor)
        keeping.set(tensor, "data", data, f"{name}.data")
        # Its memory is another on each call, so each copies it in.
        recording.held[id(tensor)].fetch = functools.partial(lambda x: x, tensor)
        recording.guards += metadata_guards(tensor, name)
    for tensor in recording.trace.flipped:
        keeping.flip_requires_grad(tensor)
    is_changed = keeping.change_batch()
    containers = recording.stand_ins.containers.values()
    read = (
        x for x in containers if not isinstance(x.value, tuple) and recording.stand_ins.was_used(x)
    )
    paths = [x.path for x in read if isinstance(x.path, tuple)]
    outer = recording.ledger.ids_reached(only_changed=not is_changed)
    if paths and (outer or is_changed):
        recording.check_batch = refusals.SharedContainerCheck(paths, outer, is_changed)
    for call in recording.deferred:
        keeping.show(call)


def _keep_as_state(recording: Recording, carrying: Carrying) -> None:
    """An export has no Python, so the tensors and numbers that a call replaces are its state."""
    trace, held = recording.trace, recording.held
    refusals.refuse_to_export(carrying.unsteady, trace)
    replaced = [(x.old, x.new) for x in carrying.tensors.values()] + [
        *trace.values.rebound.values()
    ]
    for (place, tensor), change in itertools.product(recording.taken.state, recording.changes):
        if change.place.is_at(place):
            with trace:
                was_computed = _live.is_open(change.new)
                new = _live.as_tensor(change.new, [torch.empty((), dtype=torch.float64)])
                if was_computed and not torch.is_tensor(new):
                    raise refusal(f"an export cannot compute '{place.label}'", change.line)
                new = torch.as_tensor(new, dtype=tensor.dtype)
                replaced.append((tensor, new))
    for old, new in replaced:
        if id(old) in held or id(old) in held.names:
            held.assign(held.hold(old, recording.ledger), recording.value_of(new))
