"""Results that a GPU may still be computing, from a step that may yet meet a bad index."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import get_default_nowrap_functions
from torch.utils._pytree import tree_leaves, tree_map_only

# These go by a tensor's exact type.
_FOR_PLAIN_TENSORS = ("__deepcopy__", "__format__", "__reduce_ex__", "__repr__")


class Unchecked(torch.Tensor):  # type: ignore[misc]
    """Raises the step's IndexError, at the latest when its value reaches the host.

    It never waits. Each use only polls, and one that reads the value has waited for the step by
    then. What is computed from it on the device is unchecked too.
    """

    poll: Callable[[], None]

    @staticmethod
    def of(tensor: torch.Tensor, poll: Callable[[], None]) -> torch.Tensor:
        result = tensor.as_subclass(Unchecked)
        result.poll = poll
        return result

    def plain(self) -> torch.Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        source = next(x for x in tree_leaves((args, kwargs)) if isinstance(x, Unchecked))
        name = getattr(function, "__name__", "")
        if name in _FOR_PLAIN_TENSORS:
            args = (source.plain(), *args[1:])

        def derived(tensor: torch.Tensor) -> torch.Tensor:
            is_new_there = type(tensor) is torch.Tensor and tensor.device == source.device
            return cls.of(tensor, source.poll) if is_new_there else tensor

        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **(kwargs or {}))
            source.poll()
            if name in _FOR_PLAIN_TENSORS or function in get_default_nowrap_functions():
                return result
            return tree_map_only(torch.Tensor, derived, result)
