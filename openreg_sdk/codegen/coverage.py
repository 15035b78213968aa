"""What serves each ATen overload on a built backend."""

from dataclasses import dataclass
from pathlib import Path

from openreg_sdk.codegen import aten
from openreg_sdk.codegen.names import KINDS, LAYOUTS
from openreg_sdk.codegen.op_list import OpList, read_op_list
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import Manifest


@dataclass(frozen=True, order=True)
class Coverage:
    name: str
    #: In order of precedence. An op that is not listed has "composite", "fallback" or "none".
    kinds: tuple[str, ...]
    #: The CPU has a kernel for it, and the YAML has none.
    is_missing: bool


def coverage_of(package_folder: Path, layout: str) -> list[Coverage]:
    try:
        manifest = Manifest.read(package_folder)
    except FileNotFoundError:
        raise UsageError(f"{package_folder} is not a backend that the SDK has built.") from None
    ops = read_op_list(
        package_folder / manifest.op_list, manifest.device_name, manifest.torch_release
    )
    prefix = LAYOUTS.get(layout, "")
    if prefix:
        ops = ops.layouts.get(prefix) or OpList(ops.document, ops.torch_release, ops.device_name)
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
