"""Ordinary training steps, written with other people's libraries. The tests run small ones."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Step = Callable[[], Tensor]
CALLS = 5


@dataclass
class Case:
    package: str
    subject: str
    # Takes a scale for its sizes.
    build: Callable[[int], Step]
    dtype: torch.dtype
    tolerance: float


CASES: dict[str, Case] = {}


def case(
    package: str, subject: str, dtype: torch.dtype = torch.float64
) -> Callable[[Callable[[int], Step]], None]:
    def register(build: Callable[[int], Step]) -> None:
        tolerance = 1e-9 if dtype == torch.float64 else 1e-4
        CASES[build.__name__] = Case(package, subject, build, dtype, tolerance)

    return register


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def losses_of(case: Case, wrap: Callable[[Step], Step], is_small: bool) -> tuple[Step, Tensor]:
    """The step, and its first losses."""
    torch.manual_seed(0)
    with _default_dtype(case.dtype):
        step = wrap(case.build(1 if is_small else 4))
    step = _default_dtype(case.dtype)(step)
    return step, torch.stack([step().detach() for _ in range(CALLS)])


def _step(optimizer: Any, loss_fn: Step) -> Step:
    def step() -> Tensor:
        optimizer.zero_grad()
        loss = loss_fn()
        loss.backward()
        optimizer.step()
        return loss

    return step


def _with_adam(parameters: Iterable[Tensor], loss_fn: Step) -> Step:
    return _step(torch.optim.Adam(parameters), loss_fn)


class _Dynamics(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, 2))

    def forward(self, time: Tensor, y: Tensor) -> Any:
        return self.layers(y)


def _neural_ode(solver: str, scale: int) -> Step:
    solve = getattr(importlib.import_module("torchdiffeq"), solver)
    dynamics, times = _Dynamics(8 * scale), torch.linspace(0, 1, 3 * scale)
    start, path = torch.randn(8 * scale, 2), torch.randn(len(times), 8 * scale, 2)
    return _with_adam(
        dynamics.parameters(), lambda: F.mse_loss(solve(dynamics, start, times, method="rk4"), path)
    )


@case("torchdiffeq", "`odeint` with `rk4`")
def rk4(scale: int) -> Step:
    return _neural_ode("odeint", scale)


@case("torchdiffeq", "`odeint_adjoint` with `rk4`")
def adjoint(scale: int) -> Step:
    return _neural_ode("odeint_adjoint", scale)


@case("torchoptics", "Two phase plates shape a beam")
def optics(scale: int) -> Step:
    import torchoptics
    from torchoptics.elements import PhaseModulator
    from torchoptics.profiles import gaussian

    torchoptics.set_default_spacing(10e-6)
    torchoptics.set_default_wavelength(700e-9)
    size = 24 * scale
    beam = torchoptics.Field(gaussian(size, size * 2.5e-6), z=0)
    target = torchoptics.Field(gaussian(size, size * 1e-6), z=0.02).normalize()
    plates = (PhaseModulator(nn.Parameter(torch.rand(size, size)), z=z) for z in (0.0, 0.01))
    system = torchoptics.System(*plates)
    return _with_adam(
        system.parameters(),
        lambda: 1 - system.measure_at_z(beam, 0.02).inner(target).abs().square(),
    )


def _restore_torchscript() -> None:
    for module, name in (("_script", "script"), ("_async", "fork"), ("_async", "wait")):
        vars(torch.jit).setdefault(
            name, getattr(importlib.import_module(f"torch.jit.{module}"), name)
        )


@case("gpytorch", "An exact Gaussian process")
def exact_gp(scale: int) -> Step:
    _restore_torchscript()
    import gpytorch

    class Regression(gpytorch.models.ExactGP):  # type: ignore[misc]
        def __init__(self, x: Tensor, y: Tensor) -> None:
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=2))

        def forward(self, x: Tensor) -> Any:
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    x, y = torch.randn(50 * scale, 2), torch.randn(50 * scale)
    model = Regression(x, y)
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    return _with_adam(model.parameters(), lambda: -likelihood(model(x), y))


@case("torchkbnufft", "An image from non-uniform samples")
def nufft(scale: int) -> Step:
    _restore_torchscript()
    import torchkbnufft

    size, count = 12 * scale, 50 * scale**2
    transform = torchkbnufft.KbNufft(im_size=(size, size), numpoints=2 + scale)
    image = nn.Parameter(torch.randn(1, 1, size, size, dtype=torch.complex128))
    places, samples = 6 * torch.rand(2, count) - 3, torch.randn(count, dtype=torch.complex128)
    return _with_adam([image], lambda: (transform(image, places) - samples).abs().square().mean())


@case("e3nn", "A tensor product with spherical harmonics")
def equivariant(scale: int) -> Step:
    from e3nn import o3

    features = o3.Irreps(f"{4 * scale}x0e + {2 * scale}x1o")
    harmonics = o3.Irreps.spherical_harmonics(2)
    product = o3.FullyConnectedTensorProduct(features, harmonics, features)
    readout = o3.Linear(features, "1x0e + 1x1o")
    x, places = features.randn(16 * scale**2, -1), torch.randn(16 * scale**2, 3)
    return _with_adam(
        [*product.parameters(), *readout.parameters()],
        lambda: readout(product(x, o3.spherical_harmonics(harmonics, places, True)))
        .square()
        .mean(),
    )


@case("kornia", "A convolution under an SSIM loss")
def ssim(scale: int) -> Step:
    import kornia

    layer, images = nn.Conv2d(3, 3, 3, padding=1), torch.rand(scale, 3, 16 * scale, 16 * scale)
    return _with_adam(
        layer.parameters(), lambda: kornia.losses.ssim_loss(layer(images).sigmoid(), images, 5)
    )


@case("neuraloperator", "An FNO with `H1Loss` and its own `AdamW`", torch.float32)
def operator(scale: int) -> Step:
    from neuralop import H1Loss
    from neuralop.models import FNO
    from neuralop.training import AdamW

    modes, x = (3 * scale,) * 2, torch.randn(2 * scale, 1, 8 * scale, 8 * scale)
    model = FNO(modes, in_channels=1, out_channels=1, hidden_channels=4 * scale, n_layers=scale)
    error = H1Loss(d=2)
    return _step(AdamW(model.parameters(), weight_decay=1e-4), lambda: error(model(x), x * x))


@case("schedulefree", "An MLP with `AdamWScheduleFree`")
def schedule_free(scale: int) -> Step:
    import schedulefree

    model, x = _Dynamics(32 * scale).layers, torch.randn(32 * scale, 2)
    optimizer = schedulefree.AdamWScheduleFree(model.parameters(), warmup_steps=3, weight_decay=0.1)
    optimizer.train()
    return _step(optimizer, lambda: F.mse_loss(model(x), x.sin()))


@case("deepxde", "Its example of Burgers' equation", torch.float32)
def burgers(scale: int) -> Step:
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde
    import numpy as np

    def residual(x: Tensor, u: Tensor) -> Any:
        u_x, u_t = (dde.grad.jacobian(u, x, i=0, j=j) for j in range(2))
        return u_t + u * u_x - 0.01 / np.pi * dde.grad.hessian(u, x, i=0, j=0)

    dde.config.set_default_float("float32")
    dde.config.set_random_seed(0)
    domain = dde.geometry.GeometryXTime(
        dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 0.99)
    )
    edge = dde.icbc.DirichletBC(domain, lambda x: 0, lambda _, is_on: is_on)
    start = dde.icbc.IC(domain, lambda x: -np.sin(np.pi * x[:, :1]), lambda _, is_on: is_on)
    problem = dde.data.TimePDE(domain, residual, [edge, start], 635 * scale, 20 * scale, 40 * scale)
    model = dde.Model(problem, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    batch = problem.train_next_batch()

    def step() -> Tensor:
        model.train_step(*batch)
        # It gives no loss, so the biases, which start at 0, show what it has learnt.
        return model.net.linears[0].bias.abs().sum()

    return step
