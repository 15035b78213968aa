"""ATen's operators, as the installed torchgen describes them."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torchgen
from torchgen.gen import ParsedYaml, get_grouped_native_functions, parse_native_yaml
from torchgen.model import BackendIndex, DispatchKey, NativeFunction, NativeFunctionsGroup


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

    def forms(self) -> list["Overload"]:
        """Return every overload in this one's group, itself included."""
        return [Overload(f, self.group) for f in self.group.functions()] if self.group else [self]


@functools.cache
def _parsed() -> ParsedYaml:
    folder = Path(torchgen.__file__).parent / "packaged/ATen/native"
    return parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))


def cpu_index(layout: str) -> BackendIndex:
    """Return the CPU's kernels for a layout, given the prefix of its dispatch keys."""
    index: BackendIndex = _parsed().backend_indices[DispatchKey.parse(f"{layout}CPU")]
    return index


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
