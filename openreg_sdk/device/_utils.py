"""Reading device arguments. torch.serialization looks this module up by name."""

import torch

from openreg_sdk import _C

Device = torch.device | str | int | None


def device_type() -> str:
    return torch._C._get_privateuse1_backend_name()


def _get_device_index(device: Device, optional: bool = True) -> int:
    """Return the index that `device` names, or the current one. It need not exist."""
    if isinstance(device, int):
        return device
    if device is not None:
        device = torch.device(device)
        if device.type != device_type():
            raise ValueError(f"Expected a device of type {device_type()}, but got: {device}")
        if device.index is not None:
            return device.index
    if not optional:
        raise ValueError(f"Expected a device with an index, or an integer, but got: {device}")
    return _C.checked_device(-1)


def existing_index(device: Device) -> int:
    """Like _get_device_index, but raise for a device that does not exist."""
    return _C.checked_device(_get_device_index(device))
