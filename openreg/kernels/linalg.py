"""Factorisations and solvers, on LAPACK through NumPy and SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import linalg
from torch.linalg import LinAlgError  # type: ignore[attr-defined]

from openreg.kernels._arrays import Array, Arrays, adjoint
from openreg_sdk.kernels import kernel


def _each_matrix(outputs: Arrays, compute: Callable[..., Any], *inputs: Array) -> None:
    """Fill `outputs` from a function of single matrices. The first output gives the batch shape."""
    filled = [output for output in outputs if output is not None]
    batch = filled[0].shape[:-2]
    if filled[0].size == 0:
        for output in filled:
            output.fill(0)
        return
    inputs = tuple(np.broadcast_to(x, batch + x.shape[-2:]) for x in inputs)
    for place in np.ndindex(batch):
        for output, result in zip(filled, compute(*(x[place] for x in inputs)), strict=True):
            output[place] = result


def _lapack(name: str, *args: Any, **options: Any) -> Any:
    return linalg.get_lapack_funcs(name, args[:1])(*args, **options)


def _raise_for(info: Array, problem: str) -> None:
    if info.any():
        raise LinAlgError(problem.format(info[info != 0].flat[0]))


def _factor_lu(matrix: Array) -> Arrays:
    factors, pivots, info = _lapack("getrf", matrix)
    return factors, pivots + 1, info


@kernel("linalg_lu_factor_ex.out")
def lu_factor(
    a: Array,
    *,
    pivot: bool = True,
    check_errors: bool = False,
    LU: Array,
    pivots: Array,
    info: Array,
) -> None:
    if not pivot:
        raise RuntimeError("linalg.lu_factor: LU without pivoting is not implemented")
    _each_matrix((LU, pivots, info), _factor_lu, a)
    if check_errors:
        _raise_for(info, "linalg.lu_factor: U[{0},{0}] is zero, so the matrix is singular")


def _factored(a: Array) -> tuple[Array, Array, Array]:
    factors, pivots = np.empty_like(a), np.empty((*a.shape[:-2], min(a.shape[-2:])), np.int32)
    info = np.empty(a.shape[:-2], np.int32)
    lu_factor(a, LU=factors, pivots=pivots, info=info)
    return factors, pivots, info


def _row_order(pivots: Array, rows: int) -> Array:
    """Turn LAPACK's successive swaps into the order of the rows."""
    order = np.broadcast_to(np.arange(rows), (*pivots.shape[:-1], rows)).copy()
    for row in range(pivots.shape[-1]):
        other = pivots[..., row, None] - 1
        swapped = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, order[..., row, None], -1)
        order[..., row, None] = swapped
    return order


@kernel("lu_unpack.out")
def lu_unpack(
    factors: Array, pivots: Array, data: bool, with_pivots: bool, *, P: Array, L: Array, U: Array
) -> None:
    rows, rank = factors.shape[-2], min(factors.shape[-2:])
    if data:
        L[...] = np.tril(factors[..., :rank], -1) + np.eye(rows, rank)
        U[...] = np.triu(factors[..., :rank, :])
    if with_pivots:
        P[...] = np.arange(rows)[:, None] == _row_order(pivots, rows)[..., None, :]


@kernel("linalg_lu.out")
def lu(a: Array, *, pivot: bool, **outputs: Array) -> None:
    if not pivot:
        raise RuntimeError("linalg.lu: LU without pivoting is not implemented")
    lu_unpack(*_factored(a)[:2], True, True, **outputs)


@kernel("linalg_lu_solve.out")
def lu_solve(
    factors: Array, pivots: Array, b: Array, *, left: bool, adjoint: bool, out: Array
) -> None:
    # X A = B is the adjoint of A^H X^H = B^H.
    def solve(factors: Array, pivots: Array, b: Array) -> Arrays:
        transpose = 2 if adjoint == left else 0
        x = _lapack("getrs", factors, pivots[0] - 1, b if left else b.conj().T, trans=transpose)[0]
        return (x if left else x.conj().T,)

    _each_matrix((out,), solve, factors, pivots[..., None, :], b)


