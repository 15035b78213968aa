"""Lets from_dlpack take a device tensor.

Tensor.__dlpack_device__ knows an out-of-tree device only under the name "privateuse1", and has no
hook, so it is patched.
"""

import functools
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType


def install() -> None:
    stock = torch.Tensor.__dlpack_device__

    @functools.wraps(stock)
    def dlpack_device(self: torch.Tensor) -> Any:
        if self.device.type == torch._C._get_privateuse1_backend_name():
            return DLDeviceType.kDLExtDev, self.device.index
        # torch calls any pinned memory CUDA's, which consumers then ask CUDA about.
        if self.is_cpu and self.is_pinned():
            return DLDeviceType.kDLCPU, 0
        return stock(self)

    torch.Tensor.__dlpack_device__ = dlpack_device  # type: ignore[method-assign]
