"""The steps of nn.SyncBatchNorm, between which it exchanges statistics with other ranks."""

import torch
from torch import Tensor

from openreg.kernels.accelerator_only._precision import widened
from openreg_sdk.kernels import kernel


def _all_but_channels(input: Tensor) -> list[int]:
    return [0, *range(2, input.dim())]


def _per_channel(values: Tensor, input: Tensor) -> Tensor:
    return values.reshape(input.shape[1], *[1] * (input.dim() - 2))


def _inverse_std(variance: Tensor, eps: float) -> Tensor:
    # CUDA gives 0 instead of infinity for a constant channel with eps = 0.
    shifted = variance + eps
    return shifted.rsqrt().masked_fill_(shifted == 0, 0)


@kernel("batch_norm_stats", tensors=True, check=False)
def stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(input), _all_but_channels(input), correction=0)
    return mean, _inverse_std(variance, eps)


@kernel("batch_norm_gather_stats_with_counts", tensors=True, check=False)
def gather_stats_with_counts(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Merge one row of statistics per rank."""
    counts = counts.to(mean.dtype).reshape(-1, 1)
    total = counts.sum()
    merged_mean = (mean * counts).sum(0) / total
    variances = torch.where(invstd == 0, 0, invstd.pow(-2) - eps)
    squared_error = ((variances + (mean - merged_mean).square()) * counts).sum(0)
    for running, latest in (
        (running_mean, merged_mean),
        (running_var, squared_error / (total - 1)),
    ):
        if running is not None:
            running.copy_(running.to(latest.dtype).lerp(latest, momentum))
    return merged_mean, _inverse_std(squared_error / total, eps)


@kernel("batch_norm_gather_stats", tensors=True, check=False)
def gather_stats(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    count: int,
) -> tuple[Tensor, Tensor]:
    counts = mean.new_full(mean.shape[:1], count)
    return gather_stats_with_counts(
        input, mean, invstd, running_mean, running_var, momentum, eps, counts
    )


@kernel("batch_norm_elemt", tensors=True, check=False)
def normalize(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    scale = invstd if weight is None else invstd * weight
    result = (widened(input) - _per_channel(mean, input)).mul_(_per_channel(scale, input))
    if bias is not None:
        result += _per_channel(bias, input)
    return result.to(input.dtype)


@kernel("batch_norm_backward_reduce", tensors=True, check=False)
def backward_reduce(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    input_g: bool,
    weight_g: bool,
    bias_g: bool,
) -> tuple[Tensor | None, ...]:
    dims = _all_but_channels(input)
    sum_dy = widened(grad_out).sum(dims)
    sum_dy_xmu = (widened(input) - _per_channel(mean, input)).mul_(grad_out).sum(dims)
    parameter_dtype = (mean if weight is None else weight).dtype
    return (
        sum_dy if input_g else None,
        sum_dy_xmu if input_g else None,
        (sum_dy_xmu * invstd).to(parameter_dtype) if weight_g else None,
        sum_dy.to(parameter_dtype, copy=True) if bias_g else None,
    )


@kernel("batch_norm_backward_elemt", tensors=True, check=False)
def backward_input(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    total = count.sum()
    slope = _per_channel(invstd.square() * sum_dy_xmu / total, input)
    along_input = (widened(input) - _per_channel(mean, input)).mul_(slope)
    grad = along_input.neg_().add_(grad_out).sub_(_per_channel(sum_dy / total, input))
    scale = invstd if weight is None else invstd * weight
    return grad.mul_(_per_channel(scale, input)).to(input.dtype)
