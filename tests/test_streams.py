import threading
import time

import pytest
import torch

from tests.helpers import BUSY, D

device = torch.openreg
races_on_purpose = pytest.mark.openreg(sanitize=False)


@pytest.fixture(autouse=True)
def idle_afterwards():
    yield
    for index in range(device.device_count()):
        device.synchronize(index)


@races_on_purpose
def test_a_non_blocking_copy_waits_its_turn_without_blocking_the_host():
    source, host = torch.ones(4, device=D), torch.zeros(4).pin_memory()
    device._sleep(BUSY)
    host.copy_(source, non_blocking=True)
    assert not device.current_stream().query() and host.sum() == 0
    device.synchronize()
    assert device.current_stream().query() and host.sum() == 4


def test_a_kernel_runs_after_its_streams_earlier_work():
    device._sleep(BUSY)
    uploaded = torch.ones(4).pin_memory().to(D, non_blocking=True)
    assert uploaded.sum().item() == 4


def test_pageable_memory_is_read_before_a_non_blocking_copy_returns():
    host = torch.ones(4)
    device._sleep(BUSY)
    uploaded = host.to(D, non_blocking=True)
    host.zero_()
    assert uploaded.sum() == 4


def test_pinned_memory_is_not_reused_under_a_pending_copy():
    device._sleep(BUSY)
    uploaded = torch.ones(64).pin_memory().to(D, non_blocking=True)
    torch.zeros(64, pin_memory=True)
    assert uploaded.sum() == 64


@races_on_purpose
def test_streams_do_not_wait_for_each_other_until_told():
    side, x = device.Stream(), torch.zeros(4, device=D)
    with device.stream(side):
        device._sleep(BUSY)
        x.copy_(torch.ones(4).pin_memory(), non_blocking=True)
    assert x.sum() == 0
    device.current_stream().wait_stream(side)
    assert x.sum() == 4


def test_a_copy_between_devices_waits_for_both():
    with device.device(1):
        device._sleep(BUSY)
        x = torch.ones(4).pin_memory().to(D, non_blocking=True)
    assert x.device.index == 1 and x.to(f"{D}:0").sum() == 4


def test_events_time_the_work_between_them():
    start, end = device.Event(enable_timing=True), device.Event(enable_timing=True)
    assert start.query()
    start.record()
    device._sleep(BUSY)
    end.record()
    assert not end.query()
    with pytest.raises(RuntimeError, match="completed"):
        start.elapsed_time(end)
    end.synchronize()
    assert start.elapsed_time(end) >= BUSY / 1e6


def test_events_without_timing_refuse_to_time():
    first, second = (device.current_stream().record_event() for _ in range(2))
    with pytest.raises((ValueError, RuntimeError), match="enable_timing"):
        first.elapsed_time(second)


def test_a_wait_is_for_the_record_made_before_it():
    slow, waiting = device.Stream(), device.Stream()
    with slow:
        device._sleep(BUSY)
    event = slow.record_event()
    waiting.wait_event(event)
    event.record(device.Stream())
    assert event.query() and not waiting.query()


def test_a_waiting_launch_lets_other_threads_run():
    stream, seen_busy = device.current_stream(), []
    x = torch.ones(1, device=D)
    watcher = threading.Thread(target=lambda: (time.sleep(0.02), seen_busy.append(stream.query())))
    device._sleep(3 * BUSY)
    watcher.start()
    x.tolist()
    watcher.join()
    assert seen_busy == [False]


def test_the_stream_context_restores_both_devices():
    side = device.Stream(1, priority=-1)
    with device.stream(side):
        assert (device.current_device(), device.current_stream()) == (1, side)
    assert device.current_device() == 0 and device.current_stream(1) == device.default_stream(1)
    assert (side.priority, device.Stream().priority) == (-1, 0)
    assert side != "stream" and len({side, side}) == 1


def test_backward_runs_on_the_forward_stream():
    side, seen = device.Stream(), []
    with side:
        x = torch.ones(2, device=D, requires_grad=True)
        y = x * 2
    y.register_hook(lambda _: seen.append(device.current_stream()))
    device.current_stream().wait_stream(side)
    y.sum().backward()
    assert seen == [side]


def test_a_made_up_stream_is_refused():
    real = device.current_stream()
    made_up = torch.Stream(999, real.device_index, real.device_type)
    for use in (made_up.synchronize, made_up.query, lambda: device.set_stream(made_up)):
        with pytest.raises(RuntimeError, match="Expected a stream"):
            use()


def test_an_idle_streams_events_are_complete():
    stream = torch.Stream(D)
    for _ in range(20):
        with stream:
            torch.openreg._sleep(10**7)
        events = [stream.record_event() for _ in range(1000)]
        while not stream.query():
            pass
        assert events[-1].query()
