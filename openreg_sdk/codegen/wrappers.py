"""The wrapper that the dispatcher calls for one overload: a launch, then one of its kernels."""

from dataclasses import dataclass
from textwrap import indent

from torchgen.api import structured
from torchgen.api.translate import translate
from torchgen.api.types import DispatcherSignature, NativeSignature
from torchgen.context import native_function_manager
from torchgen.model import gets_generated_out_inplace_wrapper

from openreg_sdk.codegen import aten, stock
from openreg_sdk.codegen.aten import Overload
from openreg_sdk.codegen.names import HOST_KEY
from openreg_sdk.codegen.op_list import OpList

_COPY_IN_RUNTIME = """\
if (!RuntimeKernels::is_conversion(self, src)) {
  return RuntimeKernels::copy_(self, src, non_blocking);
}
"""


@dataclass
class Wrapper:
    overload: Overload
    #: The prefix of the layout's dispatch keys, as in "Sparse". Empty for dense tensors.
    layout: str = ""
    portable: bool = False
    supported: bool = False
    structured: bool = False
    reference: bool = False
    #: Its reference kernel is the backend's own.
    host: bool = False
    python: bool = False
    structured_python: bool = False
    decompose: bool = False
    #: It is copy_, and its kernel gets only conversions.
    shares_copy: bool = False

    @property
    def uses_stock_wrapper(self) -> bool:
        return self.supported or self.structured or self.structured_python

    def header(self) -> str:
        part = "native" if self.portable else "ops"
        return f"<ATen/ops/{self.overload.function.root_name}_{part}.h>"

    def descriptor(self) -> str:
        function = self.overload.function
        name = function.func.name
        kinds = ", ".join(
            f"Kind::{kind}" for kind in (["Portable"] if self.portable else self._cases())
        )
        key = HOST_KEY if self.host else f"{self.layout}CPU"
        cpu_key = "" if key == "CPU" else f", DispatchKey::{key}"
        return (
            f'const Op {self._op()}("aten::{name.name}", "{name.overload_name}", '
            f"DeviceCheck::{function.device_check.name}, {{{kinds}}}{cpu_key});"
        )

    def definition(self) -> str:
        with native_function_manager(self.overload.function):
            head = self.signature().defn(self.name())
        body = (_COPY_IN_RUNTIME if self.shares_copy else "") + self._body()
        return f"{head} {{\n{indent(body, '  ')}}}\n"

    def _body(self) -> str:
        launch = f"const Launch launch({self._arguments(self._op())});\n"
        if self.portable:
            # Views and metadata queries need no launch. They only refuse a forked child.
            guard = (
                launch
                if self.overload.function.device_guard
                else f"note_without_launch({self._op()});\n"
            )
            return f"{guard}{self._call_aten()}\n"
        cases = {f"case Kind::{kind}": body for kind, body in self._cases().items() if body}
        if not cases:
            return f"{launch}{self._boxed()}\n"
        cases["default"] = self._boxed()
        switch = "".join(
            f"{label}: {{\n{indent(body, '  ')}\n}}\n" for label, body in cases.items()
        )
        return f"{launch}switch (launch.kind()) {{\n{indent(switch, '  ')}}}\n"

    def registration(self) -> str:
        # By pointer, so that overloads with one signature share their boxing code.
        return f'm.impl("{self.overload.name}", &{self.name()});'

    def signature(self) -> DispatcherSignature:
        return DispatcherSignature.from_schema(self.overload.function.func)

    def name(self) -> str:
        return f"wrapper{self.layout}_{self.overload.cpp_name}"

    def _op(self) -> str:
        return f"op{self.layout}_{self.overload.cpp_name}"

    def _arguments(self, *leading: str) -> str:
        schema_order = self.overload.function.func.arguments.flat_all
        return ", ".join([*leading, *(argument.name for argument in schema_order)])

    def _cases(self) -> dict[str, str]:
        """Return the code for each of the op's kinds. One that is called boxed needs none."""
        func = self.overload.function.func
        cases = {}
        if self.supported:
            cases["Cpp"] = self._call("cpp", self.signature(), stock.wrapper_name(self.overload))
        if self.structured:
            cases["Cpp"] = self._call_structured("cpp")
        if self.reference:
            redispatch = f"&at::_ops::{self.overload.cpp_name}::redispatch"
            cases["Reference"] = self._return(
                f"run_reference({self._arguments('launch', redispatch)})"
            )
        if self.python:
            cases["Python"] = ""
        elif self.structured_python:
            inputs = [argument.name for argument in func.arguments.flat_non_out]
            cases["Python"] = (
                f"const StructuredPythonCall call({', '.join(['launch', *inputs])});\n"
                + self._call_structured("python")
            )
        if self.decompose:
            cases["Decompose"] = ""
        return cases

    def _call_aten(self) -> str:
        function, index = self.overload.function, aten.cpu_index(self.layout)
        metadata = index.index[function.func.name]
        callee = NativeSignature(function.func, metadata.supports_symint())
        return self._call(metadata.cpp_namespace, callee, metadata.kernel)

    def _call_structured(self, namespace: str) -> str:
        prefix = f"wrapper_{stock.STRUCTURED_STAND_IN}_"
        return self._call(namespace, NativeSignature(self.overload.function.func, False, prefix))

    def _call(
        self, namespace: str, callee: DispatcherSignature | NativeSignature, name: str = ""
    ) -> str:
        with native_function_manager(self.overload.function):
            arguments = translate(self.signature().arguments(), callee.arguments())
            passed = ", ".join(argument.expr for argument in arguments)
            return f"return {namespace}::{name or callee.name()}({passed});"

    def _boxed(self) -> str:
        with native_function_manager(self.overload.function):
            result = self.signature().returns_type().cpp_type()
        result = "void" if self._returned_arguments() else result
        return self._return(f"boxed<{result}>({self._arguments('launch')})")

    def _returned_arguments(self) -> list[str]:
        func = self.overload.function.func
        if not any(result.is_write for result in func.returns):
            return []
        return [name for name in func.aliased_return_names() if name]

    def _return(self, call: str) -> str:
        names = self._returned_arguments()
        if not names:
            return f"return {call};"
        result = names[0] if len(names) == 1 else f"std::forward_as_tuple({', '.join(names)})"
        return f"{call};\nreturn {result};"


