"""One call for each library that would otherwise miss the device. Each imports its library."""

import importlib
from types import ModuleType
from typing import Any

import torch


def set_up_accelerate() -> torch.device:
    """Make accelerate use this process's device, and train together with the job's other processes.

    Call it before anything else of accelerate's. It returns the device.
    """
    device: torch.device = _integration("accelerate").set_up()
    return device


def trainer_options() -> dict[str, Any]:
    """Return the keyword arguments that put transformers' TrainingArguments on the device."""
    set_up_accelerate()
    return {"accelerator_config": {"use_configured_state": True}}


def lightning_options(
    devices: int | list[int] | None = None, precision: str = "32-true", **ddp_options: Any
) -> dict[str, Any]:
    """Return the keyword arguments that put a lightning.Trainer on the device.

    `devices` is a count or a list of indices. The default is one for each process that torchrun has
    started on this machine, or else one. `ddp_options` go to DDPStrategy if there are several.
    """
    options: dict[str, Any] = _integration("lightning").options(devices, precision, ddp_options)
    return options


def _integration(library: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{library}")
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise ModuleNotFoundError(
            f"{library} is not installed: run `pip install {library}`.", name=library
        ) from None
