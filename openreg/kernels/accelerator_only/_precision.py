"""As on CUDA, kernels compute in float32 for the 16-bit floating types."""

import torch
from torch import Tensor


def compute_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.dtype in (torch.float16, torch.bfloat16) else tensor.dtype


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(compute_dtype(tensor))
