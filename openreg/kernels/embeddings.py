"""Embedding tables."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from openreg.kernels._arrays import Array, Arrays, checked_index
from openreg_sdk.kernels import kernel

_aten = torch.ops.aten
_SUM, _MEAN, _MAX = range(3)


def _sum_rows(rows: Array, sources: Array, targets: Array, factors: Array, count: int) -> Array:
    """Add factors[i] * rows[sources[i]] to row targets[i] of `count`. np.add.at is far slower."""
    entries = (factors.astype(rows.dtype), (targets, sources))
    return sparse.csr_array(entries, shape=(count, len(rows))) @ rows


def _factors(indices: Array, by_frequency: bool) -> Array:
    return 1 / np.bincount(indices)[indices] if by_frequency else np.ones(len(indices))


@kernel("embedding_dense_backward")
def embedding_backward(
    grad: Array, indices: Array, count: int, padding: int, by_frequency: bool
) -> Array:
    rows, indices = grad.reshape(indices.size, grad.shape[-1]), indices.ravel()
    (used,) = np.nonzero(indices != padding)
    return _sum_rows(rows, used, indices[used], _factors(indices[used], by_frequency), count)


@kernel("embedding_renorm_", check=False)
def renormalize(table: Array, indices: Array, max_norm: float, p: float) -> None:
    used = np.unique(indices)
    norms = np.linalg.norm(table[used], p, 1, keepdims=True)
    table[used] *= np.where(norms > max_norm, max_norm / (norms + 1e-7), 1)


@kernel("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Array,
    indices: Array,
    offsets: Array,
    _by_frequency: bool,
    mode: int,
    _sparse: bool,
    weights: Array | None,
    has_last_offset: bool,
    padding: int,
) -> Arrays:
    count = len(offsets) - has_last_offset
    bags = offsets[:count].searchsorted(np.arange(len(indices)), "right") - 1
    counted = (checked_index(indices, len(table)) != padding) & (bags >= 0)
    if has_last_offset:
        counted[offsets[-1] :] = False
    rows, bag = indices[counted], bags[counted]
    sizes = np.bincount(bag, minlength=len(offsets))
    winners: Array = np.zeros(0, indices.dtype)
    if mode == _MAX:
        result = np.where(sizes[:count, None], -np.inf, np.zeros((1, table.shape[1]), table.dtype))
        np.maximum.at(result, bag, table[rows])
        winners = np.zeros(result.shape, indices.dtype)
        place, feature = np.nonzero(table[rows] == result[bag])
        winners[bag[place[::-1]], feature[::-1]] = rows[place[::-1]]
    else:
        factors = np.ones(len(rows)) if weights is None else weights[counted]
        result = _sum_rows(table, rows, bag, factors, count)
        result /= np.maximum(sizes[:count, None], 1) if mode == _MEAN else 1
    return result, bags.astype(indices.dtype), sizes.astype(indices.dtype), winners


@kernel("_embedding_bag_dense_backward")
def embedding_bag_backward(
    grad: Array,
    indices: Array,
    bags: Array,
    sizes: Array,
    winners: Array,
    count: int,
    by_frequency: bool,
    mode: int,
    weights: Array | None,
    padding: int,
) -> Array:
    if mode == _MAX:
        result, filled = np.zeros((count, grad.shape[1]), grad.dtype), sizes[: len(grad)] > 0
        np.add.at(result, (winners[filled], np.arange(grad.shape[1])), grad[filled])
        return result
    used = (indices != padding) & (bags >= 0)
    factors = _factors(indices, by_frequency) * (1 if weights is None else weights)
    factors = factors[used] / (sizes[bags[used]] if mode == _MEAN else 1)
    return _sum_rows(grad, bags[used], indices[used], factors, count)


@kernel("_embedding_bag_backward", tensors=True, check=False)
def embedding_bag_gradient(grad: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    bags, sizes, winners, count, by_frequency, mode, is_sparse, weights, padding = rest
    shared = (count, by_frequency, mode, weights, padding)
    if is_sparse:
        return _aten._embedding_bag_sparse_backward(grad, indices, offsets, bags, sizes, *shared)
    return _aten._embedding_bag_dense_backward(grad, indices, bags, sizes, winners, *shared)


@kernel("_embedding_bag_per_sample_weights_backward")
def sample_weights_backward(
    grad: Array,
    table: Array,
    indices: Array,
    _offsets: Array,
    bags: Array,
    _mode: int,
    padding: int,
) -> Array:
    return np.where(indices == padding, 0, np.vecdot(grad[bags], table[indices]))
