"""Linear maps that act on each spatial axis alone: average pooling, interpolation and padding.

Along one axis, output o is the sum over t of weights[o, t] * input[indices[o, t]]. The same table
gives the gradient.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from openreg.kernels._arrays import Array


class Taps(NamedTuple):
    indices: Array
    #: None for one tap of weight 1, which then suits any dtype.
    weights: Array | None = None
    #: Which taps count. The others are not read, and so cannot spread a NaN.
    valid: Array | None = None

    def matrix(self, input_size: int, dtype: DTypeLike) -> sparse.csr_array:
        indices = self.indices.reshape(len(self.indices), -1)
        valid = np.ones(indices.shape, bool) if self.valid is None else self.valid
        weights = np.broadcast_to(1 if self.weights is None else self.weights, indices.shape)
        row_starts = np.concatenate([[0], valid.sum(1).cumsum()])
        data = (weights[valid].astype(dtype), indices[valid], row_starts)
        return sparse.csr_array(data, shape=(len(indices), input_size))


def multiply(matrix: sparse.sparray, x: Array, axis: int) -> Array:
    moved = np.moveaxis(x, axis, 0)
    product = matrix @ moved.reshape(len(moved), moved[:1].size)
    return np.moveaxis(product.reshape(len(product), *moved.shape[1:]), 0, axis)


def apply(x: Array, per_axis: list[Taps]) -> Array:
    """Map the last axes of `x`."""
    for back, taps in enumerate(reversed(per_axis), 1):
        if taps.weights is None:
            x = x.take(taps.indices, -back)
        else:
            x = multiply(taps.matrix(x.shape[-back], x.dtype), x, -back)
    return x


def apply_transposed(grad: Array, per_axis: list[Taps], input_shape: tuple[int, ...]) -> Array:
    for back, taps in enumerate(reversed(per_axis), 1):
        grad = multiply(taps.matrix(input_shape[-back], grad.dtype).T, grad, -back)
    return grad
