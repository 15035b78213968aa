"""The simulated machine's settings."""

import ctypes
import os
import re
from pathlib import Path

from openreg.host_memory import available_bytes
from openreg_sdk.errors import ActivationError
from openreg_sdk.settings import Setting

_MAX_DEVICES = 32
_MIN_MEMORY = 1 << 20
_MAX_MEMORY = 256 << 30
_UNITS = {"": 1, "b": 1}
for _power, _prefix in enumerate("kmg", start=1):
    _UNITS |= {_prefix: 1024**_power, f"{_prefix}ib": 1024**_power, f"{_prefix}b": 1000**_power}


def _parse_count(text: str) -> int:
    count = int(text)
    if not 1 <= count <= _MAX_DEVICES:
        raise ValueError(text)
    return count


def _parse_memory(text: str) -> int | None:
    if text == "auto":
        return None
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([a-z]*)", text)
    size = int(float(match[1]) * _UNITS[match[2]]) if match else 0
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
