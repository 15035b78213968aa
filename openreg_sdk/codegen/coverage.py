"""What serves each ATen overload on a built backend."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchgen.model import SchemaKind

import yaml
from openreg_sdk.codegen import aten
from openreg_sdk.codegen.names import KINDS, LAYOUTS, RUNTIME_OPS
from openreg_sdk.codegen.op_list import OpList, read_op_list
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import Manifest

_END_IN_THE_FALLBACK = ("convolution", "convolution_backward")


@dataclass(frozen=True, order=True)
class Coverage:
    name: str
    #: In order of precedence. An op that is not listed has "composite", "fallback" or "none".
    kinds: tuple[str, ...]
    #: The CPU has a kernel for it, and the YAML has none.
    is_missing: bool


def op_list_of(package_folder: Path) -> OpList:
    try:
        manifest = Manifest.read(package_folder)
    except FileNotFoundError:
        raise UsageError(f"{package_folder} is not a backend that the SDK has built.") from None
    return read_op_list(
        package_folder / manifest.op_list, manifest.device_name, manifest.torch_release
    )


def _section(ops: OpList, prefix: str) -> OpList:
    empty = OpList(ops.document, ops.torch_release, ops.device_name)
    return ops.layouts.get(prefix, empty) if prefix else ops


def coverage_of(package_folder: Path, layout: str) -> list[Coverage]:
    prefix = LAYOUTS.get(layout, "")
    ops = _section(op_list_of(package_folder), prefix)
    served = {kind: ops.served(kind) for kind in KINDS}
    on_cpu = aten.with_cpu_kernel(prefix)

    rows = []
    for name, overload in aten.overloads().items():
        listed = tuple(kind for kind in KINDS if name in served[kind])
        is_composite = (
            overload.function.has_composite_kernel or overload.function.structured_delegate
        )
        unlisted = "composite" if is_composite else "fallback" if name in on_cpu else "none"
        rows.append(Coverage(name, listed or (unlisted,), name in on_cpu and not listed))
    return rows


def missing_lines(ops: OpList, used: list[tuple[str, str, str]]) -> str:
    """Return the YAML that `ops` lacks for a trace, whose items are an op, a layout and a kind."""
    sections = {prefix: name for name, prefix in LAYOUTS.items()}
    served = {
        prefix: {name for kind in KINDS for name in _section(ops, prefix).served(kind)}
        for prefix in {"", *sections}
    }
    # No launch shows which of the runtime's ops a program needs.
    missing = {("", "runtime", name) for name in RUNTIME_OPS - served[""]}
    for name, prefix, kind in used:
        overload = aten.overloads().get(name)
        if overload is None or name in served[prefix] or (name in RUNTIME_OPS and not prefix):
            continue
        if prefix:
            missing.add((sections[prefix], "portable" if kind == "portable" else "reference", name))
        elif kind == "portable":
            missing.add(("", kind, name))
        elif not overload.function.has_composite_kernel or name in _END_IN_THE_FALLBACK:
            listed = _name_to_list(overload)
            missing |= set() if listed in served[""] else {("", "python", listed)}

    document: dict[str, Any] = {}
    for section, kind, name in sorted(missing):
        (document.setdefault(section, {}) if section else document).setdefault(kind, []).append(
            name
        )
    return yaml.safe_dump(document, sort_keys=False) if document else ""


def _name_to_list(overload: aten.Overload) -> str:
    """One line serves all of an op's forms."""
    if overload.group is None or (
        overload.function.func.kind() is SchemaKind.inplace and not overload.is_structured
    ):
        return overload.name
    if overload.is_structured:
        return str(overload.group.out.func.name)
    functional = aten.Overload(overload.group.functional, overload.group)
    return (
        functional.name
        if overload in functional.served_in_python({overload.name})
        else overload.name
    )
