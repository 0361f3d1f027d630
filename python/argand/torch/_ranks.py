"""A DistributedDataParallel model: the step itself does what the wrapper's hooks would."""

import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from argand import _graph, _runtime
from argand._runtime import Collective
from argand.torch._layout import TORCH_DTYPES
from argand.torch._recording import Connection, Recording
from argand.torch.tracing.tensors import DTYPES, constant_of

Maybe: TypeAlias = _graph.Tensor | None
_OTHER_PARAMETERS = (
    "the ranks have used different parameters: give the whole step to argand.torch.compile"
)


class _PassThrough(DistributedDataParallel):  # type: ignore[misc]
    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self.module(*arguments, **keywords)


def _communicate(group: Any, device: torch.device, collective: Collective, x: torch.Tensor) -> None:
    """In place. The group's backend may serve only the model's device, and only real numbers."""
    dense = x.detach().to(device).resolve_conj().contiguous()
    if collective == Collective.FROM_FIRST_RANK:
        dist.broadcast(dense.view(-1).view(torch.uint8), dist.get_global_rank(group, 0), group)
    else:
        operation = dist.ReduceOp.SUM if collective == Collective.SUM else dist.ReduceOp.MAX
        dist.all_reduce(dense, operation, group)
    if dense.data_ptr() != x.data_ptr():
        x.detach().copy_(dense)


def _run(
    group: Any, device: torch.device, collective: Collective, dtype: str, memory: memoryview
) -> None:
    _communicate(group, device, collective, torch.frombuffer(memory, dtype=TORCH_DTYPES[dtype]))


def mean_of_any(
    program: _graph.Program, parameters: Sequence[torch.Tensor], gradients: Sequence[Maybe]
) -> tuple[list[_graph.Tensor], _graph.Tensor]:
    """The mean of each gradient, as a vector, and for each whether any rank has one.

    The calls depend on the parameters alone, so they match whichever of those a rank has used.
    """
    means: dict[int, _graph.Tensor] = {}
    shares: dict[int, _graph.Tensor] = {}
    for kind in dict.fromkeys(parameter.dtype for parameter in parameters):
        members = [i for i, parameter in enumerate(parameters) if parameter.dtype == kind]
        dtype, parts = DTYPES[kind], []
        for i in members:
            size, own = parameters[i].numel(), gradients[i]
            parts.append(
                program.full(dtype, [size], 0) if own is None else _graph.reshape(own, [size])
            )
        parts += [program.full(dtype, [1], int(gradients[i] is not None)) for i in members]
        whole = _graph.mean_over_ranks(_graph.concat(parts))
        ends = list(itertools.accumulate(part.size for part in parts))
        pieces = [
            _graph.slice(whole, 0, end - x.size, end) for x, end in zip(parts, ends, strict=True)
        ]
        means |= zip(members, pieces, strict=False)
        shares |= zip(members, pieces[len(members) :], strict=True)
    order = range(len(parameters))
    return [means[i] for i in order], _graph.concat([_graph.not_equal(shares[i], 0) for i in order])


def timeout_of(group: Any, device: torch.device) -> float:
    """In seconds. A backend such as MPI's has none, and is given PyTorch's default."""
    options = getattr(group._get_backend(device), "options", None)
    return float(getattr(options, "_timeout", dist.default_pg_timeout).total_seconds())


