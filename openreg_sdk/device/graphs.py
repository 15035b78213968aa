"""torch.cuda's conveniences around torch.accelerator.Graph. The work is in csrc/graphs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.hooks import RemovableHandle

from openreg_sdk import _C
from openreg_sdk.device import streams

Graph = torch.accelerator.Graph

# By device. Memory in a pool is reused only on its own stream, so captures share one.
_capture_streams: dict[int, streams.Stream] = {}
_hooks: list[RemovableHandle] = []


def graph_pool_handle() -> tuple[int, int]:
    """Return a token for graphs to share a memory pool by."""
    return _C.new_pool_id()


@contextlib.contextmanager
def graph(
    target: Graph,
    pool: tuple[int, int] | None = None,
    stream: torch.Stream | None = None,
    capture_error_mode: Any = "global",
) -> Iterator[None]:
    """Capture a block into `target`, on a side stream."""
    index = _C.checked_device(-1)
    if stream is None and index not in _capture_streams:
        _capture_streams[index] = streams.Stream()
    target.graph_pool, target.capture_error_mode = pool or target.graph_pool, capture_error_mode
    with streams.stream(stream or _capture_streams[index]), target:
        yield


def report_capture(has_begun: bool) -> None:
    if has_begun:
        _hooks.append(register_optimizer_step_pre_hook(_check_capturable))
    else:
        _hooks.pop().remove()


def _check_capturable(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """torch checks this for CUDA only. A replay would repeat one step count for ever."""
    if torch.compiler.is_compiling() or not streams.is_current_stream_capturing():
        return
    if not all(group.get("capturable", True) for group in optimizer.param_groups):
        raise RuntimeError(
            f"Attempting graph capture of step() for an instance of {type(optimizer).__name__} "
            "but param_groups' capturable is False. Create it with capturable=True."
        )
