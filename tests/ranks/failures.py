"""Wrong calls raise on every rank that takes part, and name the collective."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import DistBackendError, ReduceOp

from openreg_sdk import gloo
from tests.ranks.plugin import DEVICE, NEXT, RANK, SIZE

IS_ODD_ONE = RANK == SIZE - 1


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).to(DEVICE)


@pytest.fixture
def group():
    made = dist.new_group()
    yield made
    dist.barrier()
    dist.destroy_process_group(made)


@pytest.mark.parametrize(
    ("odd_call", "named"),
    [
        (lambda g: dist.all_reduce(ones(9), group=g), r"all_reduce\(SUM, float32\[9\]\)"),
        (lambda g: dist.all_reduce(ones(4, dtype=torch.int32), group=g), r"int32\[4\]"),
        (lambda g: dist.all_reduce(ones(4), ReduceOp.MAX, g), r"all_reduce\(MAX"),
        (lambda g: dist.broadcast(ones(4), 0, g), r"broadcast\(root 0, float32\[4\]\)"),
        (lambda g: dist.barrier(g, device_ids=[DEVICE.index]), r"barrier\(\)"),
    ],
)
def test_a_mismatch_names_both_calls_and_ends_the_group(group, odd_call, named):
    with pytest.raises(DistBackendError, match=named) as raised:
        odd_call(group) if IS_ODD_ONE else dist.all_reduce(ones(4), group=group)
    assert "all_reduce(SUM, float32[4])" in str(raised.value)
    with pytest.raises(DistBackendError, match="can no longer be used, so make a new one"):
        dist.all_reduce(ones(1), group=group)


@pytest.mark.parametrize(
    "notice",
    [
        lambda work: work.wait(),
        lambda work: work.get_future().wait(),
        lambda work: torch.accelerator.synchronize(),
    ],
)
def test_an_async_failure_is_raised_by_any_kind_of_wait(group, notice):
    work = dist.all_reduce(ones(1 + IS_ODD_ONE), group=group, async_op=True)
    with pytest.raises(RuntimeError, match=r"all_reduce.* called all_reduce"):
        notice(work)
    torch.accelerator.synchronize()


def test_splits_that_disagree(group):
    sent = [1 + IS_ODD_ONE] + [1] * (SIZE - 1)
    with pytest.raises(DistBackendError, match=r"all_to_all_single.* different number of elements"):
        dist.all_to_all_single(ones(SIZE), ones(sum(sent)), None, sent, group)


@pytest.mark.parametrize("count", [2, 8])
def test_a_message_of_another_size(group, count):
    if RANK == 0:
        dist.send(ones(count), 1, group)
    if RANK == 1:
        with pytest.raises(DistBackendError, match=rf"recv.* rank 0 sent float32\[{count}\]"):
            dist.recv(ones(4), 0, group)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda g: dist.all_reduce(ones(4), group=g), "all_reduce"),
        (lambda g: dist.recv(ones(4), 1, g), "recv"),
        (lambda g: dist.send(ones(4), 1, g), "send"),
    ],
)
def test_a_rank_that_never_calls(group, call, named):
    group.set_timeout(timedelta(seconds=0.2))
    if RANK == 0:
        with pytest.raises(DistBackendError, match=rf"^{named}.* timed out waiting for rank 1"):
            call(group)


@pytest.mark.parametrize(("alone", "missing"), [(0, f"of its {SIZE} ranks"), (1, "its first rank")])
def test_a_group_that_one_rank_makes_alone_spoils_no_later_one(alone, missing):
    store = dist.PrefixStore(f"alone {alone}", dist.group.WORLD.get_group_store())
    if alone == RANK:
        with pytest.raises(DistBackendError, match=f"timed out after 0.1 s waiting for.*{missing}"):
            gloo.connect(store, RANK, SIZE, timedelta(seconds=0.1))
    dist.barrier()
    # The second time, the store also holds addresses that are out of date.
    for _ in range(2):
        x = torch.ones(1)
        gloo.connect(store, RANK, SIZE, timedelta(seconds=60)).allreduce([x]).wait()
        assert x.item() == SIZE


def test_a_wait_can_give_up_and_a_group_can_be_aborted(group):
    if RANK != 0:
        return
    work = dist.all_reduce(ones(4), group=group, async_op=True)
    with pytest.raises(DistBackendError, match=r"all_reduce.* not finished within 20 ms"):
        work.wait(timedelta(milliseconds=20))
    group.abort()
    with pytest.raises(DistBackendError, match="It was aborted"):
        work.wait()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dist.all_reduce(ones(2, 3).t()), "Tensors must be contiguous"),
        (lambda: dist.all_reduce(ones(2), ReduceOp.BAND), "ReduceOp.BAND with float32"),
        (lambda: dist.all_reduce(ones(2, dtype=torch.int16)), "ReduceOp.SUM with int16"),
        (lambda: dist.all_reduce(torch.ones(2).to_sparse().to(DEVICE)), "only dense tensors"),
        (lambda: dist.broadcast(ones(2), group_src=SIZE), f"ranks are 0 to {SIZE - 1}"),
        (lambda: dist.all_gather([ones(2)], ones(2)), "one tensor for each"),
        (lambda: dist.all_gather_single(ones(3), ones(2)), f"of {2 * SIZE} elements"),
        (lambda: dist.all_gather_single(torch.ones(SIZE), ones(1)), "on the same device"),
        (lambda: dist.all_to_all_single(ones(SIZE + 1), ones(SIZE + 1)), "cannot split"),
        (lambda: dist.isend(ones(4)[::2], NEXT), "non-overlapping and dense"),
        (lambda: dist.group.WORLD.send([ones(1)], RANK, 0), "its own peer"),
    ],
)
def test_bad_arguments_leave_the_group_usable(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()
    x = ones(1)
    dist.all_reduce(x)
    assert x.item() == SIZE
