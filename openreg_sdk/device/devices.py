"""Counting, describing and selecting devices."""

from dataclasses import dataclass

import torch

from openreg_sdk import _C
from openreg_sdk.device._utils import Device, _get_device_index, device_type, existing_index


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    total_memory: int


def is_available() -> bool:
    """Return whether there is a device. This does not initialise it."""
    return device_count() > 0


def device_count() -> int:
    """Return the number of devices. This does not initialise them."""
    return _C.device_count()


def init() -> None:
    """Initialise the device now instead of at its first use."""
    _C.initialize()


def is_initialized() -> bool:
    return _C.is_initialized()


def current_device() -> int:
    return torch.accelerator.current_device_index()


def set_device(device: Device) -> None:
    """Select this thread's device. A negative index does nothing."""
    index = _get_device_index(device)
    if index >= 0:
        torch.accelerator.set_device_index(existing_index(index))


def synchronize(device: Device = None) -> None:
    """Wait for all streams of a device."""
    init()
    torch.accelerator.synchronize(existing_index(device))


def get_device_properties(device: Device = None) -> DeviceProperties:
    index = existing_index(device)
    return DeviceProperties(_C.device_name(index), torch.accelerator.get_memory_info(index)[1])


def get_device_name(device: Device = None) -> str:
    return get_device_properties(device).name


def can_device_access_peer(device: Device, peer_device: Device) -> bool:
    """Return whether one device can copy straight to another."""
    return existing_index(device) != existing_index(peer_device)


class device:
    """Context manager that selects a device. A negative index does nothing."""

    def __init__(self, device: Device) -> None:
        self.idx = _get_device_index(device)
        self._previous: list[int] = []

    def __enter__(self) -> None:
        previous = current_device() if self.idx >= 0 else -1
        set_device(self.idx)
        self._previous.append(previous)

    def __exit__(self, *exception: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """Context manager that selects the device of a tensor or storage, if it is on one."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == device_type() else -1)
