"""What needs init_process_group(device_id=...)."""

import pytest
import torch
import torch.distributed as dist

from tests.ranks.plugin import DEVICE, RANK, SIZE


@pytest.mark.parametrize("device", [DEVICE, "cpu"])
def test_a_group_splits_and_its_parts_split_again(device):
    assert dist.group.WORLD.bound_device_id == DEVICE
    halves = [list(range(SIZE))[parity::2] for parity in (0, 1)]
    half = dist.split_group(split_ranks=halves)
    x = torch.tensor([RANK], device=device)
    dist.all_reduce(x, group=half)
    assert x.item() == sum(halves[RANK % 2])
    first = dist.split_group(half, [[0]])
    assert (dist.get_process_group_ranks(first) == [RANK]) if RANK < 2 else (first is None)


def test_a_rank_can_stay_out_of_a_new_group():
    assert dist.get_rank(dist.new_group([0])) == (0 if RANK == 0 else -1)


def test_a_barrier_waits_for_the_current_stream():
    torch.get_device_module()._sleep(10**8)
    dist.barrier()
    assert torch.accelerator.current_stream().query()