def out_form(overload: Overload) -> Overload:
    assert overload.group is not None
    return Overload(overload.group.out, overload.group)


def plan_wrappers(ops: OpList, layout: str = "") -> list[Wrapper]:
    """Return a wrapper for each overload and layout, except for the kinds that open no launch."""
    wrappers: dict[str, Wrapper] = {}

    def wrapper(name: str) -> Wrapper:
        return wrappers.setdefault(name, Wrapper(aten.overloads()[name], layout))

    for name in ops.lines["portable"]:
        wrapper(name).portable = True
    for name in ops.served("structured"):
        wrapper(name).structured = True
    for name in ops.lines["supported"]:
        wrapper(name).supported = True
    for name in ops.lines["reference"]:
        wrapper(name).reference = True
    for name in ops.lines["host"]:
        wrapper(name).reference = wrapper(name).host = True
    served_in_python = ops.served("python")
    for name in served_in_python:
        overload = aten.overloads()[name]
        has_shape_function = overload.is_structured and out_form(overload).name in served_in_python
        wrapper(name).python, wrapper(name).structured_python = (
            not has_shape_function,
            has_shape_function,
        )
    for name in ops.served("decompose"):
        wrapper(name).decompose = True
    if ops.shares_copy:
        wrapper("copy_").shares_copy = True

    # As in gen_backend_stubs, a functional kernel can serve the forms that are not listed.
    index = stock.class_index(ops, "supported")
    for overload in [] if ops.use_out_as_primary else ops.listed("supported"):
        for form in overload.forms():
            if form.group and gets_generated_out_inplace_wrapper(form.function, form.group, index):
                wrappers.setdefault(form.name, Wrapper(form, supported=True))
    others = [w for prefix, section in ops.layouts.items() for w in plan_wrappers(section, prefix)]
    return [wrappers[name] for name in sorted(wrappers)] + others


def structured_python_class(overload: Overload) -> str:
    """Return the class whose impl() torchgen's structured wrapper calls, to forward to Python."""
    assert overload.group is not None
    with native_function_manager(overload.function):
        parameters = ", ".join(a.defn() for a in structured.impl_arguments(overload.group))
    outputs = ", ".join(argument.name for argument in overload.function.func.arguments.out)
    is_elementwise = overload.function.structured_inherits == "TensorIteratorBase"
    promoted = ", common_dtype_" if is_elementwise else ""
    return (
        f"struct structured_{overload.cpp_name} : {stock.meta_class(overload)} {{\n"
        f"  void impl({parameters}) {{\n"
        f"    StructuredPythonCall::run({{{outputs}}}{promoted});\n"
        "  }\n"
        "};"
    )
