"""Reflection and replication padding."""

from collections.abc import Callable
from functools import partial

import numpy as np

from openreg.kernels import _separable
from openreg.kernels._arrays import Array, Ints
from openreg.kernels._separable import Taps
from openreg_sdk.kernels import kernel

#: Brings positions outside an axis of some size back inside.
Rule = Callable[[Array, int], Array]


def _reflect(positions: Array, size: int) -> Array:
    return size - 1 - abs(size - 1 - abs(positions))


def _replicate(positions: Array, size: int) -> Array:
    return positions.clip(0, size - 1)


def _taps(rule: Rule, x: Array, padding: Ints) -> list[Taps]:
    # The padding lists the last axis first.
    sides = zip(x.shape[::-1], padding[::2], padding[1::2], strict=False)
    return [Taps(rule(np.arange(-left, size + right), size)) for size, left, right in sides][::-1]


def pad(rule: Rule, x: Array, padding: Ints) -> Array:
    return _separable.apply(x, _taps(rule, x, padding))


def pad_backward(rule: Rule, grad: Array, x: Array, padding: Ints) -> Array:
    return _separable.apply_transposed(grad, _taps(rule, x, padding), x.shape)


kernel("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")(partial(pad, _reflect))
kernel("replication_pad1d", "replication_pad2d", "replication_pad3d")(partial(pad, _replicate))
kernel("reflection_pad1d_backward", "reflection_pad2d_backward", "reflection_pad3d_backward")(
    partial(pad_backward, _reflect)
)
kernel("replication_pad1d_backward", "replication_pad2d_backward", "replication_pad3d_backward")(
    partial(pad_backward, _replicate)
)
