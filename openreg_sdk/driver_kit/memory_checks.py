"""The checks of devices, memory and blocking copies. Each gets a driver and one of its devices."""

import ctypes
import itertools
from random import randbytes

from openreg_sdk.driver_kit.driver import Driver
from openreg_sdk.driver_kit.table import CopyKind, DeviceInfo, Status, require

_ALIGNMENT = 64
_SIZES = (1, 63, 65, 1000, 4097, (2 << 20) + 1)


def check_device_info(driver: Driver, device: int) -> None:
    info = driver.get("device_info", device)
    require(0 < len(info.name) < DeviceInfo.name.size, "The name is empty, or does not end.")
    require(
        0 < info.total_memory >= info.free_memory,
        f"total_memory is {info.total_memory}, and free_memory is {info.free_memory}.",
    )


def _require_aligned(function: str, size: int, address: int) -> None:
    require(
        address % _ALIGNMENT == 0,
        f"{function} of {size} bytes gave {address:#x}, which is not aligned to {_ALIGNMENT}.",
    )


def check_alignment(driver: Driver, device: int) -> None:
    for size in _SIZES * 4:
        _require_aligned("alloc", size, driver.allocate("alloc", device, size))


def check_overlap(driver: Driver, device: int) -> None:
    live = sorted(
        (driver.allocate("alloc", owner, size), size) for size in _SIZES for owner in (0, device)
    )
    for (first, size), (second, _) in itertools.pairwise(live):
        require(
            first + size <= second,
            f"The live allocations of {size} bytes at {first:#x}, and at {second:#x}, overlap.",
        )


def check_copies(driver: Driver, device: int) -> None:
    """Each kind of copy moves its bytes and no others, at any offset."""
    for kind, size, offset in itertools.product(CopyKind, (0, *_SIZES), (0, 3)):
        length = offset + size + _ALIGNMENT
        source = _Buffer(driver, device, length, kind is not CopyKind.HOST_TO_DEVICE)
        target = _Buffer(driver, device, length, kind is not CopyKind.DEVICE_TO_HOST)
        driver.call(
            "copy", device, target.address + offset, source.address + offset, size, kind, None
        )
        expected = bytearray(target.before)
        expected[offset : offset + size] = source.before[offset : offset + size]
        require(
            target.read() == expected,
            f"A {kind.name} copy of {size} bytes at offset {offset} had moved other bytes than "
            "those when it returned.",
        )
        source.free()
        target.free()


class _Buffer:
    """Random bytes, on the device or on the host."""

    def __init__(self, driver: Driver, device: int, length: int, on_device: bool) -> None:
        self._driver, self._device = driver, device
        self.before = randbytes(length)
        self._host = None if on_device else ctypes.create_string_buffer(self.before, length)
        if self._host is None:
            self.address = driver.allocate("alloc", device, length)
            driver.upload(device, self.address, self.before)
        else:
            self.address = ctypes.addressof(self._host)

    def read(self) -> bytes:
        if self._host is None:
            return self._driver.download(self._device, self.address, len(self.before))
        return self._host.raw

    def free(self) -> None:
        if self._host is None:
            self._driver.call("free", self._device, self.address)


def check_out_of_memory(driver: Driver, device: int) -> None:
    total = driver.get("device_info", device).total_memory
    # The largest wraps around in a driver that rounds sizes up.
    for size in (2 * total, ctypes.c_size_t(-1).value):
        require(
            not driver.call("alloc", device, size, ctypes.c_void_p(), may_be=Status.OUT_OF_MEMORY),
            f"alloc of {size} bytes succeeded on a device of {total}.",
        )
    round_trip(driver, device, 1000, "after running out of memory")


def check_free(driver: Driver, device: int) -> None:
    """What is freed can be had again: twice the device's free memory passes through."""
    size = max(driver.get("device_info", device).free_memory // 16, 1)
    for turn in range(32):
        address = ctypes.c_void_p()
        require(
            driver.call("alloc", device, size, address, may_be=Status.OUT_OF_MEMORY),
            f"It ran out of memory after {turn} turns of allocating and freeing {size} bytes.",
        )
        driver.call("free", device, address)


def round_trip(driver: Driver, device: int, size: int, when: str) -> None:
    address, data = driver.allocate("alloc", device, size), randbytes(size)
    driver.upload(device, address, data)
    require(driver.download(device, address, size) == data, f"Bytes came back changed {when}.")
    driver.call("free", device, address)


def check_pinned_memory(driver: Driver, _: int) -> None:
    driver.needs("pinned memory")
    for size in _SIZES:
        address = driver.pinned(data := randbytes(size))
        _require_aligned("pinned_alloc", size, address)
        require(ctypes.string_at(address, size) == data, "Pinned memory lost its contents.")
        driver.call("pinned_free", address)
    require(
        not driver.call("pinned_alloc", 1 << 62, ctypes.c_void_p(), may_be=Status.OUT_OF_MEMORY),
        "pinned_alloc of 4 EiB succeeded.",
    )


def check_host_mapping(driver: Driver, device: int) -> None:
    driver.needs("host mapping")
    address = driver.allocate("alloc", device, size := 4096)
    driver.upload(device, address, data := randbytes(size))
    on_host = address + driver.get("host_offset")
    require(ctypes.string_at(on_host, size) == data, "The host reads other bytes at the offset.")
    ctypes.memmove(on_host, data := randbytes(size), size)
    require(driver.download(device, address, size) == data, "The host's writes do not arrive.")
