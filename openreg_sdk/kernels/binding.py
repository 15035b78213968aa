"""A function as an op's kernel, and what the runtime needs in order to call it."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch._C._dynamo import eval_frame
from torch._ops import OpOverload

from openreg_sdk.kernels import schemas, shapes

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Binding:
    """Read by PythonKernel, in csrc/python/python_kernel.h."""

    function: Callable[..., Any]
    declared: str
    keywords: tuple[str, ...]
    shape_function: Callable[[list[Any]], shapes.Prediction] | None
    takes_tensors: bool
    widens: bool
    has_dim: bool
    is_elementwise: bool


@dataclass(frozen=True)
class Kernel:
    op: OpOverload
    function: Callable[..., Any]
    #: It takes and returns device tensors, and not arrays.
    tensors: bool
    #: 16-bit floating arrays arrive as float32, as CUDA computes in it.
    widen: bool
    #: The op's shape function checks its arguments and its results.
    check: bool

    @classmethod
    def of(
        cls,
        op: str | OpOverload,
        function: Callable[..., Any],
        *,
        tensors: bool = False,
        widen: bool = True,
        check: bool = True,
    ) -> "Kernel":
        """Raises if `function` cannot be called as `op` is."""
        found = schemas.find_op(op)
        if schemas.is_view(found) and not tensors:
            raise ValueError(f"{found._name} makes a view, which arrays cannot. Pass tensors=True.")
        return cls(found, _fitted(found, function), tensors, widen, check)

    def forms(self) -> list[OpOverload]:
        """Return the overloads that this kernel can serve."""
        return [self.op] if schemas.is_in_place(self.op) else schemas.forms_of(self.op)

    def bind(self, called: OpOverload) -> Binding:
        is_checked = self.check and shapes.has_shape_function(called)
        arguments = self.op._schema.arguments
        return Binding(
            function=self.function,
            declared=schemas.name_of(self.op),
            keywords=_keywords(self.op),
            shape_function=hide_from_dynamo(shapes.shape_function(called)) if is_checked else None,
            takes_tensors=self.tensors,
            widens=self.widen,
            has_dim=any(argument.name == "dim" for argument in arguments),
            is_elementwise=shapes.is_elementwise(called),
        )


def _keywords(op: OpOverload) -> tuple[str, ...]:
    # Interned, because a call matches keywords by identity first.
    return tuple(
        sys.intern(argument.name) for argument in op._schema.arguments if argument.kwarg_only
    )


def _fitted(op: OpOverload, function: Callable[..., Any]) -> Callable[..., Any]:
    """Check the signature, and supply `stream` to a function that asks for it."""
    if not callable(function):
        raise TypeError(f"The kernel for {op._name} must be a function, not {function!r}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions do not tell.
        return function
    keywords = dict.fromkeys(_keywords(op))
    positional = [argument.name for argument in op._schema.arguments if not argument.kwarg_only]
    wants_stream = "stream" in signature.parameters and "stream" not in (*positional, *keywords)
    try:
        signature.bind(*positional, **keywords, **({"stream": None} if wants_stream else {}))
    except TypeError as error:
        expected = ", ".join([*positional, *(["*", *keywords] if keywords else [])])
        raise TypeError(
            f"The kernel for {op._name} must take ({expected}), but takes "
            f"({', '.join(signature.parameters)}): {error}."
        ) from None
    return hide_from_dynamo(functools.partial(_on_stream, function) if wants_stream else function)


def _on_stream(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs, stream=torch.accelerator.current_stream())


def hide_from_dynamo(function: Function) -> Function:
    """Keep torch.compile from tracing a kernel when it runs an op eagerly, after a graph break."""
    inner = function.func if isinstance(function, functools.partial) else function
    if code := getattr(inner, "__code__", getattr(type(inner).__call__, "__code__", None)):
        skip = eval_frame._FrameAction.SKIP
        eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(skip, skip))
    return function
