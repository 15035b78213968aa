"""Finds the line of the user's program that caused the current op."""

import sys
import traceback
from types import FrameType

#: Activation adds the backend's own.
library_packages = {"torch", "openreg_sdk", "contextlib"}


def user_frame() -> FrameType | None:
    """Return the innermost frame outside torch, the SDK and the backend.

    An autograd thread has none of its own, so there it is the frame that called backward().
    """
    in_backward = [
        frame
        for frame in sys._current_frames().values()
        if frame.f_code.co_name == "_engine_run_backward"
    ]
    for innermost in (sys._getframe(), *in_backward):
        for frame, _ in traceback.walk_stack(innermost):
            if frame.f_globals.get("__name__", "").partition(".")[0] not in library_packages:
                return frame
    return None


def user_line() -> str:
    """As in "train.py:12"."""
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"
