"""Loss scaling, and assertions on device values."""

import numpy as np

from openreg.kernels._arrays import Array
from openreg_sdk.kernels import kernel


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


@kernel("_assert_async", "_assert_async.msg", check=False)
def assert_true(x: Array, message: str = "") -> None:
    if x.size != 1 or not x.item():
        raise RuntimeError(message or "Expected Tensor with single nonzero value")
