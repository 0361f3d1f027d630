"""torch.linalg. PyTorch makes its other functions, such as norms and powers, of these."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._mode_utils import no_dispatch

from argand import _graph as g

from ..problems import Lacking
from ..registry import Call, decomposition, meta_kernel, rule
from .checks import require

aten = torch.ops.aten
Tensors = list[g.Tensor]
# As in PyTorch.
_MOST_SLOPE_BY_PHASE = 1e-2


def _require_success(info: g.Tensor, function: str) -> None:
    """The start of the message makes it a LinAlgError."""
    reason = "is not positive-definite" if "cholesky" in function else "is singular"
    if info.size:
        name = function.removeprefix("torch.").removeprefix("linalg.")
        require(g.equal(info, 0), f"linalg.{name}: the input matrix {reason}")


@rule("_linalg_check_errors")
def _check_errors(call: Call, info: g.Tensor, function: str, is_matrix: bool) -> Tensors:
    _require_success(info, function)
    return []


def _adjoint_if(condition: bool, x: g.Tensor) -> g.Tensor:
    return g.adjoint(x) if condition else x


def _eye(call: Call, like: g.Tensor, rows: int, columns: int) -> g.Tensor:
    eye = g.eye(call.program, like.dtype, rows, columns)
    return g.broadcast(eye, [*like.shape[:-2], rows, columns])


def _none(call: Call, number: int) -> g.Tensor:
    """A result that was not asked for, and is empty."""
    return Call(call.program, call.results[number:], call.notes).filled(0)


def _hermitian(x: g.Tensor) -> g.Tensor:
    """The matrix that has x's lower triangle. Its gradient goes to all of x, as in PyTorch."""
    lower = g.stop_gradient(g.tril(x, -1))
    diagonal = g.stop_gradient(g.real(g.triu(g.tril(x))))
    whole = lower + g.adjoint(lower) + diagonal
    return g.custom_gradient([whole], [x], lambda _, given: given)[0]


@rule("linalg_cholesky_ex")
def _cholesky(call: Call, a: g.Tensor, upper: bool = False, check_errors: bool = False) -> Tensors:
    if upper:
        # PyTorch takes a for its own adjoint, and so does not turn the gradient back.
        [a] = g.custom_gradient([g.adjoint(a)], [a], lambda _, given: given)
    factor, info = g.try_cholesky(a)
    if check_errors:
        _require_success(info, "cholesky_ex")
    return [_adjoint_if(upper, factor), info]


