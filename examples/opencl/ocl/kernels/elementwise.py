"""Ops that are one C expression of their arguments, which are a, b, c and d in schema order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND as Promotion
from torch._prims_common import elementwise_dtypes

from ocl.launch import Operand, launch
from openreg_sdk.kernels import kernel, kernel_table

MAXIMUM = "a != a || a > b ? a : b"
MINIMUM = "a != a || a < b ? a : b"


def evaluate(
    expression: str, out: Tensor, *operands: Operand, dtype: torch.dtype | None = None
) -> None:
    launch("elementwise", expression, dtype or out.dtype, out.shape, [out, *operands])


def _op(
    expression: str, on_integers: str | None = None, promotion: Promotion = Promotion.DEFAULT
) -> Callable[..., None]:
    """An empty expression refuses those dtypes."""

    def run(*operands: Operand, **keywords: Any) -> None:
        # Keywords such as `alpha` have no say in the dtype. The last one is the output.
        *numbers, out = keywords.values()
        dtype = elementwise_dtypes(*operands, type_promotion_kind=promotion)[1]
        chosen = expression if dtype.is_floating_point or on_integers is None else on_integers
        if not chosen:
            raise NotImplementedError(f"This op is not defined for {dtype}.")
        evaluate(chosen, out, *operands, *numbers, dtype=dtype)

    return run


_in_float = partial(_op, promotion=Promotion.INT_TO_FLOAT)
_COMPARISONS = {
    "==": ("eq.Tensor_out", "eq.Scalar_out"),
    "!=": ("ne.Tensor_out", "ne.Scalar_out"),
    "<": ("lt.Tensor_out", "lt.Scalar_out"),
    "<=": ("le.Tensor_out", "le.Scalar_out"),
    ">": ("gt.Tensor_out", "gt.Scalar_out"),
    ">=": ("ge.Tensor_out", "ge.Scalar_out"),
}
_DIVISIONS = {
    None: _in_float("a / b"),
    "trunc": _op("trunc(a / b)", "divide(a, b)"),
    "floor": _op("floor_divide_floats(a, b)", "floor_divide(a, b)"),
}
_lerp = _op("fabs(c) < 0.5f ? a + c * (b - a) : b - (b - a) * (1 - c)", "")

kernel_table(
    {
        "abs.out": _op("fabs(a)", "a < 0 ? -a : a"),
        "neg.out": _op("-a"),
        **dict.fromkeys(("sgn.out", "sign.out"), _op("(a > 0) - (a < 0)")),
        "floor.out": _op("floor(a)", "a"),
        "ceil.out": _op("ceil(a)", "a"),
        "trunc.out": _op("trunc(a)", "a"),
        "exp.out": _in_float("exp(a)"),
        "log.out": _in_float("log(a)"),
        "sqrt.out": _in_float("sqrt(a)"),
        "rsqrt.out": _in_float("rsqrt(a)"),
        "reciprocal.out": _in_float("1 / a"),
        "sin.out": _in_float("sin(a)"),
        "cos.out": _in_float("cos(a)"),
        "erf.out": _in_float("erf(a)"),
        "add.out": _op("a + c * b"),
        "sub.out": _op("a - c * b"),
        "mul.out": _op("a * b"),
        "div.out": _DIVISIONS[None],
        "div.out_mode": lambda a, b, *, rounding_mode, out: _DIVISIONS[rounding_mode](
            a, b, out=out
        ),
        "addcmul.out": _op("a + d * b * c"),
        "addcdiv.out": _in_float("a + d * b / c"),
        "pow.Tensor_Tensor_out": _op("pow(a, b)", "power(a, b)"),
        "pow.Tensor_Scalar_out": _op("pow(a, b)", "power(a, b)"),
        **dict.fromkeys(("lerp.Scalar_out", "lerp.Tensor_out"), _lerp),
        "maximum.out": _op(MAXIMUM),
        "minimum.out": _op(MINIMUM),
        "where.self_out": _op("a != 0 ? b : c"),
        **{op: _op(f"a {sign} b") for sign, ops in _COMPARISONS.items() for op in ops},
        "logical_not.out": _op("a == 0"),
        "logical_and.out": _op("a != 0 && b != 0"),
        "logical_or.out": _op("a != 0 || b != 0"),
        "bitwise_and.Tensor_out": _op("", "a & b"),
        "bitwise_or.Tensor_out": _op("", "a | b"),
        "relu.out": _op("a < 0 ? 0 : a"),
        "sigmoid.out": _in_float("1 / (1 + exp(-a))"),
        "tanh.out": _in_float("tanh(a)"),
        "threshold_backward.grad_input": _op("b <= c ? 0 : a"),
        "sigmoid_backward.grad_input": _op("a * (1 - b) * b"),
        "tanh_backward.grad_input": _op("a * (1 - b * b)"),
        # The runtime keeps transfers and plain copies, so this gets casts and strided ones.
        "copy_": lambda self, src, non_blocking: evaluate("a", self, src, dtype=src.dtype),
        "zero_": lambda self: evaluate("a", self, 0),
    },
    tensors=True,
)


def _filler(value: Operand, dtype: torch.dtype) -> Operand:
    """A number becomes a CPU tensor, for PyTorch's error if it does not fit."""
    return value if isinstance(value, Tensor) else torch.full((), value, dtype=dtype, device="cpu")


@kernel("fill_.Scalar", "fill_.Tensor", tensors=True)
def fill(self: Tensor, value: Operand) -> None:
    evaluate("a", self, _filler(value, self.dtype))


@kernel("masked_fill_.Scalar", "masked_fill_.Tensor", tensors=True)
def masked_fill(self: Tensor, mask: Tensor, value: Operand) -> None:
    evaluate("a != 0 ? b : c", self, mask, _filler(value, self.dtype), self)
