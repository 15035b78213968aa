"""The parts that stock torchgen writes: kernel declarations, and the wrappers around them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from torchgen import dest
from torchgen.api import dispatcher, meta
from torchgen.model import BackendIndex, BackendMetadata, DispatchKey
from torchgen.selective_build.selector import SelectiveBuilder
from torchgen.utils import Target

from openreg_sdk.codegen.aten import Overload
from openreg_sdk.codegen.op_list import OpList

# torchgen writes structured wrappers only for in-tree keys. XPU's use the generic device guard,
# and QuantizedCPU's helpers allocate through at::empty, so together they fit any device.
STRUCTURED_STAND_IN = DispatchKey.XPU
_HELPERS_STAND_IN = DispatchKey.QuantizedCPU


def kernel_name(ops: OpList, overload: Overload) -> str:
    """Return a C++ kernel's name, by gen_backend_stubs's rule."""
    suffix = "_symint" if overload.name in ops.lines["symint"] else ""
    return dispatcher.name(overload.function.func) + suffix


def wrapper_name(overload: Overload, kind: str = "supported") -> str:
    """Return what torchgen calls its wrapper around a kernel of the class or the runtime."""
    func = overload.function.func
    return f"wrapper_{_key_of(kind)}_{func.name.overload_name}_{dispatcher.name(func)}"


def _key_of(kind: str) -> DispatchKey:
    return DispatchKey.AutogradPrivateUse1 if kind == "autograd" else DispatchKey.PrivateUse1


def _index(key: DispatchKey, kernels: Iterable[tuple[Overload, BackendMetadata]]) -> BackendIndex:
    index = {overload.function.func.name: metadata for overload, metadata in kernels}
    return BackendIndex(
        key, use_out_as_primary=True, device_guard=False, external=True, index=index
    )


def class_index(ops: OpList, kind: str) -> BackendIndex:
    """Describe the static members of the backend's kernel class."""
    kernels = (
        (overload, BackendMetadata(kernel_name(ops, overload), False, f"::{ops.cpp_namespace}"))
        for overload in ops.listed(kind)
    )
    return replace(
        _index(_key_of(kind), kernels),
        use_out_as_primary=ops.use_out_as_primary or kind in ("host", "composite"),
        device_guard=ops.device_guard and kind != "host",
    )


def runtime_index(ops: OpList) -> BackendIndex:
    kernels = (
        (overload, BackendMetadata(dispatcher.name(overload.function.func), False, "::openreg"))
        for overload in ops.listed("runtime")
        # A shared copy_ is registered by its wrapper.
        if not (overload.name == "copy_" and ops.shares_copy)
    )
    return _index(DispatchKey.PrivateUse1, kernels)


def structured_index(overload: Overload, namespace: str, key: DispatchKey) -> BackendIndex:
    metadata = BackendMetadata(overload.cpp_name, True, namespace)
    return replace(_index(key, [(overload, metadata)]), external=False)


def emit(
    index: BackendIndex,
    target: Literal[Target.ANONYMOUS_DEFINITION, Target.REGISTRATION],
    overloads: Iterable[Overload],
    class_name: str | None = None,
) -> list[str]:
    generator = dest.RegisterDispatchKey(
        index,
        target,
        SelectiveBuilder.get_nop_selector(),
        rocm=False,
        symint=True,
        class_method_name=class_name,
        skip_dispatcher_op_registration=False,
    )
    units = {(o.group.out if o.group else o.function).func.name: o for o in overloads}
    return [text for o in units.values() for text in generator(o.group or o.function)]


def declarations(index: BackendIndex, overloads: Iterable[Overload]) -> list[str]:
    return [
        text
        for o in overloads
        for text in dest.compute_native_function_declaration(
            o.group if o.group and not index.external else o.function, index
        )
    ]


def structured_helpers() -> list[str]:
    return dest.gen_registration_helpers(_index(_HELPERS_STAND_IN, []))


def meta_class(overload: Overload) -> str:
    assert overload.group is not None
    return f"at::meta::structured_{meta.name(overload.group)}"
