"""torch.linalg in a step. Single operators are compared in test_pytorch_samples.py."""

import field_models
import pytest
import solver_models
import torch
import twins
from torch import linalg, nn
from twins import Twins, adam, assert_close

import argand.torch


def compiled(function, *arguments):
    """The result of a call that is not the first, which runs in PyTorch."""
    step = argand.torch.compile(function, strict=True)
    step(*arguments)
    return step(*arguments)


def spectrum(values, dtype):
    u, v = (linalg.qr(torch.randn(len(values), len(values), dtype=dtype)).Q for _ in range(2))
    return u * values @ v


def hard_matrices(n, dtype):
    """By kind: general, and Hermitian with no negative eigenvalue."""
    wide = torch.promote_types(dtype, torch.float64)
    digits = 5 if dtype.to_real() == torch.float32 else 13
    plain, scales = torch.randn(n, n, dtype=wide), torch.logspace(-digits / 2, digits / 2, n)
    general = [
        spectrum(torch.logspace(0, -digits, n), wide),
        scales[:, None] * plain,
        plain * 10.0 ** (-3 * digits),
        plain * 10.0 ** (3 * digits),
        plain * (1 - torch.eye(n)) + 1e-20 * torch.eye(n),
        spectrum(torch.arange(n) % 2 + 1.0, wide),
        spectrum(torch.arange(n) % 2 * 1.0, wide),
        plain * (torch.arange(n) > 0),
    ]
    u, values, _ = linalg.svd(general := torch.stack(general))
    return general.to(dtype), (u * values[:, None] @ u.mH).to(dtype)


def decompose(a, h, b):
    # The last two are singular, and a badly scaled one may not stay definite.
    regular, definite = a[:-2], h[[2, 3, 5]]
    return {
        "solve": linalg.solve(regular, b[:-2]),
        "lu": tuple(linalg.lu(a)),
        "cholesky": linalg.cholesky(definite + h[0] * definite[:, :1, :1].real * 1e3),
        "qr": tuple(linalg.qr(a)),
        "svd": tuple(linalg.svd(a)),
        "eigh": tuple(linalg.eigh(h)),
    }


def residuals(a, h, b, results):
    """Of each matrix, relative to its size, and worked out in complex128."""
    a, h, b, results = torch.utils._pytree.tree_map(lambda x: x.cdouble(), (a, h, b, results))
    norm, eye = linalg.matrix_norm, torch.eye(a.shape[-1])
    (p, lower, upper), (q, r), (u, s, vh), (w, v) = (
        results[k] for k in ("lu", "qr", "svd", "eigh")
    )
    x, factor = results["solve"], results["cholesky"]
    definite = h[[2, 3, 5]] + h[0] * h[[2, 3, 5]][:, :1, :1].real * 1e3
    found = {
        "solve": norm(a[:-2] @ x - b[:-2]) / (norm(a[:-2]) * norm(x)),
        "lu": norm(p @ lower @ upper - a) / norm(a),
        "cholesky": norm(factor @ factor.mH - definite) / norm(definite),
        "qr": norm(q @ r - a) / norm(a),
        "svd": norm(u * s[:, None] @ vh - a) / norm(a),
        "eigh": norm(h @ v - v * w[:, None]) / norm(h),
    }
    bases = {"q": q, "u": u, "vh": vh, "v": v}
    return found | {name: norm(x.mH @ x - eye) / len(eye) ** 0.5 for name, x in bases.items()}


# Kernels end at 16 or 32 for a batch.
@pytest.mark.parametrize(
    ("n", "dtype"),
    [
        (3, torch.float32),
        (16, torch.complex64),
        (16, torch.float64),
        (17, torch.float32),
        (32, torch.complex128),
        (33, torch.complex64),
    ],
)
def test_residuals_are_within_ten_times_lapacks(n, dtype):
    inputs = *hard_matrices(n, dtype), torch.randn(8, n, 2, dtype=dtype)
    ours = residuals(*inputs, compiled(decompose, *inputs))
    # By luck one of LAPACK's may be less than a rounding.
    least = torch.finfo(dtype).eps / 2
    for name, theirs in residuals(*inputs, decompose(*inputs)).items():
        assert (ours[name] <= 10 * theirs.clamp(min=least)).all(), (name, ours[name] / theirs)


