"""Convolutions of any rank, as matrix products with columns of input patches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from openreg.kernels._arrays import Array, Arrays, Ints, along, per_axis
from openreg.kernels.reductions import total
from openreg_sdk.kernels import kernel

# All of the columns would be many times the input, so they are made in tiles of this size.
_TILE_BYTES = 1 << 22


@dataclass
class _Geometry:
    """Relates an image to the grid of its patches, which a plain convolution returns."""

    image: tuple[int, ...]
    grid: tuple[int, ...]
    window: tuple[int, ...]
    stride: Ints
    padding: Ints
    dilation: Ints
    groups: int = 1

    def __post_init__(self) -> None:
        rank = len(self.window)
        self.stride, self.padding, self.dilation = (
            per_axis(values, rank) for values in (self.stride, self.padding, self.dilation)
        )
        sizes = list(zip(self.image[2:], self.padding, strict=True))
        self.inside: Any = (..., *(slice(pad, pad + size) for size, pad in sizes))
        reaches = zip(self.grid, self.stride, self.window, self.dilation, strict=True)
        self.padded_size = [
            max(size + 2 * pad, (count - 1) * step + (taps - 1) * gap + 1)
            for (size, pad), (count, step, taps, gap) in zip(sizes, reaches, strict=True)
        ]

    def blank(self, samples: int, dtype: np.dtype[Any]) -> Array:
        return np.zeros((samples, self.image[1], *self.padded_size), dtype)

    def padded(self, image: Array) -> Array:
        if list(image.shape[2:]) == self.padded_size:
            return image
        result = self.blank(len(image), image.dtype)
        result[self.inside] = image
        return result

    def patches(self, padded: Array) -> Array:
        """A view of shape (samples, channels, *window, *grid)."""
        steps = np.array(padded.strides[2:])
        strides = (*padded.strides[:2], *(steps * self.dilation), *(steps * self.stride))
        return as_strided(padded, (*padded.shape[:2], *self.window, *self.grid), strides)

    def tiles(self, itemsize: int) -> Iterator[tuple[slice, list[tuple[Any, ...]]]]:
        """Yield a few samples, with keys for the bands of rows that their grids are cut into."""
        row_bytes = self.image[1] * math.prod((*self.window, *self.grid[1:])) * itemsize
        rows = max(1, _TILE_BYTES // max(1, row_bytes))
        rest = [slice(None)] * (len(self.grid) - 1)
        bands = [(..., slice(row, row + rows), *rest) for row in range(0, self.grid[0], rows)]
        count = max(1, rows // self.grid[0])
        for first in range(0, self.image[0], count):
            yield slice(first, first + count), bands

    def matrices(self, tile: Array) -> Array:
        """Reshape a tile of patches or of the grid to (samples, groups, features, places)."""
        places = math.prod(tile.shape[-len(self.grid) :])
        return tile.reshape(len(tile), self.groups, -1, places)

    def add_patches(self, patches: Array, columns: Array) -> None:
        """Patches overlap, so each place in the window is added on its own."""
        columns = columns.reshape(patches.shape)
        for tap in np.ndindex(self.window):
            patches[:, :, *tap] += columns[:, :, *tap]


def _filters(weight: Array, groups: int) -> Array:
    return weight.reshape(groups, len(weight) // groups, -1)


def _image_to_grid(geometry: _Geometry, image: Array, weight: Array, grid: Array) -> None:
    for samples, bands in geometry.tiles(image.itemsize):
        patches = geometry.patches(geometry.padded(image[samples]))
        for band in bands:
            target = grid[samples][band]
            product = _filters(weight, geometry.groups) @ geometry.matrices(patches[band])
            target[...] = product.reshape(target.shape)


def _grid_to_image(geometry: _Geometry, grid: Array, weight: Array, image: Array) -> None:
    for samples, bands in geometry.tiles(grid.itemsize):
        padded = geometry.blank(len(image[samples]), image.dtype)
        for band in bands:
            columns = _filters(weight, geometry.groups).mT @ geometry.matrices(grid[samples][band])
            geometry.add_patches(geometry.patches(padded)[band], columns)
        image[samples] = padded[geometry.inside]


def _weight_gradient(geometry: _Geometry, image: Array, grid: Array, weight: Array) -> Array:
    result = np.zeros(weight.shape, weight.dtype)
    for samples, bands in geometry.tiles(image.itemsize):
        patches = geometry.patches(geometry.padded(image[samples]))
        for band in bands:
            # With samples and places as one axis, one product sums over both.
            left, right = (
                geometry.matrices(tile[band]).transpose(1, 2, 0, 3)
                for tile in (grid[samples], patches)
            )
            left, right = (side.reshape(*side.shape[:2], -1) for side in (left, right))
            result += (left @ right.mT).reshape(weight.shape)
    return result


@kernel("convolution.out")
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    _output_padding: Ints,
    groups: int,
    *,
    out: Array,
) -> None:
    channels = len(weight) if transposed else weight.shape[1] * groups
    if x.shape[1] != channels or len(weight) % groups or x.dtype != weight.dtype:
        raise RuntimeError(
            f"Given groups={groups} and a {weight.dtype} weight of size {list(weight.shape)}, "
            f"expected {channels} channels of that dtype, but got {x.dtype}{list(x.shape)}"
        )
    if bias is not None and (bias.shape != out.shape[1:2] or bias.dtype != x.dtype):
        raise RuntimeError(
            f"Expected a {x.dtype} bias of size [{out.shape[1]}], but got "
            f"{bias.dtype}{list(bias.shape)}"
        )
    if min(padding) < 0 or min(stride) < 1 or min(dilation) < 1:
        raise RuntimeError("Padding may not be negative, and stride and dilation must be positive")
    if out.size == 0:
        return
    image, grid = (out, x) if transposed else (x, out)
    geometry = _Geometry(
        image.shape, grid.shape[2:], weight.shape[2:], stride, padding, dilation, groups
    )
    (_grid_to_image if transposed else _image_to_grid)(geometry, x, weight, out)
    if bias is not None:
        out += along(bias, 1, out.ndim)


@kernel("convolution_backward")
def convolution_backward(
    grad: Array,
    x: Array,
    weight: Array,
    _bias_sizes: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    _output_padding: Ints,
    groups: int,
    wanted: list[bool],
) -> Arrays:
    image, grid = (grad, x) if transposed else (x, grad)
    geometry = _Geometry(
        image.shape, grid.shape[2:], weight.shape[2:], stride, padding, dilation, groups
    )
    grad_x = np.empty_like(x) if wanted[0] else None
    if grad_x is not None:
        (_image_to_grid if transposed else _grid_to_image)(geometry, grad, weight, grad_x)
    return (
        grad_x,
        _weight_gradient(geometry, image, grid, weight) if wanted[1] else None,
        total(grad, [0, *range(2, grad.ndim)]) if wanted[2] else None,
    )


@kernel("col2im")
def fold(
    columns: Array, size: Ints, window: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Array:
    batch = columns.shape[:-2]
    image = (math.prod(batch), columns.shape[-2] // math.prod(window), *size)
    grid = (
        np.add(size, np.multiply(2, padding)) - np.multiply(dilation, np.subtract(window, 1)) - 1
    ) // stride + 1
    geometry = _Geometry(image, tuple(grid), tuple(window), stride, padding, dilation)
    padded = geometry.blank(image[0], columns.dtype)
    geometry.add_patches(geometry.patches(padded), columns)
    return padded[geometry.inside].reshape(*batch, *image[1:])
