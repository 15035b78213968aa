"""The caching allocator's statistics and controls, under torch.cuda's names."""

from typing import Any

import torch

from openreg_sdk import _C
from openreg_sdk.device import devices
from openreg_sdk.device._utils import Device, existing_index


def empty_cache() -> None:
    """Return unused cached memory to the driver."""
    torch.accelerator.empty_cache()


def memory_stats(device: Device = None) -> dict[str, Any]:
    """Return the counters of torch.cuda.memory_stats, as in "allocated_bytes.all.current"."""
    return torch.accelerator.memory_stats(existing_index(device))


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    index = existing_index(device)
    return torch._C._accelerator_getDeviceStats(index) if devices.is_initialized() else {}


def memory_allocated(device: Device = None) -> int:
    return torch.accelerator.memory_allocated(existing_index(device))


def max_memory_allocated(device: Device = None) -> int:
    return torch.accelerator.max_memory_allocated(existing_index(device))


def memory_reserved(device: Device = None) -> int:
    return torch.accelerator.memory_reserved(existing_index(device))


def max_memory_reserved(device: Device = None) -> int:
    return torch.accelerator.max_memory_reserved(existing_index(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(existing_index(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(existing_index(device))


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """Return the device's free and total bytes, as its driver sees them."""
    return torch.accelerator.get_memory_info(existing_index(device))


def device_memory_used(device: Device = None) -> int:
    free, total = mem_get_info(device)
    return total - free


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Let the allocator reserve at most this share of a device."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    _C.set_memory_limit(existing_index(device), int(fraction * mem_get_info(device)[1]))


def get_per_process_memory_fraction(device: Device = None) -> float:
    return min(1.0, _C.memory_limit(existing_index(device)) / mem_get_info(device)[1])


def host_memory_stats_as_nested_dict() -> dict[str, dict[str, int]]:
    devices.init()
    return _C.host_memory_stats()


def host_memory_stats() -> dict[str, int]:
    """Return the pinned allocator's counters, as in "active_bytes.current"."""
    return {
        f"{name}.{field}": value
        for name, counter in sorted(host_memory_stats_as_nested_dict().items())
        for field, value in sorted(counter.items())
    }


def reset_peak_host_memory_stats() -> None:
    devices.init()
    _C.reset_peak_host_memory_stats()


def reset_accumulated_host_memory_stats() -> None:
    devices.init()
    _C.reset_accumulated_host_memory_stats()