@pytest.mark.parametrize("n", [16, 17, 256, 257, 385])
def test_one_matrix_is_factorised_whole_or_in_blocks(n):
    def function(a, h, b):
        return linalg.solve(a, b), linalg.cholesky(h)

    general, hermitian = hard_matrices(n, torch.float64)
    a, h, b = general[0], hermitian[0], torch.randn(n, 3).double()
    errors = [
        torch.stack([(a @ x - b).norm() / x.norm(), (factor @ factor.T - h).norm()])
        for x, factor in (compiled(function, a, h, b), function(a, h, b))
    ]
    assert (errors[0] <= 10 * errors[1]).all(), errors


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("scale", [1e-9, 1, 300])
def test_matrix_exp_of_any_norm(n, scale):
    x = torch.randn(2, n, n, dtype=torch.complex128) * torch.tensor([scale, 1])[:, None, None]
    values, vectors = linalg.eigh(x + x.mH)
    expected = vectors * (1j * values[:, None]).exp() @ vectors.mH
    assert_close(compiled(linalg.matrix_exp, 1j * (x + x.mH)), expected)


class Square(nn.Module):
    def __init__(self, *shape, dtype=torch.float64):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(shape, dtype=dtype) / shape[-1] ** 0.5)


def gram(x):
    return x @ x.mH + torch.eye(x.shape[-2])


