"""Reductions and scans."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from openreg.kernels._arrays import (
    Array,
    Arrays,
    Dims,
    DType,
    Scalar,
    along,
    axes,
    cast,
    is_exact,
    picked,
)
from openreg_sdk.kernels import kernel, kernel_table

# NumPy adds pairwise only along the last axis. Across others, float32 loses digits over this many.
_LONG_SUM = 64
# x.sum() is this behind two Python calls.
reduce_sum: Callable[..., Array] = np.add.reduce


def total(x: Array, dim: Dims, keepdim: bool = False, out: Array | None = None) -> Array:
    """A sum that is as accurate as PyTorch's, along any axes."""
    dtype = None
    if x.size > _LONG_SUM and not is_exact(x):
        is_pairwise = x.flags.c_contiguous and dim in (None, [], -1, [-1], [x.ndim - 1])
        dtype = None if is_pairwise else np.promote_types(x.dtype, np.float64)
    result = reduce_sum(x, axes(dim), dtype, out, keepdim)
    return result if dtype is None or out is not None else result.astype(x.dtype)


def _count(x: Array, dim: Dims) -> int:
    chosen = axes(dim)
    return x.size if chosen is None else int(np.take(x.shape, chosen).prod())


@kernel("sum.IntList_out")
def sum_over(x: Array, dim: Dims, keepdim: bool, *, dtype: DType, out: Array) -> None:
    x = x if x.dtype == out.dtype else cast(x, out.dtype)
    if out.size == 1:
        out[...] = total(x, dim)
    else:
        total(x, dim, keepdim, out)


@kernel("mean.out")
def mean(x: Array, dim: Dims, keepdim: bool, *, dtype: DType, out: Array) -> None:
    sum_over(x, dim, keepdim, dtype=dtype, out=out)
    if out.size:
        out /= x.size // out.size


@kernel("prod.int_out")
def product_over(x: Array, dim: int, keepdim: bool, *, dtype: DType, out: Array) -> None:
    out[...] = cast(x, out.dtype).prod(dim, keepdims=keepdim)


@kernel("prod")
def product(x: Array, *, dtype: DType) -> Array:
    dtype = dtype or (np.dtype(np.int64) if is_exact(x) else x.dtype)
    return cast(x, dtype).prod(dtype=dtype)


def _scan(ufunc: np.ufunc, x: Array, dim: int, *, dtype: DType, out: Array) -> None:
    x = x if x.dtype == out.dtype else cast(x, out.dtype)
    # A running total in float32 drifts, so PyTorch keeps its own in float64.
    ufunc.accumulate(x, dim, x.dtype if is_exact(x) else np.promote_types(x.dtype, float), out)


def _truth(
    ufunc: np.ufunc, x: Array, dim: Dims = None, keepdim: bool = False, *, out: Array
) -> None:
    out[...] = ufunc.reduce(x, tuple(dim) if isinstance(dim, list) else dim, keepdims=keepdim)


def _with_indices(find: Callable[..., Array], x: Array, dim: int, keepdim: bool) -> Arrays:
    return picked(x, find(x, dim, keepdims=True), dim, keepdim)


def _running_best(best: np.ufunc, x: Array, values: Array, indices: Array, dim: int) -> None:
    best.accumulate(x, dim, out=values)
    positions = along(np.arange(x.shape[dim]), dim, x.ndim)
    np.maximum.accumulate(positions * ((x == values) | (x != x)), dim, out=indices)


kernel_table(
    {
        "all.all_out": partial(_truth, np.logical_and),
        "all.out": partial(_truth, np.logical_and),
        "all.dims_out": partial(_truth, np.logical_and),
        "any.all_out": partial(_truth, np.logical_or),
        "any.out": partial(_truth, np.logical_or),
        "any.dims_out": partial(_truth, np.logical_or),
        "amax": lambda x, dim, keepdim: x.max(axes(dim), keepdims=keepdim),
        "amin": lambda x, dim, keepdim: x.min(axes(dim), keepdims=keepdim),
        "argmax": lambda x, dim, keepdim: x.argmax(dim, keepdims=keepdim),
        "argmin": lambda x, dim, keepdim: x.argmin(dim, keepdims=keepdim),
        "max": lambda x: _nonempty(x).max(),
        "min": lambda x: _nonempty(x).min(),
        "max.dim": partial(_with_indices, np.ndarray.argmax),
        "min.dim": partial(_with_indices, np.ndarray.argmin),
        "cumsum.out": partial(_scan, np.add),
        "cumprod.out": partial(_scan, np.multiply),
        "_cummax_helper": partial(_running_best, np.maximum),
        "_cummin_helper": partial(_running_best, np.minimum),
    }
)


@kernel("_logcumsumexp")
def log_cumulative_sum(x: Array, dim: int) -> Array:
    return np.logaddexp.accumulate(np.atleast_1d(x), dim).reshape(x.shape)


def _nonempty(x: Array) -> Array:
    if x.size == 0:
        raise RuntimeError("Expected reduction dim to be specified for input.numel() == 0.")
    return x


@kernel("var.correction")
def variance(x: Array, dim: Dims, *, correction: Scalar, keepdim: bool) -> Array:
    count = _count(x, dim)
    deviations = abs(x - total(x, dim, True) / count)
    degrees = max(0, count - (1 if correction is None else correction))
    return cast(total(deviations * deviations, dim, keepdim) / degrees, deviations.dtype)


@kernel("linalg_vector_norm.out")
def vector_norm(
    x: Array, order: Scalar, dim: Dims, keepdim: bool, *, dtype: DType, out: Array
) -> None:
    if order == 2 and x.dtype.kind == "f":
        out[...] = np.sqrt(total(np.square(x, dtype=out.dtype), dim, keepdim))
        return
    sizes = abs(x if dtype is None else cast(x, dtype))
    if order == math.inf:
        out[...] = sizes.max(axes(dim), keepdims=keepdim, initial=0)
    elif order == -math.inf:
        out[...] = sizes.min(axes(dim), keepdims=keepdim, initial=math.inf)
    elif order == 0:
        out[...] = total(sizes != 0, dim, keepdim)
    else:
        out[...] = total(sizes**order, dim, keepdim) ** (1 / order)
