"""driver.h as ctypes sees it, and the version handshake."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_ssize_t, c_uint32, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

VERSION = 1
MAX_DEVICES = 32

Status = IntEnum("Status", "SUCCESS NOT_READY OUT_OF_MEMORY ERROR", start=0)
CopyKind = IntEnum("CopyKind", "HOST_TO_DEVICE DEVICE_TO_HOST DEVICE_TO_DEVICE", start=0)
Callback = ctypes.CFUNCTYPE(None, c_void_p)


class Violation(Exception):
    """The driver breaks its contract."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Violation(problem)


class DeviceInfo(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 128),
        ("total_memory", c_size_t),
        ("free_memory", c_size_t),
    )


#: Each group's functions with their parameters, in the table's order.
GROUPS: dict[str, dict[str, list[Any]]] = {
    "required": {
        "device_count": [POINTER(c_int)],
        "device_info": [c_int, POINTER(DeviceInfo)],
        "alloc": [c_int, c_size_t, POINTER(c_void_p)],
        "free": [c_int, c_void_p],
        "copy": [c_int, c_void_p, c_void_p, c_size_t, c_int, c_void_p],
        "synchronize": [c_int],
        "last_error": [],
    },
    "streams and events": {
        "stream_create": [c_int, c_int, POINTER(c_void_p)],
        "stream_query": [c_void_p],
        "stream_wait_event": [c_void_p, c_void_p],
        "stream_callback": [c_void_p, Callback, c_void_p],
        "event_create": [c_int, POINTER(c_void_p)],
        "event_destroy": [c_void_p],
        "event_record": [c_void_p, c_void_p],
        "event_query": [c_void_p],
        "event_synchronize": [c_void_p],
        "event_elapsed": [c_void_p, c_void_p, POINTER(c_double)],
    },
    "pinned memory": {"pinned_alloc": [c_size_t, POINTER(c_void_p)], "pinned_free": [c_void_p]},
    "host mapping": {"host_offset": [POINTER(c_ssize_t)]},
}


def load_functions(library: Path) -> dict[str, Any]:
    """Return the table's entries that are not null, by name."""
    try:
        entry = ctypes.CDLL(str(library)).openreg_driver
    except OSError as error:
        raise Violation(f"It cannot be loaded: {error}") from None
    except AttributeError:
        raise Violation(
            "It does not export openreg_driver(). Include <openreg/driver.h> where that is defined."
        ) from None
    entry.restype = c_void_p
    table = entry()
    require(table, "openreg_driver() returned null, and not a table.")

    header = (c_uint32 * 2).from_address(table)
    version, size = header
    require(
        version == VERSION,
        f"The table has version {version}, and this SDK version {VERSION}. Set it to "
        "OPENREG_DRIVER_VERSION, and rebuild with this SDK's driver.h.",
    )
    count, rest = divmod(size - ctypes.sizeof(header), ctypes.sizeof(c_void_p))
    require(
        count >= len(GROUPS["required"]) and rest == 0,
        f"The table gives its size as {size}. Set it to sizeof(OpenregDriver).",
    )
    addresses = (c_void_p * count).from_address(table + ctypes.sizeof(header))
    signatures = (item for group in GROUPS.values() for item in group.items())
    functions = {
        name: ctypes.CFUNCTYPE(c_char_p if name == "last_error" else c_int, *parameters)(address)
        for (name, parameters), address in zip(signatures, addresses, strict=False)
        if address
    }
    for group, members in GROUPS.items():
        missing = [name for name in members if name not in functions]
        rule = "every driver needs" if group == "required" else f"its group ({group}) needs"
        is_left_out = group != "required" and len(missing) == len(members)
        require(is_left_out or not missing, f"The table lacks {', '.join(missing)}, which {rule}.")
    return functions
