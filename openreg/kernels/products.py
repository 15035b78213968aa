"""Matrix products."""

import numpy as np

from openreg.kernels._arrays import Array, Scalar, cast
from openreg_sdk.kernels import kernel, kernel_table


@kernel("mm.out", "bmm.out")
def multiply(left: Array, right: Array, *, out: Array) -> None:
    if left.dtype != right.dtype:
        raise RuntimeError(
            f"expected m1 and m2 to have the same dtype, but got: {left.dtype} != {right.dtype}"
        )
    np.matmul(left, right, out)


@kernel("addmm.out", "baddbmm.out", "addmv.out")
def add_product(
    addend: Array, left: Array, right: Array, *, beta: Scalar, alpha: Scalar, out: Array
) -> None:
    # With beta = 0 the addend is not read, and so cannot spread a NaN.
    if beta != 0 and (beta != 1 or np.may_share_memory(addend, out)):
        addend = cast(beta, out.dtype) * addend
    multiply(left, right, out=out)
    if alpha != 1:
        out *= cast(alpha, out.dtype)
    if beta != 0:
        out += addend


@kernel("addbmm")
def add_sum_of_products(addend: Array, left: Array, right: Array, **factors: Scalar) -> Array:
    out = np.empty((left.shape[1], right.shape[2]), left.dtype)
    inner = left.shape[0] * left.shape[2]
    left, right = left.swapaxes(0, 1).reshape(len(out), inner), right.reshape(inner, out.shape[1])
    add_product(addend, left, right, **factors, out=out)
    return out


kernel_table(
    {
        "dot": lambda x, y: x @ y,
        "vdot": lambda x, y: x.conj() @ y,
        "_int_mm": lambda x, y: np.matmul(x, y, dtype=np.int32),
    }
)
