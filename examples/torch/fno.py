"""The FNO of `pip install neuraloperator` learns to solve the heat equation on a torus."""

import functools

import torch
from comparison import compare
from neuralop import LpLoss
from neuralop.models import FNO

SIZE = 32
relative_error = LpLoss(d=2, p=2, reduction="mean")


def diffuse(field: torch.Tensor, time: float) -> torch.Tensor:
    squares = torch.fft.fftfreq(SIZE, 1 / SIZE) ** 2
    decay = torch.exp(-time * (squares[:, None] + squares))
    return torch.fft.ifft2(torch.fft.fft2(field) * decay).real


def loss_fn(model: torch.nn.Module, start: torch.Tensor, end: torch.Tensor) -> torch.Tensor:
    return relative_error(model(start), end)


def main() -> None:
    torch.manual_seed(0)
    model = FNO(n_modes=(12, 12), in_channels=1, out_channels=1, hidden_channels=16)
    starts = 10 * diffuse(torch.randn(10, 4, 1, SIZE, SIZE), 0.05)
    batches = [(start, diffuse(start, 0.05)) for start in starts]
    # The model caches its grid on the first call, so the second call compiles again.
    compare(model, functools.partial(torch.optim.AdamW, lr=3e-3), loss_fn, batches)


if __name__ == "__main__":
    main()
