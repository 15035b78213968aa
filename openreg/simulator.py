"""The simulated machine's settings."""

import ctypes
import os
from pathlib import Path

from openreg.host_memory import available_bytes
from openreg_sdk.errors import ActivationError
from openreg_sdk.settings import Setting, parse_size

_MAX_DEVICES = 32
_MIN_MEMORY = 1 << 20
_MAX_MEMORY = 256 << 30


def _parse_count(text: str) -> int:
    count = int(text)
    if not 1 <= count <= _MAX_DEVICES:
        raise ValueError(text)
    return count


def _parse_memory(text: str) -> int | None:
    if text == "auto":
        return None
    size = parse_size(text)
    if not _MIN_MEMORY <= size <= _MAX_MEMORY:
        raise ValueError(text)
    return size


DEVICE_COUNT = Setting("OPENREG_DEVICE_COUNT", "2", f"1 to {_MAX_DEVICES}", _parse_count)
DEVICE_MEMORY = Setting(
    "OPENREG_DEVICE_MEMORY",
    "auto",
    "auto, or a size from 1MiB to 256GiB, as in 512MiB",
    _parse_memory,
)


def default_capacity(device_count: int) -> int:
    """Share out half of what the host has left. The program's CPU side needs the rest."""
    share = available_bytes() // 2 // device_count
    return max(_MIN_MEMORY, min(_MAX_MEMORY, share - share % _MIN_MEMORY))


def configure(driver_library: Path) -> None:
    count = DEVICE_COUNT.value()
    capacity = DEVICE_MEMORY.value() or default_capacity(count)
    driver = ctypes.CDLL(str(driver_library))
    if error := driver.openreg_simulator_configure(count, ctypes.c_size_t(capacity)):
        raise ActivationError(
            f"Cannot reserve address space for {count} devices of {capacity >> 20} MiB "
            f"({os.strerror(error)}): lower {DEVICE_MEMORY.name}, or lift `ulimit -v`."
        )
