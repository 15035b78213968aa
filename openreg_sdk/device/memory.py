"""The caching allocator's statistics and controls, under torch.cuda's names."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any, Literal

import torch

from openreg_sdk import _C
from openreg_sdk.device import devices
from openreg_sdk.device._utils import Device, device_type, existing_index

_SUMMARY_ROWS = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "requested_bytes": "Requested memory",
    "reserved_bytes": "Reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "active": "Active allocations",
    "segment": "Reserved segments",
    "inactive_split": "Non-releasable blocks",
}
_SUMMARY_COLUMNS = {"current": "Current", "peak": "Peak", "allocated": "Total", "freed": "Freed"}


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


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """Return memory_stats() as a table. `abbreviated` leaves out the small and the large pool."""
    devices.init()
    stats = memory_stats(device)
    rows = [["", *_SUMMARY_COLUMNS.values()]]
    for key, title in _SUMMARY_ROWS.items():
        pools = {"all": title, "large_pool": "  large pool", "small_pool": "  small pool"}
        show = _format_size if key.endswith("_bytes") else "{:,}".format
        for pool in ["all"] if abbreviated else pools:
            rows.append(
                [pools[pool], *(show(stats[f"{key}.{pool}.{c}"]) for c in _SUMMARY_COLUMNS)]
            )
    heading = (
        f"Memory summary of {device_type()}:{existing_index(device)}\n"
        f"OOMs: {stats['num_ooms']}, retries after a flush: {stats['num_alloc_retries']}\n"
    )
    return heading + "".join("{:<22}{:>13}{:>13}{:>13}{:>13}\n".format(*row) for row in rows)


def _format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{size} B"


def _record_memory_history(
    enabled: Literal["state", "all"] | bool | None = "all",
    context: Literal["state", "alloc", "all"] | None = "all",
    stacks: Literal["python", "all"] = "all",
    max_entries: int = sys.maxsize,
    device: Device = None,
    clear_history: bool = False,
) -> None:
    """Keep each block's Python stack and, with "all", the allocator's latest events.

    It applies to every device. None stops it, and drops what was kept.
    """
    for name, value, choices in (
        ("enabled", enabled, ("state", "all", True, False, None)),
        ("context", context, ("state", "alloc", "all", None)),
        ("stacks", stacks, ("python", "all")),
    ):
        if value not in choices:
            raise ValueError(f"{name} cannot be {value!r}: use one of {choices}.")
    if clear_history or not enabled:
        _C.stop_memory_history()
    if enabled:
        entries = 0 if enabled == "state" else max(1, max_entries)
        _C.start_memory_history(entries, context is not None, context == "all")


def _snapshot(device: Device = None) -> dict[str, Any]:
    """Return all devices' segments and history, in the form that torch.cuda._memory_viz reads."""
    devices.init()
    return _C.memory_snapshot()


def _dump_snapshot(filename: str | os.PathLike[str] = "dump_snapshot.pickle") -> None:
    Path(filename).write_bytes(pickle.dumps(_snapshot()))


def memory_snapshot() -> list[dict[str, Any]]:
    """Return every segment, with its blocks."""
    return list(_snapshot()["segments"])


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
