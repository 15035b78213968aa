"""Loss scaling, fused Adam, and assertions on device values."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from openreg.kernels._arrays import Array
from openreg_sdk.kernels import kernel, kernel_table


@kernel("_amp_foreach_non_finite_check_and_unscale_", check=False)
def unscale(gradients: list[Array], found_inf: Array, inverse_scale: Array) -> None:
    for gradient in gradients:
        if not np.isfinite(gradient).all():
            found_inf.fill(1)
        gradient *= inverse_scale.item()


@kernel("_amp_update_scale_", check=False)
def update_scale(
    scale: Array, good_steps: Array, found_inf: Array, growth: float, backoff: float, interval: int
) -> None:
    good_steps[...] = 0 if found_inf.item() else good_steps + 1
    if found_inf.item():
        scale *= backoff
    elif good_steps.item() == interval:
        good_steps.fill(0)
        scale *= growth if np.isfinite(scale * growth).all() else 1


def _adam(decouples_decay: bool, *lists: list[Array], **named: Any) -> None:
    options = SimpleNamespace(**named)
    if options.found_inf is not None and options.found_inf.item():
        return
    weights, gradients, means, squares, largest_squares, steps = lists
    rate, beta1, beta2 = np.asarray(options.lr).item(), options.beta1, options.beta2
    for i, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
        if options.grad_scale is not None:
            gradient /= options.grad_scale.item()
        slope = -gradient if options.maximize else gradient
        if decouples_decay:
            weight *= 1 - rate * options.weight_decay
        elif options.weight_decay:
            slope = slope + options.weight_decay * weight
        means[i] += (1 - beta1) * (slope - means[i])
        squares[i] += (1 - beta2) * (slope * slope - squares[i])
        square, step = squares[i], steps[i].item()
        if options.amsgrad:
            square = np.maximum(largest_squares[i], square, out=largest_squares[i])
        spread = np.sqrt(square / (1 - beta2**step)) + options.eps
        weight -= rate / (1 - beta1**step) * means[i] / spread


kernel_table(
    dict.fromkeys(("_fused_adam_", "_fused_adam_.tensor_lr"), partial(_adam, False))
    | dict.fromkeys(("_fused_adamw_", "_fused_adamw_.tensor_lr"), partial(_adam, True)),
    check=False,
)


@kernel("_assert_async", "_assert_async.msg", check=False)
def assert_true(x: Array, message: str = "") -> None:
    if x.size != 1 or not x.item():
        raise RuntimeError(message or "Expected Tensor with single nonzero value")
