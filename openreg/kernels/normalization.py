"""Softmax, and the layer, group and batch norms."""

import math
from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, Arrays, Ints, along, is_exact
from openreg.kernels.reductions import total
from openreg_sdk.kernels import kernel


def _below_maximum(x: Array, dim: int, out: Array) -> Array:
    if is_exact(x):
        raise NotImplementedError(f"softmax is not implemented for {x.dtype}")
    return np.subtract(x, np.maximum.reduce(x, dim, keepdims=True, initial=-np.inf), out)


@kernel("_softmax.out")
def softmax(x: Array, dim: int, _half_to_float: bool, *, out: Array) -> None:
    np.exp(_below_maximum(x, dim, out), out)
    out /= total(out, dim, True)


@kernel("_log_softmax.out")
def log_softmax(x: Array, dim: int, _half_to_float: bool, *, out: Array) -> None:
    out -= np.log(total(np.exp(_below_maximum(x, dim, out)), dim, True))


@kernel("_softmax_backward_data")
def softmax_backward(grad: Array, y: Array, dim: int, _: Any) -> Array:
    return y * (grad - total(grad * y, dim, True))


@kernel("_log_softmax_backward_data")
def log_softmax_backward(grad: Array, y: Array, dim: int, _: Any) -> Array:
    return grad - np.exp(y) * total(grad, dim, True)


def _mean(x: Array, dims: Ints) -> Array:
    # The last axis first, where sums are both fast and accurate.
    sums = total(x, -1, True)
    sums = total(sums, dims[:-1], True) if dims[:-1] else sums
    return sums / math.prod(x.shape[dim] for dim in dims)


def _standardize(x: Array, dims: Ints, eps: float) -> tuple[Array, Array, Array, Array]:
    """Return the standardized values, the mean, the inverse deviation and the variance."""
    mean = _mean(x, dims)
    centred = x - mean
    variance = _mean(centred * centred, dims)
    scale = 1 / np.sqrt(variance + eps)
    centred *= scale
    return centred, mean, scale, variance


def _standardize_backward(grad: Array, standard: Array, scale: Array, dims: Ints) -> Array:
    result = standard * -_mean(grad * standard, dims)
    result += grad
    result -= _mean(grad, dims)
    result *= scale
    return result


def _affine(x: Array, weight: Array | None, bias: Array | None, shape: Any) -> Array:
    if weight is not None:
        x *= weight.reshape(shape)
    if bias is not None:
        x += bias.reshape(shape)
    return x


def _weighted(grad: Array, weight: Array | None, shape: Any) -> Array:
    return grad if weight is None else grad * weight.reshape(shape)


def _rows(x: Array, shape: Ints) -> Array:
    return x.reshape(math.prod(x.shape[: -len(shape)]), math.prod(shape))


@kernel("native_layer_norm")
def layer_norm(
    x: Array, shape: Ints, weight: Array | None, bias: Array | None, eps: float
) -> Arrays:
    standard, mean, scale, _ = _standardize(_rows(x, shape), [1], eps)
    kept = (*x.shape[: -len(shape)], *[1] * len(shape))
    return (
        _affine(standard, weight, bias, -1).reshape(x.shape),
        mean.reshape(kept),
        scale.reshape(kept),
    )


@kernel("native_layer_norm_backward")
def layer_norm_backward(
    grad: Array, x: Array, shape: Ints, mean: Array, scale: Array, weight: Array | None, *_: Any
) -> Arrays:
    grad, standard = _rows(grad, shape), _rows((x - mean) * scale, shape)
    grad_x = _standardize_backward(_weighted(grad, weight, -1), standard, scale.reshape(-1, 1), [1])
    return (
        grad_x.reshape(x.shape),
        total(grad * standard, 0).reshape(shape),
        total(grad, 0).reshape(shape),
    )


