import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from statistics import geometric_mean

import torch

import openreg
from benchmarks import models, ops
from benchmarks.timing import Comparison, compare

_PLACEMENTS = 9


def _print_row(name: str, result: Comparison) -> None:
    cpu, device = result.cpu_seconds * 1e6, result.device_seconds * 1e6
    print(f"{name:<28}{cpu:>14,.2f}{device:>14,.2f}{result.ratio:>8.2f}", flush=True)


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


def main() -> None:
    suites: dict[str, Callable[[], None]] = {
        "tiny": partial(time_ops, ops.TINY, 0.005),
        "large": partial(time_ops, ops.LARGE, 0.02),
        "models": time_models,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suite", nargs="?", choices=suites, help="default: all of them")
    chosen = parser.parse_args().suite
    openreg.set_fallback_policy("error")
    for name in [chosen] if chosen else suites:
        print(f"\n{name:<28}{'CPU, us':>14}{'device, us':>14}{'ratio':>8}")
        suites[name]()


main()
