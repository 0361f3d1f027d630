"""A physics-informed network solves Burgers' equation, u_t + u u_x = ν u_xx, in float64.

It is given u at t = 0 and at x = ±1, and finds the rest from the equation alone.

Usage: python pinn.py [PLOT.png]
"""

import math
import sys

import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F
from torch import nn

import argand.torch

VISCOSITY, STEPS = 0.1, 2000


def exact(points: torch.Tensor) -> torch.Tensor:
    """The Cole-Hopf transform of a solution of the heat equation. A point is (x, t)."""
    angle, decay = math.pi * points[..., 0], torch.exp(-VISCOSITY * math.pi**2 * points[..., 1])
    return -2 * VISCOSITY * math.pi * decay * angle.sin() / (1.2 - decay * angle.cos())


def loss_fn(
    model: nn.Module, inside: torch.Tensor, edge: torch.Tensor, edge_u: torch.Tensor
) -> torch.Tensor:
    inside = inside.detach().requires_grad_()
    u = model(inside)[:, 0]
    u_x, u_t = torch.autograd.grad(u.sum(), inside, create_graph=True)[0].T
    u_xx = torch.autograd.grad(u_x.sum(), inside, create_graph=True)[0][:, 0]
    residual = u_t + u * u_x - VISCOSITY * u_xx
    return residual.square().mean() + 10 * F.mse_loss(model(edge)[:, 0], edge_u)


def grid(x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    return torch.stack(torch.meshgrid(x, t, indexing="xy"), -1).double()


def sample(count: int) -> torch.Tensor:
    """Random points of [-1, 1] × [0, 1]."""
    return torch.stack([2 * torch.rand(count) - 1, torch.rand(count)], -1).double()


def train() -> nn.Module:
    torch.manual_seed(0)
    hidden = [layer for size in (2, 32, 32) for layer in (nn.Linear(size, 32), nn.Tanh())]
    model = nn.Sequential(*hidden, nn.Linear(32, 1)).double()
    start = grid(torch.linspace(-1, 1, 64), torch.zeros(1))
    walls = grid(torch.tensor([-1.0, 1.0]), torch.linspace(0, 1, 32))
    edge = torch.cat([start.flatten(0, 1), walls.flatten(0, 1)])
    edge_u = exact(edge)

    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-2, total_steps=STEPS + 1)
    step = argand.torch.compile_step(model, optimizer, loss_fn, (sample(256), edge, edge_u))
    for number in range(STEPS + 1):
        loss = step(sample(256), edge, edge_u)
        scheduler.step()
        if number % 500 == 0:
            print(f"step {number:4}  loss {loss.item():.2e}")
    return model


def plot(model: nn.Module, path: str) -> None:
    x, t = torch.linspace(-1, 1, 201), torch.linspace(0, 1, 101)
    u, truth = model(grid(x, t))[..., 0].detach(), exact(grid(x, t))
    error = ((u - truth).norm() / truth.norm()).item()

    figure, (field, slices) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    figure.colorbar(field.pcolormesh(x.numpy(), t.numpy(), u.numpy(), cmap="RdBu_r"))
    field.set(title="The network's u(x, t)", xlabel="x", ylabel="t")
    for row in (0, 25, 100):
        (line,) = slices.plot(x, u[row], label=f"t = {t[row]:.2f}")
        slices.plot(x[::8], truth[row, ::8], ".", color=line.get_color())
    slices.set(title=f"Beside the exact solution (dots): {error:.1%} error", xlabel="x", ylabel="u")
    slices.legend()
    plt.setp([field, slices], xticks=[-1, -0.5, 0, 0.5, 1])
    figure.savefig(path)
    print(f"Wrote {path}; the relative error is {error:.2%}")


if __name__ == "__main__":
    network = train()
    plot(network, sys.argv[1] if len(sys.argv) > 1 else "pinn.png")
