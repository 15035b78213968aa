"""Reading and writing by index and by mask."""

from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, Ints, Scalar, along, cast, checked_index, is_exact
from openreg_sdk.kernels import kernel, kernel_table

_REDUCERS = {
    "add": np.add,
    "sum": np.add,
    "mean": np.add,
    "multiply": np.multiply,
    "prod": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}


def _key(indices: list[Array | None]) -> tuple[Any, ...]:
    return tuple(
        slice(None) if index is None else index.view(bool) if index.dtype == "B" else index
        for index in indices
    )


def _slices(index: Array, dim: int, x: Array) -> tuple[Any, ...]:
    """The key for whole slices of `x` along one dimension."""
    return (*[slice(None)] * (dim % x.ndim), checked_index(index, x.shape[dim]))


def _elements(index: Array, dim: int, x: Array) -> tuple[Array, ...]:
    """The key for gather and scatter, whose index may be smaller than `x` in every dimension."""
    key = [along(np.arange(size), axis, index.ndim) for axis, size in enumerate(index.shape)]
    key[dim] = checked_index(index, x.shape[dim], RuntimeError)
    return tuple(key)


def _corner(source: Any, index: Array, dtype: np.dtype[Any]) -> Array:
    """The part of a scatter's source that its index covers."""
    return source[tuple(map(slice, index.shape))] if np.ndim(source) else cast(source, dtype)


def _reduce_into(out: Array, key: Any, values: Array, how: str, include_self: bool = True) -> None:
    if not include_self:
        out[key] = values if how in ("amax", "amin") else _REDUCERS[how].identity
    _REDUCERS[how].at(out, key, values)
    if how == "mean":
        counts = np.full(out.shape, include_self, np.int64)
        np.add.at(counts, key, 1)
        divide = np.floor_divide if is_exact(out) else np.divide
        out[...] = divide(out, np.maximum(counts, 1))


def _starting_as(x: Array, out: Array) -> Array:
    """In place, this copies nothing: NumPy sees that the two are the same memory."""
    np.copyto(out, x)
    return out


@kernel("index.Tensor", widen=False)
def index(x: Array, indices: list[Array | None]) -> Array:
    key = _key(indices)
    # take() is the faster of the two.
    return x.take(key[0], 0) if len(key) == 1 and key[0].dtype != bool else x[key]


@kernel("_index_put_impl_", widen=False)
def index_put(
    x: Array, indices: list[Array | None], values: Array, accumulate: bool, _: bool
) -> None:
    if values.dtype != x.dtype and values.ndim:
        raise RuntimeError(
            "Index put requires the source and destination dtypes match, got "
            f"{x.dtype} for the destination and {values.dtype} for the source."
        )
    try:
        if accumulate:
            np.add.at(x, _key(indices), cast(values, x.dtype))
        else:
            x[_key(indices)] = cast(values, x.dtype)
    except ValueError as mismatch:
        raise RuntimeError(str(mismatch)) from None


@kernel("index_select", widen=False)
def index_select(x: Array, dim: int, index: Array) -> Array:
    if index.ndim != 1 or index.dtype not in (np.int32, np.int64):
        raise IndexError("index_select(): Index is supposed to be a vector of int32 or int64")
    return x.take(checked_index(index, x.shape[dim]), dim)


@kernel("gather", widen=False)
def gather(x: Array, dim: int, index: Array, *, sparse_grad: bool) -> Array:
    return x[_elements(index, dim, x)] if index.size else np.empty(index.shape, x.dtype)


@kernel("scatter.src_out", "scatter.value_out", widen=False)
def scatter(x: Array, dim: int, index: Array, source: Any, *, out: Array) -> None:
    _starting_as(x, out)
    if index.size:
        out[_elements(index, dim, x)] = _corner(source, index, x.dtype)


@kernel(
    "scatter_add.out", "scatter.reduce_out", "scatter.value_reduce_out", "scatter_reduce.two_out"
)
def scatter_reduce(
    x: Array,
    dim: int,
    index: Array,
    source: Any,
    reduce: str = "add",
    *,
    include_self: bool = True,
    out: Array,
) -> None:
    _starting_as(x, out)
    if index.size:
        values = _corner(source, index, x.dtype)
        _reduce_into(out, _elements(index, dim, x), values, reduce, include_self)


@kernel("index_add.out")
def index_add(
    x: Array, dim: int, index: Array, source: Array, *, alpha: Scalar, out: Array
) -> None:
    _reduce_into(_starting_as(x, out), _slices(index, dim, x), source * cast(alpha, x.dtype), "add")


@kernel("index_reduce.out")
def index_reduce(
    x: Array, dim: int, index: Array, source: Array, how: str, *, include_self: bool, out: Array
) -> None:
    _reduce_into(_starting_as(x, out), _slices(index, dim, x), source, how, include_self)


@kernel("index_copy.out", widen=False)
def index_copy(x: Array, dim: int, index: Array, source: Array, *, out: Array) -> None:
    _starting_as(x, out)[_slices(index, dim, x)] = source


@kernel("index_fill_.int_Scalar", "index_fill_.int_Tensor", widen=False)
def index_fill(x: Array, dim: int, index: Array, value: Any) -> None:
    np.moveaxis(x, dim, 0)[index] = cast(value, x.dtype)


@kernel("masked_fill_.Scalar", "masked_fill_.Tensor", widen=False)
def masked_fill(x: Array, mask: Array, value: Any) -> None:
    if mask.dtype != bool or np.ndim(value):
        raise RuntimeError("masked_fill_ only supports boolean masks and a 0-dimensional value")
    np.copyto(x, cast(value, x.dtype), where=mask)


@kernel("masked_scatter_", widen=False)
def masked_scatter(x: Array, mask: Array, source: Array) -> None:
    if mask.dtype != bool:
        raise RuntimeError(f"masked_scatter_ only supports boolean masks, but got {mask.dtype}")
    chosen = np.broadcast_to(mask, x.shape)
    count = np.count_nonzero(chosen)
    if count > source.size:
        raise RuntimeError("Number of elements of source < number of ones in mask")
    x[chosen] = source.flat[:count]


@kernel("masked_select", widen=False)
def masked_select(x: Array, mask: Array) -> Array:
    if mask.dtype != bool:
        raise RuntimeError("masked_select: expected BoolTensor for mask")
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


@kernel("put_", widen=False)
def put(x: Array, index: Array, source: Array, accumulate: bool) -> None:
    if index.size != source.size:
        raise IndexError("put_(): Expected source and index to have the same number of elements")
    flat = x.flatten()
    index_put(flat, [index.ravel()], source.ravel(), accumulate, False)
    x[...] = flat.reshape(x.shape)


@kernel("nonzero_static")
def nonzero_static(x: Array, *, size: int, fill_value: int) -> Array:
    found = np.argwhere(x)[:size]
    return np.pad(found, ((0, size - len(found)), (0, 0)), constant_values=fill_value)


@kernel("repeat_interleave.Tensor")
def repeat_interleave(repeats: Array, *, output_size: int | None) -> Array:
    if repeats.ndim != 1 or (repeats < 0).any() or output_size not in (None, repeats.sum()):
        raise RuntimeError("repeats must be a non-negative vector that adds up to output_size")
    return np.arange(len(repeats), dtype=repeats.dtype).repeat(repeats)


def _flip(x: Array, dims: Ints) -> Array:
    return np.flip(x, tuple(dims)) if x.ndim else x


kernel_table(
    {
        "nonzero": np.argwhere,
        "take": lambda x, index: x.take(index),
        "flip": _flip,
        "tril": np.tril,
        "triu": np.triu,
    },
    widen=False,
)
