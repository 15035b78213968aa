"""Refuses to send device memory to another process, in a way that cannot hang."""

from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch
from torch.multiprocessing.reductions import reduce_storage


def _refuse(device: str) -> NoReturn:
    raise RuntimeError(
        f"A tensor on {device} cannot be sent to another process. Send its .cpu() copy, and start "
        "processes that use the device with the 'spawn' method."
    )


def _reduce(storage: torch.UntypedStorage) -> Any:
    if storage.device.type != torch._C._get_privateuse1_backend_name():
        return reduce_storage(storage)
    # The receiver raises. A queue drops what it fails to pickle, and its reader waits for ever.
    return _refuse, (str(storage.device),)


def install() -> None:
    ForkingPickler.register(torch.UntypedStorage, _reduce)
