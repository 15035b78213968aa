"""Functions such as at::openreg::add, which reach a kernel without the dispatcher."""

from collections.abc import Callable
from dataclasses import dataclass

from torchgen.api.translate import translate
from torchgen.api.types import CppSignature, CppSignatureGroup, DispatcherSignature
from torchgen.context import native_function_manager

from openreg_sdk.codegen.aten import Overload


@dataclass(frozen=True)
class EntryPoint:
    """One overload's functions: the plain one, and its _out, _outf and _symint forms."""

    overload: Overload
    #: The wrapper to call. Without one, PyTorch's composite kernel is called.
    wrapper: str | None = None

    def declarations(self) -> list[str]:
        return self._for_each_form(lambda form: f"C10_EXPORT {form.decl()};")

    def definitions(self) -> list[str]:
        return self._for_each_form(
            lambda form: f"C10_EXPORT {form.defn()} {{\n  return {self._call(form)};\n}}"
        )

    def composite_header(self) -> str:
        return header_name(self.overload.function.root_name, self._composite_namespace())

    def _for_each_form(self, text_of: Callable[[CppSignature], str]) -> list[str]:
        function = self.overload.function
        with native_function_manager(function):
            forms = CppSignatureGroup.from_native_function(function, method=False).signatures()
            return [text_of(form) for form in forms]

    def _call(self, form: CppSignature) -> str:
        if self.wrapper is None:
            passed = ", ".join(argument.name for argument in form.arguments())
            return f"at::{self._composite_namespace()}::{form.name()}({passed})"
        callee = DispatcherSignature.from_schema(self.overload.function.func)
        passed = ", ".join(item.expr for item in translate(form.arguments(), callee.arguments()))
        return f"at::{self.wrapper}({passed})"

    def _composite_namespace(self) -> str:
        function = self.overload.function
        if function.has_composite_implicit_autograd_kernel:
            return "compositeimplicitautograd"
        suffix = "" if function.has_composite_explicit_autograd_kernel else "nonfunctional"
        return f"compositeexplicitautograd{suffix}"


def header_name(op: str, namespace: str) -> str:
    return f"ATen/ops/{op}_{namespace}_dispatch.h"
