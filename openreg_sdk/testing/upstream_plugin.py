"""The pytest plugin behind `openreg upstream`, which runs PyTorch's test files on a device."""

import importlib
import os
import re
import zlib
from pathlib import Path
from typing import Any

import pytest

from openreg_sdk.manifest import release_of
from openreg_sdk.testing.expectations import CAUSES, Expectations, read_expectations
from openreg_sdk.testing.results import Case, Result, Run, Status


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("openreg upstream")
    group.addoption("--backend", required=True)
    group.addoption("--expectations", type=Path)
    group.addoption("--on-cpu", action="store_true")
    group.addoption("--sample", type=float, default=1.0)
    group.addoption("--seed", type=int, default=0)
    group.addoption("--not-passed-in", type=Path)
    group.addoption("--json", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Upstream(config))


class _Upstream:
    def __init__(self, config: pytest.Config) -> None:
        import torch

        self.config, self.options = config, config.option
        self.torch_version = str(torch.__version__)
        self.results: dict[str, Result] = {}
        self.expectations = Expectations()
        self.device_type = "cpu"
        if not self.options.on_cpu:
            importlib.import_module(self.options.backend)
            self.device_type = torch._C._get_privateuse1_backend_name()
            if self.options.expectations:
                release = release_of(self.torch_version)
                self.expectations = read_expectations(self.options.expectations, release)
            # Adds the device to test classes that name the devices that they run on.
            os.environ["PYTORCH_TESTING_DEVICE_FOR_CUSTOM"] = "privateuse1"
        os.environ["PYTORCH_TESTING_DEVICE_ONLY_FOR"] = self.device_type

        from torch.testing._internal import common_device_type, common_utils

        self.device_test_base = common_device_type.DeviceTypeTestBase
        if not self.options.on_cpu:
            from openreg_sdk.testing.upstream_setup import admit_device

            admit_device(self.device_type)
        # PyTorch's own runner does this before it starts pytest.
        common_utils.SEED = common_utils.SEED or 1234
        if hasattr(config, "workerinput"):
            torch.set_num_threads(1)

    def _name(self, node_id: str) -> str:
        """Return a test's name without its device, as in "test_nn.py::TestNN::test_add_float32"."""
        file, *middle, test = node_id.split("::")
        classes = [re.sub(f"(PRIVATEUSE1|{self.device_type.upper()})$", "", c) for c in middle]
        before, _, after = test.rpartition(f"_{self.device_type}")
        return "::".join([Path(file).name, *classes, before + after if classes != middle else test])

    def _is_selected(self, name: str, only: set[str] | None) -> bool:
        draw = zlib.crc32(f"{self.options.seed} {name}".encode()) / 2**32
        return draw < self.options.sample and (only is None or name in only)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        on_device = [
            item for item in items if issubclass(item.cls or object, self.device_test_base)
        ]
        wanted = None
        if self.options.not_passed_in:
            earlier = Run.load(self.options.not_passed_in).results
            wanted = {str(result.case) for result in earlier if result.status != Status.PASSED}
        # A file with no device tests, such as test_accelerator.py, uses the device by itself.
        chosen = [i for i in on_device or items if self._is_selected(self._name(i.nodeid), wanted)]
        self.config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
        items[:] = sorted(chosen, key=lambda item: item.nodeid)
        for item in items:
            if expected := self.expectations.find(self._name(item.nodeid)):
                reason = f"{expected.cause}: {expected.reason}"
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True, run=expected.run))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call" and report.passed:
            return
        name = self._name(report.nodeid)
        result = Result(Case(name), *_outcome(report), round(report.duration, 4))
        self.results[name] = max(result, self.results.get(name, result), key=_severity)

    def pytest_sessionfinish(self) -> None:
        if self.options.json and not hasattr(self.config, "workerinput"):
            run = Run(self.device_type, self.torch_version, list(self.results.values()))
            run.save(self.options.json)


def _severity(result: Result) -> int:
    return result.status.rank


def _outcome(report: pytest.TestReport) -> tuple[Status, str]:
    if report.passed:
        return Status.PASSED, ""
    if hasattr(report, "wasxfail"):
        if report.wasxfail.removeprefix("[NOTRUN] ").partition(":")[0] in CAUSES:
            return Status.EXPECTED_FAILURE, report.wasxfail
        return Status.NOT_COMPARED, "PyTorch expects it to fail."
    if isinstance(report.longrepr, tuple):
        return Status.NOT_COMPARED, report.longrepr[2]
    text = report.longreprtext
    if "[XPASS(strict)]" in text:
        return Status.UNEXPECTED_PASS, text
    if "crashed while running" in text:
        return Status.CRASHED, text
    summary = getattr(report.longrepr, "reprcrash", None)
    return Status.FAILED, (summary.message if summary else text)[:2000]
