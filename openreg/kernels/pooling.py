"""Average and max pooling of any rank, one axis at a time."""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from openreg.kernels import _separable
from openreg.kernels._arrays import Array, Arrays, Ints, along, checked_index, is_exact, per_axis
from openreg.kernels._separable import Taps
from openreg_sdk.kernels import kernel, kernel_table


class _Windows(NamedTuple):
    """The input positions of each output, along one axis."""

    positions: Array
    valid: Array
    #: The windows' sizes with the padding counted.
    padded_sizes: Array


def _sliding(
    rank: int, x: Array, out: Array, window: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> list[_Windows]:
    def windows(size: int, count: int, taps: int, step: int, pad: int, gap: int) -> _Windows:
        positions = np.arange(count)[:, None] * step - pad + np.arange(taps) * gap
        valid = (positions >= 0) & (positions < size)
        return _Windows(positions, valid, (positions < size + pad).sum(1))

    options = (per_axis(values, rank) for values in (window, stride or window, padding, dilation))
    return list(map(windows, x.shape[-rank:], out.shape[-rank:], *options))


def _adaptive(x: Array, sizes: Any) -> list[_Windows]:
    def windows(size: int, count: int) -> _Windows:
        starts = np.arange(count) * size // max(count, 1)
        lengths = -(-np.arange(1, count + 1) * size // max(count, 1)) - starts
        taps = np.arange(lengths.max(initial=1))
        return _Windows(starts[:, None] + taps, taps < lengths[:, None], lengths)

    return list(map(windows, x.shape[-len(sizes) :], sizes))


def _sums_and_divisors(
    windows: list[_Windows], count_padding: bool = False, divisor: int | None = None
) -> tuple[list[Taps], Any]:
    sizes = [w.padded_sizes if count_padding else w.valid.sum(1) for w in windows]
    taps = [Taps(w.positions, np.ones(1), w.valid) for w in windows]
    return taps, divisor or reduce(np.multiply.outer, sizes)


def _average(x: Array, windows: list[_Windows], *counting: Any) -> Array:
    taps, divisors = _sums_and_divisors(windows, *counting)
    sums = _separable.apply(x, taps)
    if is_exact(x):
        return (sums - np.fmod(sums, divisors)) // divisors
    return sums / np.asarray(divisors, x.dtype)


def _average_backward(grad: Array, x: Array, windows: list[_Windows], *counting: Any) -> Array:
    taps, divisors = _sums_and_divisors(windows, *counting)
    return _separable.apply_transposed(grad / np.asarray(divisors, grad.dtype), taps, x.shape)


def average_pool(
    rank: int,
    x: Array,
    window: Ints,
    stride: Ints,
    padding: Ints,
    _ceil: bool,
    *counting: Any,
    out: Array,
) -> None:
    out[...] = _average(x, _sliding(rank, x, out, window, stride, padding, [1]), *counting)


def average_pool_backward(
    rank: int,
    grad: Array,
    x: Array,
    window: Ints,
    stride: Ints,
    padding: Ints,
    _ceil: bool,
    *counting: Any,
) -> Array:
    windows = _sliding(rank, x, grad, window, stride, padding, [1])
    return _average_backward(grad, x, windows, *counting)


def adaptive_average_pool_backward(rank: int, grad: Array, x: Array) -> Array:
    return _average_backward(grad, x, _adaptive(x, grad.shape[-rank:]))


def _maximum(x: Array, windows: list[_Windows]) -> Arrays:
    """Return the maxima and their flat positions in a plane. The first of equals wins, or a NaN."""
    flat: Any = None
    scale = 1
    for back, (positions, valid, _) in enumerate(reversed(windows), 1):
        # A tap in the padding repeats its nearest neighbour inside.
        first = valid.argmax(1)[:, None]
        taps = np.arange(valid.shape[1]).clip(first, first + valid.sum(1)[:, None] - 1)
        best: Any = None
        for column in np.take_along_axis(positions, taps, 1).astype(np.int32).T:
            candidate, place = x.take(column, -back), along(column * scale, -back, x.ndim)
            place = place if flat is None else place + flat.take(column, -back)
            if best is None:
                best, chosen = candidate, np.broadcast_to(place, candidate.shape).copy()
                continue
            # Arithmetic, because np.where stalls on unpredictable branches.
            chosen += (place - chosen) * ((candidate > best) | (candidate != candidate))
            np.maximum(best, candidate, out=best)
        scale *= x.shape[-back]
        x, flat = best, chosen
    return x, flat


def max_pool(
    rank: int,
    x: Array,
    window: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    _ceil: bool,
    *,
    out: Array,
    indices: Array,
) -> None:
    windows = _sliding(rank, x, out, window, stride, padding, dilation)
    _by_samples(x, windows, out, indices)


def adaptive_max_pool(x: Array, sizes: Ints, *, out: Array, indices: Array) -> None:
    _by_samples(x, _adaptive(x, sizes), out, indices)


def _by_samples(x: Array, windows: list[_Windows], out: Array, indices: Array) -> None:
    """A few at a time, so that the temporary arrays stay small."""
    step = max(1, (1 << 18) // max(1, x[:1].size))
    for first in range(0, len(x) if out.size else 0, step):
        samples = slice(first, first + step)
        out[samples], indices[samples] = _maximum(x[samples], windows)


def _planes(rank: int, x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:]))


def max_pool_backward(rank: int, grad: Array, x: Array, *others: Any) -> Array:
    result = np.zeros(x.shape, x.dtype)
    planes = _planes(rank, result)
    places = _planes(rank, others[-1]) + np.arange(len(planes))[:, None] * planes.shape[1]
    np.add.at(result.reshape(-1), places.ravel(), grad.ravel())
    return result


@kernel("max_unpool2d", "max_unpool3d")
def max_unpool(x: Array, indices: Array, sizes: Ints, *_: Ints) -> Array:
    result = np.zeros((*x.shape[: -len(sizes)], *sizes), x.dtype)
    places = checked_index(_planes(len(sizes), indices), math.prod(sizes))
    np.put_along_axis(_planes(len(sizes), result), places, _planes(len(sizes), x), 1)
    return result


kernel_table(
    {
        "avg_pool2d.out": partial(average_pool, 2),
        "avg_pool3d.out": partial(average_pool, 3),
        "avg_pool2d_backward": partial(average_pool_backward, 2),
        "avg_pool3d_backward": partial(average_pool_backward, 3),
        "_adaptive_avg_pool2d": lambda x, sizes: _average(x, _adaptive(x, sizes)),
        "_adaptive_avg_pool3d": lambda x, sizes: _average(x, _adaptive(x, sizes)),
        "_adaptive_avg_pool2d_backward": partial(adaptive_average_pool_backward, 2),
        "_adaptive_avg_pool3d_backward": partial(adaptive_average_pool_backward, 3),
        "max_pool2d_with_indices.out": partial(max_pool, 2),
        "max_pool3d_with_indices.out": partial(max_pool, 3),
        "adaptive_max_pool2d.out": adaptive_max_pool,
        "adaptive_max_pool3d.out": adaptive_max_pool,
        "max_pool2d_with_indices_backward": partial(max_pool_backward, 2),
        "max_pool3d_with_indices_backward": partial(max_pool_backward, 3),
        "adaptive_max_pool2d_backward": partial(max_pool_backward, 2),
        "adaptive_max_pool3d_backward": partial(max_pool_backward, 3),
    }
)
