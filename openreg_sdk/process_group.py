"""Makes the device's collectives a backend of torch.distributed, under the device's name."""

import atexit
import functools
import os
from datetime import timedelta
from typing import NoReturn

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store

from openreg_sdk import _C


def register(device_name: str) -> None:
    dist.Backend.register_backend(device_name, _new_group, devices=[device_name, "cpu"])


def _new_group(store: Store, rank: int, size: int, timeout: timedelta) -> dist.ProcessGroup:
    """Return a whole group. With no backend named, torch would leave CPU tensors out of its own."""
    # Handlers run last first, so this one ends all work before anything else waits for the device.
    atexit.register(_abort_communication, os.getpid())
    _refuse_sparse_tensors()
    return _C.new_process_group(store, rank, size, timeout)


@functools.cache
def _refuse_sparse_tensors() -> torch.library.Library:
    """The fallback would copy their results back before they had arrived."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise ValueError("As with NCCL, collectives take only dense tensors. Call .to_dense().")

    library = torch.library.Library("c10d", "IMPL")
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("c10d::"):
            for layout in ("Sparse", "SparseCsr", "NestedTensor"):
                library.impl(name, refuse, f"{layout}PrivateUse1")
    return library


def _abort_communication(owner: int) -> None:
    # A forked child has none of the threads that this waits for.
    if os.getpid() == owner:
        _C.abort_communication()
