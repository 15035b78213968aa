"""What `pytest --openreg` does around each test."""

import contextlib
import gc
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import pytest
import torch

from openreg_sdk import _C, dtypes, fallback, sanitizer, settings
from openreg_sdk.errors import did_you_mean


@dataclass(frozen=True)
class Needs:
    """The arguments of the `openreg` marker."""

    devices: int = 1
    memory: int | str | None = None
    disable_dtypes: Iterable[torch.dtype | str] | torch.dtype | str = ()
    sanitize: bool | None = None
    leak_check: bool = True

    @classmethod
    def of(cls, item: pytest.Item) -> "Needs":
        given: dict[str, Any] = {}
        names = [field.name for field in fields(cls)]
        for marker in reversed(list(item.iter_markers("openreg"))):
            for wrong in (*marker.args, *(marker.kwargs.keys() - names)):
                pytest.fail(
                    f"The openreg marker cannot take {wrong!r}. Its keywords are "
                    f"{', '.join(names)}.{did_you_mean(str(wrong), names)}",
                    pytrace=False,
                )
            given.update(marker.kwargs)
        return cls(**given)


_BASELINE = pytest.StashKey[list[int]]()
_HAS_PASSED = pytest.StashKey[bool]()


class DeviceChecks:
    def __init__(self, device: str) -> None:
        self._device = device
        self._module = torch.get_device_module(device)
        self._indices = range(self._module.device_count())
        self._reported: Counter[str] = Counter()
        self._fallbacks: Counter[str] = Counter()

    def pytest_report_header(self) -> str:
        state = "on" if _C.is_sanitizing() else "off"
        return f"openreg: {len(self._indices)} {self._device} devices, sanitizer {state}"

    @pytest.fixture(autouse=True)
    def _openreg_needs(self, request: pytest.FixtureRequest) -> Iterator[None]:
        needs = Needs.of(request.node)
        # PyTorch fixes the count at the first backward pass, so it cannot change for one test.
        if needs.devices > len(self._indices):
            pytest.skip(f"needs {needs.devices} devices, and there are {len(self._indices)}")
        self._synchronize()
        with contextlib.ExitStack() as stack:
            if needs.sanitize is not None:
                stack.enter_context(sanitizer.sanitize(needs.sanitize))
            disabled = needs.disable_dtypes
            disabled = [disabled] if isinstance(disabled, str | torch.dtype) else disabled
            stack.enter_context(dtypes.disable_dtypes(*disabled))
            if needs.memory is not None:
                self._limit_memory(settings.parse_size(str(needs.memory)), stack)
            if needs.leak_check:
                request.node.stash[_BASELINE] = self._allocated()
            yield

    def _limit_memory(self, size: int, stack: contextlib.ExitStack) -> None:
        gc.collect()
        self._module.empty_cache()
        for index in self._indices:
            stack.callback(_C.set_memory_limit, index, _C.memory_limit(index))
            _C.set_memory_limit(index, size)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        # So that a late finding fails the test that caused it.
        self._synchronize()
        item.stash[_HAS_PASSED] = True
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        # A failed test's traceback keeps its tensors.
        if _BASELINE in item.stash and _HAS_PASSED in item.stash:
            self._check_for_leaks(item)
        return result

    def _check_for_leaks(self, item: pytest.Item) -> None:
        if not self._leaks(item):
            return
        # pytest itself would keep the fixtures' values a little longer, and the instance for good.
        getattr(item, "funcargs", {}).clear()
        getattr(getattr(item, "_instance", None), "__dict__", {}).clear()
        gc.collect()
        if self._leaks(item):
            # Autograd's device threads drop a backward pass only after its caller has gone on.
            time.sleep(0.2)
            gc.collect()
        if leaks := self._leaks(item):
            pytest.fail(
                f"The test leaked device memory: {', '.join(leaks)}. Drop what keeps its tensors, "
                "or mark it with @pytest.mark.openreg(leak_check=False).",
                pytrace=False,
            )

    def _leaks(self, item: pytest.Item) -> list[str]:
        pairs = zip(item.stash[_BASELINE], self._allocated(), strict=True)
        return [
            f"{after - before} bytes on {self._device}:{index}"
            for index, (before, after) in enumerate(pairs)
            if after > before
        ]

    def _allocated(self) -> list[int]:
        return [self._module.memory_allocated(index) for index in self._indices]

    def _synchronize(self) -> None:
        # An unused device stays so, for tests that fork.
        for index in self._indices if self._module.is_initialized() else ():
            self._module.synchronize(index)

    # The counts travel on reports, which xdist's workers send to the process that prints.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        counts = Counter(fallback.fallback_counts())
        was_reset = not counts >= self._reported
        vars(report)["openreg_fallbacks"] = dict(counts if was_reset else counts - self._reported)
        self._reported = counts
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._fallbacks.update(getattr(report, "openreg_fallbacks", {}))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._fallbacks:
            terminalreporter.section("ops that fell back to the CPU")
            for line in fallback.summary_lines(self._fallbacks):
                terminalreporter.line(line)
