"""Pairwise distances."""

import math

import numpy as np

from openreg.kernels._arrays import Array
from openreg_sdk.kernels import kernel

# The differences of all pairs are far larger than the inputs, so rows are taken a few at a time.
_CHUNK_ELEMENTS = 1 << 20


def _row_chunks(x: Array, y: Array) -> list[slice]:
    step = max(1, _CHUNK_ELEMENTS // max(1, y.size))
    return [slice(start, start + step) for start in range(0, max(1, x.shape[-2]), step)]


def _differences(x: Array, y: Array, rows: slice) -> Array:
    return x[..., rows, None, :] - y[..., None, :, :]


@kernel("_cdist_forward")
def cross_distances(x: Array, y: Array, p: float, _mode: int | None = None) -> Array:
    def norms(differences: Array) -> Array:
        return np.linalg.norm(differences, p, -1) if x.shape[-1] else differences.sum(-1)

    return np.concatenate([norms(_differences(x, y, rows)) for rows in _row_chunks(x, y)], -2)


@kernel("_cdist_backward", check=False)
def cross_distances_backward(grad: Array, x: Array, y: Array, p: float, distances: Array) -> Array:
    def gradient(rows: slice) -> Array:
        differences, distance = _differences(x, y, rows), distances[..., rows, :, None]
        if p == math.inf:
            slopes = abs(differences) == distance
        else:
            slopes = (abs(differences) / distance) ** (p - 1)
            slopes = np.where((differences == 0) | (p == 0), 0, slopes)
        return (np.sign(differences) * slopes * grad[..., rows, :, None]).sum(-2)

    return np.concatenate([gradient(rows) for rows in _row_chunks(x, y)], -2)


@kernel("_pdist_forward")
def pair_distances(x: Array, p: float) -> Array:
    return cross_distances(x, x, p)[np.triu_indices(len(x), 1)]


@kernel("_pdist_backward")
def pair_distances_backward(grad: Array, x: Array, p: float, distances: Array) -> Array:
    def square(condensed: Array) -> Array:
        upper = np.zeros((len(x), len(x)), x.dtype)
        upper[np.triu_indices(len(x), 1)] = condensed
        return upper + upper.T

    return cross_distances_backward(square(grad), x, x, p, square(distances))
