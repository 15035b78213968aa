"""Choosing among an op's kinds of kernel."""

import contextlib
from collections.abc import Iterator

from openreg_sdk import settings


@contextlib.contextmanager
def use_kernels(mode: str) -> Iterator[None]:
    """Set OPENREG_KERNELS for a block on this thread, and for any backward pass started in it."""
    from openreg_sdk import _C

    _C.push_kernel_mode(_C.KernelMode.__members__[settings.KERNELS.parse(mode)])
    try:
        yield
    finally:
        _C.pop_kernel_mode()
