"""The tracer's own RNN, LSTM and GRU agree with PyTorch's."""

from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves
from twins import Twins

DEEP = {"num_layers": 2, "bidirectional": True}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {**DEEP, "proj_size": 2, "batch_first": True}),
        (nn.LSTM, {"bias": False, "proj_size": 1}),
        (nn.GRU, DEEP),
        (nn.RNN, {"num_layers": 2, "bias": False, "dropout": 1.0}),
        (nn.RNN, {"nonlinearity": "relu", "bidirectional": True}),
    ],
)
def test_a_step_follows_eager(kind: type[nn.RNNBase], options: Any, packed: bool) -> None:
    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        y, state = model(PackedSequence(x, torch.tensor([3, 2, 1])) if packed else x.view(2, 3, 4))
        results = [result.flatten() for result in tree_leaves((y.data if packed else y, state))]
        everything = torch.cat(results)
        return (everything + torch.arange(len(everything))).sin().sum()

    batch = (torch.randn(6, 4, dtype=torch.float64),)
    Twins(kind(4, 3, **options).double(), loss_fn=loss_fn, batch=batch).check(steps=2)
