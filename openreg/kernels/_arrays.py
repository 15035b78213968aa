"""Types and small helpers that several families of kernels share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = tuple[Array | None, ...]
Scalar: TypeAlias = Any
Ints: TypeAlias = list[int]
Dims: TypeAlias = list[int] | int | None
DType: TypeAlias = np.dtype[Any] | None


def cast(value: Any, dtype: DTypeLike) -> Array:
    """Convert as C does: an integer that does not fit wraps around, where NumPy would raise."""
    array = np.asarray(value)
    drops_imaginary = array.dtype.kind == "c" and np.dtype(dtype).kind not in "cb"
    return (array.real if drops_imaginary else array).astype(dtype, copy=False)


def is_exact(array: Array) -> bool:
    return array.dtype.kind in "biu"


def axes(dim: Dims) -> tuple[int, ...] | int | None:
    """To PyTorch, no dimensions means all of them."""
    return tuple(dim) or None if isinstance(dim, list) else dim


def per_axis(values: Ints, count: int) -> Ints:
    """One value stands for all of the spatial axes."""
    return values * count if len(values) == 1 else values


def along(vector: Array, axis: int, ndim: int) -> Array:
    """Lay a vector along one axis of `ndim`, for broadcasting."""
    return vector.reshape(-1, *[1] * (ndim - 1 - axis % ndim))


def checked_index(index: Array, size: int, error: type[Exception] = IndexError) -> Array:
    """NumPy wraps negative indices, which most of PyTorch's ops refuse."""
    if index.size and (index.min() < 0 or index.max() >= size):
        bad = index[(index < 0) | (index >= size)].flat[0]
        raise error(f"index {bad} is out of bounds for a dimension with size {size}")
    return index


def picked(x: Array, indices: Array, dim: int, keepdim: bool = True) -> Arrays:
    """Return the values at `indices`, and those."""
    values = np.take_along_axis(x, indices, dim)
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


def adjoint(matrix: Array) -> Array:
    return matrix.conj().mT
