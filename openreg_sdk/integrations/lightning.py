"""Lightning's three extension classes. With only an accelerator, it would run on the CPU."""

import os
from typing import Any, Literal, cast

import torch
from lightning.pytorch.accelerators import Accelerator
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch.nn.parallel import DistributedDataParallel

from openreg_sdk import device as device_module
from openreg_sdk.device._utils import device_type, existing_index

# Every spelling of the precisions whose stock plugin would autocast for CUDA.
_MIXED_PRECISIONS = {
    "16": "16-mixed",
    "16-mixed": "16-mixed",
    "bf16": "bf16-mixed",
    "bf16-mixed": "bf16-mixed",
}


class DeviceAccelerator(Accelerator):
    def setup_device(self, device: torch.device) -> None:
        device_module.set_device(device)

    def teardown(self) -> None:
        device_module.empty_cache()

    def get_device_stats(self, device: torch.device | str | int) -> dict[str, Any]:
        return dict(device_module.memory_stats(device))

    @staticmethod
    def parse_devices(devices: int | list[int]) -> list[int]:
        if devices == -1:
            devices = device_module.device_count()
        indices = list(range(devices)) if isinstance(devices, int) else devices
        if not isinstance(indices, list) or not indices:
            raise ValueError(f"devices must be a count or a list of indices, but got {devices!r}.")
        return [existing_index(index) for index in indices]

    @staticmethod
    def get_parallel_devices(devices: list[int]) -> list[torch.device]:
        return [torch.device(device_type(), index) for index in devices]

    @staticmethod
    def auto_device_count() -> int:
        return device_module.device_count()

    @staticmethod
    def is_available() -> bool:
        return device_module.is_available()

    @staticmethod
    def name() -> str:
        return device_type()


class DeviceDDPStrategy(DDPStrategy):
    def _setup_model(self, model: torch.nn.Module) -> DistributedDataParallel:
        # The stock one does this on a new CUDA stream.
        device_ids = self.determine_ddp_device_ids()
        return DistributedDataParallel(model, device_ids=device_ids, **self._ddp_kwargs)


def options(
    devices: int | list[int] | None, precision: str, ddp_options: dict[str, Any]
) -> dict[str, Any]:
    here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    machines = int(os.environ["WORLD_SIZE"]) // here if "LOCAL_WORLD_SIZE" in os.environ else 1
    indices = DeviceAccelerator.parse_devices(here if devices is None else devices)
    if here > 1 and len(indices) != here:
        raise ValueError(
            f"torchrun has started {here} processes on this machine, but devices={devices!r}. "
            "Leave devices out."
        )
    chosen = {"accelerator": DeviceAccelerator(), "devices": indices, "num_nodes": machines}
    if len(indices) * machines > 1:
        chosen["strategy"] = DeviceDDPStrategy(**ddp_options)
    else:
        chosen["strategy"] = SingleDeviceStrategy(torch.device(device_type(), indices[0]))
    if mixed := _MIXED_PRECISIONS.get(str(precision)):
        name = cast(Literal["16-mixed", "bf16-mixed"], mixed)
        return chosen | {"plugins": [MixedPrecision(name, device_type())]}
    return chosen | {"precision": precision}
