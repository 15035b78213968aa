"""Importing this package adds the "ocl" device to PyTorch."""

import atexit
from pathlib import Path

import torch

from openreg_sdk.activation import activate

activate(Path(__file__).parent, kernel_modules="ocl.kernels")


@atexit.register
def _finish_queued_work() -> None:
    """PoCL compiles on its own threads, which crash if the process ends under them."""
    module = torch.get_device_module("ocl")
    for index in range(module.device_count()) if module.is_initialized() else ():
        module.synchronize(index)
