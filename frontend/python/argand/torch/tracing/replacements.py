"""The functions of PyTorch's that a trace spells out in its own way, above autograd."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """PyTorch's own formula scales twice, and guards every row against being masked entirely."""
    if enable_gqa:
        key, value = (t.repeat_interleave(query.size(-3) // t.size(-3), -3) for t in (key, value))
    scores = query @ key.mT
    dtype = scores.dtype
    scores = scores.to(torch.promote_types(dtype, torch.float32))
    scores = scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(rows[:, None] < columns, -math.inf)
    if attn_mask is None:
        weights = scores.softmax(-1)
    elif attn_mask.dtype == torch.bool:
        weights = torch._safe_softmax(scores.masked_fill(~attn_mask, -math.inf), -1)
    else:
        weights = torch._safe_softmax(scores + attn_mask, -1)
    return F.dropout(weights, dropout_p).to(dtype) @ value


def _one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """PyTorch's own reads the labels to check them. Here the indexing does, in the step."""
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    classes = torch.arange(count, device=tensor.device)
    checked = classes.index_select(0, tensor.flatten()).view(*tensor.shape, 1)
    return (checked == classes).long()


REPLACED: dict[Any, Callable[..., torch.Tensor]] = {
    F.scaled_dot_product_attention: _attention,
    F.one_hot: _one_hot,
}


class Replacing(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return REPLACED.get(function, function)(*args, **(kwargs or {}))
