"""Every OpInfo of PyTorch's op_db, on its own samples and on scaled-up ones."""

import itertools
import time
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.timing import Comparison, Work, compare
from openreg_sdk.testing.calls import Call
from openreg_sdk.testing.trees import is_dense

_SAMPLES = 8
_LARGE_SECONDS = 1e-3
_LARGE_ELEMENTS = 1 << 20


def _works(call: Call) -> bool:
    try:
        call.on("cpu").run()
    except Exception:
        return False
    return True


def samples(op: Any) -> list[Call]:
    """Return a spread of the samples that the CPU can run, in float32 if the op has it."""
    dtypes = op.supported_dtypes("cpu")
    if not dtypes:
        return []
    dtype = torch.float32 if torch.float32 in dtypes else min(dtypes, key=str)
    calls = [Call.of(op, sample) for sample in itertools.islice(op.sample_inputs("cpu", dtype), 64)]
    return list(filter(_works, calls[:: max(1, len(calls) // _SAMPLES)][:_SAMPLES]))


def _grown(call: Call) -> Call:
    """Repeat the first dimension of the input, and of the operands that match it."""
    rows = call.tensors()[0].shape[:1]

    def grow(tensor: torch.Tensor) -> torch.Tensor:
        return torch.cat([tensor] * 8) if is_dense(tensor) and tensor.shape[:1] == rows else tensor

    return call.map(grow)


def _scaled_up(calls: list[Call]) -> list[Call]:
    """Grow the largest sample that allows it, until it is large or slow."""
    usable = [call for call in calls if call.tensors() and call.tensors()[0].dim() > 0]
    for call in sorted(usable, key=lambda call: -call.tensors()[0].numel()):
        while call.tensors()[0].numel() > 0:
            start = time.perf_counter()
            if not _works(call := _grown(call)):
                break
            is_slow = time.perf_counter() - start > _LARGE_SECONDS
            if is_slow or call.tensors()[0].numel() >= _LARGE_ELEMENTS:
                return [call]
    return []


def _runner(calls: list[Call], device: str) -> Work:
    moved = [call.on(device) for call in calls]
    return lambda: [call.run() for call in moved]


def time_all(scaled_up: bool) -> Iterator[tuple[str, Comparison]]:
    from openreg_sdk.testing.suites import op_infos  # type: ignore[attr-defined]

    warnings.simplefilter("ignore")
    for op in op_infos.op_db:
        calls = _scaled_up(samples(op)) if scaled_up else samples(op)
        if calls:
            sides = _runner(calls, "cpu"), _runner(calls, "openreg")
            yield op.full_name, compare(*sides, rounds=9, round_seconds=0.002)
