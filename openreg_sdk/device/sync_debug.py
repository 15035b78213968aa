"""Reports ops that make the host wait for the device."""

from openreg_sdk import _C
from openreg_sdk.device._utils import device_type
from openreg_sdk.kernels.binding import hide_from_dynamo
from openreg_sdk.user_frames import warn_at_user_line

_MODES = ("default", "warn", "error")
_mode = 0


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Take "default" or 0 to say nothing, "warn" or 1 to warn, and "error" or 2 to raise."""
    global _mode
    if debug_mode not in (*_MODES, 0, 1, 2):
        raise RuntimeError(
            f"invalid value of debug_mode, {debug_mode!r}: use one of {_MODES}, or 0, 1 or 2."
        )
    _mode = _MODES.index(debug_mode) if isinstance(debug_mode, str) else int(debug_mode)
    _C.set_reporting_syncs(_mode > 0)


def get_sync_debug_mode() -> int:
    return _mode


@hide_from_dynamo
def report(op: str) -> None:
    message = f"called a synchronizing {device_type()} operation: {op} makes the host wait."
    if _MODES[_mode] == "error":
        raise RuntimeError(message)
    warn_at_user_line(message, UserWarning)
