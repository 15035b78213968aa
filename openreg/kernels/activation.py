"""Structured kernels: each serves an op's functional, in-place and out= forms."""

import torch
from torch import Tensor

from openreg.kernels._precision import widened
from openreg_sdk.kernels import kernel


@kernel("silu.out")
def silu(self: Tensor, *, out: Tensor) -> None:
    torch.mul(self, widened(self).sigmoid(), out=out)


@kernel("silu_backward.grad_input")
def silu_backward(grad_output: Tensor, self: Tensor, *, grad_input: Tensor) -> None:
    gate = widened(self).sigmoid()
    torch.mul(grad_output, (gate * (1 + self * (1 - gate))).conj(), out=grad_input)
