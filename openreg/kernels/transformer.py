"""The fused layers that nn.MultiheadAttention and nn.TransformerEncoderLayer call for inference.

They have no decomposition, so these are theirs, on tensors.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from openreg_sdk.kernels import kernel

_PADDING_MASK = 1


@kernel("_native_multi_head_attention", tensors=True, check=False)
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    need_weights: bool,
    average_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    parts = map(F.linear, (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3))
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    scores = query @ key.mT * query.shape[-1] ** -0.5
    if mask is not None:
        by_key = mask_type == _PADDING_MASK and mask.dim() == 2
        scores.masked_fill_((mask[:, None, None] if by_key else mask).bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = F.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_weights else weights


@kernel("_transformer_encoder_layer_fwd", tensors=True, check=False)
def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    *rest: Any,
) -> Tensor:
    *parameters, mask, mask_type = rest
    first_norm, second_norm, expand, contract = zip(parameters[::2], parameters[1::2], strict=True)

    def attend(x: Tensor) -> Tensor:
        projections = (qkv_weight, qkv_bias, out_weight, out_bias)
        return multi_head_attention(
            x, x, x, width, heads, *projections, mask, False, False, mask_type
        )[0]

    def feed_forward(x: Tensor) -> Tensor:
        return F.linear((F.gelu if use_gelu else F.relu)(F.linear(x, *expand)), *contract)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, eps))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, eps)
    return x
