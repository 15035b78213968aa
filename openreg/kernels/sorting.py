"""Sorting, selecting, searching and counting."""

from functools import partial
from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, Arrays, Scalar, cast, picked
from openreg_sdk.kernels import kernel, kernel_table


def _order(x: Array, dim: int, descending: bool) -> Array:
    """Stable in both directions, with NaN as the largest value."""
    if not descending:
        return x.argsort(dim, stable=True)
    return x.shape[dim] - 1 - np.flip(np.flip(x, dim).argsort(dim, stable=True), dim)


@kernel("sort.stable")
def sort(x: Array, *, stable: bool | None, dim: int, descending: bool) -> Arrays:
    return picked(x, _order(x, dim, descending), dim)


@kernel("topk")
def topk(x: Array, k: int, dim: int, largest: bool, _sorted: bool) -> Arrays:
    size = x.shape[dim]
    if size < 64 or k == 0:
        return picked(x, _order(x, dim, largest).take(range(k), dim), dim)
    wanted = range(size - k, size) if largest else range(k)
    best = np.sort(x.argpartition(size - k if largest else k - 1, dim).take(wanted, dim), dim)
    order = _order(np.take_along_axis(x, best, dim), dim, largest)
    return picked(x, np.take_along_axis(best, order, dim), dim)


@kernel("kthvalue")
def kth_value(x: Array, k: int, dim: int, keepdim: bool) -> Arrays:
    return picked(x, _order(x, dim, False).take([k - 1], dim), dim, keepdim)


def _median(skips_nan: bool, x: Array, dim: int, keepdim: bool) -> Arrays:
    numbers = (x == x).sum(dim, keepdims=True)
    rank = np.maximum(numbers - 1, 0) // 2
    if not skips_nan:
        rank = np.where(numbers < x.shape[dim], numbers, rank)
    return picked(x, np.take_along_axis(_order(x, dim, False), rank, dim), dim, keepdim)


def _median_of_all(skips_nan: bool, x: Array) -> Array | None:
    return _median(skips_nan, x.ravel(), 0, False)[0] if x.size else cast(np.nan, x.dtype)


@kernel("mode")
def mode(x: Array, dim: int, keepdim: bool) -> Arrays:
    """The smallest of the most frequent values, at its last position."""
    order = np.moveaxis(_order(x, dim, False), dim, -1)
    values = np.take_along_axis(np.moveaxis(x, dim, -1), order, -1)
    positions = np.arange(x.shape[dim])
    run_starts = np.maximum.accumulate(positions * (values != np.roll(values, 1, -1)), -1)
    best = np.take_along_axis(order, (positions - run_starts).argmax(-1, keepdims=True), -1)
    return picked(x, np.moveaxis(best, -1, dim), dim, keepdim)


@kernel("searchsorted.Tensor", "searchsorted.Scalar")
def search_sorted(
    rows: Array, x: Any, *, out_int32: bool, right: bool, side: str | None, sorter: Array | None
) -> Array:
    if sorter is not None:
        rows = np.take_along_axis(rows, sorter, -1)
    x = np.asarray(x, np.result_type(rows, x))
    chosen: Any = side or ("right" if right else "left")
    if rows.ndim == 1:
        found = rows.searchsorted(x, chosen)
    else:
        search = np.vectorize(partial(np.searchsorted, side=chosen), "l", signature="(n),(m)->(m)")
        found = search(rows, x)
    return found.astype(np.int32 if out_int32 else np.int64)


@kernel("bucketize.Tensor", "bucketize.Scalar")
def bucketize(x: Any, edges: Array, *, out_int32: bool, right: bool) -> Array:
    if edges.ndim != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got dim({edges.ndim})")
    return search_sorted(edges, x, out_int32=out_int32, right=right, side=None, sorter=None)


def _distinct(rows: Array, sort: bool) -> tuple[Array, Array, Array]:
    """Return the first of each run of equal rows, each row's run, and the runs' lengths."""
    flat = rows.reshape(len(rows), rows[:1].size)
    order = np.lexsort(flat.T[::-1]) if sort and flat.size else np.arange(len(rows))
    starts = np.ones(len(rows), bool)
    starts[1:] = (flat[order[1:]] != flat[order[:-1]]).any(1)
    inverse = np.empty_like(order)
    inverse[order] = starts.cumsum() - 1
    return rows[order[starts]], inverse, np.bincount(inverse)


def _unique(x: Array, dim: int | None, sort: bool, inverse: bool, counts: bool) -> Arrays:
    values, runs, lengths = _distinct(x.ravel() if dim is None else np.moveaxis(x, dim, 0), sort)
    if dim is not None:
        return np.moveaxis(values, 0, dim), runs, lengths
    return values, runs.reshape(x.shape) if inverse else runs[:0], lengths if counts else runs[:0]


@kernel("bincount")
def bincount(x: Array, weights: Array | None, min_length: int) -> Array:
    if x.ndim != 1 or x.dtype.kind not in "iu" or (x.size and x.min() < 0) or min_length < 0:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs and lengths.")
    if weights is not None and weights.shape != x.shape:
        raise RuntimeError("weights should be 1-d and have the same length as input")
    counts = np.bincount(x, weights, min_length)
    return counts.astype(np.float32) if x.size and getattr(weights, "dtype", 0) == "f4" else counts


@kernel("histc", check=False)
def histc(x: Array, bins: int, low: Scalar, high: Scalar) -> Array:
    if low == high and x.size:
        low, high = float(x.min()), float(x.max())
    if low == high:
        low, high = low - 1, high + 1
    if bins < 1 or not -np.inf < low < high < np.inf:
        raise RuntimeError(f"torch.histc: cannot divide [{low}, {high}] into {bins} bins")
    inside = x[(x >= low) & (x <= high)]
    places = ((inside - float(low)) * bins / (high - low)).astype(np.int64)
    return np.bincount(np.minimum(places, bins - 1), minlength=bins).astype(x.dtype)


kernel_table(
    {
        "median": partial(_median_of_all, False),
        "nanmedian": partial(_median_of_all, True),
        "median.dim": partial(_median, False),
        "nanmedian.dim": partial(_median, True),
        "_unique": lambda x, _, inverse: _unique(x, None, True, inverse, False)[:2],
        "_unique2": lambda x, _, inverse, counts: _unique(x, None, True, inverse, counts),
        "unique_dim": lambda x, dim, _, *wanted: _unique(x, dim, True, *wanted),
        "unique_consecutive": lambda x, inverse, counts, dim: _unique(
            x, dim, False, inverse, counts
        ),
        "unique_dim_consecutive": lambda x, dim, *wanted: _unique(x, dim, False, *wanted),
    }
)
