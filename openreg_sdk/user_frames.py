"""Finds the line of the user's program that caused the current op."""

import sys
import traceback
from types import FrameType

_LIBRARY_PACKAGES = {"torch", "openreg_sdk", "contextlib"}


def user_frame() -> FrameType | None:
    """Return the innermost frame outside torch and the SDK.

    An autograd thread has none of its own, so there it is the frame that called backward().
    """
    in_backward = [
        frame
        for frame in sys._current_frames().values()
        if frame.f_code.co_name == "_engine_run_backward"
    ]
    for innermost in (sys._getframe(), *in_backward):
        for frame, _ in traceback.walk_stack(innermost):
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARY_PACKAGES:
                return frame
    return None
