"""Expected failures: patterns of case names, each with a reason. See docs/op-suite.md."""

import fnmatch
import re
from dataclasses import dataclass, replace
from pathlib import Path

from openreg_sdk.testing.results import Result, Status
from openreg_sdk.yaml_document import Document, line_of
from yaml import Node

_KEYS = ("reason", "cases", "cause", "torch", "run")
CAUSES = ("backend", "pytorch", "device type", "quantized", "version")


@dataclass(frozen=True)
class Expectation:
    pattern: re.Pattern[str]
    reason: str
    cause: str
    #: False for a case that crashes or hangs.
    run: bool


@dataclass(frozen=True)
class Expectations:
    entries: tuple[Expectation, ...] = ()

    def find(self, name: str) -> Expectation | None:
        return next((entry for entry in self.entries if entry.pattern.match(name)), None)

    def apply(self, result: Result) -> Result:
        expected = self.find(str(result.case))
        if expected is None or result.status is Status.NOT_COMPARED:
            return result
        if result.status.fails_run:
            return replace(result, status=Status.EXPECTED_FAILURE, message=expected.reason)
        message = f"It passes now, so remove its expected failure: {expected.reason}"
        return replace(result, status=Status.UNEXPECTED_PASS, message=message)


def read_expectations(path: Path, torch_release: str) -> Expectations:
    document = Document(path)
    root = document.root()
    entries = [_read_entry(document, node, torch_release) for node in document.items(root)]
    return Expectations(tuple(filter(None, entries)))


def _read_entry(document: Document, node: Node, torch_release: str) -> Expectation | None:
    fields = {}
    for key, line, value in document.pairs(node):
        if key not in _KEYS:
            raise document.unknown_key(line, key, _KEYS)
        fields[key] = value
    for key in ("reason", "cases"):
        if key not in fields:
            raise document.error(line_of(node), f"This entry has no '{key}'. Each one needs it.")
    globs = [document.text(item, "a case's name") for item in document.items(fields["cases"])]
    if not globs:
        raise document.error(line_of(node), "This entry has no cases. Add one, or remove it.")
    cause = document.text(fields["cause"], "a cause").lower() if "cause" in fields else CAUSES[0]
    if cause not in CAUSES:
        raise document.error(line_of(fields["cause"]), f"Use one of: {', '.join(CAUSES)}.")
    if "torch" in fields and not document.holds_for(fields["torch"], torch_release):
        return None
    return Expectation(
        re.compile("|".join(fnmatch.translate(" ".join(glob.split())) for glob in globs)),
        document.text(fields["reason"], "a reason"),
        cause,
        document.flag(fields["run"]) if "run" in fields else True,
    )
