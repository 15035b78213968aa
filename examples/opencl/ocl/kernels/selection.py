"""Ops that move elements. With a mask, the host has to wait to learn how many."""

import torch
from torch import Tensor

from ocl.launch import launch
from openreg_sdk.kernels import kernel


@kernel("cat.out", tensors=True)
def cat(tensors: list[Tensor], dim: int, *, out: Tensor) -> None:
    start = 0
    for part in filter(Tensor.numel, tensors):
        out.narrow(dim, start, part.size(dim)).copy_(part)
        start += part.size(dim)


def _count(mask: Tensor) -> tuple[Tensor, int]:
    """Return how many elements are set up to each one, and in all."""
    if mask.dtype != torch.bool:
        raise RuntimeError(f"Expected a mask of bool, but got {mask.dtype}.")
    totals, distance = mask.flatten().long(), 1
    while distance < len(totals):
        totals[distance:] = totals[distance:] + totals[:-distance]
        distance *= 2
    return totals.view(mask.shape), int(totals[-1]) if len(totals) else 0


@kernel("masked_select", tensors=True)
def masked_select(self: Tensor, mask: Tensor) -> Tensor:
    self, mask = torch.broadcast_tensors(self, mask)
    totals, count = _count(mask)
    out = self.new_empty(count)
    launch(
        "masked",
        "STORE(packed, LOAD(3, OFFSET(3, i)))",
        self.dtype,
        self.shape,
        [out, mask, totals, self],
    )
    return out


@kernel("masked_select.out", tensors=True)
def masked_select_into(self: Tensor, mask: Tensor, *, out: Tensor) -> None:
    if out.dtype != self.dtype or any(torch._C._overlaps(out, x) for x in (self, mask)):
        raise RuntimeError("out= must have the input's dtype, and memory of its own.")
    selected = masked_select(self, mask)
    out.resize_(selected.shape).copy_(selected)


@kernel("masked_scatter_", tensors=True)
def masked_scatter(self: Tensor, mask: Tensor, source: Tensor) -> None:
    totals, count = _count(mask.expand(self.shape))
    if source.numel() < count:
        raise RuntimeError(
            f"The mask selects {count} elements, but the source has {source.numel()}."
        )
    launch(
        "masked",
        "STORE(OFFSET(0, i), LOAD(3, packed))",
        self.dtype,
        self.shape,
        [self, mask, totals, source.contiguous()],
    )
