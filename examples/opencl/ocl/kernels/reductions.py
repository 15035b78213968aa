"""Reductions, as rounds of folding chunks. That keeps long sums accurate, with no barriers."""

import math

from torch import Tensor

from ocl.kernels.elementwise import MAXIMUM, MINIMUM, evaluate
from ocl.launch import launch
from openreg_sdk.kernels import kernel_table

_CHUNK = 32


def _reduce(fold: str, x: Tensor, dim: list[int] | None, out: Tensor, finish: str = "a") -> None:
    """`fold` combines a and b. `finish` gets the result as a, and the number of elements as b."""
    folded = sorted(d % x.dim() for d in dim) if dim and x.dim() else range(x.dim())
    length = count = math.prod(x.size(d) for d in folded)
    if x.numel() == 0:
        return evaluate(finish, out, 0, count)
    rows = x.permute([*(d for d in range(x.dim()) if d not in folded), *folded])
    while length > 1:
        shorter = out.new_empty(out.numel(), math.ceil(length / _CHUNK))
        launch(
            "reduce",
            fold,
            out.dtype,
            rows.shape,
            [shorter, rows],
            [length, _CHUNK],
            shorter.numel(),
        )
        rows, length = shorter, shorter.size(1)
    evaluate(finish, out, rows.view(out.shape), count)


kernel_table(
    {
        "sum.IntList_out": lambda x, dim, keepdim, *, dtype, out: _reduce("a + b", x, dim, out),
        "mean.out": lambda x, dim, keepdim, *, dtype, out: _reduce("a + b", x, dim, out, "a / b"),
        "amax.out": lambda x, dim, keepdim, *, out: _reduce(MAXIMUM, x, dim, out),
        "amin.out": lambda x, dim, keepdim, *, out: _reduce(MINIMUM, x, dim, out),
    },
    tensors=True,
)
