"""Compares two callables by alternating them in one process, so that both see the same machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Work = Callable[[], object]


@dataclass(frozen=True)
class Comparison:
    cpu_seconds: float
    device_seconds: float
    #: The median of each round's own ratio, which drifts less than the ratio of the medians.
    ratio: float


def _seconds_per_call(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def compare(cpu: Work, device: Work, rounds: int, round_seconds: float) -> Comparison:
    for work in (cpu, device):
        _seconds_per_call(work, 3)
    calls = max(1, int(round_seconds / _seconds_per_call(cpu, 3)))
    cpu_times: list[float] = []
    device_times: list[float] = []
    sides = [(cpu, cpu_times), (device, device_times)]
    for _ in range(rounds):
        for work, times in sides:
            times.append(_seconds_per_call(work, calls))
        sides.reverse()
    return Comparison(
        statistics.median(cpu_times),
        statistics.median(device_times),
        statistics.median(d / c for c, d in zip(cpu_times, device_times, strict=True)),
    )
