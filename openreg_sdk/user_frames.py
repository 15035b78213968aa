"""Finds the line of the user's program that caused the current op."""

import warnings
from types import FrameType

#: Activation adds the backend's own.
library_packages = {"torch", "openreg_sdk", "contextlib"}


def user_frame() -> FrameType | None:
    """Return the innermost frame outside torch, the SDK and the backend.

    An autograd thread has none of its own, so there it is the frame that called backward().
    """
    from openreg_sdk import _C

    return _C.user_frame()


def user_line() -> str:
    """As in "train.py:12"."""
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"


def warn_at_user_line(message: str, category: type[Warning]) -> None:
    frame = user_frame()
    warnings.warn_explicit(
        message,
        category,
        frame.f_code.co_filename if frame else "<unknown>",
        frame.f_lineno if frame else 0,
        frame.f_globals.get("__name__", "<unknown>") if frame else "<unknown>",
    )
