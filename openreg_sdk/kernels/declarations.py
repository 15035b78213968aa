"""The kernels behind the YAML's `python` and `decompose` lists."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._ops import OpOverload

from openreg_sdk.kernels import schemas
from openreg_sdk.kernels.binding import Binding, Function, Kernel, hide_from_dynamo

_COMPOSITE_KEYS = (
    torch.DispatchKey.CompositeExplicitAutograd,
    torch.DispatchKey.CompositeImplicitAutograd,
)
_SHAPES_DEPEND_ON_DEVICE = ("log_sigmoid_forward",)

declared: dict[OpOverload, Kernel] = {}
_package: str | None = None


def kernel(*ops: str, **options: bool) -> Callable[[Function], Function]:
    """Declare the kernel for overloads that the YAML lists under `python`.

    It takes the options of `override`.
    """

    def declare(function: Function) -> Function:
        for op in ops:
            new = Kernel.of(op, function, **options)
            if declared.setdefault(new.op, new) is not new:
                raise ValueError(f"'{op}' already has a kernel. Replace it with @override.")
        return function

    return declare


def kernel_table(rows: Mapping[str, Callable[..., Any]], **options: bool) -> None:
    """Declare many kernels that take one line each."""
    for op, function in rows.items():
        kernel(op, **options)(function)


def load_on_demand(package: str | None) -> None:
    global _package
    _package = package


@functools.cache
def _load(package: str) -> None:
    folders = getattr(importlib.import_module(package), "__path__", [])
    for module in pkgutil.walk_packages(folders, f"{package}."):
        importlib.import_module(module.name)


@hide_from_dynamo
def bind(name: str, decompose: bool) -> Binding:
    """Called by the runtime, the first time that it needs an overload's kernel."""
    called = schemas.find_op(name)
    return (_decomposition(called) if decompose else _declared(called)).bind(called)


def _declared(called: OpOverload) -> Kernel:
    if _package:
        _load(_package)
    for form in schemas.forms_of(called):
        if form in declared and called in declared[form].forms():
            return declared[form]
    raise NotImplementedError(
        f"{called._name} is listed under 'python', but no function is declared for it. Import the "
        "module with its @kernel."
    )


def _decomposition(called: OpOverload) -> Kernel:
    from torch._decomp import decomposition_table

    for form in filter(None, (schemas.functional_form(called), called)):
        if function := decomposition_table.get(form):
            check = form._opname not in _SHAPES_DEPEND_ON_DEVICE
            return Kernel(
                form, hide_from_dynamo(_calling(function)), tensors=True, widen=False, check=check
            )
    for key in _COMPOSITE_KEYS:
        if schemas.has_kernel(called, key):
            return Kernel(
                called, _calling(called._op_dk, key), tensors=True, widen=False, check=False
            )
    raise NotImplementedError(
        f"{called._name} is listed under 'decompose', but torch {torch.__version__} has no "
        "decomposition for it. List it under 'python', and write a kernel."
    )


def _calling(function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    # A frame of our own, so that PyTorch's shared decorators stay visible to Dynamo.
    return lambda *args, **kwargs: function(*first, *args, **kwargs)
