"""A run as JSON, as JUnit XML, and as one self-contained HTML page."""

import json
import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from xml.etree import ElementTree

from openreg_sdk.testing.results import Run, Status

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_JUNIT_TAGS = {
    Status.NOT_COMPARED: "skipped",
    Status.EXPECTED_FAILURE: "skipped",
    Status.ROUNDING: "system-out",
    Status.FALLBACK: "system-out",
    Status.UNEXPECTED_PASS: "failure",
    Status.FAILED: "failure",
    Status.TIMED_OUT: "error",
    Status.CRASHED: "error",
}


def write_junit(run: Run, path: Path) -> None:
    suite = ElementTree.Element("testsuite", name=run.backend, tests=str(len(run.results)))
    for result in run.results:
        case = result.case
        element = ElementTree.SubElement(
            suite, "testcase", classname=case.op, name=f"{case.dtype} {case.check}"
        )
        element.set("time", str(result.seconds))
        if tag := _JUNIT_TAGS.get(result.status):
            detail = ElementTree.SubElement(element, tag)
            detail.text = _NOT_IN_XML.sub("\ufffd", result.message)
            if tag != "system-out":
                detail.set("message", result.status)
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.ElementTree(suite).write(path, encoding="utf-8", xml_declaration=True)


def write_html(run: Run, path: Path) -> None:
    data = {
        "title": f"{run.backend} on torch {run.torch_version}",
        "summary": run.summary(),
        "statuses": list(Status),
        "rows": [
            (r.case.op, r.case.dtype, r.case.check, r.status.rank, r.message) for r in run.results
        ],
    }
    # With no "<" in it, nothing in a message can end the script element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    path.write_text(page.replace("RUN_DATA", embedded), encoding="utf-8")


WRITERS: dict[str, Callable[[Run, Path], None]] = {
    "json": Run.save,
    "junit": write_junit,
    "html": write_html,
}
