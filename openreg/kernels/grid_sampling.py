"""Sampling images and volumes at arbitrary points."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from openreg.kernels._arrays import Array, Arrays
from openreg.kernels.interpolation import cubic_weight
from openreg_sdk.kernels import kernel

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


class _Tap(NamedTuple):
    """One neighbour of each point, along one axis."""

    place: Array
    weight: Array
    #: The weight's derivative by the grid's coordinate.
    slope: Array


def _bring_inside(place: Array, size: int, padding: int, aligned: bool) -> tuple[Array, Any]:
    """Return the place after padding, and its derivative."""
    if padding == _ZEROS:
        return place, 1
    direction: Any = 1
    if padding == _REFLECTION:
        low, span = (0, size - 1) if aligned else (-0.5, size)
        laps, rest = np.divmod(abs(place - low), span or 1)
        direction = np.where((laps % 2 == 0) == (place >= low), 1, -1).astype(place.dtype)
        place = low + np.where(laps % 2 == 0, rest, span - rest)
    return place.clip(0, size - 1), direction * ((place > 0) & (place < size - 1))


def _cubic_slope(distance: Array, a: float = -0.75) -> Array:
    x = abs(distance)
    near, far = (3 * (a + 2) * x - 2 * (a + 3)) * x, (3 * a * x - 10 * a) * x + 8 * a
    return np.sign(distance) * np.where(x <= 1, near, far)


def _axis_taps(
    coordinate: Array, size: int, mode: int, padding: int, aligned: bool
) -> Iterator[_Tap]:
    scale = (size - 1 if aligned else size) / 2
    place = (coordinate + 1) * scale - (0 if aligned else 0.5)
    if mode == _CUBIC:
        for at in (np.floor(place) + offset for offset in range(-1, 3)):
            index = _bring_inside(at, size, padding, aligned)[0]
            yield _Tap(index, cubic_weight(place - at), scale * _cubic_slope(place - at))
        return
    place, slope = _bring_inside(place, size, padding, aligned)
    ones, below = np.ones_like(place), np.floor(place)
    if mode == _NEAREST:
        yield _Tap(np.rint(place), ones, 0 * ones)
    else:
        yield _Tap(below, 1 - (place - below), -scale * slope * ones)
        yield _Tap(below + 1, place - below, scale * slope * ones)


def _corners(x: Array, grid: Array, *options: Any) -> Iterator[tuple[Any, Array, tuple[_Tap, ...]]]:
    """Yield each neighbour's key into a channels-last `x`, whether it exists, and its taps."""
    sizes = x.shape[2:]
    samples = np.arange(len(x)).reshape(-1, *[1] * len(sizes))
    # The grid lists the last axis first.
    per_axis = (_axis_taps(grid[..., -1 - i], size, *options) for i, size in enumerate(sizes))
    for taps in itertools.product(*per_axis):
        inside = [(t.place >= 0) & (t.place < size) for t, size in zip(taps, sizes, strict=True)]
        exists = np.logical_and.reduce(inside)
        key = (samples, *(np.where(exists, tap.place, 0).astype(np.int64) for tap in taps))
        yield key, exists[..., None], taps


def _product(factors: Any) -> Array:
    return np.asarray(math.prod(factors))[..., None]


@kernel("grid_sampler_2d", "grid_sampler_3d")
def sample(x: Array, grid: Array, *options: Any) -> Array:
    pixels = np.moveaxis(x, 1, -1)
    result = sum(
        np.where(exists, pixels[key] * _product(tap.weight for tap in taps), 0)
        for key, exists, taps in _corners(x, grid, *options)
    )
    return np.moveaxis(np.asarray(result), -1, 1)


@kernel("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def sample_backward(grad: Array, x: Array, grid: Array, *options: Any) -> Arrays:
    pixels, grad = np.moveaxis(x, 1, -1), np.moveaxis(grad, 1, -1)
    grad_pixels, grad_grid = np.zeros_like(pixels), np.zeros(grid.shape)
    for key, exists, taps in _corners(x, grid, *options[:3]):
        np.add.at(grad_pixels, key, np.where(exists, grad * _product(t.weight for t in taps), 0))
        pull = np.where(exists, grad * pixels[key], 0).sum(-1, float)
        for axis, moved in enumerate(taps):
            grad_grid[..., -1 - axis] += pull * math.prod(
                tap.slope if tap is moved else tap.weight for tap in taps
            )
    return np.moveaxis(grad_pixels, -1, 1), grad_grid.astype(grid.dtype)