@kernel("_linalg_solve_ex.result")
def solve(
    a: Array, b: Array, *, left: bool, check_errors: bool, result: Array, **parts: Array
) -> None:
    lu_factor(a, pivot=True, check_errors=check_errors, **parts)
    if b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1]):
        b, result = b[..., None], result[..., None]
    lu_solve(parts["LU"], parts["pivots"], b, left=left, adjoint=False, out=result)


@kernel("linalg_inv_ex.inverse")
def invert(a: Array, *, check_errors: bool, inverse: Array, info: Array) -> None:
    factors, pivots, info[...] = _factored(a)
    if check_errors:
        _raise_for(info, "linalg.inv: The diagonal element {} is zero, so the matrix is singular.")
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    lu_solve(factors, pivots, identity, left=True, adjoint=False, out=inverse)


def _determinant_parts(a: Array) -> tuple[Array, Array, Array, Array]:
    # Autograd's formula expects the factors of the transpose in just this case.
    factors, pivots, _ = _factored(a.mT if a.flags.c_contiguous and a.dtype.kind == "f" else a)
    swaps = (pivots != np.arange(1, a.shape[-1] + 1)).sum(-1)
    return (1 - 2 * (swaps % 2)).astype(a.dtype), factors.diagonal(0, -2, -1), factors, pivots


@kernel("_linalg_det")
def determinant(a: Array) -> Arrays:
    parity, diagonal, *factored = _determinant_parts(a)
    return parity * diagonal.prod(-1), *factored


@kernel("_linalg_slogdet")
def log_determinant(a: Array) -> Arrays:
    parity, diagonal, *factored = _determinant_parts(a)
    return parity * np.sign(diagonal).prod(-1), np.log(abs(diagonal)).sum(-1), *factored


@kernel("linalg_cholesky_ex.L")
def cholesky_with_info(a: Array, *, upper: bool, check_errors: bool, L: Array, info: Array) -> None:
    _each_matrix((L, info), lambda matrix: _lapack("potrf", matrix, lower=not upper), a)
    if check_errors:
        _raise_for(info, "linalg.cholesky: the leading minor of order {} is not positive-definite.")


def cholesky(a: Array, upper: bool) -> Array:
    factor, info = np.empty_like(a), np.empty(a.shape[:-2], np.int32)
    cholesky_with_info(a, upper=upper, check_errors=True, L=factor, info=info)
    return factor


if hasattr(torch.ops.aten, "cholesky"):  # until torch 2.14
    kernel("cholesky")(cholesky)


@kernel("_cholesky_solve_helper")
def cholesky_solve(b: Array, factor: Array, upper: bool) -> Array:
    x = np.empty(np.broadcast_shapes(b.shape[:-2], factor.shape[:-2]) + b.shape[-2:], b.dtype)
    _each_matrix((x,), lambda f, b: _lapack("potrs", f, b, lower=not upper)[:1], factor, b)
    return x


@kernel("cholesky_inverse")
def cholesky_inverse(factor: Array, upper: bool) -> Array:
    return cholesky_solve(np.eye(factor.shape[-1], dtype=factor.dtype), factor, upper)


@kernel("linalg_solve_triangular")
def solve_triangular(a: Array, b: Array, *, upper: bool, left: bool, unitriangular: bool) -> Array:
    def solve(a: Array, b: Array) -> Arrays:
        trsm = linalg.get_blas_funcs("trsm", (a,))
        return (trsm(1, a, b, side=not left, lower=not upper, diag=unitriangular),)

    x = np.empty(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:], b.dtype)
    _each_matrix((x,), solve, a, b)
    return x


@kernel("triangular_solve.X")
def triangular_solve(
    b: Array, a: Array, upper: bool, transpose: bool, unit: bool, *, X: Array, M: Array
) -> None:
    M[...] = a
    a = a.mT if transpose else a
    X[...] = solve_triangular(a, b, upper=upper != transpose, left=True, unitriangular=unit)


