"""Tells PyTorch's test framework what it cannot know about an out-of-tree device."""

import copy
import unittest
from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal import common_device_type
from torch.testing._internal.common_methods_invocations import op_db, python_ref_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.testing._internal.opinfo.core import DecorateInfo


def admit_device(device_type: str) -> None:
    common_device_type.PrivateUse1TestBase.bypass_device_restrictions = True

    # Not through set_test_configs, which copies the OpInfos: tests then fail to find theirs in the
    # databases.
    infos: list[Any] = [*op_db, *python_ref_db, *module_db]
    for info in infos:
        info.decorators = (*info.decorators, *_as_on_the_cpu(info, device_type))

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


def _as_on_the_cpu(info: Any, device_type: str) -> Iterator[Any]:
    """Yield the skips and tolerances that PyTorch gives the CPU, for the device to share.

    The CPU also leaves out Jiterator's ops, which lifting the device restrictions would let in.
    """
    if info.name.startswith("jiterator"):
        yield DecorateInfo(unittest.skip("Jiterator compiles CUDA code"))
    for decorator in info.decorators:
        if getattr(decorator, "device_type", None) == "cpu":
            shared = copy.copy(decorator)
            shared.device_type = device_type
            yield shared
