"""Backward ops for layers that PyTorch splits up, except on accelerators such as MPS."""

from typing import Any

import torch
from torch import Tensor

from openreg_sdk.kernels import kernel

aten = torch.ops.aten


@kernel("linear_backward", tensors=True, check=False)
def linear_backward(
    x: Tensor, grad: Tensor, weight: Tensor, wanted: list[bool]
) -> tuple[Tensor | None, ...]:
    rows = grad.reshape(-1, grad.size(-1))
    return (
        grad @ weight if wanted[0] else None,
        rows.T @ x.reshape(-1, x.size(-1)) if wanted[1] else None,
        rows.sum(0) if wanted[2] else None,
    )


@kernel("max_pool2d_backward", tensors=True, check=False)
def max_pool2d_backward(grad: Tensor, x: Tensor, *window: Any) -> Any:
    _, indices = aten.max_pool2d_with_indices(x, *window)
    return aten.max_pool2d_with_indices_backward(grad, x, *window, indices)
