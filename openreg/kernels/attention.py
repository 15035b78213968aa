"""Scaled dot-product attention, a block of queries at a time, so that memory stays linear."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, Arrays
from openreg_sdk.kernels import kernel

_BLOCK_SCORES = 1 << 18


def _for_each_query_head(x: Array, query: Array) -> Array:
    return x if x.shape[1] == query.shape[1] else x.repeat(query.shape[1] // x.shape[1], 1)


def _scores(
    query: Array, key: Array, mask: Array | None, causal: bool, scale: float
) -> Iterator[tuple[tuple[slice, slice, slice], Array]]:
    """Yield keys for blocks of (samples, heads, queries), with their masked scores."""
    sizes, keys = query.shape[:3], key.shape[2]
    steps, room = [], max(1, _BLOCK_SCORES // max(1, keys))
    for size in reversed(sizes):
        steps.append(max(1, min(size, room)))
        room //= max(1, size)
    starts = np.ndindex(*(-(-size // step) for size, step in zip(sizes, steps[::-1], strict=True)))
    for start in starts:
        block: Any = tuple(slice(i * n, i * n + n) for i, n in zip(start, steps[::-1], strict=True))
        scores = query[block] @ key[block[:2]].mT
        scores *= scale
        if mask is not None:
            scores += np.broadcast_to(mask, (*sizes, keys))[block]
        if causal:
            later = np.arange(keys) > np.arange(sizes[2])[block[2], None]
            np.copyto(scores, -np.inf, where=later)
        yield block, scores


def _scale(given: float | None, query: Array) -> float:
    return 1 / math.sqrt(query.shape[-1]) if given is None else given


@kernel("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    query: Array,
    key: Array,
    value: Array,
    dropout: float,
    causal: bool,
    *,
    attn_mask: Array | None,
    scale: float | None,
) -> Arrays:
    if dropout:
        raise RuntimeError(
            "scaled_dot_product_attention_flash_attention: Currently do not support dropout > 0"
        )
    key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    result, log_sums = np.empty_like(query), np.empty(query.shape[:3], query.dtype)
    for block, scores in _scores(query, key, attn_mask, causal, _scale(scale, query)):
        # A row with every key masked gives zeros.
        top = scores.max(-1, keepdims=True)
        top[top == -np.inf] = 0
        scores -= top
        sums = np.exp(scores, scores).sum(-1, keepdims=True)
        sums[sums == 0] = 1
        result[block] = scores @ value[block[:2]] / sums
        log_sums[block] = (top + np.log(sums))[..., 0]
    return result, log_sums


@kernel("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    grad: Array,
    query: Array,
    key: Array,
    value: Array,
    result: Array,
    log_sums: Array,
    _dropout: float,
    causal: bool,
    *,
    attn_mask: Array | None,
    scale: float | None,
) -> Arrays:
    key_heads, scale = key.shape[1], _scale(scale, query)
    key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    grad_query, grad_key, grad_value = (
        np.empty_like(query),
        np.zeros_like(key),
        np.zeros_like(value),
    )
    for block, scores in _scores(query, key, attn_mask, causal, scale):
        heads = block[:2]
        weights = np.exp(scores - log_sums[block][..., None])
        grad_value[heads] += weights.mT @ grad[block]
        grad_scores = (
            grad[block] @ value[heads].mT - np.vecdot(grad[block], result[block])[..., None]
        )
        grad_scores *= weights * scale
        grad_query[block] = grad_scores @ key[heads]
        grad_key[heads] += grad_scores.mT @ query[block]
    shared = (len(key), key_heads, key.shape[1] // key_heads, *key.shape[2:])
    return grad_query, grad_key.reshape(shared).sum(2), grad_value.reshape(shared).sum(2)
