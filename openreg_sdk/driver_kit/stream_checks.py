"""The checks of streams and events. They hold a stream with a callback, to see what runs ahead."""

import ctypes
import functools
import threading
import time
from collections.abc import Callable
from random import randbytes

from openreg_sdk.driver_kit.driver import Driver
from openreg_sdk.driver_kit.table import CopyKind, require

# How long work that ought to wait is given to run ahead. A correct driver passes with any value.
_GRACE = 0.05


def check_copy_order(driver: Driver, device: int) -> None:
    stream, size = driver.new_stream(device), 1 << 16
    source, target = driver.pinned(bytes(size)), driver.pinned(bytes(size))
    first, second = (driver.allocate("alloc", device, size) for _ in range(2))
    gate = driver.hold(stream)
    for to, start, kind in (
        (first, source, CopyKind.HOST_TO_DEVICE),
        (second, first, CopyKind.DEVICE_TO_DEVICE),
        (target, second, CopyKind.DEVICE_TO_HOST),
    ):
        driver.call("copy", device, to, start, size, kind, stream)
    arrived: list[bytes] = []
    done = threading.Event()
    driver.enqueue(stream, lambda: arrived.append(ctypes.string_at(target, size)))
    driver.enqueue(stream, lambda: arrived.append(driver.download(device, second, size)))
    driver.enqueue(stream, done.set)
    require(not done.wait(_GRACE), "A callback ran ahead of an earlier one on its stream.")
    ctypes.memmove(source, data := randbytes(size), size)
    gate.set()
    done.wait()
    require(
        arrived == [data, data],
        "Three copies were queued between two callbacks, and did not run in that order.",
    )


def check_independence(driver: Driver, device: int) -> None:
    """A stream that is held holds up neither another one nor a copy with a null stream."""
    address = driver.allocate("alloc", device, 64)
    driver.hold(driver.new_stream(device))
    driver.upload(device, address, bytes(64))
    for high_priority in (False, True):
        other = driver.new_stream(device, high_priority)
        kind = CopyKind.HOST_TO_DEVICE
        driver.call("copy", device, address, driver.pinned(bytes(64)), 64, kind, other)
        driver.finish(device, other)


def check_queries(driver: Driver, device: int) -> None:
    stream = driver.new_stream(device)
    require(driver.is_ready("stream_query", stream), "stream_query finds work on a new stream.")
    event = driver.record(device, stream)
    driver.call("event_synchronize", event)
    gate = driver.hold(stream)
    driver.call("event_record", event, stream)
    time.sleep(_GRACE)
    queries = {"stream_query": stream, "event_query": event}
    for query, handle in queries.items():
        require(not driver.is_ready(query, handle), f"{query} succeeded with work still pending.")
    gate.set()
    driver.call("event_synchronize", event)
    for query, handle in queries.items():
        require(driver.is_ready(query, handle), f"{query} is not ready after event_synchronize.")
    # With many events to complete, a stream that calls itself idle too early does so for longer.
    for _ in range(10):
        gate = driver.hold(stream)
        events = [driver.record(device, stream) for _ in range(500)]
        gate.set()
        while not driver.is_ready("stream_query", stream):
            pass
        require(
            driver.is_ready("event_query", events[-1]),
            "stream_query succeeded while an event on that stream was still pending.",
        )


def _require_wait(driver: Driver, stream: int, function: str, argument: Callable[[], int]) -> None:
    gate = driver.hold(stream)
    handle = argument()
    threading.Timer(_GRACE, gate.set).start()
    driver.call(function, handle)
    require(gate.is_set(), f"{function} returned before the stream's work was done.")


def check_synchronize(driver: Driver, device: int) -> None:
    driver.call("synchronize", device)
    if driver.has("streams and events"):
        for stream in [driver.new_stream(device, high) for high in (False, True)]:
            _require_wait(driver, stream, "synchronize", lambda: device)
            record = functools.partial(driver.record, device, stream)
            _require_wait(driver, stream, "event_synchronize", record)


def check_event_waits(driver: Driver, device: int) -> None:
    """A wait is for the record as it was, whatever becomes of the event."""
    for owner in sorted({0, device}):
        held, idle = driver.new_stream(owner), driver.new_stream(owner)
        waiting, done = driver.new_stream(device), threading.Event()
        gate = driver.hold(held)
        event = driver.record(owner, held)
        driver.call("stream_wait_event", waiting, event)
        driver.enqueue(waiting, done.set)
        require(not done.wait(_GRACE), "A stream ran past stream_wait_event before the event.")
        driver.call("event_record", event, idle)
        driver.call("event_synchronize", event)
        require(not done.wait(_GRACE), "Recording an event again ended an earlier wait for it.")
        driver.call("event_record", event, held)
        driver.call("event_destroy", event)
        require(not done.wait(_GRACE), "Destroying an event ended a wait for it.")
        gate.set()
        done.wait()


def check_event_times(driver: Driver, device: int) -> None:
    stream = driver.new_stream(device)
    before = time.perf_counter()
    # Held, so that both records are queued before the time between them begins.
    gate = driver.hold(stream)
    start = driver.record(device, stream)
    driver.enqueue(stream, lambda: time.sleep(_GRACE))
    end = driver.record(device, stream)
    gate.set()
    driver.call("event_synchronize", end)
    least, most = 1000 * _GRACE, 1000 * (time.perf_counter() - before)
    elapsed = driver.get("event_elapsed", start, end)
    # The device's clock is not the host's.
    require(
        least / 2 <= elapsed <= most * 2,
        f"event_elapsed gave {elapsed:g} for work that took {least:g} to {most:.0f} milliseconds.",
    )
