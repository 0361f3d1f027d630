"""What a compiled step assumes about Python's objects, in the form that the runtime checks."""

from typing import Any, NamedTuple

import torch
from torch.utils._device import DeviceContext

from argand import _runtime
from argand._runtime import GuardKind

# What a guard sees of a missing item or attribute.
ABSENT: Any = ...


class Guard(NamedTuple):
    kind: int
    subject: Any
    key: Any
    expected: Any
    label: str
    # Where the code first read it.
    line: tuple[str, int] | None = None


def guard(
    kind: GuardKind,
    subject: Any,
    key: Any = None,
    label: str = "",
    line: tuple[str, int] | None = None,
) -> Guard:
    """A guard that holds while the subject stays as it is."""
    return Guard(kind.value, subject, key, _runtime.observe(kind, subject, key), label, line)


def metadata_guards(tensor: torch.Tensor, name: str) -> list[Guard]:
    """For a tensor whose elements were not read."""
    keys = "shape", "dtype", "is_cuda", "requires_grad"
    guards = [guard(GuardKind.ATTRIBUTE, tensor, key, f"{name}.{key}") for key in keys]
    if tensor.layout == torch.strided and not tensor.is_nested:
        guards.append(guard(GuardKind.RESULT, tensor.stride, None, f"{name}.stride()"))
    return guards


def global_guards(with_grad_mode: bool) -> list[Guard]:
    """For the settings by which PyTorch's own code chooses its operations."""
    guards = [
        guard(GuardKind.RESULT, torch.get_default_dtype, label="the default dtype"),
        guard(GuardKind.RESULT, torch._C._is_any_autocast_enabled, label="torch.autocast"),
        guard(GuardKind.RESULT, torch._C._len_torch_function_stack, label="a TorchFunctionMode"),
        guard(GuardKind.RESULT, torch.is_anomaly_enabled, label="anomaly detection"),
    ]
    if torch.is_anomaly_enabled():
        guards.append(
            guard(GuardKind.RESULT, torch.is_anomaly_check_nan_enabled, label="check_nan")
        )
    if with_grad_mode:
        guards.append(guard(GuardKind.RESULT, torch.is_grad_enabled, label="the grad mode"))
    if torch._C._is_any_autocast_enabled() or torch._C._len_torch_function_stack():
        guards.append(guard(GuardKind.RESULT, _modes, label="torch.autocast or another mode"))
    return guards


def _modes() -> tuple[Any, ...]:
    casts = (torch.is_autocast_enabled(d) and torch.get_autocast_dtype(d) for d in ("cpu", "cuda"))
    modes = torch.overrides._get_current_function_mode_stack()
    # Each `with torch.device(...)` makes a mode of its own.
    return *casts, *(str(m.device) if isinstance(m, DeviceContext) else m for m in modes)
