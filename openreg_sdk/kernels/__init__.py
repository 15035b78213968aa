"""Kernels written in Python. docs/python-kernels.md is the guide."""

from openreg_sdk.kernels.declarations import kernel, kernel_table
from openreg_sdk.kernels.modes import use_kernels
from openreg_sdk.kernels.overrides import Override, define, override

__all__ = ["Override", "define", "kernel", "kernel_table", "override", "use_kernels"]
