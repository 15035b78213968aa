"""Matrix products with `out_dtype`, which PyTorch has only for accelerators."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.types import Number

from openreg.kernels.accelerator_only._precision import compute_dtype
from openreg_sdk.kernels import kernel


def _product(
    op: Callable[..., Tensor],
    addend: list[Tensor],
    left: Tensor,
    right: Tensor,
    out_dtype: torch.dtype,
    **options: Number,
) -> Tensor:
    if left.dtype != right.dtype:
        raise RuntimeError(f"input dtypes must be the same, but got {left.dtype} and {right.dtype}")
    if out_dtype not in (left.dtype, compute_dtype(left)):
        raise RuntimeError(
            "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs, but got "
            f"{out_dtype} for {left.dtype} inputs"
        )
    if any(tensor.dtype not in (left.dtype, out_dtype) for tensor in addend):
        raise RuntimeError("self dtype must match either out_dtype or the dtype of the matrices")
    return op(*(tensor.to(out_dtype) for tensor in (*addend, left, right)), **options)


@kernel("mm.dtype", tensors=True, check=False)
def mm(self: Tensor, mat2: Tensor, out_dtype: torch.dtype) -> Tensor:
    return _product(torch.mm, [], self, mat2, out_dtype)


@kernel("bmm.dtype", tensors=True, check=False)
def bmm(self: Tensor, mat2: Tensor, out_dtype: torch.dtype) -> Tensor:
    return _product(torch.bmm, [], self, mat2, out_dtype)


@kernel("addmm.dtype", tensors=True, check=False)
def addmm(
    self: Tensor, mat1: Tensor, mat2: Tensor, out_dtype: torch.dtype, **options: Number
) -> Tensor:
    return _product(torch.addmm, [self], mat1, mat2, out_dtype, **options)


@kernel("baddbmm.dtype", tensors=True, check=False)
def baddbmm(
    self: Tensor, batch1: Tensor, batch2: Tensor, out_dtype: torch.dtype, **options: Number
) -> Tensor:
    return _product(torch.baddbmm, [self], batch1, batch2, out_dtype, **options)
