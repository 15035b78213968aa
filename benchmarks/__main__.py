import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from statistics import geometric_mean

import torch

import openreg
from benchmarks import models, ops, real_models
from benchmarks.timing import Comparison, compare

_PLACEMENTS = 9


def _print_row(name: str, result: Comparison) -> None:
    cpu, device = result.cpu_seconds * 1e6, result.device_seconds * 1e6
    print(f"{name:<28}{cpu:>11,.2f} us{device:>11,.2f} us{result.ratio:>8.2f}", flush=True)


def _print_summary(title: str, results: Iterable[tuple[str, Comparison]]) -> None:
    ratios = {name: result.ratio for name, result in results}
    worst = max(ratios, key=ratios.__getitem__)
    mean = geometric_mean(ratios.values())
    print(f"{title}: geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")


def time_ops(shape: tuple[int, int], round_seconds: float) -> None:
    trials: defaultdict[str, list[Comparison]] = defaultdict(list)
    # Where the operands land in physical memory moves a large op's time by up to 10%, either way.
    for _ in range(_PLACEMENTS):
        on_cpu, on_device = ops.Operands(shape, "cpu"), ops.Operands(shape, "openreg")
        for group in ops.OPS.values():
            for name, op in group.items():
                sides = partial(op, on_cpu), partial(op, on_device)
                trials[name].append(compare(*sides, rounds=6, round_seconds=round_seconds))
        del on_cpu, on_device, sides
        torch.accelerator.empty_cache()

    results = {}
    for name, comparisons in trials.items():
        results[name] = sorted(comparisons, key=lambda trial: trial.ratio)[_PLACEMENTS // 2]
        _print_row(name, results[name])
    for kind, group in ops.OPS.items():
        _print_summary(kind.value, ((name, results[name]) for name in group))
    _print_summary("all", results.items())


def time_models() -> None:
    results = {}
    for name, make_step in models.STEPS.items():
        results[name] = compare(make_step("cpu"), make_step("openreg"), 15, 0.1)
        _print_row(name, results[name])
    _print_summary("all", results.items())


def time_real_models() -> None:
    for name, make_forward in real_models.FORWARDS.items():
        _print_row(name, compare(make_forward("cpu"), make_forward("openreg"), 9, 0.1))


def measure_memory() -> None:
    for name in real_models.MEMORY_LOADS:
        cpu, device = (real_models.peak_bytes(name, side) / 2**20 for side in ("cpu", "openreg"))
        print(f"{name:<28}{cpu:>10,.0f} MiB{device:>10,.0f} MiB{device / cpu:>8.2f}", flush=True)


def main() -> None:
    suites: dict[str, Callable[[], None]] = {
        "tiny": partial(time_ops, ops.TINY, 0.005),
        "large": partial(time_ops, ops.LARGE, 0.02),
        "models": time_models,
        "real-models": time_real_models,
        "memory": measure_memory,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suite", nargs="?", choices=suites, help="default: all of them")
    chosen = parser.parse_args().suite
    openreg.set_fallback_policy("error")
    for name in [chosen] if chosen else suites:
        print(f"\n{name:<28}{'CPU':>14}{'device':>14}{'ratio':>8}")
        suites[name]()


if __name__ == "__main__":
    main()
