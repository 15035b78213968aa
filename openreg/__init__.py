"""A PyTorch accelerator that needs no hardware. Importing it adds the "openreg" device."""

from pathlib import Path

import torch

from openreg import fake_convolution, simulator
from openreg_sdk.activation import activate
from openreg_sdk.dtypes import disable_dtypes
from openreg_sdk.failures import fail_allocation, fail_stream
from openreg_sdk.fallback import (
    FallbackError,
    FallbackWarning,
    fallback_counts,
    reset_fallback_counts,
    set_fallback_policy,
)
from openreg_sdk.integrations import lightning_options, set_up_accelerate, trainer_options
from openreg_sdk.kernels.modes import use_kernels
from openreg_sdk.kernels.overrides import define, override
from openreg_sdk.sanitizer import BufferOverrunError, SanitizerError, StreamRaceError, sanitize
from openreg_sdk.tools.compare import OpMismatch, compare, replay

__all__ = [
    "BufferOverrunError",
    "FallbackError",
    "FallbackWarning",
    "OpMismatch",
    "SanitizerError",
    "StreamRaceError",
    "compare",
    "define",
    "disable_dtypes",
    "fail_allocation",
    "fail_stream",
    "fallback_counts",
    "lightning_options",
    "override",
    "replay",
    "reset_fallback_counts",
    "sanitize",
    "set_fallback_policy",
    "set_up_accelerate",
    "trainer_options",
    "use_kernels",
]

activate(Path(__file__).parent, simulator.configure, kernel_modules="openreg.kernels")
fake_convolution.install()
# Kernels on autograd's own thread would start a second OpenMP pool. With more threads than cores,
# OpenMP stops spinning, and small ops on the CPU and the device alike take several times as long.
torch.autograd.set_multithreading_enabled(False)
