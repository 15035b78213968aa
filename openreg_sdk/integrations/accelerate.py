"""accelerate's lists of devices for several processes are closed.

Its mode for several CPU processes is not tied to the CPU, though: it takes the process group that
exists and the device that ACCELERATE_TORCH_DEVICE names, and wraps models in plain DDP.
"""

import os

import torch
import torch.distributed as dist
from accelerate import PartialState

from openreg_sdk.device import devices
from openreg_sdk.device._utils import device_type


def set_up() -> torch.device:
    is_launched = "LOCAL_RANK" in os.environ
    if is_launched:
        devices.set_device(int(os.environ["LOCAL_RANK"]) % devices.device_count())
    device = torch.device(device_type(), devices.current_device())
    os.environ["ACCELERATE_TORCH_DEVICE"] = str(device)
    if is_launched and not dist.is_initialized():
        dist.init_process_group(device_id=device)

    state = PartialState(cpu=is_launched)
    processes = dist.get_world_size() if is_launched else 1
    if state.device not in (device, torch.device(device.type)) or state.num_processes != processes:
        raise RuntimeError(
            f"accelerate has already chosen {state.device} and {state.num_processes} process(es), "
            f"not {device} and {processes}. Make this call before creating an Accelerator, a "
            "PartialState or TrainingArguments."
        )
    return device
