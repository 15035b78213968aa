"""What a conformance run is made of, and its JSON form."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from openreg_sdk.errors import UsageError

FORMAT_VERSION = 1


class Status(StrEnum):
    """From best to worst."""

    NOT_COMPARED = "not compared"  # skipped, or the CPU refuses every sample
    PASSED = "passed"
    ROUNDING = "passed within rounding"  # not the CPU's values, but as near the true ones
    FALLBACK = "passed with fallback"
    EXPECTED_FAILURE = "expected failure"
    UNEXPECTED_PASS = "unexpected pass"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    CRASHED = "crashed"

    @property
    def rank(self) -> int:
        return list(Status).index(self)

    @property
    def fails_run(self) -> bool:
        return self.rank >= Status.UNEXPECTED_PASS.rank


@dataclass(frozen=True, order=True)
class Case:
    op: str
    #: Both are empty for a test from PyTorch's own files, whose name says it all.
    dtype: str = ""
    check: str = ""

    def __str__(self) -> str:
        return f"{self.op} {self.dtype} {self.check}".strip()


@dataclass(frozen=True)
class Result:
    case: Case
    status: Status
    message: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Run:
    backend: str
    torch_version: str
    results: list[Result]

    def summary(self) -> str:
        counts = Counter(result.status for result in self.results)
        always = (Status.PASSED, Status.FAILED)
        return ", ".join(f"{counts[s]} {s}" for s in Status if counts[s] or s in always)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT_VERSION:
                raise UsageError(f"{path} was written by a newer openreg. Upgrade to read it.")
            results = [
                Result(Case(**r["case"]), Status(r["status"]), r["message"], r["seconds"])
                for r in stored["results"]
            ]
            return cls(stored["backend"], stored["torch_version"], results)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UsageError(f"{path} is not a file from `openreg conformance --json`.") from None
