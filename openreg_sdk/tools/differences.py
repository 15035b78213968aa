"""Whether an op's results in a real program differ from the CPU's by more than rounding.

A fixed absolute tolerance would not do here: gradients are often smaller than any.
"""

import cmath
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from openreg_sdk.testing.trees import DOUBLE_CPU, in_double, is_dense, leaves, tensors

# The one result that is unique. The others depend on a sign, a tie or the kernel's bookkeeping.
_UNIQUE_RESULT = {
    "_linalg_svd": 1,
    **dict.fromkeys(("_linalg_eigh", "linalg_eig", "topk", "kthvalue", "median", "nanmedian"), 0),
    **dict.fromkeys(("mode", "sort", "_embedding_bag", "_embedding_bag_forward_only"), 0),
}
# How many times the CPU's own error against float64 still counts as rounding.
_ROUNDING_FACTOR = 16


def _values(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().cpu()
    if tensor.is_nested:
        return torch.cat([part.flatten() for part in tensor.unbind()])
    return tensor if is_dense(tensor) else tensor.to_sparse_coo().coalesce().values()


def has_nan(tree: Any) -> bool:
    return any(
        bool(_values(leaf).isnan().any()) if isinstance(leaf, Tensor) else cmath.isnan(leaf)
        for leaf in leaves(tree)
        if isinstance(leaf, Tensor | float | complex)
    )


def first(
    op: OpOverload,
    outcome: list[Any],
    expected: list[Any],
    inputs: Any,
    rerun: Callable[[str], list[Any] | None],
    rtol: float | None,
) -> str | None:
    """Describe the first result that differs."""
    for position, (got, want) in enumerate(zip(outcome, expected, strict=False)):
        if _UNIQUE_RESULT.get(op._opname, position) != position or got is None or want is None:
            continue
        got, want = _values(torch.as_tensor(got)), _values(torch.as_tensor(want))
        if got.shape != want.shape:
            # Saved statistics have other shapes on an accelerator.
            if position > 0:
                continue
            return f"its result has shape {list(got.shape)}, and {list(want.shape)} there."
        wrong = _outliers(got, want, rtol)
        if wrong.any() and not (rtol is None and _is_rounding(got, want, position, inputs, rerun)):
            place = tuple(wrong.nonzero()[0].tolist())
            return (
                f"{int(wrong.sum())} of {wrong.numel()} elements of result {position}. At "
                f"{list(place)} it is {got[place].item()}, and {want[place].item()} there."
            )
    return None


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _sizes(tensor: Tensor) -> Tensor:
    sizes: Tensor = in_double(tensor).abs().nan_to_num(0, 0)
    return sizes


def _outliers(got: Tensor, want: Tensor, rtol: float | None) -> Tensor:
    if not _is_inexact(want) or want.numel() == 0:
        return got != want
    rtol = torch.finfo(want.dtype).eps ** 0.5 / 3 if rtol is None else rtol
    typical = float(_sizes(want).median()) + torch.finfo(want.dtype).tiny
    return ~torch.isclose(in_double(got), in_double(want), rtol, rtol * typical, equal_nan=True)


def _is_rounding(
    got: Tensor, want: Tensor, position: int, inputs: Any, rerun: Callable[[str], list[Any] | None]
) -> bool:
    """A sum that cancels is all noise, on the CPU too."""
    precise = rerun(DOUBLE_CPU) if _is_inexact(want) else None
    if precise is None or not torch.equal(got.isfinite(), want.isfinite()):
        return False
    true = _values(torch.as_tensor(precise[position]))
    inexact = [t for t in map(_values, tensors(inputs)) if _is_inexact(t) and t.numel()]
    # Later results are statistics of the first operand, and as noisy as it is large.
    scales = [float(_sizes(t).max()) for t in (inexact[:1] if position else inexact)]
    smallest_operand = min(filter(None, scales), default=0)
    noise = float(_sizes(want - true).max()) + torch.finfo(want.dtype).eps * smallest_operand
    return bool(_sizes(got - true).max() <= _ROUNDING_FACTOR * noise)
