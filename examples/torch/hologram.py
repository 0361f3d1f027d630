"""Finds one phase pattern whose light forms a flower at 25 mm and a spiral at 50 mm.

Usage: python hologram.py [PICTURE.png]
"""

import math
import sys

import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F
from torch import nn

import argand.torch

SIZE, STEPS = 256, 400
WAVELENGTH, PITCH = 532e-9, 8e-6
DEPTHS = (0.025, 0.05)


def pictures() -> torch.Tensor:
    """The wanted amplitude at each depth, with the power of the beam."""
    axis = torch.linspace(-1, 1, SIZE)
    z = axis + 1j * axis[:, None]
    radius, angle = z.abs(), z.angle()
    flower = (radius > 0.12) & (radius < 0.6 + 0.25 * torch.cos(5 * angle))
    spiral = (radius < 0.85) & (torch.sin(2 * angle + 22 * radius) > 0)
    shapes = torch.stack([flower, spiral]).float()
    return shapes / shapes.mean((1, 2), keepdim=True).sqrt()


class Hologram(nn.Module):  # type: ignore[misc]
    """A modulator under a flat beam, whose field travels by Fresnel's transfer function."""

    def __init__(self) -> None:
        super().__init__()
        self.phase = nn.Parameter(torch.zeros(SIZE, SIZE))
        squares = torch.fft.fftfreq(SIZE, PITCH) ** 2
        delay = math.pi * WAVELENGTH * (squares[:, None] + squares)
        self.register_buffer("transfer", torch.stack([torch.exp(-1j * z * delay) for z in DEPTHS]))

    def forward(self) -> torch.Tensor:
        spectrum = torch.fft.fft2(torch.exp(1j * self.phase))
        return torch.fft.ifft2(spectrum * self.transfer).abs()


def loss_fn(model: Hologram, wanted: torch.Tensor) -> torch.Tensor:
    return F.mse_loss(model(), wanted)


def train() -> Hologram:
    model, wanted = Hologram(), pictures()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
    step = argand.torch.compile_step(model, optimizer, loss_fn, wanted)
    for number in range(STEPS + 1):
        loss = step(wanted)
        if number % 100 == 0:
            print(f"step {number:3}  loss {loss.item():.4f}")
    return model


def draw(model: Hologram, path: str) -> None:
    figure, (first, *others) = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
    first.imshow(model.phase.detach().numpy() % math.tau, cmap="twilight")
    first.set_title("Phase of the modulator")
    for axes, depth, amplitude in zip(others, DEPTHS, model().detach().numpy(), strict=True):
        axes.imshow(amplitude**2, cmap="inferno", vmax=6)
        axes.set_title(f"Intensity at {1000 * depth:.0f} mm")
    plt.setp(figure.axes, xticks=[], yticks=[])
    figure.savefig(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    hologram = train()
    draw(hologram, sys.argv[1] if len(sys.argv) > 1 else "hologram.png")