@kernel("linalg_qr.out")
def qr(a: Array, mode: Any, *, Q: Array, R: Array) -> None:
    if mode == "r":
        R[...] = np.linalg.qr(a, mode)
    else:
        Q[...], R[...] = np.linalg.qr(a, mode)


@kernel("geqrf", check=False)
def reflectors(a: Array) -> Arrays:
    transposed, scales = np.linalg.qr(a, "raw")
    return transposed.mT, scales


def _reflect(vectors: Array, scales: Array, x: Array) -> Array:
    """Multiply `x` by the Householder reflections that `vectors` holds below its diagonal."""
    for column in reversed(range(scales.shape[-1])):
        vector = np.tril(vectors[..., column, None], -column - 1)
        vector[..., column, :] = 1
        x = x - scales[..., column, None, None] * vector * (adjoint(vector) @ x)
    return x


@kernel("linalg_householder_product")
def householder_product(vectors: Array, scales: Array) -> Array:
    identity = np.eye(*vectors.shape[-2:], dtype=vectors.dtype)
    return _reflect(vectors, scales, np.broadcast_to(identity, vectors.shape))


@kernel("ormqr")
def multiply_by_q(vectors: Array, scales: Array, x: Array, left: bool, transpose: bool) -> Array:
    q = _reflect(vectors, scales, np.eye(vectors.shape[-2], dtype=x.dtype))
    q = adjoint(q) if transpose else q
    return q @ x if left else x @ q


@kernel("_linalg_svd.U")
def svd(
    a: Array, full: bool, with_vectors: bool, *, driver: Any, U: Array, S: Array, Vh: Array
) -> None:
    if with_vectors:
        U[...], S[...], Vh[...] = np.linalg.svd(a, full)
    else:
        S[...] = np.linalg.svdvals(a)


@kernel("_linalg_eigh.eigenvalues")
def eigh(
    a: Array, half: Any, with_vectors: bool, *, eigenvalues: Array, eigenvectors: Array
) -> None:
    if with_vectors:
        eigenvalues[...], eigenvectors[...] = np.linalg.eigh(a, half)
    else:
        eigenvalues[...] = np.linalg.eigvalsh(a, half)


@kernel("linalg_eig")
def eig(a: Array) -> Arrays:
    return tuple(part.astype(np.result_type(a, 1j)) for part in np.linalg.eig(a))


@kernel("_linalg_eigvals", "linalg_eigvals")
def eigenvalues(a: Array) -> Array:
    return np.linalg.eigvals(a).astype(np.result_type(a, 1j))


@kernel("linalg_lstsq", check=False)
def least_squares(a: Array, b: Array, rcond: float | None, *, driver: str | None) -> Arrays:
    """By the SVD, whichever driver is named. The driver only decides what else is returned."""
    if a.ndim < 2 or b.ndim < 1:
        raise RuntimeError("linalg.lstsq: input must have at least 2 dimensions, and other 1.")
    (rows, columns), driver = a.shape[-2:], (driver or "gelsy").lower()
    is_vector = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])
    b = b[..., None] if is_vector else b
    rcond = np.finfo(a.dtype).eps * max(rows, columns) if rcond is None or rcond < 0 else rcond
    x, singular = np.linalg.pinv(a, 0 if driver == "gels" else rcond) @ b, np.linalg.svdvals(a)
    rank, nothing = (singular > rcond * singular[..., :1]).sum(-1), np.empty(0, singular.dtype)
    has_residuals = rows > columns and driver != "gelsy" and (rank == columns).all()
    return (
        x[..., 0] if is_vector else x,
        (abs(a @ x - b) ** 2).sum(-2) if has_residuals else nothing,
        np.empty(0, np.int64) if driver == "gels" else rank,
        singular if driver in ("gelsd", "gelss") else nothing,
    )


@kernel("linalg_matrix_exp")
def matrix_exponential(a: Array) -> Array:
    return linalg.expm(a.astype(np.promote_types(a.dtype, float))).astype(a.dtype)
