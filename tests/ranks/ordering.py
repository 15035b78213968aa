"""Collectives are ordered on streams as NCCL's are, which the sanitizer checks."""

import pytest
import torch
import torch.distributed as dist

from openreg_sdk.sanitizer import StreamRaceError
from tests.ranks.plugin import DEVICE, NEXT, PREVIOUS, SIZE

module = torch.get_device_module()


def ones(count=4):
    return torch.ones(count).to(DEVICE)


@pytest.mark.parametrize(
    "wait",
    [
        lambda work: work.wait(),
        lambda work: work.get_future().wait(),
        lambda work: torch.accelerator.synchronize(),
    ],
)
def test_a_result_can_be_used_only_after_a_wait(wait):
    x = ones()
    work = dist.all_reduce(x, async_op=True)
    # The report does not depend on whether the bytes have arrived.
    dist.all_reduce(ones())
    with pytest.raises(StreamRaceError, match=r"(?s)distributed::all_reduce writes.*async_op=True"):
        x.cpu()
    wait(work)
    assert x.tolist() == [SIZE] * 4


def test_a_future_does_not_wait_for_a_later_collective():
    x, y = ones(), ones()
    first, second = (dist.all_reduce(each, async_op=True) for each in (x, y))
    first.get_future().wait()
    assert x.tolist() == [SIZE] * 4
    with pytest.raises(StreamRaceError, match="distributed::all_reduce writes"):
        y.cpu()
    second.wait()


def test_an_input_can_be_read_but_not_written_before_the_wait():
    x, whole = ones(), ones(4 * SIZE)
    work = dist.all_gather_single(whole, x, async_op=True)
    assert x.tolist() == [1] * 4
    with pytest.raises(StreamRaceError, match="distributed::all_gather_single reads"):
        x.copy_(torch.zeros(4))
    work.wait()


def test_a_message_can_be_read_only_after_its_wait():
    x = ones()
    works = dist.irecv(x, PREVIOUS), dist.isend(ones(), NEXT)
    with pytest.raises(StreamRaceError, match="distributed::recv writes"):
        x.cpu()
    assert all(work.wait() for work in works)


def test_a_wait_orders_only_the_current_stream():
    x, side = ones(), torch.Stream()
    with side:
        work = dist.all_reduce(x, async_op=True)
        work.wait()
    with pytest.raises(StreamRaceError, match="distributed::all_reduce writes"):
        x.cpu()
    torch.accelerator.current_stream().wait_stream(side)
    assert x.tolist() == [SIZE] * 4


@pytest.mark.parametrize("async_op", [False, True])
def test_a_collective_follows_the_current_stream_and_no_other(async_op):
    x, side, twos = ones(), torch.Stream(), torch.full((4,), 2.0).pin_memory()
    with side:
        module._sleep(10**7)
        x.copy_(twos, non_blocking=True)
    with pytest.raises(StreamRaceError, match="distributed::all_reduce writes"):
        dist.all_reduce(x, async_op=async_op)
    with side:
        dist.all_reduce(x, async_op=async_op)
    torch.accelerator.synchronize()
    assert x.tolist() == [2 * SIZE] * 4


def test_an_input_outlives_its_last_reference():
    whole = ones(4 * SIZE)
    dist.all_gather_single(whole, ones(), async_op=True)
    others = [torch.zeros(4).to(DEVICE) for _ in range(8)]
    torch.accelerator.synchronize()
    assert whole.tolist() == [1] * 4 * SIZE and not any(other.cpu().any() for other in others)
