"""The activations that models spend time in. The others are decomposed."""

import math

import numpy as np
from scipy import special

from openreg.kernels._arrays import Array, Scalar
from openreg_sdk.kernels import kernel, kernel_table

_TANH_SCALE = math.sqrt(2 / math.pi)
_TANH_CUBIC = 0.044715


@kernel("sigmoid.out")
def sigmoid(x: Array, *, out: Array | None = None) -> Array:
    if x.size < 256 and x.dtype.kind == "f":
        return special.expit(x, out)  # one call, but not vectorised
    return np.reciprocal(1 + np.exp(-x), out)


kernel_table(
    {
        "relu.out": lambda x, *, out: np.maximum(x, 0, out=out),
        "elu": lambda x, a, scale, k: scale * np.where(x > 0, x, a * np.expm1(k * x)),
        "hardtanh": lambda x, low, high: x.clip(low, high).astype(x.dtype, copy=False),
        "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
        "silu": lambda x: x * sigmoid(x),
        "hardshrink_backward": lambda grad, x, limit: np.where(abs(x) <= limit, 0, grad),
        "softshrink_backward": lambda grad, x, limit: np.where(abs(x) <= limit, 0, grad),
        "sigmoid_backward": lambda grad, y: grad * ((1 - y) * y).conj(),
        "tanh_backward": lambda grad, y: grad * (1 - y * y).conj(),
    }
)


@kernel("threshold_backward.grad_input")
def threshold_backward(grad: Array, x: Array, threshold: Scalar, *, grad_input: Array) -> None:
    grad_input[...] = np.where(x <= threshold, 0, grad)


def _tanh_gate(x: Array) -> Array:
    return np.tanh(x * (_TANH_SCALE + (_TANH_SCALE * _TANH_CUBIC) * (x * x)))


@kernel("gelu.out")
def gelu(x: Array, *, approximate: str, out: Array) -> None:
    if approximate not in ("none", "tanh"):
        raise RuntimeError("approximate argument must be either none or tanh.")
    np.multiply(x, 0.5 * (1 + _tanh_gate(x)) if approximate == "tanh" else special.ndtr(x), out)


@kernel("gelu_backward")
def gelu_backward(grad: Array, x: Array, *, approximate: str) -> Array:
    if approximate != "tanh":
        return grad * (special.ndtr(x) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))
    gate, inner_slope = _tanh_gate(x), _TANH_SCALE * (1 + 3 * _TANH_CUBIC * x * x)
    return grad * (0.5 * (1 + gate + x * (1 - gate * gate) * inner_slope))
