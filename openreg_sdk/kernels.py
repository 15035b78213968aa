"""Declaring Python kernels, and choosing among an op's kinds of kernel."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from openreg_sdk import settings
from openreg_sdk.errors import did_you_mean

Function = TypeVar("Function", bound=Callable[..., Any])

#: By qualified name, as in "aten::add.out". The runtime looks kernels up here on every call.
declared: dict[str, Callable[..., Any]] = {}


def kernel(*ops: str) -> Callable[[Function], Function]:
    """Declare the Python kernel for ATen overloads that the YAML lists under `python`.

    The function gets every argument of the op's schema, with tensors on the device. For the out=
    overload of a structured op, `out` arrives checked and sized, and the one function also serves
    the functional and in-place forms.
    """
    names = [_qualified(op) for op in ops]

    def declare(function: Function) -> Function:
        declared.update(dict.fromkeys(names, function))
        return function

    return declare


def _qualified(op: str) -> str:
    import torch

    name, _, overload = op.partition(".")
    try:
        torch._C._get_schema(f"aten::{name}", overload)
    except RuntimeError:
        known = (known.removeprefix("aten::") for known in torch._C._dispatch_get_all_op_names())
        raise ValueError(f"'{op}' is not an ATen overload.{did_you_mean(op, known)}") from None
    return f"aten::{op}"


@contextlib.contextmanager
def use_kernels(mode: str) -> Iterator[None]:
    """Set OPENREG_KERNELS for a block on this thread, and for any backward pass started in it."""
    from openreg_sdk import _C

    _C.push_kernel_mode(_C.KernelMode.__members__[settings.KERNELS.parse(mode)])
    try:
        yield
    finally:
        _C.pop_kernel_mode()
