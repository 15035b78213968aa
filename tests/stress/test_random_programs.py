"""Correct programs of ops, views, resizes, streams, events and frees agree with the CPU."""

import random

import pytest
import torch

import openreg
from tests.helpers import D
from tests.stress.seeds import random_view, seeded

device = torch.openreg
NEW = [torch.neg, torch.clone, lambda x: x.cumsum(0) % 101, lambda x: torch.cat((x, x))[:40]]
IN_PLACE = [lambda x: x.add_(3), lambda x: x.mul_(7).remainder_(101), torch.Tensor.zero_]


def check_program(rng):
    streams = [device.current_stream(), device.Stream(), device.Stream()]
    # Pairs of a CPU tensor and its twin, and the event after the last use of each storage.
    pairs, last_use, downloads = [], {}, []

    def key(tensor):
        return tensor.untyped_storage()._cdata

    for _ in range(80):
        stream = rng.choice(streams)
        action = rng.choice(["upload", "new", "in place", "view", "resize", "download", "free"])
        with stream:
            if rng.random() < 0.2:
                device._sleep(rng.randrange(300_000))
            if action == "upload" or not pairs:
                cpu = torch.arange(rng.randint(1, 30) * 4).view(-1, rng.choice([1, 2, 4]))
                pairs.append((cpu, cpu.pin_memory().to(D, non_blocking=True)))
                last_use[key(pairs[-1][1])] = stream.record_event()
                continue
            index = rng.randrange(len(pairs))
            cpu, twin = pairs[index]
            stream.wait_event(last_use[key(twin)])
            twin.record_stream(stream)
            if action in ("new", "view"):
                make = rng.choice(NEW) if action == "new" else random_view(rng, cpu)
                pairs.append((make(cpu), make(twin)))
                last_use[key(pairs[-1][1])] = stream.record_event()
            elif action == "in place":
                change = rng.choice(IN_PLACE)
                change(cpu), change(twin)
            elif action == "resize" and cpu.is_contiguous():
                kept, size = cpu.numel(), rng.randint(1, 400)
                cpu.resize_(size)[kept:] = twin.resize_(size)[kept:] = 9
            elif action == "download":
                downloads.append((cpu.clone(), twin.to("cpu", non_blocking=True)))
            elif action == "free":
                del pairs[index]
            last_use[key(twin)] = stream.record_event()
    device.synchronize()
    for expected, actual in (*downloads, *pairs):
        assert torch.equal(expected, actual.cpu())


@pytest.mark.parametrize("sanitize", [False, True])
@seeded(40, 1500)
def test_they_agree(seeds, sanitize):
    with openreg.sanitize(sanitize):
        for seed in seeds:
            check_program(random.Random(seed))
