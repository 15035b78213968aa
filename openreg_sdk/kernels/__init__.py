"""Kernels written in Python. docs/python-kernels.md is the guide."""

# First, since OPENREG_AUTOLOAD makes this import activate a backend, which needs the modules below.
import torch  # noqa: F401

from openreg_sdk.kernels.declarations import kernel, kernel_table
from openreg_sdk.kernels.modes import use_kernels
from openreg_sdk.kernels.overrides import Override, define, override

__all__ = ["Override", "define", "kernel", "kernel_table", "override", "use_kernels"]
