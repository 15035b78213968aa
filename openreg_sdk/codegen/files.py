"""Lays the generated code out in files."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from textwrap import indent

from torchgen.context import native_function_manager
from torchgen.model import DispatchKey
from torchgen.utils import Target

from openreg_sdk.codegen import stock
from openreg_sdk.codegen.aten import Overload
from openreg_sdk.codegen.entry_points import EntryPoint, header_name
from openreg_sdk.codegen.names import CLASS_KINDS, HOST_KEY
from openreg_sdk.codegen.op_list import OpList
from openreg_sdk.codegen.wrappers import Wrapper, out_form, plan_wrappers, structured_python_class

DECLARATIONS = "PrivateUse1NativeFunctions.h"

# Changing one op recompiles one shard. Each pays for torch's headers, so a short list gets few.
_MAX_SHARDS = 8
_WRAPPERS_PER_SHARD = 100
# The kinds that are registered in torchgen's wrapper alone. Inference mode skips autograd's.
_KEYS = {
    "runtime": ["PrivateUse1"],
    "host": [HOST_KEY],
    "autograd": ["AutogradPrivateUse1"],
    "composite": ["AutogradPrivateUse1", "PrivateUse1"],
}
_BANNER = "// Generated from the backend's YAML. Do not edit."
_STOCK_HEADERS = (
    "<ATen/DeviceGuard.h>",
    "<ATen/core/op_registration/adaption.h>",
    "<ATen/ops/_copy_from.h>",
    "<ATen/ops/_copy_from_and_resize.h>",
)
_STRUCTURED_HEADERS = ("<ATen/native/Resize.h>", "<ATen/ops/empty.h>", "<ATen/ops/empty_strided.h>")


def generate(ops: OpList) -> dict[str, str]:
    """Return the content of each generated file, by name."""
    files = {DECLARATIONS: _declarations(ops)}
    wrappers = plan_wrappers(ops)
    for kind in filter(ops.lines.get, _KEYS):
        definitions = _definitions(ops, _entry_points(ops, kind, wrappers))
        files[f"{kind}.cpp"] = _without_launch(ops, kind) + definitions
    shards: defaultdict[int, list[Wrapper]] = defaultdict(list)
    count = min(_MAX_SHARDS, 1 + len(wrappers) // _WRAPPERS_PER_SHARD)
    for wrapper in wrappers:
        shards[zlib.crc32(_shard_key(wrapper).encode()) % count].append(wrapper)
    files |= {f"wrappers_{i}.cpp": _shard(ops, shards[i]) for i in sorted(shards)}
    if exported := _entry_points(ops, "exported", wrappers):
        headers = [f"<{entry.composite_header()}>" for entry in exported]
        files["exported.cpp"] = _lines(_BANNER, _includes(headers), _definitions(ops, exported))
    return files


def public_headers(ops: OpList) -> dict[str, str]:
    """Return the headers that a backend installs, by their paths."""
    wrappers = plan_wrappers(ops)
    entry_points = [
        *_wrapped(wrappers),
        *(entry for kind in (*_KEYS, "exported") for entry in _entry_points(ops, kind, wrappers)),
    ]
    by_header: defaultdict[str, list[str]] = defaultdict(list)
    for entry in entry_points:
        path = header_name(entry.overload.function.root_name, ops.device_name)
        by_header[path] += entry.declarations()
    start = _lines(_BANNER, "#pragma once")
    headers = {
        path: start + _lines(_includes([]), _namespace(f"at::{ops.device_name}", *declarations))
        for path, declarations in by_header.items()
    }
    umbrella = f"ATen/{ops.device_name.title().replace('_', '')}Functions.h"
    return headers | {
        umbrella: start + _includes(f"<{path}>" for path in headers),
        DECLARATIONS: _declarations(ops),
    }


def _wrapped(wrappers: list[Wrapper]) -> list[EntryPoint]:
    return [EntryPoint(w.overload, w.name()) for w in wrappers if not w.layout]


def _entry_points(ops: OpList, kind: str, wrappers: list[Wrapper]) -> list[EntryPoint]:
    """Return those of a list's overloads that have no wrapper of ours."""
    wrapped = {entry.overload.name for entry in _wrapped(wrappers)}
    return [
        EntryPoint(op, None if kind == "exported" else stock.wrapper_name(op, kind))
        for op in ops.listed(kind)
        if op.name not in wrapped
    ]


def _definitions(ops: OpList, entry_points: list[EntryPoint]) -> str:
    functions = [text for entry in entry_points for text in entry.definitions()]
    return _namespace(f"at::{ops.device_name}", *functions) if functions else ""