@decomposition("cholesky")
def _old_cholesky(a: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.cholesky(a, upper=upper)


@rule("cholesky_solve")
def _cholesky_solve(call: Call, b: g.Tensor, factor: g.Tensor, upper: bool = False) -> g.Tensor:
    return g.cholesky_solve(_adjoint_if(upper, factor), b)


@rule("cholesky_inverse")
def _cholesky_inverse(call: Call, factor: g.Tensor, upper: bool = False) -> g.Tensor:
    """PyTorch reads only a triangle, but gives the gradient of a whole matrix."""
    lower = _adjoint_if(upper, factor)
    require(g.not_equal(g.diagonal(lower), 0), "linalg.cholesky_inverse: the factor is singular")
    inverse = g.cholesky_solve(lower, _eye(call, lower, *lower.shape[-2:]))

    def gradient(results: Sequence[g.Tensor], given: Sequence[g.Tensor]) -> Tensors:
        return [-(results[0] @ (given[0] + g.adjoint(given[0])) @ results[0] @ g.tril(lower))]

    return g.custom_gradient([inverse], [lower], gradient)[0]


def _require_pivoting(pivot: bool) -> None:
    if not pivot:
        raise Lacking


@rule("linalg_lu_factor_ex")
def _lu_factor(call: Call, a: g.Tensor, pivot: bool = True, check_errors: bool = False) -> Tensors:
    _require_pivoting(pivot)
    results = g.try_lu_factor(a)
    if check_errors:
        _require_success(results[2], "lu_factor_ex")
    return results


@rule("linalg_lu")
def _lu(call: Call, a: g.Tensor, pivot: bool = True) -> Tensors:
    _require_pivoting(pivot)
    return g.lu_unpack(*g.try_lu_factor(a)[:2])


@rule("lu_unpack")
def _lu_unpack(
    call: Call, lu: g.Tensor, pivots: g.Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Tensors:
    if unpack_pivots:
        rows = lu.shape[-2]
        require((pivots >= 1) & (pivots <= rows), f"lu_unpack: a pivot must be from 1 to {rows}")
    else:
        pivots = call.program.full(g.DType.i32, [*lu.shape[:-2], 0], 0)
    wanted = unpack_pivots, unpack_data, unpack_data
    parts = g.lu_unpack(lu, pivots)
    return [parts[i] if wanted[i] else _none(call, i) for i in range(3)]


@rule("linalg_lu_solve")
def _lu_solve(
    call: Call,
    lu: g.Tensor,
    pivots: g.Tensor,
    b: g.Tensor,
    left: bool = True,
    adjoint: bool = False,
) -> g.Tensor:
    x = g.lu_solve(lu, pivots, _adjoint_if(not left, b), adjoint == left)
    return _adjoint_if(not left, x)


@functools.cache
def _factors_transpose(op: Any, dtype: torch.dtype, is_contiguous: bool) -> bool:
    """Whether the LU that `op` saves for PyTorch's own gradient is that of the transpose."""
    with no_dispatch():
        a = torch.tensor([[2, 1], [0, 2]], dtype=dtype, device="cpu")
        a = a if is_contiguous else a.mT.contiguous().mT
        results = op(a, a) if op is aten._linalg_solve_ex else op(a)
        return bool(results[2 if op is aten._linalg_slogdet else 1][0, 1] == 0)


def _saved_factors(call: Call, op: Any, a: g.Tensor) -> Tensors:
    meta = call.operands[0]
    turns = _factors_transpose(op, meta.dtype, meta.is_contiguous())
    return g.try_lu_factor(g.stop_gradient(g.transpose(a) if turns else a))[:2]


def _is_vectors(a: g.Tensor | Tensor, b: g.Tensor | Tensor) -> bool:
    return len(b.shape) == 1 or tuple(a.shape[:-1]) == tuple(b.shape)


@rule("_linalg_solve_ex")
def _solve(
    call: Call, a: g.Tensor, b: g.Tensor, left: bool = True, check_errors: bool = False
) -> Tensors:
    sides = g.unsqueeze(b, -1) if _is_vectors(a, b) else _adjoint_if(not left, b)
    x, info = g.try_solve(a, sides, not left)
    if check_errors:
        _require_success(info, "solve_ex")
    x = g.reshape(_adjoint_if(not left, x), call.shape)
    return [x, *_saved_factors(call, aten._linalg_solve_ex, a), info]


@rule("linalg_inv_ex")
def _inv(call: Call, a: g.Tensor, check_errors: bool = False) -> Tensors:
    results = g.try_solve(a, _eye(call, a, *a.shape[-2:]))
    if check_errors:
        _require_success(results[1], "inv_ex")
    return results


@rule("_linalg_det")
def _det(call: Call, a: g.Tensor) -> Tensors:
    return [g.det(a), *_saved_factors(call, aten._linalg_det, a)]


@rule("_linalg_slogdet")
def _slogdet(call: Call, a: g.Tensor) -> Tensors:
    return [*g.slogdet(a), *_saved_factors(call, aten._linalg_slogdet, a)]


@rule("linalg_solve_triangular")
def _solve_triangular(
    call: Call,
    a: g.Tensor,
    b: g.Tensor,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
) -> g.Tensor:
    x = g.solve_triangular(a, _adjoint_if(not left, b), upper, unitriangular, not left)
    return _adjoint_if(not left, x)


@rule("triangular_solve")
def _triangular_solve(
    call: Call,
    b: g.Tensor,
    a: g.Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> Tensors:
    x = g.solve_triangular(g.conj(a) if transpose else a, b, upper, unitriangular, transpose)
    return [x, g.broadcast(a, call.results[1].shape)]


@rule("linalg_qr")
def _qr(call: Call, a: g.Tensor, mode: str = "reduced") -> Tensors:
    q, r = g.qr(a, mode == "complete")
    return [_none(call, 0) if mode == "r" else q, r]


@meta_kernel("geqrf")
def _geqrf_results(a: Tensor) -> tuple[Tensor, Tensor]:
    packed = torch.linalg.lu_factor_ex(a)[0]
    return packed, a.new_empty([*a.shape[:-2], min(a.shape[-2:])])


@rule("geqrf")
def _geqrf(call: Call, a: g.Tensor) -> Tensors:
    return g.householder(a)


@rule("linalg_householder_product")
def _householder_product(call: Call, packed: g.Tensor, scales: g.Tensor) -> g.Tensor:
    return g.apply_reflectors(packed, scales, _eye(call, packed, *packed.shape[-2:]))


@rule("ormqr")
def _ormqr(
    call: Call,
    packed: g.Tensor,
    scales: g.Tensor,
    other: g.Tensor,
    left: bool = True,
    transpose: bool = False,
) -> g.Tensor:
    product = g.apply_reflectors(packed, scales, _adjoint_if(not left, other), transpose == left)
    return _adjoint_if(not left, product)


def _phases(values: g.Tensor, vectors: g.Tensor, name: str) -> g.Tensor:
    """A row of ones, to multiply complex vectors by. A solver may turn each vector by any phase, so
    eager raises if the gradient shows that the loss depends on that, and so do these."""

    def gradient(_: Sequence[g.Tensor], given: Sequence[g.Tensor]) -> Tensors:
        message = f"{name}: the loss depends on the phase of a vector, which is arbitrary"
        require(~(g.abs(given[0]) > _MOST_SLOPE_BY_PHASE), message)
        return [values.program.full(values.dtype, values.shape, 0)]

    zeros = values.program.full(g.real_of(vectors.dtype), values.shape, 0)
    [angles] = g.custom_gradient([zeros], [values], gradient)
    return g.unsqueeze(g.make_complex(zeros + 1, angles), -2)


def _with_ones(row: g.Tensor, size: int) -> g.Tensor:
    ones = row.program.full(row.dtype, [*row.shape[:-1], size - row.shape[-1]], 1)
    return g.concat([row, ones], -1)


@rule("_linalg_eigh")
def _eigh(call: Call, a: g.Tensor, triangle: str = "L", compute_v: bool = True) -> Tensors:
    values, vectors = g.eigh(_adjoint_if(triangle.upper() == "U", a))
    if compute_v and g.is_complex(a.dtype):
        vectors = vectors * _phases(values, vectors, "eigh")
    return [values, vectors if compute_v else _none(call, 1)]


@rule("linalg_eig")
def _eig(call: Call, a: g.Tensor) -> Tensors:
    values, vectors = g.eig(a)
    return [values, vectors * _phases(values, vectors, "eig")]


@rule("_linalg_eigvals")
def _eigvals(call: Call, a: g.Tensor) -> g.Tensor:
    return g.eig(a)[0]


@rule("_linalg_svd")
def _svd(
    call: Call,
    a: g.Tensor,
    full_matrices: bool = False,
    compute_uv: bool = True,
    driver: str | None = None,
) -> Tensors:
    u, values, vh = g.svd(a, full_matrices)
    if compute_uv and g.is_complex(a.dtype):
        phases = _phases(values, u, "svd")
        u = u * _with_ones(phases, u.shape[-1])
        vh = vh * g.adjoint(_with_ones(phases, vh.shape[-2]))
    return [u, values, vh] if compute_uv else [_none(call, 0), values, _none(call, 2)]


@rule("linalg_matrix_exp")
def _matrix_exp(call: Call, a: g.Tensor) -> g.Tensor:
    return g.matrix_exp(a)


def _sylvester(vectors: g.Tensor, values: g.Tensor, x: g.Tensor) -> g.Tensor:
    """The y with h y + y h = x, for the Hermitian h that has these eigenvectors and values."""
    sums = g.unsqueeze(values, -1) + g.unsqueeze(values, -2)
    return vectors @ (g.adjoint(vectors) @ x @ vectors / sums) @ g.adjoint(vectors)


@rule("linalg_matrix_sqrth")
def _sqrth(call: Call, a: g.Tensor) -> g.Tensor:
    values, vectors = g.eigh(a)
    require(values >= 0, "linalg.matrix_sqrth: the input matrix is not positive semi-definite")
    roots = g.sqrt(values)
    root = vectors * g.unsqueeze(roots, -2) @ g.adjoint(vectors)

    def gradient(_: Sequence[g.Tensor], given: Sequence[g.Tensor]) -> Tensors:
        return [_sylvester(vectors, roots, (given[0] + g.adjoint(given[0])) / 2)]

    return g.custom_gradient([root], [a], gradient)[0]


@rule("linalg_polar")
def _polar(call: Call, a: g.Tensor) -> Tensors:
    """The gradient of the singular vectors would fail where values repeat, as near a rotation."""
    u, values, vh = g.svd(a)

    def gradient(results: Sequence[g.Tensor], given: Sequence[g.Tensor]) -> Tensors:
        v, turn = g.adjoint(vh), g.adjoint(results[0]) @ given[0]
        outside = (given[0] - results[0] @ turn) @ (v / g.unsqueeze(values, -2)) @ vh
        return [results[0] @ _sylvester(v, values, turn - g.adjoint(turn)) + outside]

    rotation = g.custom_gradient([u @ vh], [a], gradient)[0]
    stretch = g.adjoint(rotation) @ a
    return [rotation, (stretch + g.adjoint(stretch)) / 2]


def _default_tolerance(a: Tensor) -> float:
    return float(torch.finfo(a.dtype).eps * max(a.shape[-2:]))


@rule("linalg_pinv.atol_rtol_tensor")
def _pinv(
    call: Call,
    a: g.Tensor,
    atol: g.Tensor | None = None,
    rtol: g.Tensor | None = None,
    hermitian: bool = False,
) -> g.Tensor:
    default = _default_tolerance(call.operands[0])
    if rtol is None and atol is not None:
        rtol = g.select(atol > 0, call.program.full(g.DType.f64, [], 0), default)
    a = _hermitian(a) if hermitian else a
    return g.pinv(a, 0 if atol is None else atol, default if rtol is None else rtol)


def _driver_of(driver: str | None) -> str:
    return (driver or "gelsy").lower()


@meta_kernel("linalg_lstsq")
def _lstsq_results(
    a: Tensor, b: Tensor, rcond: float | None = None, driver: str | None = None
) -> tuple[Tensor, ...]:
    driver = _driver_of(driver)
    require(driver in ("gels", "gelsy", "gelsd", "gelss"), f"lstsq: there is no driver {driver}")
    require(a.dtype == b.dtype, f"lstsq: the dtypes {a.dtype} and {b.dtype} must be equal")
    require(a.dim() - b.dim() in (0, 1), "lstsq: b must have as many axes as A, or one less")
    values = torch.linalg.svdvals(a)
    sides = b.unsqueeze(-1) if _is_vectors(a, b) else b
    x, none = (sides.mT @ a).contiguous().mT, values.new_empty(0)
    has_residuals = a.shape[-2] > a.shape[-1] and driver != "gelsy"
    return (
        x if sides is b else x.squeeze(-1),
        values.new_empty([*x.shape[:-2], x.shape[-1]]) if has_residuals else none,
        a.new_empty(0 if driver == "gels" else x.shape[:-2], dtype=torch.int64),
        values.new_empty([*x.shape[:-2], values.shape[-1]])
        if "gels" != driver != "gelsy"
        else none,
    )


@rule("linalg_lstsq")
def _lstsq(
    call: Call, a: g.Tensor, b: g.Tensor, rcond: float | None = None, driver: str | None = None
) -> Tensors:
    meta = call.operands[0]
    rcond = _default_tolerance(meta) if rcond is None else rcond
    rcond = torch.finfo(meta.dtype).eps / 2 if rcond < 0 else rcond
    sides = g.unsqueeze(b, -1) if _is_vectors(a, b) else b
    if _driver_of(driver) == "gels":
        x, rank, values = _by_qr(a, sides), _none(call, 2), _none(call, 3)
    else:
        x, values = g.lstsq(a, sides, rcond), g.svd(g.stop_gradient(a))[1]
        rank = g.sum(values > rcond * g.slice(values, -1, 0, 1), -1)
        if call.results[1].numel():
            message = "lstsq: below full rank there are no residuals: use driver='gelsy'"
            require(g.equal(rank, a.shape[-1]), message)
    error = a @ x - sides
    others = g.sum(g.real(error * g.conj(error)), -2), rank, values
    return [g.reshape(x, call.shape)] + [
        g.broadcast(part, result.shape) if result.numel() else _none(call, number)
        for number, (part, result) in enumerate(zip(others, call.results[1:], strict=True), 1)
    ]


def _by_qr(a: g.Tensor, b: g.Tensor) -> g.Tensor:
    is_tall = a.shape[-2] >= a.shape[-1]
    q, r = g.qr(_adjoint_if(not is_tall, a))
    require(g.not_equal(g.diagonal(r), 0), "linalg.lstsq: the input matrix does not have full rank")
    if is_tall:
        return g.solve_triangular(r, g.adjoint(q) @ b, upper=True)
    return q @ g.solve_triangular(r, b, upper=True, adjoint=True)
