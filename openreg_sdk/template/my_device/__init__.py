"""Importing this package adds the "my_device" device to PyTorch."""

from pathlib import Path

from openreg_sdk.activation import activate

activate(Path(__file__).parent, kernel_modules="my_device.kernels")
