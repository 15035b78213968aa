"""Losses whose decompositions are slow, or missing."""

from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, Arrays, checked_index
from openreg.kernels.reductions import total
from openreg_sdk.kernels import kernel

_NONE, _MEAN, _SUM = range(3)


def _targets(
    x: Array, target: Array, weight: Array | None, ignored: int
) -> tuple[int, Array, Array, Array]:
    """Return the axis of classes, and each target's class, whether it counts, and its weight."""
    axis = min(1, x.ndim - 1)
    target = target.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])
    counts = target != ignored
    classes = checked_index(np.where(counts, target, 0), x.shape[axis])
    return axis, classes, counts, counts * (x.dtype.type(1) if weight is None else weight[classes])


@kernel("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(x: Array, target: Array, weight: Array | None, reduction: int, ignored: int) -> Arrays:
    axis, classes, counts, weights = _targets(x, target, weight, ignored)
    losses = np.where(counts, -np.take_along_axis(x, classes, axis) * weights, 0)
    if reduction == _NONE and x.ndim > 1:
        return losses.squeeze(axis), np.zeros((), x.dtype)
    loss, total_weight = total(losses, None), total(weights, None)
    return loss / total_weight if reduction == _MEAN else loss, total_weight


@kernel("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(
    grad: Array,
    x: Array,
    target: Array,
    weight: Array | None,
    reduction: int,
    ignored: int,
    total_weight: Array,
) -> Array:
    axis, classes, counts, weights = _targets(x, target, weight, ignored)
    grad = grad.reshape(classes.shape) if reduction == _NONE else grad
    grad = grad / total_weight if reduction == _MEAN else grad
    result = np.zeros(x.shape, x.dtype)
    np.put_along_axis(result, classes, np.where(counts, -grad * weights, 0), axis)
    return result


def _per_sample(grad: Array, rows: Array, reduction: int) -> Array:
    """The gradient of each sample's sum over its classes."""
    return grad.reshape(-1, 1) / (rows.size if reduction == _MEAN else rows.shape[1])


@kernel("multi_margin_loss_backward", check=False)
def multi_margin_backward(
    grad: Array, x: Array, target: Array, p: Any, margin: Any, weight: Array | None, reduction: int
) -> Array:
    rows, classes = np.atleast_2d(x), target.reshape(-1, 1)
    excess = np.maximum(margin - np.take_along_axis(rows, classes, 1) + rows, 0)
    slopes = (2 * excess if p == 2 else np.sign(excess)) * (
        1 if weight is None else weight[classes]
    )
    np.put_along_axis(slopes, classes, 0, 1)
    np.put_along_axis(slopes, classes, -slopes.sum(1, keepdims=True), 1)
    return (slopes * _per_sample(grad, rows, reduction)).reshape(x.shape)


def _label_margins(x: Array, target: Array) -> tuple[Array, Array, Array]:
    """Return the labels, which classes are labels, and the hinge by sample, label and class."""
    rows, labels = np.atleast_2d(x, target)
    if rows.shape != labels.shape or x.ndim > 2:
        raise RuntimeError(f"inconsistent target size: {target.shape} for input of size: {x.shape}")
    listed = np.logical_and.accumulate(labels >= 0, 1)
    labels = checked_index(labels * listed, rows.shape[1])
    is_label = np.zeros(rows.shape, bool)
    is_label[listed.nonzero()[0], labels[listed]] = True
    margins = 1 - np.take_along_axis(rows, labels, 1)[..., None] + rows[:, None]
    return labels, is_label, np.maximum(margins, 0) * (listed[..., None] & ~is_label[:, None])


@kernel("multilabel_margin_loss_forward", check=False)
def multilabel_margin(x: Array, target: Array, reduction: int) -> Arrays:
    _, is_label, hinges = _label_margins(x, target)
    losses = (hinges.sum((1, 2)) / hinges.shape[2]).reshape(x.shape[:-1])
    loss = losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()
    return loss, is_label.astype(x.dtype).reshape(target.shape)


@kernel("multilabel_margin_loss_backward", check=False)
def multilabel_margin_backward(
    grad: Array, x: Array, target: Array, reduction: int, _: Array
) -> Array:
    labels, _, hinges = _label_margins(x, target)
    slopes = np.sign(hinges).sum(1)
    np.subtract.at(slopes, (np.arange(len(labels))[:, None], labels), np.sign(hinges).sum(2))
    return (slopes * _per_sample(grad, slopes, reduction)).reshape(x.shape)
