"""The caching allocator against a model of what it must keep true."""

import itertools
import random

import pytest
import torch

from tests.helpers import D
from tests.stress.seeds import seeded

DEVICE, MIB = f"{D}:1", 1 << 20
device = torch.openreg


def check_books(live):
    """`live` has each tensor with the stream that allocated it."""
    segments = [segment for segment in device.memory_snapshot() if segment["device"] == 1]
    allocated = {}
    for segment in segments:
        blocks = segment["blocks"]
        assert sum(block["size"] for block in blocks) == segment["total_size"]
        states = [block["state"] for block in blocks]
        assert ("inactive", "inactive") not in itertools.pairwise(states)
        for block in blocks:
            if block["state"] == "active_allocated":
                assert 0 <= block["size"] - block["requested_size"] < MIB + 512
                assert segment["segment_type"] == (
                    "large" if block["requested_size"] > MIB else "small"
                )
                allocated[block["address"]] = block["requested_size"], segment["stream"]
    assert allocated == {
        tensor.data_ptr(): (len(tensor), stream.stream_id) for tensor, stream in live
    }
    for first, second in itertools.pairwise(segments):
        assert first["address"] + first["total_size"] <= second["address"]
    stats = device.memory_stats(DEVICE)
    for name, field in (("reserved", "total"), ("allocated", "allocated"), ("active", "active")):
        total = sum(segment[f"{field}_size"] for segment in segments)
        assert stats[f"{name}_bytes.all.current"] == total
    assert device.device_memory_used(DEVICE) == stats["reserved_bytes.all.current"]


def check_history(rng):
    streams = [device.default_stream(DEVICE), device.Stream(DEVICE), device.Stream(DEVICE)]
    # Freed ranges that another stream still uses, each with an event from just before the free.
    live, held = [], []
    for _ in range(120):
        stream, roll = rng.choice(streams), rng.random()
        if roll < 0.5 or not live:
            with stream:
                size = int(2 ** rng.uniform(0, 25))
                live.append((torch.empty(size, dtype=torch.uint8, device=DEVICE), stream))
            start = live[-1][0].data_ptr()
            assert all(
                done.query() for low, high, done in held if low < start + size and start < high
            )
        elif roll < 0.85:
            del live[rng.randrange(len(live))]
        elif roll < 0.97:
            tensor = live.pop(rng.randrange(len(live)))[0]
            with stream:
                device._sleep(2_000_000)
            tensor.record_stream(stream)
            held.append((tensor.data_ptr(), tensor.data_ptr() + len(tensor), stream.record_event()))
            del tensor
        else:
            device.empty_cache()
        check_books(live)


@pytest.mark.openreg(sanitize=False)
@seeded(10, 300)
def test_the_books_hold_and_all_memory_comes_back(seeds):
    for seed in seeds:
        check_history(random.Random(seed))
        device.empty_cache()
        assert device.memory_reserved(DEVICE) == 0
