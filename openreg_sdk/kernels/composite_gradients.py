"""Keeps an overridden composite differentiable.

For an op such as `linear`, autograd records the ops that make it up. With a kernel of its own
there are none, so backward runs the composite again and differentiates that.
"""

import contextlib
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten

from openreg_sdk.kernels import schemas

_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd


@contextlib.contextmanager
def kept_for(op: OpOverload) -> Iterator[None]:
    with torch.library._scoped_library(op.namespace, "IMPL") as library:
        if schemas.has_kernel(op, _COMPOSITE):
            with warnings.catch_warnings(action="ignore"):  # about replacing a kernel
                library.impl(op, partial(_with_autograd, op), "AutogradPrivateUse1")
        yield


def _with_autograd(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args, **kwargs)):
        with torch._C._AutoDispatchBelowAutograd():
            return op(*args, **kwargs)
    if op._schema.is_mutable or schemas.is_view(op):
        raise _no_derivative(op)
    leaves, structure = tree_flatten((args, kwargs))
    return _Recomputed.apply(op, structure, *leaves)


def _no_derivative(op: OpOverload) -> Exception:
    return NotImplementedError(
        f"{op._name} is overridden, and its derivative cannot be had by running it again. "
        "Override the ops that make it up, which `openreg trace` lists."
    )


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: OpOverload, structure: TreeSpec, *leaves: Any) -> Any:
        ctx.op, ctx.structure = op, structure
        ctx.others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        ctx.save_for_backward(*(leaf if isinstance(leaf, Tensor) else None for leaf in leaves))
        args, kwargs = tree_unflatten(list(leaves), structure)
        results = op(*args, **kwargs)
        return tuple(results) if isinstance(results, list) else results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[2:]
        device = torch.get_device_module(gradients[0].device)
        random_state = device.get_rng_state()
        with torch.enable_grad():
            # A view for each, so that a tensor that was passed twice gets two gradients.
            leaves = [
                other if saved is None else saved.view_as(saved)
                for saved, other in zip(ctx.saved_tensors, ctx.others, strict=True)
            ]
            args, kwargs = tree_unflatten(leaves, ctx.structure)
            results = tree_flatten(ctx.op._op_dk(_COMPOSITE, *args, **kwargs))[0]
        if not torch.equal(random_state, device.get_rng_state()):
            raise _no_derivative(ctx.op)
        pairs = [pair for pair in zip(results, gradients, strict=True) if pair[0].requires_grad]
        found = iter(
            torch.autograd.grad(
                [result for result, _ in pairs],
                [leaf for leaf, need in zip(leaves, needed, strict=True) if need],
                [gradient for _, gradient in pairs],
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )
        )
        return None, None, *(next(found) if need else None for need in needed)