SMOOTH = {
    "cholesky": lambda x: linalg.cholesky(gram(x)),
    "solve": lambda x: linalg.solve(x + 2 * torch.eye(x.shape[-1]), x.sin()[0]),
    "slogdet": lambda x: linalg.slogdet(x).logabsdet + linalg.det(x),
    "lu": lambda x: linalg.lu_factor(x[..., :-1]).LU,
    "qr": lambda x: linalg.qr(x[..., 1:, :]).R,
    "eigh": lambda x: linalg.eigh(gram(x)).eigenvectors.abs(),
    "eig": lambda x: linalg.eigvals(x).exp().sum(-1),
    "svd": lambda x: torch.matmul(*linalg.svd(x[..., :-1], full_matrices=False)[::2]),
    "lstsq": lambda x: linalg.lstsq(x[..., :-1], x.cos()).solution,
    "matrix_exp": linalg.matrix_exp,
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_gradient_penalty_follows_eager(name):
    def loss_fn(model, x):
        y = SMOOTH[name](model.weight + x).real.sin().mean()
        return y + 1e-3 * torch.autograd.grad(y, model.weight, create_graph=True)[0].abs().mean()

    model = Square(2, 4, 4, dtype=torch.complex128)
    Twins(model, loss_fn=loss_fn, batch=(0.1 * torch.randn(4, 4).double(),)).check(steps=2)


def test_the_gradient_of_a_large_cholesky_factor():
    def loss_fn(model, x):
        return (linalg.cholesky(gram(model.weight)) * x).sin().mean()

    Twins(Square(210, 210), loss_fn=loss_fn, batch=(torch.randn(210, 210).double(),)).check(steps=2)


@pytest.mark.parametrize("name", ["solve", "slogdet", "svd"])
def test_pytorchs_own_engine_can_use_the_saved_factors(name):
    x = torch.randn(2, 4, 4, dtype=torch.float64, requires_grad=True)

    def jacobian(x):
        return torch.func.jacrev(lambda x: SMOOTH[name](x).flatten()[:2])(x).detach()

    assert_close(compiled(jacobian, x.detach()), jacobian(x.detach()))


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("function", [linalg.cholesky, linalg.inv, linalg.svdvals])
def test_a_bad_matrix_is_a_linalg_error_and_changes_nothing(function, n):
    def loss_fn(model, a):
        return (function(a) * model.weight).sum()

    good = gram(torch.randn(n, n).double())
    twins = Twins(Square(n), adam, loss_fn, (good,))
    twins.check()
    with pytest.raises(linalg.LinAlgError, match=r"test_solvers.py:\d+: linalg\."):
        twins.step(good * (torch.nan if function is linalg.svdvals else 0))
    twins.check()


def test_a_whole_step_can_catch_the_error():
    def factor(a):
        try:
            return linalg.cholesky(a)
        except linalg.LinAlgError:
            return linalg.cholesky(a + 4 * torch.eye(2))

    step, eye = argand.torch.compile(factor), torch.eye(2)
    for scale, root in (4, 2), (9, 3), (-3, 1), (16, 4):
        assert_close(step(scale * eye), root * eye)


@pytest.mark.parametrize("n", [4, 300, 400])
def test_the_ex_forms_give_their_info(n):
    def infos(a):
        return torch.stack([f(a).info for f in (linalg.cholesky_ex, linalg.inv_ex)])

    a = torch.eye(n).repeat(3, 1, 1)
    a[1, 1, 1], a[2, -2, -2] = -1, 0
    # Eager, which would run a first call, can fail on such a batch if it has several threads.
    assert twins.compiled(infos, a).tolist() == [[0, 2, n - 1], [0, 0, n - 1]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
def test_plainly_singular_matrices_are_found(dtype):
    a = torch.tensor([[[1, 2], [3, 6]], [[1, 1], [3, 3]], [[3, 3], [5, 5]]], dtype=dtype)
    assert twins.compiled(lambda a: linalg.inv_ex(a).info, a).tolist() == [2, 2, 2]


def test_equal_eigenvalues_give_eagers_gradient():
    def logarithm(a):
        values, vectors = linalg.eigh(a)
        return (vectors * values.log() @ vectors.T)[0, 1]

    for function in (logarithm, lambda a: linalg.eigvalsh(a).exp().sum()):
        _, [gradient] = argand.torch.value_and_grad(function)(torch.eye(2))
        torch.testing.assert_close(
            gradient, torch.func.grad(function)(torch.eye(2)), equal_nan=True
        )


@pytest.mark.parametrize("name", ["kriging", "beamformer", "control", *solver_models.WORKLOADS])
def test_a_workload_follows_eager_and_is_one_cuda_graph(name):
    work = (field_models.WORKLOADS | solver_models.WORKLOADS)[name]()
    model = work.model.double()
    batch = tuple(x.to(torch.promote_types(x.dtype, torch.float64)) for x in work.batch)
    both = Twins(model, _slow_sgd, work.loss_fn, batch)
    both.check(steps=2)
    report = both.step.report("cuda")
    assert not report.graph_splits
    assert all(each.rolled for each in report.loops)


def _slow_sgd(model):
    return torch.optim.SGD(model.parameters(), lr=1e-4)


def follows_eager(make_step, steps=4):
    runs = []
    for wrap in (lambda f: f, argand.torch.compile(strict=True)):
        torch.manual_seed(0)
        step = wrap(make_step())
        runs.append([step() for _ in range(steps)])
    assert_close(*runs)


def training(model, loss_fn):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

    def step():
        optimizer.zero_grad()
        loss = loss_fn()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


@pytest.mark.parametrize(
    ("shape", "kind"), [((6, 6), None), ((40, 40), None), ((9, 4), None), ((4, 9), "cayley")]
)
def test_an_orthogonal_parametrization_trains(shape, kind):
    def make_step():
        layer = nn.utils.parametrizations.orthogonal(
            nn.Linear(*shape).double(), orthogonal_map=kind
        )
        x = torch.randn(8, shape[0]).double()
        return training(layer, lambda: layer(x).sin().sum())

    follows_eager(make_step)


@pytest.mark.parametrize(
    "vectors",
    [
        lambda a: linalg.eigh(a + a.mH).eigenvectors,
        lambda a: linalg.eig(a).eigenvectors,
        lambda a: linalg.svd(a[:, :2]).U[:, :2],
        lambda a: linalg.svd(a[:2]).Vh[:2],
    ],
)
def test_a_loss_may_not_depend_on_the_phase_of_a_vector(vectors):
    model = nn.Linear(3, 3, bias=False, dtype=torch.complex128)
    Twins(model, adam, lambda m, _: vectors(m.weight).abs().sum(), (0,)).check()
    step = argand.torch.compile_step(model, None, lambda m, _: vectors(m.weight).imag.sum(), 0)
    with pytest.raises(RuntimeError, match=r"test_solvers.py:\d+: .* depends on the phase"):
        step(0)


def test_a_large_lu_divides_by_subnormal_pivots():
    a = (torch.randn(80, 80) + 30 * torch.eye(80)) * 2.0**-133
    expected = linalg.lu(a.double()).L.float()
    torch.testing.assert_close(compiled(linalg.lu, a).L, expected, rtol=0, atol=1e-4)
