"""The CPU as the oracle: run one scenario on both sides, and compare what comes out."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from openreg_sdk.testing.trees import DOUBLE_CPU, in_double, is_dense, leaves, tensors

#: Builds its own inputs on the given device, and returns the results to compare.
Scenario = Callable[[str], Any]

# How many times the CPU's own rounding error another kernel may make.
_ROUNDING_FACTOR = 4
_REPEATS = 300
_FALSE_ALARM_RATE = 1e-7
# The Kolmogorov-Smirnov bound for two samples. It counts repeats and not elements, because the
# elements of one result may depend on each other.
_LARGEST_CDF_GAP = math.sqrt(math.log(2 / _FALSE_ALARM_RATE) / _REPEATS)


class CpuRefuses(Exception):
    """The scenario fails on the CPU, so there is nothing to compare with."""


class DiffersByRounding(UserWarning):
    """A result is outside the CPU's tolerance, but about as near the true value as the CPU's."""


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """Mark a block whose failure is the CPU's."""
    try:
        yield
    except Exception as error:
        raise CpuRefuses(str(error)) from error


def assert_matches_cpu(scenario: Scenario, device: str) -> None:
    """Compare values, or their distributions if the scenario draws random numbers."""
    rng_state = torch.get_rng_state()
    try:
        with on_cpu():
            expected = scenario("cpu")
    except CpuRefuses:
        # The device may refuse too, or do better. It may not crash.
        with contextlib.suppress(Exception):
            scenario(device)
        raise
    is_random = not torch.equal(rng_state, rng_state := torch.get_rng_state())

    actual = scenario(device)
    assert torch.equal(rng_state, torch.get_rng_state()), "It drew from the CPU's generator"
    assert len(leaves(actual)) == len(leaves(expected)), "The number of results differs"
    pairs = list(zip(leaves(actual), leaves(expected), strict=True))
    for position, (got, want) in enumerate(pairs):
        _assert_same_kind(position, got, want, device)
    try:
        for position, (got, want) in enumerate(pairs):
            _assert_close(position, got, want)
    except AssertionError as difference:
        if is_random:
            _assert_same_distributions(scenario, device)
        elif _only_rounding_differs(pairs, scenario):
            warnings.warn(str(difference), DiffersByRounding, stacklevel=2)
        else:
            raise


def _only_rounding_differs(pairs: list[tuple[Any, Any]], scenario: Scenario) -> bool:
    try:
        for (got, want), true in zip(pairs, leaves(scenario(DOUBLE_CPU)), strict=True):
            assert_as_accurate(got, want, true)
    except Exception:  # also from an op that the CPU cannot run in float64
        return False
    return True


def assert_as_accurate(got: Any, want: Any, true: Any) -> None:
    """Assert that `got` is close to the CPU's `want`, or about as near the float64 result."""
    with contextlib.suppress(AssertionError):
        return _assert_close(0, got, want)
    assert isinstance(want, Tensor) and (want.is_floating_point() or want.is_complex())
    error, true = in_double(got.detach()) - true.detach(), true.detach()
    cpu_error = (in_double(want.detach()) - true).abs().nan_to_num(0, 0).max()
    # Half of an element's digits must hold, however large the error of another one is.
    typical = true.abs().nan_to_num(0, 0).clamp_min(true.abs().nan_to_num(0, 0).median())
    slack = (_ROUNDING_FACTOR * cpu_error).minimum(typical * torch.finfo(want.dtype).eps ** 0.5)
    excess = error.sgn() * (error.abs() - slack).clamp_min(0)
    nearest = torch.where(error.isfinite(), true + excess, in_double(got.detach()))
    _assert_close(0, nearest.to(want.dtype), true.to(want.dtype))


def _assert_same_kind(position: int, got: Any, want: Any, device: str) -> None:
    if not isinstance(want, Tensor):
        return
    assert isinstance(got, Tensor), f"Result {position} is {got!r}, not a tensor"
    assert got.device == torch.device(device), f"Result {position} is on {got.device}"
    for field in ("dtype", "layout", "is_nested", *(() if want.is_nested else ("shape",))):
        ours, theirs = getattr(got, field), getattr(want, field)
        assert ours == theirs, f"Result {position} has {field} {ours}, and {theirs} on the CPU"


def _assert_close(position: int, got: Any, want: Any) -> None:
    def describe(message: str) -> str:
        return f"Result {position} differs from the CPU's. {message}"

    if isinstance(want, Tensor):
        got, want = got.detach().cpu(), want.detach()
        if want.is_nested:
            got, want = got.unbind(), want.unbind()
        elif is_dense(want) and want.dtype != torch.complex32 and torch.equal(got, want):
            return
    elif not isinstance(want, float | complex):
        assert got == want, describe(f"It is {got!r}, not {want!r}.")
        return
    torch.testing.assert_close(got, want, equal_nan=True, msg=describe)


def _assert_same_distributions(scenario: Scenario, device: str) -> None:
    for position, (got, want) in enumerate(
        zip(_draw(scenario, device), _draw(scenario, "cpu"), strict=True)
    ):
        if want.numel() == 0:
            continue
        # A result that hardly varies must not fail by its rounding.
        slack = 1e-4 * (1 + float(want.abs().median()))
        gap = max(_cdf_excess(got, want, slack), _cdf_excess(want, got, slack))
        assert gap <= _LARGEST_CDF_GAP, (
            f"Result {position} is not distributed as on the CPU: the distribution functions "
            f"differ by {gap:.2f}, and the means are {got.mean():.4g} and {want.mean():.4g}"
        )


def _draw(scenario: Scenario, device: str) -> list[Tensor]:
    """Return, for each tensor result, its sorted elements from many runs."""
    runs = [
        [t.detach().cpu().to_dense().flatten() for t in tensors(scenario(device))]
        for _ in range(_REPEATS)
    ]
    pooled = [torch.cat(result) for result in zip(*runs, strict=True)]
    real = [torch.view_as_real(t).flatten() if t.is_complex() else t for t in pooled]
    return [t.double().nan_to_num().sort().values for t in real]


def _cdf_excess(ahead: Tensor, behind: Tensor, slack: float) -> float:
    share_ahead = torch.searchsorted(ahead, ahead, right=True) / len(ahead)
    share_behind = torch.searchsorted(behind, ahead + slack, right=True) / len(behind)
    return float((share_ahead - share_behind).max())
