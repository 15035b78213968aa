"""Refuses to send device memory to another process, in a way that cannot hang."""

from collections.abc import Callable
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch
from torch.multiprocessing.reductions import reduce_storage, reduce_tensor


def _refuse(device: str) -> NoReturn:
    raise RuntimeError(
        f"A tensor on {device} cannot be sent to another process. Send its .cpu() copy, and start "
        "processes that use the device with the 'spawn' method."
    )


def _reduce(stock: Callable[[Any], Any], sent: torch.Tensor | torch.UntypedStorage) -> Any:
    if sent.device.type != torch._C._get_privateuse1_backend_name():
        return stock(sent)
    # The receiver raises. A queue drops what it fails to pickle, and its reader waits for ever.
    return _refuse, (str(sent.device),)


def install() -> None:
    ForkingPickler.register(torch.UntypedStorage, partial(_reduce, reduce_storage))
    for tensor_type in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(tensor_type, partial(_reduce, reduce_tensor))
