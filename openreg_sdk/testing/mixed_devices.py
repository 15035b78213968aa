"""No kernel may accept operands from two devices, except where CUDA does."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from openreg_sdk.testing.calls import Call
from openreg_sdk.testing.trees import tensors

# These copy between devices, read only a tensor's shape, or take CPU indices or probabilities.
_MAY_MIX = {
    "_foreach_copy",
    "_index_put_impl",
    "_unsafe_index",
    "_unsafe_index_put",
    "_unsafe_masked_index",
    "_unsafe_masked_index_put_accumulate",
    "as_strided_scatter",
    "bernoulli",
    "copy",
    "diagonal_scatter",
    "index",
    "index_put",
    "is_same_size",
    "resize_as",
    "select_scatter",
    "slice_scatter",
}


class _RecordMixing(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.accepted: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        # A foreach op pairs its tensors up, and each pair may have a device of its own.
        if name not in _MAY_MIX and not name.startswith("_foreach"):
            devices = {str(t.device) for t in tensors((args, kwargs)) if _counts(t)}
            if len(devices) > 1:
                self.accepted.append(f"{func} accepted operands on {' and '.join(sorted(devices))}")
        return results


def _counts(tensor: Tensor) -> bool:
    return tensor.dim() > 0 and tensor.numel() > 0


def assert_refuses_mixed_devices(call: Call, device: str) -> None:
    """Move each argument in turn to the CPU, and to a second device if there is one."""
    device_type = torch.device(device).type
    second = [f"{device_type}:1"] if torch.get_device_module(device_type).device_count() > 1 else []
    for position in range(min(len(call.tensors()), 6)):
        for elsewhere in ("cpu", *second):
            local = call.on(device)
            stray = local.tensors()[position]
            local = local.map(lambda t, s=stray, to=elsewhere: t.to(to) if t is s else t)  # type: ignore[misc]
            with _RecordMixing() as mode, contextlib.suppress(Exception):
                local.run()
            assert not mode.accepted, mode.accepted[0]
