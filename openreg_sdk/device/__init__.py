"""Becomes `torch.<device name>`. It mirrors torch.cuda, and PyTorch looks these names up on it."""

import importlib
from typing import Any

from openreg_sdk import _C
from openreg_sdk.device import _utils, amp, graphs, memory, random, streams
from openreg_sdk.device.amp import get_amp_supported_dtype, is_bf16_supported
from openreg_sdk.device.devices import (
    DeviceProperties,
    can_device_access_peer,
    current_device,
    device,
    device_count,
    device_of,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_initialized,
    set_device,
    synchronize,
)
from openreg_sdk.device.graphs import Graph, graph, graph_pool_handle
from openreg_sdk.device.memory import (
    device_memory_used,
    empty_cache,
    get_per_process_memory_fraction,
    host_memory_stats,
    host_memory_stats_as_nested_dict,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_snapshot,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_host_memory_stats,
    reset_accumulated_memory_stats,
    reset_peak_host_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from openreg_sdk.device.random import (
    _get_generator,
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from openreg_sdk.device.streams import (
    Event,
    Stream,
    StreamContext,
    _sleep,
    current_stream,
    default_stream,
    is_current_stream_capturing,
    set_stream,
    stream,
)
from openreg_sdk.device.sync_debug import get_sync_debug_mode, set_sync_debug_mode

__all__ = [
    "DeviceProperties",
    "Event",
    "Graph",
    "Stream",
    "StreamContext",
    "_get_generator",
    "_sleep",
    "_utils",
    "amp",
    "can_device_access_peer",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "device_memory_used",
    "device_of",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "get_sync_debug_mode",
    "graph",
    "graph_pool_handle",
    "graphs",
    "host_memory_stats",
    "host_memory_stats_as_nested_dict",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory",
    "memory_allocated",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "random",
    "reset_accumulated_host_memory_stats",
    "reset_accumulated_memory_stats",
    "reset_peak_host_memory_stats",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "set_sync_debug_mode",
    "stream",
    "streams",
    "synchronize",
]

_CODE_GENERATORS = ("Scheduling", "PythonWrapperCodegen", "CppWrapperCodegen", "WrapperFxCodegen")

_lazy_init = init
_is_in_bad_fork = _C.is_in_bad_fork


def __getattr__(name: str) -> Any:
    # Activation checkpointing saves the device's RNG state only if `_initialized` is true.
    if name == "_initialized":
        return is_initialized()
    if name == "default_generators":
        return random._all_generators()
    # Inductor is slow to import, so this waits until it asks.
    if name in _CODE_GENERATORS and _C.has_host_mapping():
        return getattr(importlib.import_module(f"{__name__}.inductor"), name)
    raise AttributeError(f"module 'torch.{_utils.device_type()}' has no attribute '{name}'")
