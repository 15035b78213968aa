"""Matrix products."""

from torch import Tensor

from ocl.kernels.elementwise import evaluate
from ocl.launch import launch
from openreg_sdk.kernels import kernel


@kernel("mm.out", "bmm.out", tensors=True)
def multiply(a: Tensor, b: Tensor, *, out: Tensor) -> None:
    if not a.dtype == b.dtype == out.dtype:
        raise RuntimeError(f"Expected one dtype, but got {a.dtype}, {b.dtype} and {out.dtype}.")
    starts = [out, a[..., :1], b[..., :1, :]]
    launch("product", "", out.dtype, out.shape, starts, [a.size(-1), a.stride(-1), b.stride(-2)])


@kernel("addmm.out", tensors=True)
def addmm(self: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float, out: Tensor) -> None:
    multiply(a, b, out=(product := out.new_empty(out.shape)))
    # With a beta of 0, a NaN in `self` is ignored.
    evaluate("c == 0 ? d * b : c * a + d * b", out, self, product, beta, alpha)
