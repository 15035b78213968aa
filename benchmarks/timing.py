"""Compares two callables by alternating them in one process, so that both see the same machine."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

Work = Callable[[], object]
Setup = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Comparison:
    baseline: float
    device: float
    #: The median of each round's own ratio, which drifts less than the ratio of the medians.
    ratio: float
    unit: str = "us"

    def row(self, name: str) -> str:
        values = "".join(f"{value:>14,.2f} {self.unit}" for value in (self.baseline, self.device))
        return f"{name:<52}{values}{self.ratio:>8.2f}"


def _seconds_per_call(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def compare(
    baseline: Work,
    device: Work,
    rounds: int,
    round_seconds: float,
    around_second: Setup = nullcontext,
) -> Comparison:
    for work in (baseline, device):
        _seconds_per_call(work, 2)
    calls = max(1, int(round_seconds / _seconds_per_call(baseline, 2)))
    return compare_calls(baseline, device, rounds, calls, around_second)


def compare_calls(
    baseline: Work,
    device: Work,
    rounds: int,
    calls: int,
    around_second: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Comparison:
    first: list[float] = []
    second: list[float] = []
    nothing: Setup = nullcontext
    sides = [(baseline, first, nothing), (device, second, around_second)]
    for _ in range(rounds):
        for work, times, around in sides:
            with around():
                times.append(_seconds_per_call(work, calls) * 1e6)
        sides.reverse()
    ratio = statistics.median(b / a for a, b in zip(first, second, strict=True))
    return Comparison(statistics.median(first), statistics.median(second), ratio)
