"""Makes the device refuse dtypes, as hardware without them does."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator

import torch

from openreg_sdk import settings

_disabled: frozenset[torch.dtype] = frozenset()


def set_disabled(dtypes: Iterable[torch.dtype]) -> None:
    from openreg_sdk import _C

    global _disabled
    _disabled = frozenset(dtypes)
    _C.set_disabled_dtypes(list(_disabled))
    if torch.float64 in _disabled:
        _patch_torchs_own_float64()
    if torch.float16 in _disabled and _C.has_host_mapping():
        # Its patch for this case is needed before Inductor first asks for the module.
        importlib.import_module("openreg_sdk.device.inductor")


def disabled() -> frozenset[torch.dtype]:
    return _disabled


def other_than(names: list[str] | None) -> set[torch.dtype]:
    """Return the dtypes that a device lacks, given the YAML's `dtypes`."""
    if names is None:
        return set()
    known = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    return known - {getattr(torch, name) for name in names}


@contextlib.contextmanager
def disable_dtypes(*dtypes: torch.dtype | str) -> Iterator[None]:
    """Add to OPENREG_DISABLE_DTYPES for a block, on all threads."""
    previous = _disabled
    set_disabled(previous | settings.DISABLE_DTYPES.parse(",".join(map(str, dtypes))))
    try:
        yield
    finally:
        set_disabled(previous)


def _lacks_float64(tensor: torch.Tensor) -> bool:
    is_ours = tensor.device.type == torch._C._get_privateuse1_backend_name()
    return is_ours and torch.float64 in _disabled


@functools.cache
def _patch_torchs_own_float64() -> None:
    """Printing and GradScaler use float64 on all but a fixed list of devices, and have no hook."""
    widen: Callable[[torch.Tensor], torch.Tensor] = torch._tensor_str.tensor_totype
    unscale = torch.GradScaler.unscale_

    def widen_for_printing(t: torch.Tensor) -> torch.Tensor:
        return widen(t.cpu() if _lacks_float64(t) else t)

    @functools.wraps(unscale)
    def unscale_in_float32(self: torch.GradScaler, optimizer: torch.optim.Optimizer) -> None:
        scale = self._scale if self.is_enabled() else None
        if scale is None or not _lacks_float64(scale):
            return unscale(self, optimizer)
        vars(scale)["double"] = scale.float
        try:
            unscale(self, optimizer)
        finally:
            del vars(scale)["double"]

    torch._tensor_str.tensor_totype = widen_for_printing
    torch.GradScaler.unscale_ = unscale_in_float32  # type: ignore[method-assign]
