"""Comparisons, logic and bits."""

from functools import partial

import numpy as np

from openreg.kernels._arrays import Array, Scalar, cast
from openreg_sdk.kernels import kernel_table


def _with_scalar(compare: np.ufunc, x: Array, other: Scalar, *, out: Array) -> None:
    compare(x, cast(other, x.dtype), out)


# Not widened: a number must be rounded to the tensor's dtype before it can equal an element.
kernel_table(
    {
        "eq.Tensor_out": np.equal,
        "ne.Tensor_out": np.not_equal,
        "lt.Tensor_out": np.less,
        "le.Tensor_out": np.less_equal,
        "gt.Tensor_out": np.greater,
        "ge.Tensor_out": np.greater_equal,
        "eq.Scalar_out": partial(_with_scalar, np.equal),
        "ne.Scalar_out": partial(_with_scalar, np.not_equal),
        "lt.Scalar_out": partial(_with_scalar, np.less),
        "le.Scalar_out": partial(_with_scalar, np.less_equal),
        "gt.Scalar_out": partial(_with_scalar, np.greater),
        "ge.Scalar_out": partial(_with_scalar, np.greater_equal),
        "where.self": lambda condition, x, y: np.where(condition, x, y),
    },
    widen=False,
)

kernel_table(
    {
        "bitwise_and.Tensor_out": np.bitwise_and,
        "bitwise_or.Tensor_out": np.bitwise_or,
        "bitwise_xor.Tensor_out": np.bitwise_xor,
        "bitwise_not.out": np.invert,
        "bitwise_left_shift.Tensor_out": np.left_shift,
        "bitwise_right_shift.Tensor_out": np.right_shift,
        "__lshift__.Scalar": lambda x, y: x << cast(y, x.dtype),
        "__rshift__.Scalar": lambda x, y: x >> cast(y, x.dtype),
        "__lshift__.Tensor": np.left_shift,
        "__rshift__.Tensor": np.right_shift,
        "logical_and": np.logical_and,
        "logical_or": np.logical_or,
        "logical_xor": np.logical_xor,
        "logical_not": np.logical_not,
        "isnan": np.isnan,
        "signbit": np.signbit,
        "equal": lambda x, y: bool(np.array_equal(x, y)),
    }
)
