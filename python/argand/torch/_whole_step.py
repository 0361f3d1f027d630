"""Records a function that is a whole step: it calls `backward` and its optimizers itself."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from argand._runtime import GuardKind
from argand.torch._gradients import output_name
from argand.torch._grads import GradBuffers, KeptGrads, send_back
from argand.torch._guards import guard
from argand.torch._held import Export, Held
from argand.torch._layout import Layout
from argand.torch._names import ClosureNames, StateNames
from argand.torch._plan import Plan
from argand.torch._ranks import Ranks
from argand.torch._recording import Recording
from argand.torch._repeating import repeat_effects, run_followed
from argand.torch._traced_ranks import TracedRanks
from argand.torch.effects.keeping import Keeping
from argand.torch.effects.templates import Path
from argand.torch.tracing.backward import TENSOR_HOOKS
from argand.torch.tracing.grads import Grad
from argand.torch.tracing.node_hooks import AccumulatorCheck
from argand.torch.tracing.problems import TraceError, refusal
from argand.torch.tracing.tensors import is_computed
from argand.torch.tracing.threads import replaced
from argand.torch.tracing.trace import ONE_AT_A_TIME

# What a GPU's kernels need of an address.
_ALIGNMENT = 16

# The function that takes a batch, and the names of that batch's arguments.
Call = tuple[Callable[..., Any], list[str]]


class Searches(TraceError):
    """The step runs L-BFGS, which decides from the losses how often to call its closure."""


class _Stop(BaseException):
    """The traced code does not catch it."""


@contextlib.contextmanager
def _stopping_at_searches() -> Iterator[None]:
    def step(*args: Any, **kwargs: Any) -> None:
        raise _Stop(refusal("runs L-BFGS, of which only the closure can be compiled"))

    try:
        with replaced(torch.optim.LBFGS, "step", step):
            yield
    except _Stop as stop:
        raise Searches(str(stop)) from None


class WholeStep:
    """What all of such a function's variants are recorded from."""

    def __init__(self, call_for: Callable[[Sequence[Any]], Call], precision: str = "") -> None:
        self._call_for, self._precision = call_for, precision
        self._closure_names, self._buffers = ClosureNames(), GradBuffers()
        self.ranks: dict[Any, Ranks] = {}
        # For an export.
        self.names = StateNames([])

    def record(self, batch: Sequence[Any], plan: Plan, export: Export | None = None) -> Recording:
        with Recording(
            plan,
            precision=self._precision,
            export=export,
            closure_names=self._closure_names,
            is_whole_step=True,
        ) as recording:
            if export:
                recording.held.add_names({id(x): name for name, x in self.names.tensors.items()})
                recording.name_for_number = self.names.of_number
            ranks = TracedRanks(recording, self.ranks)
            recording.backward_observers = [
                functools.partial(_read_hooks, recording),
                ranks.before_backward,
            ]
            function, names = self._call_for(batch)
            arguments = recording.arguments(batch, names)
            with ONE_AT_A_TIME, ranks.replacing(), _stopping_at_searches():
                result = run_followed(recording, function, *arguments)
            if export:
                exposed = recording.expose(result, functools.partial(_name_of, recording))
                repeat_effects(recording)
            else:
                exposed = repeat_effects(
                    recording, result, functools.partial(self._keep_grads, recording)
                )
            recording.finish(exposed)
        return recording

    def _keep_grads(self, recording: Recording, keeping: Keeping) -> None:
        """Leaves each `.grad` as the code did."""
        backward = recording.backward
        of_inputs = {
            key: x for key, x in backward.grads.items() if recording.position_of(x.leaf) is not None
        }
        entries = [x for key, x in backward.grads.items() if key not in of_inputs]
        cleared: list[torch.Tensor] = []
        kept, used = KeptGrads(self._buffers, cleared), []
        for entry in entries:
            old = recording.held.get(id(entry.old))
            if (
                old is not None
                and not keeping.refers_to(old.tensor)
                and _is_movable(recording, entry)
            ):
                kept.add_in_place(entry.leaf, recording.held.release(old))
                used.append(entry.leaf)
            elif old is not None or keeping.refers_to(entry.old):
                recording.guards.append(guard(GuardKind.ATTRIBUTE, entry.leaf, "grad", "a .grad"))
        for entry in entries:
            if entry.new is None and (entry.old is not None or not entry.was_read):
                cleared.append(entry.leaf)
            elif entry.new is not entry.old and not _keep_in_buffer(
                recording, keeping, kept, entry
            ):
                keeping.set(entry.leaf, "grad", entry.new, f"{recording.name_of(entry.leaf)}.grad")
        recording.before_replay = kept.prepare
        for leaf in (entry.leaf for entry in entries if entry.was_read):
            label = f"whether {recording.name_of(leaf)} has a .grad"
            recording.guards.append(guard(GuardKind.IS_NONE, leaf, "grad", label))
        if used:
            fit = functools.partial(_all_fit, used)
            recording.guards.append(guard(GuardKind.RESULT, fit, None, "the layout of a .grad"))
        reached = [x for x in backward.reached.values() if id(x) in recording.held]
        recording.checks.append(AccumulatorCheck({recording.name_of(x): x for x in reached}))

        sent = []
        for entry in of_inputs.values():
            if entry.was_set:
                keeping.set(entry.leaf, "grad", entry.new, "grad")
            elif entry.new is not None:
                sent.append((recording.position_of(entry.leaf), recording.value_of(entry.new)))
        send_back(recording, [], sent, too_late_for=[entry.leaf for entry in entries])  # type: ignore[arg-type]


