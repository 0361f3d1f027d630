"""value_and_grad."""

from typing import Any

import torch
from twins import assert_close

from argand.torch import value_and_grad


def test_value_and_grad_gives_one_gradient_for_each_argument() -> None:
    def function(z: Any, index: Any, pair: Any, scale: float) -> torch.Tensor:
        return (z[index] * pair["w"]).abs().sum() * scale

    compiled = value_and_grad(function)
    for size in (3, 4):
        z, w = torch.randn(size, dtype=torch.complex128), torch.randn(2, dtype=torch.float64)
        index, unused = torch.tensor([2, 0]), torch.ones(3)
        value, gradients = compiled(z, index, {"w": w, "unused": unused}, size / 2)
        expected = function(z.requires_grad_(), index, {"w": w.requires_grad_()}, size / 2)
        expected.backward()
        assert_close(value, expected)
        assert_close(gradients, (z.grad, None, {"w": w.grad, "unused": torch.zeros(3)}, None))
