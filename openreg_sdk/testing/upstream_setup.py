"""Tells PyTorch's test framework what it cannot know about an out-of-tree device."""

import copy
import unittest
from typing import Any

import torch
from torch.testing._internal import common_device_type
from torch.testing._internal.common_methods_invocations import op_db, python_ref_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.testing._internal.opinfo.core import DecorateInfo


def admit_device(device_type: str) -> None:
    base = common_device_type.PrivateUse1TestBase
    base.bypass_device_restrictions = True
    base.set_test_configs(op_overrides=_cpu_overrides())

    for module in module_db:
        module.decorators += tuple(_for(device_type, d) for d in _cpu_decorators(module))

    for optimizer in optim_db:
        if "cpu" in optimizer.supports_fused_on:
            # Some tests look for the device's type here, and some for the device.
            optimizer.supports_fused_on += (device_type, f"{device_type}:0")

    # Without this, large tests are skipped for an unknown device, or not guarded at all.
    on_host = common_device_type._has_sufficient_memory

    def has_sufficient_memory(device: str, size: int) -> bool:
        if torch.device(device).type == "cpu":
            return bool(on_host(device, size))
        torch.accelerator.empty_cache()
        return torch.accelerator.get_memory_info()[0] >= size

    vars(common_device_type)["_has_sufficient_memory"] = has_sufficient_memory


def _cpu_overrides() -> dict[str, list[Any]]:
    """Return the skips and tolerances that PyTorch gives the CPU, for the device to share.

    The CPU also leaves out Jiterator's ops, which lifting the device restrictions would let in.
    """
    overrides: dict[str, list[Any]] = {}
    for op in (*op_db, *python_ref_db):
        if op.name.startswith("jiterator"):
            overrides[op.full_name] = [DecorateInfo(unittest.skip("Jiterator compiles CUDA code"))]
        for decorator in _cpu_decorators(op):
            overrides.setdefault(op.full_name, []).append(copy.copy(decorator))
    return overrides


def _cpu_decorators(info: Any) -> list[Any]:
    return [d for d in info.decorators if getattr(d, "device_type", None) == "cpu"]


def _for(device_type: str, decorator: Any) -> Any:
    shared = copy.copy(decorator)
    shared.device_type = device_type
    return shared
