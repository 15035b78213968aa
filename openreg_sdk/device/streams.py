"""Streams and events, with torch.cuda's signatures."""

from typing import Any, Self

import torch

from openreg_sdk import _C
from openreg_sdk.device import devices
from openreg_sdk.device._utils import Device, device_type, existing_index

_get_stream, _set_stream = torch._C._accelerator_getStream, torch._C._accelerator_setStream


class Stream(torch.Stream):
    """An in-order queue of work on one device. A negative priority is the higher one."""

    def __new__(cls, device: Device = None, priority: int = 0, **ids: int) -> Self:
        devices.init()
        if ids:
            return super().__new__(cls, **ids)
        target = torch.device(device_type(), existing_index(device))
        return super().__new__(cls, target, priority=priority)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @property
    def priority(self) -> int:
        return -1 if _C.is_high_priority(self) else 0

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """Return the least and the greatest priority."""
        return 0, -1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, torch.Stream) and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = torch.Stream.__hash__


class _EventType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Event) and instance.device.type == device_type()


class Event(torch.Event, metaclass=_EventType):
    """A point in a stream, to wait for or to time."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> Any:
        if interprocess:
            raise NotImplementedError(f"{device_type()} events cannot be shared between processes.")
        # A plain event, because torch.Event.elapsed_time refuses instances of a subclass.
        return torch.Event(device_type(), enable_timing=enable_timing, blocking=blocking)


def _with_id(stream: torch.Stream, stream_id: int) -> Stream:
    return Stream(
        stream_id=stream_id, device_index=stream.device_index, device_type=stream.device_type
    )


def current_stream(device: Device = None) -> Stream:
    current = torch.accelerator.current_stream(existing_index(device))
    return _with_id(current, current.stream_id)


def default_stream(device: Device = None) -> Stream:
    return _with_id(current_stream(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Select `stream`, and its device, on this thread."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    """Context manager that selects a stream and its device. None does nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._previous: list[tuple[torch.Stream, torch.Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            # torch.accelerator's own checks would take longer than a small op.
            there, here = self.stream.device_index, torch._C._accelerator_getDeviceIndex()
            self._previous.append((_get_stream(there), _get_stream(here)))
            _set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            for previous in self._previous.pop():
                _set_stream(previous)


def stream(stream: torch.Stream | None) -> StreamContext:
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    return current_stream().is_capturing()


def _sleep(cycles: int) -> None:
    """Keep the current stream busy for `cycles` nanoseconds, as a 1 GHz device would."""
    devices.init()
    _C.sleep(cycles)
