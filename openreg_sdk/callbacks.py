"""Every Python function that the runtime calls. See csrc/python/callbacks.h."""

from openreg_sdk.device.graphs import report_capture
from openreg_sdk.device.sync_debug import report as report_sync
from openreg_sdk.fallback import report as report_fallback
from openreg_sdk.gloo import connect as connect_gloo
from openreg_sdk.kernels.arrays import (
    numpy_dtype,
    numpy_generator,
    quiet_numpy_context,
    torch_dtype,
)
from openreg_sdk.kernels.declarations import bind
from openreg_sdk.sanitizer import raise_finding

__all__ = [
    "bind",
    "connect_gloo",
    "numpy_dtype",
    "numpy_generator",
    "quiet_numpy_context",
    "raise_finding",
    "report_capture",
    "report_fallback",
    "report_sync",
    "torch_dtype",
]
