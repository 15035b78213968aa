"""Products with 4-bit weights. Each device packs those in its own way: this one leaves them be."""

import torch
from torch import Tensor

from openreg.kernels.accelerator_only._precision import widened
from openreg_sdk.kernels import kernel


@kernel("_convert_weight_to_int4pack", tensors=True)
def pack(pairs: Tensor, inner_tiles: int) -> Tensor:
    rows, columns = pairs.size(0), 2 * pairs.size(1)
    if inner_tiles not in (2, 4, 8) or rows % 8 or columns % (16 * inner_tiles):
        raise RuntimeError(
            "innerKTiles must be 2, 4 or 8, the weight's rows a multiple of 8, and its columns one "
            f"of 16 * innerKTiles, but got {inner_tiles}, {rows} and {columns}."
        )
    words = pairs.clone(memory_format=torch.contiguous_format).view(torch.int32)
    return words.view(rows // 8, columns // (16 * inner_tiles), 32, inner_tiles // 2)


@kernel("_weight_int4pack_mm", tensors=True, check=False)
def product(x: Tensor, packed: Tensor, group_size: int, scales_and_zeros: Tensor) -> Tensor:
    if packed.dtype != torch.int32 or packed.dim() != 4:
        raise RuntimeError("The weight must come from torch._convert_weight_to_int4pack.")
    pairs = packed.contiguous().view(torch.uint8).view(8 * packed.size(0), -1)
    levels = torch.stack((pairs >> 4, pairs & 15), -1).view(len(pairs), -1, group_size)
    scales, zeros = widened(scales_and_zeros).permute(2, 1, 0)[..., None]
    weight = (levels.to(scales.dtype) - 8) * scales + zeros
    return torch.mm(widened(x), weight.flatten(1).T).to(x.dtype)