def _shard_key(wrapper: Wrapper) -> str:
    """Keep together what shares code: the forms of a stock kernel, or ops of one signature."""
    overload = wrapper.overload
    if wrapper.uses_stock_wrapper:
        return out_form(overload).name if overload.group else overload.name
    with native_function_manager(overload.function):
        return wrapper.signature().type()


def _declarations(ops: OpList) -> str:
    members = [
        member
        for kind in CLASS_KINDS
        for member in stock.declarations(stock.class_index(ops, kind), ops.listed(kind))
    ]
    classes = [
        declaration
        for out in ops.listed("structured")
        for declaration in stock.declarations(
            stock.structured_index(out, ops.cpp_namespace, DispatchKey.PrivateUse1), [out]
        )
    ]
    return _lines(
        _BANNER,
        "#pragma once",
        _includes(map(_meta_header, ops.listed("structured"))),
        _namespace(
            ops.cpp_namespace,
            _block(f"struct C10_EXPORT {ops.class_name}", members) + ";",
            *classes,
        ),
    )


def _without_launch(ops: OpList, kind: str) -> str:
    if kind == "runtime":
        index = stock.runtime_index(ops)
        class_name, header = "RuntimeKernels", "<openreg/runtime_kernels.h>"
    else:
        index = stock.class_index(ops, kind)
        class_name, header = ops.class_name, f'"{DECLARATIONS}"'
    registrations = stock.emit(index, Target.REGISTRATION, ops.listed(kind), class_name)
    return _source(
        [header, *_STOCK_HEADERS],
        stock.emit(index, Target.ANONYMOUS_DEFINITION, ops.listed(kind), class_name),
        dict.fromkeys(_KEYS[kind], registrations),
    )


def _shard(ops: OpList, wrappers: list[Wrapper]) -> str:
    supported = [w.overload for w in wrappers if w.supported]
    outs = [w for w in wrappers if w.overload.is_structured_out]
    cpp_outs = [w.overload for w in outs if w.structured]
    python_outs = [w.overload for w in outs if w.structured_python]

    cpp = stock.emit(
        stock.class_index(ops, "supported"), Target.ANONYMOUS_DEFINITION, supported, ops.class_name
    )
    cpp += [text for out in cpp_outs for text in _structured(out, f"::{ops.cpp_namespace}")]
    python = [
        text
        for out in python_outs
        for text in (structured_python_class(out), *_structured(out, "python"))
    ]

    headers = ["<openreg/boxed.h>", "<openreg/reference.h>", *map(_meta_header, python_outs)]
    headers += [wrapper.header() for wrapper in wrappers]
    body = ["using namespace ::openreg;", "using ::openreg::Op;\n"]
    if cpp:
        headers += [f'"{DECLARATIONS}"', *_STOCK_HEADERS]
    if any(wrapper.shares_copy for wrapper in wrappers):
        headers.append("<openreg/runtime_kernels.h>")
    if cpp_outs or python_outs:
        headers += _STRUCTURED_HEADERS
        body += stock.structured_helpers()
    body += [_namespace(name, *code) for name, code in (("cpp", cpp), ("python", python)) if code]
    body += [_lines(*(w.descriptor() for w in wrappers)), *(w.definition() for w in wrappers)]
    registrations = defaultdict(list)
    for wrapper in wrappers:
        registrations[f"{wrapper.layout}PrivateUse1"].append(wrapper.registration())
    return _source(headers, body, registrations) + _definitions(ops, _wrapped(wrappers))


def _structured(out: Overload, namespace: str) -> list[str]:
    index = stock.structured_index(out, namespace, stock.STRUCTURED_STAND_IN)
    return stock.emit(index, Target.ANONYMOUS_DEFINITION, [out])


def _source(headers: list[str], body: list[str], registrations: dict[str, list[str]]) -> str:
    libraries = [
        _block(f"TORCH_LIBRARY_IMPL(aten, {key}, m)", calls) for key, calls in registrations.items()
    ]
    return _lines(
        _BANNER,
        _includes([*headers, "<torch/library.h>"]),
        _namespace("at", _namespace("", *body, *libraries)),
    )


def _meta_header(out: Overload) -> str:
    assert out.group is not None
    return f"<ATen/ops/{out.group.root_name}_meta.h>"


def _includes(headers: Iterable[str]) -> str:
    # ATen's per-operator headers do not include what they need.
    return _lines(*(f"#include {h}" for h in ["<ATen/core/Tensor.h>", *sorted(set(headers))]))


def _namespace(name: str, *code: str) -> str:
    opening = f"namespace {name}".strip()
    return _lines(f"{opening} {{", *code, f"}}  // {opening}")


def _block(head: str, statements: list[str]) -> str:
    return f"{head} {{\n{indent(_lines(*(s.strip() for s in statements)), '  ')}}}"


def _lines(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)
