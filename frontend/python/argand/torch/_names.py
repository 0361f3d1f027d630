"""The names of a step's state, which are the same in all its variants and checkpoints."""

import re
from collections.abc import Iterator

import torch
from torch import nn

from argand.torch.watching.ledger import Ledger

# The runtime gives these a meaning of their own.
_RESERVED = re.compile(r"transient\..*|random\.(seed|draws)|optimizer\.\d+\..*")


def model_state(model: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """By the names in `state_dict`, and then the plain attributes. Tied weights come once."""
    named = [*model.named_parameters(), *model.named_buffers()]
    for prefix, module in model.named_modules():
        attributes = vars(module).items()
        named += [(f"{prefix}.{k}".lstrip("."), x) for k, x in attributes if torch.is_tensor(x)]
    seen = set()
    for name, tensor in named:
        if id(tensor) not in seen:
            seen.add(id(tensor))
            yield f"model.{name}" if _RESERVED.fullmatch(name) else name, tensor


def outside_parameters(optimizer: torch.optim.Optimizer) -> Iterator[tuple[str, torch.Tensor]]:
    """Names for those that the model does not have."""
    for i, group in enumerate(optimizer.param_groups):
        for j, parameter in enumerate(group["params"]):
            yield f"optimizer.{i}.params.{j}", parameter


class ClosureNames:
    """Names other tensors after the variables, attributes and keys that lead to them."""

    def __init__(self) -> None:
        # Two functions may each have a variable of one name. The first to be met keeps it.
        self._homes: dict[str, set[object]] = {}

    def name(self, tensor: torch.Tensor, ledger: Ledger, taken: set[str]) -> str:
        label = ledger.label_of(tensor) if ledger.is_outer(tensor) else "tensor"
        name, homes = f"closure.{label}", set(ledger.homes_of(tensor))
        is_variable = label.isidentifier() and bool(homes)
        while name in taken or (
            is_variable and not homes & self._homes.setdefault(name, set(homes))
        ):
            name += "_"
        return name
