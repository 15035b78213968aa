"""A PyTorch accelerator that needs no hardware. Importing it adds the "openreg" device."""

from pathlib import Path

from openreg import fake_convolution, kernels, simulator
from openreg_sdk.activation import activate
from openreg_sdk.fallback import (
    FallbackError,
    FallbackWarning,
    fallback_counts,
    reset_fallback_counts,
    set_fallback_policy,
)
from openreg_sdk.kernels import kernel, use_kernels

__all__ = [
    "FallbackError",
    "FallbackWarning",
    "fallback_counts",
    "kernel",
    "kernels",
    "reset_fallback_counts",
    "set_fallback_policy",
    "use_kernels",
]

activate(Path(__file__).parent, simulator.configure)
fake_convolution.install()
