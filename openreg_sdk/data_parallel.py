"""Gives nn.DataParallel the three copies that it needs.

torch has them only for CUDA, as functions of torch._C with no hook, so they are patched in there.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _device(index: int) -> torch.device:
    if index == -1:
        return torch.device("cpu")
    return torch.device(torch._C._get_privateuse1_backend_name(), index)


def _scatter(
    tensor: Tensor, indices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: object
) -> list[Tensor]:
    # The copies block, so they need none of the side streams on offer.
    chunks = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(indices), dim)
    return [chunk.to(_device(index)) for chunk, index in zip(chunks, indices, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, index: int) -> Tensor:
    return torch.cat([tensor.to(_device(index)) for tensor in tensors], dim)


def _broadcast_coalesced(
    tensors: Sequence[Tensor], indices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(_device(index)) for tensor in tensors] for index in indices]


def _unless_on_cuda(ours: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
    """DataParallel prefers a GPU to any other device."""
    return lambda *args: (stock if torch.cuda.is_available() else ours)(*args)


def install() -> None:
    copies: list[Callable[..., Any]] = [_scatter, _gather, _broadcast_coalesced]
    for ours in copies:
        stock = getattr(torch._C, ours.__name__, ours)
        setattr(torch._C, ours.__name__, _unless_on_cuda(ours, stock))
