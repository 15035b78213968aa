"""Makes the device fail on purpose, to test code that has to cope."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch


@dataclass
class Injection:
    #: Set when the block ends: whether it got as far as the chosen allocation.
    happened: bool = False


_is_armed = False


@contextlib.contextmanager
def fail_allocation(number: int = 1, *, min_bytes: int = 0) -> Iterator[Injection]:
    """Raise torch.OutOfMemoryError once, at the block's `number`th allocation on any device.

    Only allocations of at least `min_bytes` count, a kernel's scratch space among them.
    """
    from openreg_sdk import _C

    global _is_armed
    if number < 1 or min_bytes < 0:
        raise ValueError(
            f"Allocations count from 1 and sizes from 0, but got {number=} and {min_bytes=}."
        )
    if _is_armed:
        raise RuntimeError("Another fail_allocation block is open. They cannot be nested.")
    injection = Injection()
    _C.inject_out_of_memory(number - 1, min_bytes)
    _is_armed = True
    try:
        yield injection
    finally:
        _is_armed = False
        injection.happened = _C.inject_out_of_memory(-1, 0)


def fail_stream(message: str = "injected failure", stream: torch.Stream | None = None) -> None:
    """Queue work that fails on `stream`, or on the current one. The next wait for it raises."""
    from openreg_sdk import _C

    _C.fail_stream(stream or torch.accelerator.current_stream(), message)
