"""Every Python function that the runtime calls. See csrc/python/callbacks.h."""

from openreg_sdk.fallback import report as report_fallback
from openreg_sdk.kernels.arrays import (
    numpy_dtype,
    numpy_generator,
    quiet_numpy_context,
    torch_dtype,
)
from openreg_sdk.kernels.declarations import bind

__all__ = [
    "bind",
    "numpy_dtype",
    "numpy_generator",
    "quiet_numpy_context",
    "report_fallback",
    "torch_dtype",
]
