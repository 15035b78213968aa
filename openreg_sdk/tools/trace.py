"""Records the kernels that a program launches, on all of its threads."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any, Self

import torch

from openreg_sdk.codegen.names import HOST_KEY
from openreg_sdk.kernels.binding import hide_from_dynamo
from openreg_sdk.user_frames import user_line


@dataclass
class Usage:
    op: str
    #: The prefix of the layout's dispatch keys, as in "Sparse". Empty for dense tensors.
    layout: str
    kind: str
    first_line: str
    calls: int = 0
    #: Without the time of the kernels that it launched in turn.
    seconds: float = 0.0
    dtypes: set[torch.dtype] = field(default_factory=set)


@dataclass
class _Running:
    usage: Usage
    start: float
    inner_seconds: float = 0.0


class _Stack(threading.local):
    def __init__(self) -> None:
        self.running: list[_Running] = []


class Trace:
    def __init__(self) -> None:
        self._usages: dict[tuple[str, str, Any], Usage] = {}
        self._thread = _Stack()

    def __enter__(self) -> Self:
        from openreg_sdk import _C

        _C.set_tracer(self)
        return self

    def __exit__(self, *_: object) -> None:
        from openreg_sdk import _C

        _C.set_tracer(None)

    @hide_from_dynamo
    def begin(self, op: str, kind: Any, cpu_key: str, dtypes: list[torch.dtype]) -> None:
        key = (op, cpu_key, kind)
        if key not in self._usages:
            name, layout = (
                op.removeprefix("aten::"),
                cpu_key.removesuffix(HOST_KEY).removesuffix("CPU"),
            )
            self._usages.setdefault(key, Usage(name, layout, kind.name, user_line()))
        usage = self._usages[key]
        usage.calls += 1
        usage.dtypes.update(dtypes)
        self._thread.running.append(_Running(usage, time.perf_counter()))

    @hide_from_dynamo
    def end(self) -> None:
        now, running = time.perf_counter(), self._thread.running
        finished = running.pop()
        finished.usage.seconds += now - finished.start - finished.inner_seconds
        if running:
            running[-1].inner_seconds += now - finished.start

    def usages(self) -> list[Usage]:
        """The most time first."""
        return sorted(self._usages.values(), key=lambda usage: -usage.seconds)

    def table(self) -> str:
        rows = [("op", "kernel", "calls", "ms", "dtypes", "first call")]
        for usage in self.usages():
            name = f"{usage.op} ({usage.layout})" if usage.layout else usage.op
            dtypes = ",".join(sorted(str(dtype).removeprefix("torch.") for dtype in usage.dtypes))
            time_taken = f"{usage.seconds * 1e3:.2f}"
            rows.append((name, usage.kind, str(usage.calls), time_taken, dtypes, usage.first_line))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                f"{cell:{side}{width}}"
                for cell, side, width in zip(row, "<<>><<", widths, strict=True)
            ).rstrip()
            for row in rows
        )
