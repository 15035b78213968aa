"""Collectives beside the compiler, graphs, the profiler and the memory statistics."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

from tests.ranks.plugin import DEVICE, SIZE


def test_no_memory_is_allocated_for_a_copy():
    x = torch.ones(1 << 18, device=DEVICE)
    whole = x.repeat(SIZE)
    with torch.profiler.profile(profile_memory=True) as profile:
        dist.all_reduce(x)
        dist.broadcast(x, 0)
        dist.all_gather_single(whole, x)
    events = profile.events()
    assert "distributed::all_reduce kernel" in {event.name for event in events}
    assert 0 < max(event.cpu_memory_usage + event.device_memory_usage for event in events) < 4096
    assert whole.unique().tolist() == [SIZE]


def test_a_functional_collective_compiles():
    @torch.compile(fullgraph=True, backend="aot_eager")
    def doubled_sum(x):
        return functional.all_reduce(x + 1, "sum", dist.group.WORLD) * 2

    assert doubled_sum(torch.ones(2, device=DEVICE)).tolist() == [4 * SIZE] * 2


def test_a_collective_cannot_be_captured():
    x = torch.ones(2, device=DEVICE)
    capturing = torch.openreg.graph(torch.openreg.Graph())
    with pytest.raises(RuntimeError, match="all_reduce cannot be captured in a graph"), capturing:
        dist.all_reduce(x)
    dist.all_reduce(x)
    assert x.tolist() == [SIZE] * 2
