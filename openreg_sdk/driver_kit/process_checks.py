"""The checks of threads and forks."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from random import randbytes

from openreg_sdk.driver_kit.driver import Driver
from openreg_sdk.driver_kit.memory_checks import round_trip
from openreg_sdk.driver_kit.table import CopyKind, require

_THREADS = 4
_TURNS = 25


def _queued_round_trip(driver: Driver, device: int, stream: int) -> None:
    size = 4096
    address, data = driver.allocate("alloc", device, size), randbytes(size)
    source, target = driver.pinned(data), driver.pinned(bytes(size))
    driver.call("copy", device, address, source, size, CopyKind.HOST_TO_DEVICE, stream)
    driver.call("copy", device, target, address, size, CopyKind.DEVICE_TO_HOST, stream)
    driver.finish(device, stream)
    require(ctypes.string_at(target, size) == data, "Queued copies changed their bytes.")
    driver.call("free", device, address)


def check_threads(driver: Driver, device: int) -> None:
    shared = [driver.new_stream(device)] if driver.has("streams and events") else []

    def work(_: int) -> None:
        streams = [*shared, driver.new_stream(device)] if shared else []
        for _ in range(_TURNS):
            round_trip(driver, device, 1 << 17, f"while {_THREADS} threads made copies")
            for stream in streams:
                _queued_round_trip(driver, device, stream)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, range(_THREADS)))


def check_fork(driver: Driver, device: int) -> None:
    """The runner has called device_count. A child that is forked now can use the device."""
    if driver.has("host mapping"):
        driver.get("host_offset")
    if child := os.fork():
        # The child goes on with the check, and reports it. This process only passes on its end.
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.kill(os.getpid(), -code) if code < 0 else os._exit(code)
    round_trip(driver, device, 1000, "in a child that was forked after device_count")
    if driver.has("streams and events"):
        _queued_round_trip(driver, device, driver.new_stream(device))
