"""The forms that only large tensors take: paired modes, long sums, and packed masks."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from twins import assert_close

from argand.torch import value_and_grad


def check(function, *tensors):
    leaves = [x.clone().requires_grad_() for x in tensors]
    expected = function(*leaves)
    value, gradients = value_and_grad(function)(*tensors)
    assert_close((value, tuple(gradients)), (expected, torch.autograd.grad(expected, leaves)))


def weighted(y):
    return (y * torch.linspace(-1, 2, y.numel(), dtype=torch.float64).view(y.shape)).abs().sum()


@pytest.mark.parametrize(
    ("grid", "low", "high", "norm"),
    [
        ((47, 20), 6, 6, "backward"),
        ((37, 37), 3, 0, "ortho"),
        ((74, 18), 0, 9, "forward"),
        ((74, 18), 38, 5, "backward"),
        ((41, 37, 16), 2, 3, "ortho"),
    ],
)
def test_a_few_modes_of_an_awkward_grid(grid, low, high, norm):
    axes = tuple(range(-len(grid), 0))

    def function(x):
        spectrum = torch.fft.rfftn(x, dim=axes, norm=norm)
        kept = torch.zeros_like(spectrum)
        ends = ((slice(low), slice(size - high, size)) for size in grid[:-1])
        for corner in itertools.product(*ends):
            kept[(..., *corner, slice(9))] = spectrum[(..., *corner, slice(9))] * (1 + 2j)
        return weighted(torch.fft.irfftn(kept, grid, axes, norm) + 1)

    check(function, torch.randn(2, *grid, dtype=torch.float64))


@pytest.mark.parametrize("transform", [torch.fft.fft, torch.fft.ifft])
@pytest.mark.parametrize("length", [37, 74])
def test_all_modes_of_a_prime_length(transform, length):
    x = torch.randn(2, length, 16, dtype=torch.complex128)
    check(lambda x: weighted(transform(x, dim=1)), x)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(33, 31, 4099), (7, 70, 10007)])
def test_a_product_of_long_rows(rows, columns, depth):
    a, b = (torch.randn(2, n, depth, dtype=torch.float64) for n in (rows, columns))
    check(lambda a, b: weighted(a @ b.mT), a, b)


@pytest.mark.parametrize("shape", [(64, 512), (3, 101, 67), (20011,), (2, 5, 4, 500)])
def test_the_elements_of_a_large_mask_are_independent(shape):
    value, (gradient,) = value_and_grad(lambda x: F.dropout(x, 0.5).sum())(torch.ones(shape))
    assert value == gradient.sum() and gradient.unique().tolist() == [0, 2]
    signs = (gradient - 1).double()
    spectrum = torch.fft.fftn(signs).abs().square()
    correlations = torch.fft.ifftn(spectrum).real.flatten()[1:] / signs.numel()
    # Each has a standard deviation of 1/√n, at every shift along the axes.
    assert max(correlations.abs().max(), signs.mean().abs()) < 7 / signs.numel() ** 0.5
