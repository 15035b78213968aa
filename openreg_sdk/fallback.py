"""The policy for ops that have no kernel and would run on the CPU, and their counts."""

import sys
import threading
from collections import Counter

import torch

from openreg_sdk import settings
from openreg_sdk.user_frames import warn_at_user_line


class FallbackWarning(UserWarning):
    """An op had no kernel for the device and ran on the CPU."""


class FallbackError(NotImplementedError):
    """An op has no kernel for the device, and the policy forbids running it on the CPU."""


_policy = settings.FALLBACK.default
_counts: Counter[str] = Counter()
_warned: set[str] = set()
_lock = threading.Lock()


def set_fallback_policy(policy: str) -> str:
    """Set the process's policy to "warn", "allow" or "error", and return the previous one."""
    global _policy
    previous, _policy = _policy, settings.FALLBACK.parse(policy)
    return previous


def fallback_counts() -> dict[str, int]:
    """Return how often each op has run through the fallback, most frequent first."""
    with _lock:
        return dict(_counts.most_common())


def reset_fallback_counts() -> None:
    """Forget the counts, and which ops have been warned about."""
    with _lock:
        _counts.clear()
        _warned.clear()


def print_summary() -> None:
    if counts := fallback_counts():
        print("Ops that fell back to the CPU:", *summary_lines(counts), sep="\n", file=sys.stderr)


def summary_lines(counts: dict[str, int]) -> list[str]:
    return [f"{calls:>8} {op}" for op, calls in Counter(counts).most_common()]


def report(op: str) -> None:
    """Called by the runtime before each fallback."""
    problem = f"{op} has no kernel for {torch._C._get_privateuse1_backend_name()}"
    if _policy == "error":
        raise FallbackError(
            f"{problem}, and the fallback policy is 'error'. Give it a kernel, or set "
            f"{settings.FALLBACK.name} to warn or allow to run it on the CPU."
        )
    if _policy == "warn" and op not in _warned:
        warn_at_user_line(
            f"{problem}, so it runs on the CPU with copies of its operands. Set "
            f"{settings.FALLBACK.name} to allow to silence this, or to error to forbid it.",
            FallbackWarning,
        )
        _warned.add(op)
    with _lock:
        _counts[op] += 1
