"""Calls a driver's functions, and reports a status that the contract does not allow."""

import ctypes
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from openreg_sdk.driver_kit.table import GROUPS, Callback, CopyKind, Status, load_functions, require


class Unsupported(Exception):
    """The driver leaves out an optional group that a check needs."""


class Driver:
    def __init__(self, library: Path, on_call: Callable[[str], None]) -> None:
        self._functions = load_functions(library)
        self._on_call = on_call
        # The driver may use these at any later time.
        self._kept: list[Any] = []

    def needs(self, group: str) -> None:
        if not self.has(group):
            raise Unsupported(f"It has no {group}.")

    def has(self, group: str) -> bool:
        return GROUPS[group].keys() <= self._functions.keys()

    def call(self, name: str, *arguments: Any, may_be: Status = Status.SUCCESS) -> bool:
        """Return whether it succeeded. Any other status than `may_be` is a violation."""
        self._on_call(name)
        status = self._functions[name](*arguments)
        if status not in (Status.SUCCESS, may_be):
            shown = next((f"OPENREG_{s.name}" for s in Status if s == status), status)
            if status == Status.ERROR:
                reason = self._functions["last_error"]() or b"last_error() gives no reason"
                shown = f"{shown} ({reason.decode(errors='replace')})"
            allowed = "" if may_be is Status.SUCCESS else f", and not OPENREG_{may_be.name}"
            require(False, f"{name} returned {shown}{allowed}.")
        return bool(status == Status.SUCCESS)

    def get(self, name: str, *arguments: Any) -> Any:
        """Call a function whose last parameter points to its result."""
        result = self._functions[name].argtypes[-1]._type_()
        self.call(name, *arguments, result)
        return getattr(result, "value", result)

    def is_ready(self, query: str, handle: int) -> bool:
        return self.call(query, handle, may_be=Status.NOT_READY)

    def allocate(self, name: str, *arguments: int) -> int:
        address: int | None = self.get(name, *arguments)
        require(address, f"{name} succeeded, but gave a null pointer.")
        return address or 0

    def upload(self, device: int, address: int, data: bytes) -> None:
        self.call("copy", device, address, data, len(data), CopyKind.HOST_TO_DEVICE, None)

    def download(self, device: int, address: int, size: int) -> bytes:
        host = ctypes.create_string_buffer(size)
        self._kept.append(host)
        self.call("copy", device, host, address, size, CopyKind.DEVICE_TO_HOST, None)
        return host.raw

    def pinned(self, data: bytes) -> int:
        """Return the address of a copy of `data` that a queued copy may use."""
        if self.has("pinned memory"):
            address = self.allocate("pinned_alloc", len(data))
        else:
            self._kept.append(memory := ctypes.create_string_buffer(len(data)))
            address = ctypes.addressof(memory)
        ctypes.memmove(address, data, len(data))
        return address

    def new_stream(self, device: int, high_priority: bool = False) -> int:
        self.needs("streams and events")
        return self.allocate("stream_create", device, high_priority)

    def record(self, device: int, stream: int) -> int:
        event: int = self.get("event_create", device)
        self.call("event_record", event, stream)
        return event

    def finish(self, device: int, stream: int) -> None:
        self.call("event_synchronize", self.record(device, stream))

    def enqueue(self, stream: int, task: Callable[[], object]) -> None:
        caller = threading.get_ident()
        ran_at_once = []

        def run(_: int | None) -> None:
            # A task that holds its stream would hold the caller too.
            ran_at_once.append(True) if threading.get_ident() == caller else task()

        self._kept.append(callback := Callback(run))
        self.call("stream_callback", stream, callback, None)
        require(not ran_at_once, "stream_callback ran its callback on the calling thread.")

    def hold(self, stream: int) -> threading.Event:
        """Keep later work on `stream` from starting until the result is set."""
        gate = threading.Event()
        self.enqueue(stream, gate.wait)
        return gate
