"""Mixed precision. The op lists are CUDA's, and are registered in csrc/aten/autocast.cpp."""

from typing import Any

import torch

from openreg_sdk import dtypes
from openreg_sdk.device._utils import device_type


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [dtype for dtype in (torch.float16, torch.bfloat16) if dtype not in dtypes.disabled()]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return torch.bfloat16 in get_amp_supported_dtype()


class autocast(torch.autocast):
    """torch.autocast for this device."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__(device_type(), dtype, enabled, cache_enabled)


class GradScaler(torch.GradScaler):
    """torch.GradScaler for this device."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(device_type(), *args, **kwargs)
