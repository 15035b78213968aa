"""ATen's operators, as the installed torchgen describes them."""

import functools
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import torchgen
from torchgen.gen import ParsedYaml, get_grouped_native_functions, parse_native_yaml
from torchgen.model import (
    BackendIndex,
    DispatchKey,
    NativeFunction,
    NativeFunctionsGroup,
    SchemaKind,
)


@dataclass(frozen=True)
class Overload:
    function: NativeFunction
    #: The op's functional, in-place and out= forms, if it has an out= form.
    group: NativeFunctionsGroup | None

    @property
    def name(self) -> str:
        return str(self.function.func.name)

    @property
    def cpp_name(self) -> str:
        """As in "add_out": the name in at::_ops, and in a structured kernel's TORCH_IMPL_FUNC."""
        return self.function.func.name.unambiguous_name()

    @property
    def is_structured_out(self) -> bool:
        return self.group is not None and self.group.structured and self.group.out is self.function

    @property
    def is_structured(self) -> bool:
        """Whether a shape function in C++ prepares this form's outputs."""
        return self.is_structured_out or bool(
            self.group and self.group.structured and self.function.structured_delegate
        )

    def served_in_python(self, wrapped: Container[str]) -> list["Overload"]:
        """Return the forms that a Python kernel for this one serves.

        A composite is left out if it comes down to another form, unless it is `wrapped` anyway.
        """
        if self.function.func.kind() is SchemaKind.inplace:
            return [self]
        alike = [form for form in self.forms() if _inputs(form.function) == _inputs(self.function)]
        return [
            form
            for form in alike
            if form.name in wrapped
            or form.name in with_cpu_kernel("")
            or not form.function.has_composite_kernel
        ] or alike

    def forms(self) -> list["Overload"]:
        """Return every overload in this one's group, itself included."""
        return [Overload(f, self.group) for f in self.group.functions()] if self.group else [self]


def _inputs(function: NativeFunction) -> list[str]:
    return [argument.name for argument in function.func.arguments.flat_non_out]


@functools.cache
def _parsed() -> ParsedYaml:
    folder = Path(torchgen.__file__).parent / "packaged/ATen/native"
    return parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))


def cpu_index(layout: str) -> BackendIndex:
    """Return the CPU's kernels for a layout, given the prefix of its dispatch keys."""
    index: BackendIndex = _parsed().backend_indices[DispatchKey.parse(f"{layout}CPU")]
    return index


@functools.cache
def with_cpu_kernel(layout: str) -> set[str]:
    """Return the overloads that have a kernel of their own, or a structured one, on the CPU."""
    index = cpu_index(layout).index
    structured = {name for name, kernel in index.items() if kernel.structured}
    return {
        name
        for name, overload in overloads().items()
        if overload.function.func.name in index
        or overload.function.structured_delegate in structured
    }


@functools.cache
def overloads() -> dict[str, Overload]:
    """Return every overload by name, as in "add.Tensor"."""
    found: list[Overload] = []
    for item in get_grouped_native_functions(_parsed().native_functions):
        if isinstance(item, NativeFunctionsGroup):
            found += Overload(item.out, item).forms()
        else:
            found.append(Overload(item, None))
    return {overload.name: overload for overload in found}
