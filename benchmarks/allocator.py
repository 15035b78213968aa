"""How the caching allocator holds up: many live blocks, and shapes that keep changing."""

import gc
import random
import time

import psutil
import torch
from torch import nn

import openreg

device = torch.get_device_module("openreg")
MIB = 1 << 20


def resident_mib() -> float:
    resident: int = psutil.Process().memory_info().rss
    return resident / MIB


def _microseconds_per_allocation(live_count: int) -> float:
    """Replace random blocks with ones of random sizes, so that no free block fits by luck."""
    rng = random.Random(0)
    live = [torch.empty(rng.randint(1, 2048), device="openreg") for _ in range(live_count)]
    rounds = []
    for _ in range(7):
        plan = [(rng.randrange(live_count), rng.randint(1, 2048)) for _ in range(50_000)]
        start = time.perf_counter()
        for index, size in plan:
            live[index] = torch.empty(size, device="openreg")
        rounds.append((time.perf_counter() - start) / len(plan) * 1e6)
    return min(rounds)


def time_allocation() -> None:
    few, many = map(_microseconds_per_allocation, (10_000, 100_000))
    print(f"10,000 live blocks: {few:.2f} us. 100,000: {many:.2f} us. Ratio {many / few:.2f}")


@openreg.sanitize()
def watch_sanitizer() -> None:
    """A million ops on three streams, on ever new slices, and with no wait by the host."""
    rng, table = random.Random(0), torch.zeros(1000, 1000, device="openreg")
    streams = [device.current_stream(), device.Stream(), device.Stream()]
    previous, sizes = streams[0], []
    for step in range(1, 10_001):
        stream = rng.choice(streams)
        stream.wait_stream(previous)
        with stream:
            for _ in range(50):
                row, length = rng.randrange(1000), rng.randint(1, 900)
                table[row, :length].add_(torch.ones(length, device="openreg"))
        previous = stream
        if step % 1000 == 0:
            sizes.append(f"{resident_mib():.1f}")
    device.synchronize()
    print("MiB resident after each 100,000 ops:", *sizes)


def _train_on_changing_shapes(seconds: float) -> None:
    rng = random.Random(0)
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    text = nn.TransformerEncoder(layer, 2).to("openreg")
    images = nn.Sequential(
        *(
            part
            for size in (3, 32, 32)
            for part in (nn.Conv2d(size, 32, 3), nn.BatchNorm2d(32), nn.ReLU())
        )
    ).to("openreg")
    optimizer = torch.optim.AdamW([*text.parameters(), *images.parameters()])
    start = time.perf_counter()
    for tenth in range(1, 11):
        steps, resident = 0, 0.0
        while time.perf_counter() - start < seconds * tenth / 10:
            batch, side = rng.randint(1, 24), rng.randint(16, 160)
            model, shape = rng.choice(
                [(text, (batch, side, 256)), (images, (batch, 3, side, side))]
            )
            optimizer.zero_grad()
            inputs = torch.randn(shape, pin_memory=True).to("openreg", non_blocking=True)
            model(inputs).square().mean().backward()
            optimizer.step()
            steps, resident = steps + 1, max(resident, resident_mib())
        print(
            f"{seconds * tenth / 10:>6.0f} s{steps:>6} steps{resident:>8.0f} MiB resident",
            flush=True,
        )


def soak(seconds: float) -> None:
    device.empty_cache()
    device.reset_peak_memory_stats()
    _train_on_changing_shapes(seconds)
    gc.collect()
    reserved, allocated = device.max_memory_reserved(), device.max_memory_allocated()
    print(f"Allocated at the end: {device.memory_allocated()} bytes")
    print(f"Peak reserved {reserved // MIB} MiB, {reserved / allocated:.2f}x peak allocated")