def _channels(x: Array) -> Array:
    """As (samples, channels, places)."""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _groups(x: Array, count: int) -> Array:
    return x.reshape(len(x), count, math.prod(x.shape[1:]) // count)


def _channel_totals(x: Array) -> Array:
    return total(total(_channels(x), -1), 0)


@kernel("native_group_norm")
def group_norm(x: Array, weight: Array | None, bias: Array | None, *sizes_and_eps: Any) -> Arrays:
    *_, groups, eps = sizes_and_eps
    standard, mean, scale, _ = _standardize(_groups(x, groups), [2], eps)
    result = _affine(_channels(standard.reshape(x.shape)), weight, bias, (-1, 1))
    return result.reshape(x.shape), mean[..., 0], scale[..., 0]


@kernel("native_group_norm_backward")
def group_norm_backward(
    grad: Array, x: Array, mean: Array, scale: Array, weight: Array | None, *_: Any
) -> Arrays:
    groups, scale = mean.shape[1], scale[..., None]
    standard = (_groups(x, groups) - mean[..., None]) * scale
    weighted = _groups(_weighted(_channels(grad), weight, (-1, 1)), groups)
    grad_x = _standardize_backward(weighted, standard, scale, [2]).reshape(x.shape)
    return grad_x, _channel_totals(grad * standard.reshape(x.shape)), _channel_totals(grad)


@kernel("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Arrays:
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("running_mean and running_var must be defined in evaluation mode")
        scale = 1 / np.sqrt(running_var + eps)
        centred = _channels(x) - running_mean[:, None]
        result = _affine(centred, _weighted(scale, weight, -1), bias, (-1, 1))
        return result.reshape(x.shape), running_mean, scale
    standard, mean, scale, variance = _standardize(_channels(x), [0, 2], eps)
    count = np.float64(len(x) * standard.shape[2])
    for running, latest in ((running_mean, mean), (running_var, variance * count / (count - 1))):
        if running is not None:
            running += momentum * (latest.ravel() - running)
    return _affine(standard, weight, bias, (-1, 1)).reshape(x.shape), mean.ravel(), scale.ravel()


@kernel("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Array, weight: Array | None, bias: Array | None, *options: Any
) -> Arrays:
    return batch_norm(x, weight, bias, None, None, *options)


@kernel("_batch_norm_with_update")
def batch_norm_with_update(*arguments: Any) -> Arrays:
    x, weight, bias, running_mean, running_var, momentum, eps = arguments
    results = batch_norm(x, weight, bias, running_mean, running_var, True, momentum, eps)
    return *results, np.empty(0, np.uint8)


@kernel("native_batch_norm_backward", "batch_norm_backward")
def batch_norm_backward(
    grad: Array,
    x: Array,
    weight: Array | None,
    running_mean: Array,
    running_var: Array,
    mean: Array,
    scale: Array,
    training: bool,
    eps: float,
    *_: Any,
) -> Arrays:
    if not training:
        mean, scale = running_mean, 1 / np.sqrt(running_var + eps)
    standard = x - along(mean, 1, x.ndim)
    standard *= along(scale, 1, x.ndim)
    grad_weight, grad_bias = _channel_totals(grad * standard), _channel_totals(grad)
    if training:
        count = len(x) * math.prod(x.shape[2:])
        standard *= along(grad_weight / count, 1, x.ndim)
        standard += along(grad_bias / count, 1, x.ndim)
        grad = np.subtract(grad, standard, standard)
    return grad * along(_weighted(scale, weight, -1), 1, x.ndim), grad_weight, grad_bias


@kernel("_weight_norm_interface_backward", check=False)
def weight_norm_backward(grad: Array, v: Array, g: Array, norms: Array, dim: int) -> Arrays:
    overlap = (
        total(grad * v, [axis for axis in range(v.ndim) if axis != dim], True)
        if v.ndim > 1
        else grad * v
    )
    return g / norms * (grad - v * overlap / (norms * norms)), (overlap / norms).reshape(g.shape)
