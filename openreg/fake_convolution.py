"""Makes FakeTensor predict the memory format of the device's convolutions.

Like CUDA's, they keep channels-last. FakeTensor assumes that an out-of-tree device never does, and
has no hook for saying otherwise, so its rules are patched.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._subclasses import fake_impls
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.utils._pytree import tree_map_only


def _relabel(mode: FakeTensorMode, device: torch.device, tree: Any) -> Any:
    def on_device(fake: FakeTensor) -> FakeTensor:
        with in_kernel_invocation_manager(mode):
            meta = torch.empty_strided(fake.shape, fake.stride(), dtype=fake.dtype, device="meta")
        return FakeTensor(mode, meta, device)

    return tree_map_only(FakeTensor, on_device, tree)


def _predict(stock: Callable[..., Any], mode: FakeTensorMode, op: Any, *args: Any) -> Any:
    device = args[0].fake_device
    if device.type != "openreg":
        return stock(mode, op, *args)
    # The kernel is the CPU's, so the CPU's prediction holds.
    return _relabel(mode, device, stock(mode, op, *_relabel(mode, torch.device("cpu"), args)))


def install() -> None:
    aten, rules = torch.ops.aten, fake_impls.op_implementations_dict
    for op in (
        aten.convolution.default,
        aten.convolution_backward.default,
        aten._convolution.default,
        aten._convolution.deprecated,
    ):
        rules[op] = partial(_predict, rules[op])
