"""Asks an op's shape function what a call must return. It also raises the op's own errors."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.utils._pytree import tree_leaves, tree_map

from openreg_sdk.kernels import schemas

#: Meta tensors for the results, if they are known, and the dtype that inputs are promoted to.
Prediction = tuple[list[Tensor | None] | None, torch.dtype | None]

_UNTAGGED_ELEMENTWISE = ("floor_divide", "rsub", "__lshift__", "__rshift__")
_DEPENDS_ON_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def is_elementwise(op: OpOverload) -> bool:
    return any(
        torch.Tag.pointwise in form.tags or form._opname in _UNTAGGED_ELEMENTWISE
        for form in schemas.forms_of(op)
    )


def has_shape_function(op: OpOverload) -> bool:
    return not schemas.is_view(op) and not any(
        _DEPENDS_ON_VALUES.intersection(form.tags) for form in schemas.forms_of(op)
    )


def shape_function(op: OpOverload) -> "functools.partial[Prediction]":
    """Return what the runtime calls with a list of the arguments of `op`."""
    return functools.partial(_predict, schemas.functional_form(op) or op, is_elementwise(op))


def _to_meta(value: Any) -> Any:
    if isinstance(value, Tensor) and not (value.is_cpu and value.dim() == 0):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    if isinstance(value, torch.device):
        return torch.device("meta")
    return None if isinstance(value, torch.Generator) else value


def _numbers_as_tensors(op: OpOverload, values: list[Any]) -> list[Any]:
    """A number that stands for a tensor arrives bare, and few ops take it so from Python."""
    first = next((value for value in values if isinstance(value, Tensor)), torch.tensor(False))
    return [
        torch.empty((), dtype=torch.result_type(first, value), device="meta")
        if isinstance(value, int | float | complex) and str(argument.type) == "Tensor"
        else value
        for argument, value in zip(op._schema.arguments, values, strict=False)
    ]


def _predict(op: OpOverload, promotes: bool, arguments: list[Any]) -> Prediction:
    with torch._C.DisableTorchFunction():
        values = _numbers_as_tensors(op, tree_map(_to_meta, arguments))
        try:
            results = tree_leaves(schemas.call_with(op, values)) if op._schema.returns else []
        except RuntimeError as error:
            # PyTorch's ways to say that there is none, or that it needs values.
            if "meta" in str(error).lower():
                return None, None
            raise
        outputs = [result for result in results if isinstance(result, Tensor | None)]
        return outputs, _promoted(op, values, results[0].dtype) if promotes else None


def _promoted(op: OpOverload, values: list[Any], result: torch.dtype) -> torch.dtype:
    operands = [
        value
        for argument, value in zip(schemas.inputs_of(op), values, strict=False)
        if isinstance(value, Tensor) or (value is not None and argument.name == "other")
    ]
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
    common: torch.dtype = elementwise_dtypes(*operands, type_promotion_kind=kind)[1]
    # Comparisons and `abs` compute in their inputs' dtype, and `sin` in its result's.
    return common if result is torch.bool or common.is_complex else result
