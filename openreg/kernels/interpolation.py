"""Resizing images. Each mode says where an output pixel reads along one axis."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from openreg.kernels import _separable
from openreg.kernels._arrays import Array, Ints
from openreg.kernels._separable import Taps
from openreg_sdk.kernels import kernel

#: Takes the output's pixels as numbers, the input's size, its pixels per output pixel, and whether
#: corners are aligned.
Mode = Callable[[Array, int, Any, bool], Taps]


def cubic_weight(distance: Array, a: float = -0.75) -> Array:
    x = abs(distance)
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


def _linear_weight(distance: Array) -> Array:
    return np.maximum(1 - abs(distance), 0)


def _lanczos_weight(distance: Array) -> Array:
    return np.where(abs(distance) < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


def _nearest(shift: float, pixels: Array, size: int, scale: Any, _: bool) -> Taps:
    return Taps(np.minimum(((pixels + shift) * scale).astype(np.int64), size - 1))


def _interpolating(
    weight: Callable[[Array], Array],
    radius: int,
    pixels: Array,
    size: int,
    scale: Any,
    aligned: bool,
) -> Taps:
    source = scale * pixels if aligned else scale * (pixels + 0.5) - 0.5
    source = np.maximum(source, 0) if radius == 1 else source
    places = np.floor(source)[:, None] + np.arange(1 - radius, 1 + radius, dtype=pixels.dtype)
    return Taps(places.clip(0, size - 1).astype(np.int64), weight(places - source[:, None]))


def _antialiased(
    weight: Callable[[Array], Array], radius: int, pixels: Array, size: int, scale: Any, _: bool
) -> Taps:
    """When shrinking, the filter widens to cover all the pixels that an output stands for."""
    width = max(scale, 1)
    centres = (scale * (pixels + 0.5))[:, None]
    first = np.maximum(np.trunc(centres - radius * width + 0.5), 0)
    places = first + np.arange(2 * math.ceil(radius * width) + 1, dtype=pixels.dtype)
    valid = places < np.minimum(np.trunc(centres + radius * width + 0.5), size)
    weights = weight((places - centres + 0.5) / width) * valid
    return Taps(places.astype(np.int64), weights / weights.sum(1, keepdims=True), valid)


def _taps(mode: Mode, shape: Any, sizes: Ints, options: tuple[Any, ...], real: type) -> list[Taps]:
    """`options` holds align_corners, for the modes that have it, and then a factor per axis."""
    aligned = len(options) > len(sizes) and options[0]

    def axis(size: int, count: int, factor: float | None) -> Taps:
        if aligned:
            scale = real(size - 1) / real(count - 1) if count > 1 else real(0)
        else:
            scale = real(1 / factor) if factor else real(size) / real(count)
        return mode(np.arange(count, dtype=real), size, scale, aligned)

    return list(map(axis, shape[2:], sizes, options[-len(sizes) :]))


def _resize_bytes(image: Array, per_axis: list[Taps]) -> Array:
    """The CPU's arithmetic for uint8: 16-bit weights, and rounding after each axis."""
    for back, taps in enumerate(reversed(per_axis), 1):
        matrix = taps.matrix(image.shape[-back], float)
        matrix.sum_duplicates()
        bits = min(22, int(math.log2((2**15 - 0.5) / matrix.data.max())))
        matrix.data = np.trunc(matrix.data * 2**bits + np.copysign(0.5, matrix.data)).astype(
            np.int32
        )
        sums = _separable.multiply(matrix, image.astype(np.int32), -back)
        image = ((sums + 2 ** (bits - 1)) >> bits).clip(0, 255)
    return image.astype(np.uint8)


def resize(mode: Mode, image: Array, sizes: Ints, *options: Any) -> Array:
    blends = len(options) > len(sizes)
    is_precise = image.dtype == np.float64 or (blends and image.dtype == np.uint8)
    taps = _taps(mode, image.shape, sizes, options, np.float64 if is_precise else np.float32)
    if blends and image.dtype.kind != "f":
        if image.dtype != np.uint8:
            raise NotImplementedError(f"Interpolation is not implemented for {image.dtype}")
        return _resize_bytes(image, taps)
    return _separable.apply(image, taps)


def resize_backward(mode: Mode, grad: Array, sizes: Ints, shape: Ints, *options: Any) -> Array:
    taps = _taps(mode, shape, sizes, options, grad.dtype.type)
    return _separable.apply_transposed(grad, taps, tuple(shape))


def _declare(mode: Mode, *names: tuple[str, str]) -> None:
    for forward, backward in names:
        kernel(forward)(partial(resize, mode))
        kernel(backward)(partial(resize_backward, mode))


_declare(
    partial(_nearest, 0),
    ("upsample_nearest1d", "upsample_nearest1d_backward"),
    ("upsample_nearest2d", "upsample_nearest2d_backward"),
    ("upsample_nearest3d", "upsample_nearest3d_backward"),
)
_declare(
    partial(_nearest, 0.5),
    ("_upsample_nearest_exact1d", "_upsample_nearest_exact1d_backward"),
    ("_upsample_nearest_exact2d", "_upsample_nearest_exact2d_backward"),
    ("_upsample_nearest_exact3d", "_upsample_nearest_exact3d_backward"),
)
_declare(
    partial(_interpolating, _linear_weight, 1),
    ("upsample_linear1d", "upsample_linear1d_backward"),
    ("upsample_bilinear2d", "upsample_bilinear2d_backward"),
    ("upsample_trilinear3d", "upsample_trilinear3d_backward"),
)
_declare(
    partial(_interpolating, cubic_weight, 2), ("upsample_bicubic2d", "upsample_bicubic2d_backward")
)
_declare(
    partial(_antialiased, _linear_weight, 1),
    ("_upsample_bilinear2d_aa", "_upsample_bilinear2d_aa_backward"),
)
_declare(
    partial(_antialiased, partial(cubic_weight, a=-0.5), 2),
    ("_upsample_bicubic2d_aa", "_upsample_bicubic2d_aa_backward"),
)
_declare(
    partial(_antialiased, _lanczos_weight, 3),
    ("_upsample_lanczos2d_aa", "_upsample_lanczos2d_aa_backward"),
)
