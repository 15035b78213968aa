"""Reads and checks a backend's YAML. docs/yaml.md describes the format."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from openreg_sdk.codegen import aten
from openreg_sdk.codegen.names import (
    CPP_KEYWORDS,
    DTYPES,
    KINDS,
    LAYOUTS,
    RUNTIME_OPS,
    problem_with_device_name,
)
from openreg_sdk.errors import did_you_mean
from openreg_sdk.yaml_document import Document, is_empty, line_of
from yaml import MappingNode, Node

_LAYOUT_KINDS = ("portable", "reference")

_LISTS = (*KINDS, "symint", "exported", "full_codegen")
_FLAGS = ("use_out_as_primary", "device_guard")
_NAMES = ("name", "backend", "cpp_namespace", "class_name")
# gen_backend_stubs accepts these for the lazy tensor generator, and does nothing with them.
_IGNORED = ("non_native", "ir_gen")

# An op has one C++ kernel, and only a kernel that opens a launch has a run-time slot.
_EXCLUSIVE = {
    "runtime": KINDS[1:],
    "portable": KINDS[2:],
    "composite": KINDS[2:-1],
    "host": ("supported", "structured", "reference", "autograd"),
    "python": ("decompose",),
    "exported": KINDS,
    "autograd": ("supported", "structured"),
    "structured": ("supported",),
}


@dataclass
class OpList:
    document: Document
    torch_release: str
    device_name: str
    cpp_namespace: str = ""
    class_name: str = "PrivateUse1NativeFunctions"
    use_out_as_primary: bool = False
    device_guard: bool = False
    #: None means all of them.
    dtypes: list[str] | None = None
    #: For each list, its overloads' names and the lines that they stand on.
    lines: dict[str, dict[str, int]] = field(default_factory=lambda: {key: {} for key in _LISTS})
    #: The layout sections, each an op list of its own, by their dispatch keys' prefix.
    layouts: dict[str, "OpList"] = field(default_factory=dict)

    @property
    def shares_copy(self) -> bool:
        """Whether the backend has a copy_ kernel for conversions, and the runtime does the rest."""
        return {kind for kind in KINDS if "copy_" in self.lines[kind]} in (
            {"runtime", "supported"},
            {"runtime", "python"},
        )

    def listed(self, key: str) -> list[aten.Overload]:
        return [aten.overloads()[name] for name in self.lines[key]]

    def served(self, kind: str) -> dict[str, int]:
        """Like `lines`, but with all the forms that each kernel serves."""
        lines = self.lines[kind]
        if kind not in ("structured", "python", "decompose"):
            return lines
        wrapped = {name for kind in ("supported", "host", "reference") for name in self.lines[kind]}
        return {
            form.name: lines[op.name]
            for op in self.listed(kind)
            for form in (op.forms() if kind == "structured" else op.served_in_python(wrapped))
        }


def read_op_list(path: Path, default_name: str, torch_release: str) -> OpList:
    """Raises UsageError with the file, the line and a suggestion."""
    document = Document(path)
    ops = OpList(document, torch_release, default_name)
    key_lines: dict[str, int] = {}
    for key, line, value in document.pairs(document.root()):
        key_lines[key] = line
        if key in _LISTS:
            # As in gen_backend_stubs, full_codegen extends supported.
            _read_list(ops, "supported" if key == "full_codegen" else key, value)
        elif key in LAYOUTS:
            ops.layouts[LAYOUTS[key]] = _read_layout(ops, LAYOUTS[key], value)
        elif key == "dtypes":
            ops.dtypes = _read_dtypes(document, line, value)
        elif key in _FLAGS:
            setattr(ops, key, document.flag(value))
        elif key in _NAMES:
            _read_name(ops, key, line, document.text(value, f"a value for '{key}'"))
        elif key not in _IGNORED:
            raise document.unknown_key(line, key, (*_NAMES, "dtypes", *_FLAGS, *_LISTS, *LAYOUTS))

    for key, example in (("backend", "PrivateUse1"), ("cpp_namespace", "my_backend")):
        if key not in key_lines:
            raise document.error(1, f"'{key}' is missing. Add a line such as '{key}: {example}'.")
    if problem := problem_with_device_name(ops.device_name) or _cpp_clash(ops.device_name):
        where = "" if "name" in key_lines else " The key 'name' sets it."
        raise document.error(key_lines.get("name", 1), problem + where)
    _check_kinds_combine(ops)
    return ops


def _read_layout(dense: OpList, layout: str, value: Node) -> OpList:
    ops = OpList(dense.document, dense.torch_release, dense.device_name)
    for key, line, items in [] if is_empty(value) else ops.document.pairs(value):
        if key not in _LAYOUT_KINDS:
            raise ops.document.unknown_key(line, key, _LAYOUT_KINDS)
        _read_list(ops, key, items, layout)
    _check_kinds_combine(ops)
    return ops


def _read_name(ops: OpList, key: str, line: int, text: str) -> None:
    if key == "name":
        ops.device_name = text
    elif key == "backend":
        if text.lower() != "privateuse1":
            raise ops.document.error(
                line, f"The backend is '{text}', but must be PrivateUse1. 'name' names the device."
            )
    else:
        parts = text.split("::") if key == "cpp_namespace" else [text]
        if not all(part.isascii() and part.isidentifier() for part in parts):
            suggestion = re.sub(r"\W+|^(?=\d)", "_", text, flags=re.ASCII)
            suggestion = suggestion if suggestion.strip("_") else "my_backend"
        elif CPP_KEYWORDS.intersection(parts):
            suggestion = "::".join(f"my_{part}" if part in CPP_KEYWORDS else part for part in parts)
        else:
            setattr(ops, key, text)
            return
        raise ops.document.error(
            line, f"{key} {text!r} is not a C++ identifier. Did you mean '{suggestion}'?"
        )


def _cpp_clash(name: str) -> str | None:
    if any(overload.function.root_name == name for overload in aten.overloads().values()):
        return f"The entry points' namespace would clash with the op at::{name}. Use another name."
    return None


def _read_dtypes(document: Document, line: int, value: Node) -> list[str]:
    names = []
    for item in document.items(value):
        name = document.text(item, "the name of a dtype")
        if name not in DTYPES:
            hint = did_you_mean(name, DTYPES) or f" Use any of: {', '.join(sorted(DTYPES))}."
            raise document.error(line_of(item), f"Unknown dtype '{name}'.{hint}")
        names.append(name)
    if "uint8" not in names:
        raise document.error(
            line, "PyTorch copies storages as tensors of uint8. Add it to 'dtypes'."
        )
    return names


def _read_list(ops: OpList, key: str, value: Node, layout: str = "") -> None:
    document, lines = ops.document, ops.lines[key]
    by_family = isinstance(value, MappingNode)
    for family in [node for _, _, node in document.pairs(value)] if by_family else [value]:
        for item in document.items(family):
            name, line = _name_in_this_torch(ops, item), line_of(item)
            if name is None:
                continue
            if name in lines:
                raise document.error(
                    line, f"'{name}' is already under '{key}', on line {lines[name]}. Remove one."
                )
            if problem := _problem_with(name, key, layout):
                raise document.error(line, problem)
            lines[name] = line


def _name_in_this_torch(ops: OpList, item: Node) -> str | None:
    """Read `op` or `op: torch>=2.14`. Return None for an op of other releases."""
    if not isinstance(item, MappingNode) or len(item.value) != 1:
        return ops.document.text(item, "the name of an op")
    [(name, _, releases)] = ops.document.pairs(item)
    return name if ops.document.holds_for(releases, ops.torch_release) else None


def _problem_with(name: str, key: str, layout: str) -> str | None:
    overload = aten.overloads().get(name)
    if overload is None:
        bare = name.removeprefix("aten::").removeprefix("aten.").removesuffix(".default")
        siblings = [known for known in aten.overloads() if known.startswith(f"{bare}.")]
        if siblings and bare not in aten.overloads():
            return f"'{name}' needs an overload. Did you mean one of {', '.join(siblings)}?"
        hint = did_you_mean(bare, aten.overloads())
        return f"Unknown op '{name}'.{hint or ' Use the names in native_functions.yaml.'}"
    if overload.function.manual_kernel_registration:
        return f"'{name}' cannot have a backend kernel, because autograd implements it. Remove it."
    if key == "runtime" and name not in RUNTIME_OPS:
        return f"The runtime has no kernel for '{name}'. List it under another kind."
    if key == "portable":
        kernel = aten.cpu_index(layout).get_kernel(overload.function)
        if kernel is None or kernel.structured:
            return f"ATen has no {layout}CPU kernel to reuse for '{name}'. Choose another kind."
    if key == "composite" and not overload.function.has_composite_implicit_autograd_kernel:
        return f"'{name}' is not a composite in PyTorch. List it under 'supported'."
    if key == "exported" and not overload.function.has_composite_kernel:
        return f"'{name}' is not a composite in PyTorch. List it under a kind of kernel."
    if key == "symint" and not overload.function.func.has_symint():
        return f"'{name}' has no SymInt argument. Remove it from 'symint'."
    if key == "structured" and not overload.is_structured_out:
        if overload.group and overload.group.structured:
            out = overload.group.out.func.name
            return f"A structured kernel is listed by its out= form. Did you mean '{out}'?"
        return f"'{name}' is not a structured op. List it under 'supported'."
    touches_no_elements = name in RUNTIME_OPS or overload.function.is_view_op
    if key in ("host", "reference") and not layout and touches_no_elements:
        kind = "runtime" if name in RUNTIME_OPS else "portable"
        return f"'{name}' cannot run as a {key} kernel. List it under '{kind}'."
    return None


def _check_kinds_combine(ops: OpList) -> None:
    for kind, others in _EXCLUSIVE.items():
        served = ops.served(kind)
        for other in others:
            for name, line in ops.served(other).items():
                if name in served and not (name == "copy_" and ops.shares_copy):
                    raise ops.document.error(
                        line,
                        f"'{name}' cannot be under '{other}' as well as under '{kind}', on line "
                        f"{served[name]}. Remove one.",
                    )
