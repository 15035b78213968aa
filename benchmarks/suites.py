"""Each suite yields its loads' names with their comparisons."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import torch

import openreg
from benchmarks import features, graphs, memory, models, op_db, ops
from benchmarks.timing import Comparison, Work, compare

Results = Iterator[tuple[str, Comparison]]
_PLACEMENTS = 9


def _fixed_ops(shape: tuple[int, int], round_seconds: float) -> Results:
    trials: defaultdict[str, list[Comparison]] = defaultdict(list)
    # Where the operands land in physical memory moves a large op's time by up to 10%, either way.
    for _ in range(_PLACEMENTS):
        on_cpu, on_device = ops.Operands(shape, "cpu"), ops.Operands(shape, "openreg")
        for kind, group in ops.OPS.items():
            for name, op in group.items():
                sides = partial(op, on_cpu), partial(op, on_device)
                trials[f"{kind.value}: {name}"].append(compare(*sides, 6, round_seconds))
        del on_cpu, on_device, sides
        torch.accelerator.empty_cache()
    for name, comparisons in trials.items():
        yield name, sorted(comparisons, key=lambda trial: trial.ratio)[_PLACEMENTS // 2]


def _models(loads: dict[str, models.Load], compiled: bool = False) -> Results:
    for name, load in loads.items():
        torch.compiler.reset()
        yield name, compare(load.on("cpu", compiled), load.on("openreg", compiled), 7, 0.1)
        torch.accelerator.empty_cache()


def _graphs() -> Results:
    for name, load in graphs.LOADS.items():
        yield name, compare(load.on("cpu"), graphs.captured(load), 15, 0.02)


def _features() -> Results:
    for size, side in features.SIDES.items():
        for name, make in features.FEATURES.items():
            yield f"{size}: {name}", compare(make("cpu", side), make("openreg", side), 9, 0.01)


def _memory(loads: dict[str, models.Load]) -> Results:
    for name, load in loads.items():
        cpu, device = (memory.peak_bytes(load, side) for side in ("cpu", "openreg"))
        yield name, Comparison(cpu / 2**20, device / 2**20, device / cpu, "MiB")


def _sanitizer() -> Results:
    """Here the baseline is the device without the sanitizer."""
    operands = ops.Operands(ops.TINY, "openreg")
    works: dict[str, Callable[[], Work]] = {
        f"tiny: {name}": partial(partial, op, operands)
        for group in ops.OPS.values()
        for name, op in group.items()
    }
    works |= {f"model: {name}": partial(load.on, "openreg") for name, load in models.SUITE.items()}
    for name, make in works.items():
        work = make()
        seconds = 0.005 if name.startswith("tiny") else 0.05
        yield name, compare(work, work, 5, seconds, around_second=openreg.sanitize)


#: The suites that time the device beside the CPU. A name's part before ": " is its group.
TIMED: dict[str, Callable[[], Results]] = {
    "tiny": partial(_fixed_ops, ops.TINY, 0.005),
    "large": partial(_fixed_ops, ops.LARGE, 0.02),
    "op-db": partial(op_db.time_all, False),
    "op-db-large": partial(op_db.time_all, True),
    "features": _features,
    "models": partial(_models, models.SUITE),
    "compiled": partial(_models, models.SUITE, compiled=True),
    "graphs": _graphs,
}
OTHERS: dict[str, Callable[[], Results]] = {
    "memory": partial(_memory, models.SUITE),
    "sanitizer": _sanitizer,
    "forwards": partial(_models, models.FORWARDS),
    "forwards-memory": partial(_memory, models.FORWARDS),
}