def _read_hooks(recording: Recording, leaves: list[torch.Tensor]) -> None:
    ledger = recording.ledger
    with torch._C.DisableTorchFunction():
        for leaf, name in itertools.product(filter(ledger.is_outer, leaves), TENSOR_HOOKS):
            ledger.read_attribute(leaf, name, f"the hooks on {recording.name_of(leaf)}")
            if (hooks := getattr(leaf, name)) is not None:
                ledger.read_contents(hooks)


def _is_movable(recording: Recording, entry: Grad) -> bool:
    """Whether any other gradient of the same form would do as well, on a later call."""
    is_here = entry.leaf.device == recording.device
    is_alone = len(recording.backward.grads.by_old[id(entry.old)]) == 1
    is_alone &= not recording.ledger.is_outer(entry.old)
    return is_here and is_alone and _fits(entry.leaf, entry.old)


def _keep_in_buffer(recording: Recording, keeping: Keeping, kept: KeptGrads, entry: Grad) -> bool:
    """A new gradient needs no new memory on each call, unless something else can tell."""
    leaf, new = entry.leaf, entry.new
    held: Held | None = recording.held.get(id(leaf))
    is_plain = held is not None and held.fetch is None and leaf.device == recording.device
    if new is None or held is None or not is_plain or not is_computed(new):
        return False
    was_used = entry.old is not None and recording.trace.values.memory_if_met(entry.old)
    if was_used or not keeping.claim(new):
        return False
    kept.add(held, held.layout.stored(recording.value_of(new)))
    return True


def _fits(leaf: torch.Tensor, grad: torch.Tensor | None) -> bool:
    """Whether kernels can use the gradient where it lies."""
    if type(grad) is not torch.Tensor or grad.layout != torch.strided or grad.requires_grad:
        return False
    is_dense = leaf.is_contiguous() or Layout.of(leaf).order != ()
    is_alike = (grad.stride(), grad.dtype) == (leaf.stride(), leaf.dtype)
    return (
        is_dense
        and is_alike
        and not (grad.data_ptr() % _ALIGNMENT or grad.is_conj() or grad.is_neg())
    )


def _all_fit(leaves: list[torch.Tensor]) -> bool:
    return all([_fits(leaf, leaf.grad) for leaf in leaves])


def _name_of(recording: Recording, tensor: torch.Tensor, path: Path) -> str:
    is_first = not (path or recording.outputs) and tensor.numel() == 1
    return "loss" if is_first else output_name(recording, path)
