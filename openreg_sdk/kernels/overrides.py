"""Replacing an op's kernel, and defining a new op, while the program runs."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import torch
from torch._ops import OpOverload

from openreg_sdk.kernels import composite_gradients, schemas
from openreg_sdk.kernels.binding import Kernel


class Override:
    """A registered kernel. `remove()`, or the end of a `with` block, undoes it."""

    def __init__(self, kernel: Kernel, undo: contextlib.ExitStack) -> None:
        from openreg_sdk import _C

        self.op = kernel.op
        with undo:
            for form in kernel.forms():
                registration = [_C.Override(schemas.name_of(form), kernel.bind(form))]
                undo.callback(registration.clear)
                undo.enter_context(composite_gradients.kept_for(form))
            self._undo = undo.pop_all()
        _live.add(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.op(*args, **kwargs)

    def remove(self) -> None:
        self._undo.close()
        _live.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


# An override lasts until it is removed, whether or not its handle is kept.
_live: set[Override] = set()


def override(
    op: str | OpOverload, *, tensors: bool = False, widen: bool = True, check: bool = True
) -> Callable[[Callable[..., Any]], Override]:
    """Make the decorated function the device's kernel for any op, in every kernel mode.

    The function takes the arguments of the op's schema, with NumPy arrays for tensors, and returns
    its results or fills its `out`. It also serves the op's other forms.

    tensors: pass device tensors. A keyword parameter named `stream` then gets the current stream.
    widen: pass float16 and bfloat16 arrays as float32, and round the results.
    check: have the op's shape function check the arguments and the results.
    """
    found = schemas.find_op(op)

    def register(function: Callable[..., Any]) -> Override:
        kernel = Kernel.of(found, function, tensors=tensors, widen=widen, check=check)
        return Override(kernel, contextlib.ExitStack())

    return register


def define(
    schema: str,
    *,
    shape: Callable[..., Any] | None = None,
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., Any] | None = None,
    **options: bool,
) -> Callable[[Callable[..., Any]], Override]:
    """Define an op, as in "my_library::scale(Tensor x, float k) -> Tensor", with its kernel.

    `shape` goes to torch.library.register_fake, and `backward` and `setup_context` to
    register_autograd. The other options are those of `override`.
    """
    namespace, _, rest = schema.strip().partition("::")
    if not (namespace.isidentifier() and "(" in rest):
        raise ValueError(
            f"'{schema}' is not a schema. Write it as 'my_library::scale(Tensor x) -> Tensor'."
        )

    def register(function: Callable[..., Any]) -> Override:
        with contextlib.ExitStack() as undo:
            library = undo.enter_context(torch.library._scoped_library(namespace, "FRAGMENT"))
            name = f"{namespace}::{library.define(rest)}"
            if shape:
                torch.library.register_fake(name, shape, lib=library)
            if backward:
                torch.library.register_autograd(
                    name, backward, setup_context=setup_context, lib=library
                )
            return Override(Kernel.of(name, function, **options), undo.pop_all())

    return register
