"""Common accelerator bugs, each beside its fix. Run this file to see what openreg says of each.

Each function has the bug unless `fixed` is true. A `# caught` comment marks the lines that the
error names, in its message or its traceback.
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import nn

import openreg

DEVICE = "openreg"
device = torch.get_device_module(DEVICE)

Bug = Callable[[bool], object]
#: Each bug, with the type of its error and some words from the message.
GALLERY: dict[Bug, tuple[type[Exception], str]] = {}


def caught_by(error: type[Exception], words: str) -> Callable[[Bug], Bug]:
    def add(bug: Bug) -> Bug:
        GALLERY[bug] = error, words
        return bug

    return add


# Streams


@caught_by(openreg.StreamRaceError, "wait_stream")
def side_stream_does_not_wait_for_its_input(fixed: bool) -> None:
    side = device.Stream()
    x = torch.ones(8, device=DEVICE)  # caught
    if fixed:
        side.wait_stream(device.current_stream())
    with side:
        x.relu_()  # caught
    side.synchronize()


@caught_by(openreg.StreamRaceError, "wait_stream")
def result_is_used_before_its_stream_is_joined(fixed: bool) -> None:
    side = device.Stream()
    with side:
        x = torch.ones(8, device=DEVICE) * 2  # caught
    if fixed:
        device.current_stream().wait_stream(side)
    x.sum().item()  # caught


@caught_by(openreg.StreamRaceError, "wait_event")
def event_is_recorded_before_the_work(fixed: bool) -> None:
    side, done = device.Stream(), device.Event()
    with side:
        done.record()
        x = torch.ones(8, device=DEVICE)  # caught
        if fixed:
            done.record()
    done.wait()
    x.sum().item()  # caught


@caught_by(openreg.StreamRaceError, "wait_stream")
def buffer_is_refilled_while_it_is_read(fixed: bool) -> None:
    side, buffer = device.Stream(), torch.ones(8, device=DEVICE)
    side.wait_stream(device.current_stream())
    with side:
        buffer.sum()  # caught
    if fixed:
        device.current_stream().wait_stream(side)
    buffer.zero_()  # caught


@caught_by(openreg.StreamRaceError, "Two streams")
def shards_overlap_by_one_column(fixed: bool) -> None:
    x = torch.zeros(4, 8, device=DEVICE)
    left, right = device.Stream(), device.Stream()
    device.synchronize()
    with left:
        x[:, : 4 if fixed else 5].fill_(1)  # caught
    with right:
        x[:, 4:].fill_(2)  # caught
    device.synchronize()


@caught_by(openreg.StreamRaceError, "record_stream")
def input_is_freed_under_a_side_stream(fixed: bool) -> None:
    side, x = device.Stream(), torch.ones(1 << 20, device=DEVICE)
    side.wait_stream(device.current_stream())
    with side:
        x.sum()  # caught
    if fixed:
        x.record_stream(side)
    del x
    torch.zeros(1 << 20, device=DEVICE)  # caught


@caught_by(openreg.StreamRaceError, "record_stream")
def prefetched_batch_is_freed_under_the_model(fixed: bool) -> None:
    prefetch, host = device.Stream(), torch.ones(1 << 20).pin_memory()
    for _ in range(2):
        with prefetch:
            batch = host.to(DEVICE, non_blocking=True)  # caught
        device.current_stream().wait_stream(prefetch)
        if fixed:
            batch.record_stream(device.current_stream())
        batch.sum()  # caught
        del batch


@caught_by(openreg.StreamRaceError, "wait_stream")
def gradients_are_used_outside_the_stream_of_backward(fixed: bool) -> None:
    side = device.Stream()
    with side:
        weight = torch.ones(8, device=DEVICE, requires_grad=True)
        weight.square().sum().backward()  # caught
    if fixed:
        device.current_stream().wait_stream(side)
    assert weight.grad is not None
    weight.grad.norm().item()  # caught


# The host and non-blocking copies


@caught_by(openreg.StreamRaceError, "synchronize()")
def download_is_read_too_early(fixed: bool) -> None:
    loss = torch.ones((), device=DEVICE).to("cpu", non_blocking=True)  # caught
    if fixed:
        device.current_stream().synchronize()
    loss.item()  # caught


@caught_by(openreg.StreamRaceError, "synchronize()")
def download_goes_to_numpy_too_early(fixed: bool) -> None:
    logits = torch.ones(8, device=DEVICE).to("cpu", non_blocking=True)  # caught
    if fixed:
        device.synchronize()
    logits.numpy().argmax()  # caught


@caught_by(openreg.StreamRaceError, "synchronize()")
def stream_waits_but_the_host_does_not(fixed: bool) -> None:
    side = device.Stream()
    with side:
        host = torch.ones(8, device=DEVICE).to("cpu", non_blocking=True)  # caught
    device.current_stream().wait_stream(side)
    if fixed:
        side.synchronize()
    host.tolist()  # caught


@caught_by(openreg.StreamRaceError, "synchronize()")
def staging_buffer_is_refilled_too_early(fixed: bool) -> None:
    staging, uploaded = torch.empty(8, pin_memory=True), device.Event()
    for step in range(2):
        if fixed:
            uploaded.synchronize()
        staging.fill_(step)  # caught
        staging.to(DEVICE, non_blocking=True)  # caught
        uploaded.record()


@contextlib.contextmanager
def no_syncs() -> Iterator[None]:
    device.set_sync_debug_mode("error")
    try:
        yield
    finally:
        device.set_sync_debug_mode("default")


@caught_by(RuntimeError, "synchronizing")
def mask_indexing_stalls_the_pipeline(fixed: bool) -> None:
    x = torch.randn(8, device=DEVICE)
    with no_syncs():
        (x.where(x > 0, 0) if fixed else x[x > 0]).sum()  # caught


# Memory


@caught_by(AssertionError, "NaN")
def accumulator_starts_from_empty(fixed: bool) -> None:
    total = (torch.zeros if fixed else torch.empty)(8, device=DEVICE)
    total += 1
    assert not total.isnan().any(), "NaN in the total"  # caught


@caught_by(openreg.BufferOverrunError, "past the end")
def kernel_is_off_by_one(fixed: bool) -> None:
    def zero_(x: np.ndarray) -> None:
        ctypes.memset(x.ctypes.data, 0, (x.size + (0 if fixed else 1)) * x.itemsize)

    x = torch.ones(128, device=DEVICE)
    with openreg.override("zero_")(zero_):
        x.zero_()  # caught


@caught_by(torch.OutOfMemoryError, "out of memory")
def batch_size_search_catches_the_wrong_error(fixed: bool) -> None:
    with openreg.fail_allocation(min_bytes=4096):
        for size in (1024, 512):
            with contextlib.suppress(torch.OutOfMemoryError if fixed else MemoryError):
                torch.ones(size, device=DEVICE)  # caught
                break


# Devices and dtypes


@caught_by(RuntimeError, "same device")
def constant_is_not_a_buffer(fixed: bool) -> None:
    model = nn.Module()
    model.mean = nn.Buffer(torch.zeros(8)) if fixed else torch.zeros(8)
    model.to(DEVICE)
    torch.ones(8, device=DEVICE).sub(model.get_buffer("mean") if fixed else model.mean)  # caught


@caught_by(RuntimeError, "same device")
def new_tensor_lands_on_the_first_device(fixed: bool) -> None:
    x = torch.ones(8, device=f"{DEVICE}:1")
    x.add(torch.arange(8, device=x.device if fixed else DEVICE))  # caught


@caught_by(TypeError, "cpu()")
def numpy_gets_a_device_tensor(fixed: bool) -> None:
    x = torch.ones(8, device=DEVICE)
    np.asarray(x.cpu() if fixed else x)  # caught


@caught_by(TypeError, "float64")
def numpy_data_brings_float64(fixed: bool) -> None:
    with openreg.disable_dtypes(torch.float64):
        torch.from_numpy(np.ones(8, np.float32 if fixed else None)).to(DEVICE)  # caught


@caught_by(RuntimeError, "capturing")
def captured_step_branches_on_a_value(fixed: bool) -> None:
    x, graph = torch.ones(8, device=DEVICE), device.Graph()
    with device.graph(graph):
        norm = x.norm()
        x.div_(norm.clamp(min=1) if fixed else max(norm.item(), 1))  # caught


def run(bug: Bug, fixed: bool) -> None:
    with openreg.sanitize():
        try:
            bug(fixed)
        finally:
            for index in range(device.device_count()):
                device.synchronize(index)


if __name__ == "__main__":
    for bug, (error, _) in GALLERY.items():
        run(bug, fixed=True)
        try:
            run(bug, fixed=False)
        except error as caught:
            print(f"{bug.__name__}\n{type(caught).__name__}: {caught}\n")
        else:
            sys.exit(f"{bug.__name__} was not caught")
