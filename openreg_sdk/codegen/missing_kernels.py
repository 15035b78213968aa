"""Matches the YAML against the backend's sources, before a compiler reports it less clearly."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from openreg_sdk.codegen import stock
from openreg_sdk.codegen.files import DECLARATIONS
from openreg_sdk.codegen.names import CLASS_KINDS
from openreg_sdk.codegen.op_list import OpList
from openreg_sdk.errors import UsageError, did_you_mean

_CPP_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def check_kernels_exist(ops: OpList, cpp_files: list[Path], python_files: list[Path]) -> None:
    members = _find(rf"\b{ops.class_name}::\s*(\w+)\s*\(", cpp_files)
    impls = _find(r"(?:TORCH_IMPL_FUNC\(\s*|\bstructured_)(\w+)(?:\s*\)|::impl)", cpp_files)
    # Any string counts, because kernels may be declared from a table.
    strings = {name for name, _ in _find(r"""["']([\w.]+)["']""", python_files)}

    unclaimed = Counter(name for name, _ in members)
    listed_members = set()
    for kind in CLASS_KINDS:
        for overload in ops.listed(kind):
            name = stock.kernel_name(ops, overload)
            listed_members.add(name)
            unclaimed[name] -= 1
            if unclaimed[name] < 0:
                remedy = f"Define {ops.class_name}::{name}, as {DECLARATIONS} declares it"
                raise _missing(ops, kind, overload.name, remedy)
    for overload in ops.listed("structured"):
        name = overload.cpp_name
        if name not in dict(impls):
            raise _missing(ops, "structured", overload.name, f"Define TORCH_IMPL_FUNC({name})")
    for name in ops.lines["python"]:
        if name not in strings:
            raise _missing(ops, "python", name, f'Declare a function with @kernel("{name}")')

    for name, place in members:
        if name not in listed_members:
            raise UsageError(
                f"{place}: {ops.class_name}::{name} is not listed in {ops.document.path}. List its "
                f"op under 'supported', or remove the function.{did_you_mean(name, listed_members)}"
            )


def _missing(ops: OpList, kind: str, name: str, remedy: str) -> UsageError:
    message = f"'{name}' is listed under '{kind}' but has no kernel. {remedy}, or remove this line."
    return ops.document.error(ops.lines[kind][name], message)


def _find(pattern: str, files: Iterable[Path]) -> list[tuple[str, str]]:
    """Return each match's first group, with its file and line."""
    found = []
    for file in files:
        text = file.read_text(encoding="utf-8", errors="replace")
        if file.suffix != ".py":
            text = _CPP_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
        line, position = 1, 0
        for match in re.finditer(pattern, text):
            line += text.count("\n", position, match.start())
            position = match.start()
            found.append((match[1], f"{file}:{line}"))
    return found
