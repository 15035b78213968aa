"""Finding an op by name, and its functional, in-place and out= forms."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from openreg_sdk.errors import did_you_mean


def name_of(op: OpOverload) -> str:
    """As in "aten::add.Tensor"."""
    return op._name


def find_op(op: str | OpOverload) -> OpOverload:
    """Take "add.Tensor", "my_library::scale", or an overload from torch.ops."""
    if isinstance(op, OpOverload):
        return op
    text = str(getattr(op, "_qualified_op_name", op)).removesuffix(".default")
    qualified = re.sub(r"^(torch\.ops\.)?aten\.", "aten::", text)
    qualified = qualified if "::" in qualified else f"aten::{qualified}"
    namespace, _, full_name = qualified.partition("::")
    name, _, overload = full_name.partition(".")
    if _overloads(namespace, name) and torch._C._dispatch_has_kernel(qualified):
        found: OpOverload = getattr(_packet(namespace, name), overload or "default")
        return found
    known = [name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names()]
    bare = qualified.removeprefix("aten::")
    if siblings := sorted(name for name in known if name.startswith(f"{bare}.")):
        raise ValueError(f"'{text}' needs an overload. Use one of: {', '.join(siblings)}.")
    raise ValueError(f"There is no op '{text}'.{did_you_mean(bare, known)}")


def _packet(namespace: str, name: str) -> Any:
    return getattr(getattr(torch.ops, namespace), name, None)


def _overloads(namespace: str, name: str) -> list[OpOverload]:
    packet = _packet(namespace, name)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    overloads = (getattr(packet, overload) for overload in packet.overloads())
    # The others are TorchScript's.
    return [op for op in overloads if torch._C._dispatch_has_kernel(name_of(op))]


def has_kernel(op: OpOverload, key: torch.DispatchKey) -> bool:
    """In the dispatcher. The op's own method also counts those that only tracing uses."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(name_of(op), key)


def inputs_of(op: OpOverload) -> list[Any]:
    return [argument for argument in op._schema.arguments if not argument.is_out]


def outputs_of(op: OpOverload) -> list[Any]:
    return [argument for argument in op._schema.arguments if argument.is_out]


def is_in_place(op: OpOverload) -> bool:
    return re.fullmatch(r".*[^_]_|__i\w+shift__", op._opname) is not None


def is_view(op: OpOverload) -> bool:
    return op.is_view or torch.Tag.inplace_view in op.tags


def forms_of(op: OpOverload) -> list[OpOverload]:
    """Return the overloads that compute the same from the same inputs, with `op` first."""
    if is_view(op):
        return [op]
    if op._opname.startswith("__"):
        base = re.sub(r"^__i", "__", op._opname)
        names = [base, base.replace("__", "__i", 1)]
    else:
        base = op._opname.removesuffix("_")
        names = [base, f"{base}_"]

    def signature(form: OpOverload) -> list[tuple[str, str]]:
        return [(argument.name, str(argument.type)) for argument in inputs_of(form)]

    others = (form for name in names for form in _overloads(op.namespace, name))
    return [op, *(form for form in others if form != op and signature(form) == signature(op))]


def functional_form(op: OpOverload) -> OpOverload | None:
    return next((f for f in forms_of(op) if not is_in_place(f) and not outputs_of(f)), None)


def call_with(op: OpOverload, values: Sequence[Any]) -> Any:
    """Call `op` with its arguments in the schema's order."""
    pairs = list(zip(op._schema.arguments, values, strict=False))
    return op(
        *(value for argument, value in pairs if not argument.kwarg_only),
        **{argument.name: value for argument, value in pairs if argument.kwarg_only},
    )
