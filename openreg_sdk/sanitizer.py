"""Turns the sanitizer on and off, and puts what it finds into words. See csrc/sanitizer."""

import contextlib
import linecache
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import torch

from openreg_sdk.kernels.binding import hide_from_dynamo


class SanitizerError(RuntimeError):
    """The sanitizer has found a mistake that a GPU might let pass."""


class StreamRaceError(SanitizerError):
    """Two uses of the same memory, one of them a write, that nothing orders."""


class BufferOverrunError(SanitizerError):
    """A kernel wrote past the end of an allocation."""


@contextlib.contextmanager
def sanitize(enabled: bool = True) -> Iterator[None]:
    """Set OPENREG_SANITIZE for a block, on all threads."""
    from openreg_sdk import _C

    previous = _C.is_sanitizing()
    try:
        _C.set_sanitizing(enabled)
        yield
    finally:
        _C.set_sanitizing(previous)


class _Side(NamedTuple):
    op: str
    stream: torch.Stream | None
    written: bool
    file: str | None
    line: int

    @property
    def place(self) -> str:
        if self.stream is None:
            return "the host"
        name = f"stream {self.stream.stream_id}" if self.stream.stream_id else "the default stream"
        return f"{name} of {self.stream.device}"

    def describe(self) -> str:
        # A page fault does not say which it was.
        verb = "writes" if self.written else "reads" if self.op else "uses"
        text = f"  {self.op or 'Code outside PyTorch'} {verb} it on {self.place}"
        if self.file is None:
            return text
        source = linecache.getline(self.file, self.line).strip()
        return f"{text}, at {self.file}:{self.line}" + (f"\n    {source}" if source else "")


@hide_from_dynamo
def raise_finding(kind: str, first: _Side, second: _Side, block_bytes: int) -> NoReturn:
    earlier, later = _Side(*first), _Side(*second)
    if kind == "overrun":
        culprit = later.describe() if later.op else "  It was found when the memory was freed."
        raise BufferOverrunError(
            f"A write went past the end of an allocation of {block_bytes} bytes.\n{culprit}\n"
            "Check the kernel's bounds against the tensor's sizes and strides."
        )
    wait = f"make {later.place} wait for {earlier.place}, with wait_stream() or wait_event()"
    problem, remedy = {
        "race": ("Two streams race on the same memory.", f"Before the second op, {wait}."),
        "reuse": (
            "Memory was freed and reused while another stream may still use it.",
            f"Call record_stream() with {earlier.place} on the tensor before it is freed, or "
            f"{wait}, before the second op.",
        ),
        "host race": (
            "The host uses pinned memory that a non-blocking copy may still be using.",
            f"Before the host's use, call synchronize() on {earlier.place}, or on an event "
            "recorded after the copy.",
        ),
    }[kind]
    raise StreamRaceError(f"{problem}\n{earlier.describe()}\n{later.describe()}\n{remedy}")
