"""Each device's default generator. Nothing here initialises the device."""

from collections.abc import Iterable

import torch

from openreg_sdk import _C
from openreg_sdk.device._utils import Device, existing_index


def _get_generator(device: Device = None) -> torch.Generator:
    return _C.default_generator(existing_index(device))


def _all_generators() -> tuple[torch.Generator, ...]:
    return tuple(_get_generator(index) for index in range(_C.device_count()))


def manual_seed(seed: int) -> None:
    _get_generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for generator in _all_generators():
        generator.manual_seed(int(seed))


def seed() -> None:
    """Give the current device a random seed."""
    _get_generator().seed()


def seed_all() -> None:
    """Give all devices one random seed."""
    manual_seed_all(_get_generator().seed())


def initial_seed() -> int:
    return _get_generator().initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    """Return 16 bytes on the CPU: the seed, then the offset."""
    return _get_generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    return [generator.get_state() for generator in _all_generators()]


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    _get_generator(device).set_state(new_state.contiguous())


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
