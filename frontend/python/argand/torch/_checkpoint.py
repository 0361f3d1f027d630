"""All of a step's state as one file, whichever variants have run."""

import contextlib
from collections.abc import Sequence

import torch

from argand.torch._names import model_state, outside_parameters
from argand.torch._training import Training
from argand.torch._variant import Variant
from argand.torch.tracing.tensors import DTYPES


def _storable(tensor: torch.Tensor) -> torch.Tensor:
    """A dense copy on the host, in a dtype of Argand's that holds each value."""
    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    dtype = tensor.dtype
    if dtype not in DTYPES:
        inexact = torch.complex64 if dtype.is_complex else torch.float32
        dtype = inexact if dtype.is_complex or dtype.is_floating_point else torch.int64
    return torch.empty(tensor.shape, dtype=dtype, device="cpu").copy_(tensor)


def state_of(training: Training, variants: Sequence[Variant]) -> dict[str, torch.Tensor]:
    """Where variants differ on a tensor outside the model, the later one counts."""
    tensors = {}
    for held in (held for variant in variants for held in variant.recording.held.values()):
        # One that each call replaces may since have been taken away.
        with contextlib.suppress(LookupError, TypeError):
            if held.name.startswith("closure.") and torch.is_tensor(current := held.current()):
                tensors[held.name] = current
    own = dict(model_state(training.model))
    names = {id(tensor): name for name, tensor in own.items()}
    # Such as a module's extra state.
    for name, tensor in training.model.state_dict(keep_vars=True).items():
        if torch.is_tensor(tensor) and id(tensor) not in names:
            own.setdefault(name, tensor)
    if training.state is not None:
        for name, parameter in outside_parameters(training.state.optimizer):
            own.setdefault(names.setdefault(id(parameter), name), parameter)
        own |= training.state.saved(names)
    tensors |= own
    lazy = torch.nn.parameter.is_lazy
    return {name: _storable(x) for name, x in tensors.items() if not (lazy(x) or x.is_meta)}