class Ranks:
    def __init__(self, wrapper: DistributedDataParallel, always_averages: bool = True) -> None:
        self._wrapper, self._always_averages = wrapper, always_averages
        self._device = next(wrapper.parameters()).device
        self._joined: _runtime.Device | None = None
        self.check_wrapper()
        # The loss is given the wrapper, attributes and all, but for its `forward`.
        own = () if type(wrapper) is DistributedDataParallel else (type(wrapper),)
        self.stand_in: nn.Module = object.__new__(type("Wrapper", (*own, _PassThrough), {}))
        object.__setattr__(self.stand_in, "__dict__", vars(wrapper))

    def check_wrapper(self) -> None:
        wrapper = self._wrapper
        if wrapper._comm_hooks or wrapper.mixed_precision is not None:
            raise ValueError(
                "the step averages its gradients itself, so it cannot run the wrapper's "
                "communication hooks or its mixed_precision"
            )
        if self._always_averages and not wrapper.require_backward_grad_sync:
            raise ValueError("a step cannot run under no_sync(); give compile_step `accumulate`")
        # A GPU's collectives bypass the process group, whose timeout may have been changed.
        if self._joined is not None and self._device.type == "cuda":
            _runtime.set_rank_timeout(self._joined, timeout_of(wrapper.process_group, self._device))

    def join(self, alone: _runtime.Device) -> _runtime.Device:
        """The device in the wrapper's process group. All ranks make the first call together."""
        if self._joined is None:
            group = self._wrapper.process_group
            run = functools.partial(_run, group, self._device)
            timeout = timeout_of(group, self._device)
            self._joined = _runtime.join(alone, group.rank(), group.size(), run, timeout)
            # It raises a bad index or a lost rank in the last steps, if nothing else has.
            weakref.finalize(self, self._joined.synchronize)
        return self._joined

    def trained(self) -> list[torch.Tensor]:
        """The parameters whose gradients the wrapper averages."""
        return [p for p in self._wrapper._module_parameters if p.requires_grad]

    def may_differ(self, gradients: Sequence[Any]) -> bool:
        """Whether another rank could have gradients for other parameters than these."""
        is_partial = any(gradient is None for gradient in gradients)
        return bool(gradients) and (self._wrapper.find_unused_parameters or is_partial)

    def average(
        self, recording: Recording, gradients: Sequence[_graph.ParameterGradient]
    ) -> list[_graph.ParameterGradient]:
        """Later layers go first, as their gradients are the first to be complete."""
        shared = self.trained()
        own = {pair.parameter.name: pair.gradient for pair in gradients}
        found = [own.get(recording.held.names.get(id(parameter), "")) for parameter in shared]
        if self.may_differ(found):
            means, are_used = mean_of_any(recording.program, shared, found)
            here = constant_of(recording.program, torch.tensor([x is not None for x in found]))
            _graph.require(_graph.equal(are_used, here), _OTHER_PARAMETERS)
            for parameter, gradient, mean in zip(shared, found, means, strict=True):
                if gradient is not None:
                    own[recording.held.names[id(parameter)]] = _graph.reshape(mean, gradient.shape)
            return [_graph.ParameterGradient(x.parameter, own[x.parameter.name]) for x in gradients]
        names = self._shared_names(recording)
        averaged = []
        for pair in reversed(gradients):
            gradient = pair.gradient
            if pair.parameter.name in names:
                gradient = _graph.mean_over_ranks(gradient)
            averaged.append(_graph.ParameterGradient(pair.parameter, gradient))
        return averaged[::-1]

    def keep_buffers_alike(self, recording: Recording) -> None:
        names = self._shared_names(recording)
        for held in recording.held.assigned.values():
            if held.name in names and not isinstance(held.tensor, nn.Parameter):
                held.variable.assign(_graph.from_first_rank(held.variable.value))
        for key, output in recording.successors.items():
            if recording.held[key].name in names:
                recording.outputs[output] = _graph.from_first_rank(recording.outputs[output])

    def start_alike(self, recording: Recording, connection: Connection) -> None:
        """Gives every rank rank 0's model, and its optimizer's state for that."""
        names = self._shared_names(recording)
        group = self._wrapper.process_group
        for name, (tensor, _) in sorted(connection.tensors.items()):
            if name in names or name.rpartition(".")[0] in names:
                _communicate(group, self._device, Collective.FROM_FIRST_RANK, tensor)

    def _shared_names(self, recording: Recording) -> set[str]:
        """Of the tensors that the wrapper would keep the same on all ranks."""
        wrapper = self._wrapper
        named = [*wrapper.module.named_parameters()]
        if wrapper.broadcast_buffers:
            named += wrapper.module.named_buffers()
        ids = {id(tensor) for name, tensor in named if name not in wrapper.parameters_to_ignore}
        return {held.name for held in recording.held.values() if id(held.current()) in ids}


def ranks_of(model: nn.Module) -> Ranks | None:
    for name, module in model.named_modules():
        if name and isinstance(module, DistributedDataParallel):
            raise ValueError(f"'{name}' is a DistributedDataParallel; wrap the whole model instead")
    return Ranks(model) if isinstance(model, DistributedDataParallel) else None
