"""Filling and joining."""

from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, DType, Scalar, cast, is_exact
from openreg_sdk.kernels import kernel


@kernel("fill_.Scalar", "fill_.Tensor", widen=False, check=False)
def fill(x: Array, value: Scalar = 0) -> None:
    if isinstance(value, np.ndarray):
        if value.ndim:
            raise RuntimeError(f"fill_ only supports a 0-dimension value, but got {value.shape}")
    elif x.dtype.kind in "iu" and not _fits(value, np.iinfo(x.dtype)):
        raise RuntimeError(f"value cannot be converted to type {x.dtype} without overflow")
    x[...] = value if type(value) is float and not is_exact(x) else cast(value, x.dtype)


def _fits(value: Scalar, limits: "np.iinfo[np.integer]") -> bool:
    # As in C, a negative number wraps around into an unsigned type.
    return bool((limits.min or -limits.max) <= value.real <= limits.max)


@kernel("zero_", widen=False, check=False)
def zero(x: Array) -> None:
    x.fill(0)


@kernel("arange.start_out")
def arange(start: Scalar, end: Scalar, step: Scalar, *, out: Array) -> None:
    number = int if is_exact(out) else float
    out[...] = (number(start) + number(step) * np.arange(out.size)).reshape(out.shape)


def _evenly_spaced(start: Scalar, end: Scalar, out: Array) -> Array:
    if is_exact(out) and out.size > 1:
        start, end = int(start), int(end)
    return np.linspace(start, end, out.size).reshape(out.shape)


@kernel("linspace.out")
def linspace(start: Scalar, end: Scalar, _steps: int, *, out: Array) -> None:
    out[...] = _evenly_spaced(start, end, out)


@kernel("logspace.out")
def logspace(start: Scalar, end: Scalar, _steps: int, base: float, *, out: Array) -> None:
    out[...] = base ** _evenly_spaced(start, end, out)


@kernel("eye.out", "eye.m_out", widen=False)
def eye(*_sizes: int, out: Array) -> None:
    out.fill(0)
    np.fill_diagonal(out, 1)


@kernel("tril_indices", check=False)
def lower_indices(rows: int, columns: int, offset: int, *, dtype: DType, **_: Any) -> Array:
    return np.array(np.tril_indices(rows, offset, columns), dtype)


@kernel("triu_indices", check=False)
def upper_indices(rows: int, columns: int, offset: int, *, dtype: DType, **_: Any) -> Array:
    return np.array(np.triu_indices(rows, offset, columns), dtype)


@kernel("cat.out", widen=False)
def cat(parts: list[Array], dim: int, *, out: Array) -> None:
    # An empty vector joins tensors of any shape.
    if out.size:
        np.concatenate([part for part in parts if part.size], dim, out, casting="unsafe")
