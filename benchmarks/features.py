"""What the device has besides dense ops, beside the nearest thing on the CPU."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from benchmarks import models
from benchmarks.timing import Work

#: Each takes a device and a number of rows and columns, and returns the work to time.
FEATURES: dict[str, Callable[[str, int], Work]] = {}
SIDES = {"small": 8, "large": 1024}


def _feature(make: Callable[[str, int], Work]) -> None:
    FEATURES[make.__name__.replace("_", " ")] = make


def _matrix(device: str, side: int) -> torch.Tensor:
    return torch.rand(side, side, generator=torch.Generator().manual_seed(0)).to(device)


@_feature
def upload(device: str, side: int) -> Work:
    return partial(_matrix("cpu", side).to, torch.device(device), copy=True)


@_feature
def download(device: str, side: int) -> Work:
    return partial(_matrix(device, side).to, torch.device("cpu"), copy=True)


@_feature
def copy_between_devices(device: str, side: int) -> Work:
    other = torch.device(device if device == "cpu" else f"{device}:1")
    return partial(_matrix(device, side).to, other, copy=True)


@_feature
def pinned_upload_and_wait(device: str, side: int) -> Work:
    source, target = _matrix("cpu", side).pin_memory(), _matrix(device, side)
    stream = torch.Stream(device)

    def work() -> None:
        with torch.get_device_module(device).stream(stream):
            target.copy_(source, non_blocking=True)[0, 0].item()

    return work


@_feature
def op_on_a_side_stream(device: str, side: int) -> Work:
    module, x = torch.get_device_module(device), _matrix(device, side)
    main, other = module.current_stream(), module.Stream()

    def work() -> None:
        other.wait_stream(main)
        with module.stream(other):
            x.add_(1)
        main.wait_stream(other)

    return work


@_feature
def sparse_matmul(device: str, side: int) -> Work:
    x = _matrix(device, side)
    return partial(torch.mm, x.where(x < 0.05, 0).to_sparse_csr(), x)


@_feature
def sparse_add(device: str, side: int) -> Work:
    x = _matrix(device, side)
    sparse = x.where(x < 0.05, 0).to_sparse()
    return partial(torch.add, sparse, sparse)


@_feature
def nested_linear(device: str, side: int) -> Work:
    x = _matrix(device, side)
    return partial(nn.functional.linear, torch.nested.nested_tensor([x[:3], x[3:]]), x)


@_feature
def random_normal(device: str, side: int) -> Work:
    return _matrix(device, side).normal_


@_feature
def dropout(device: str, side: int) -> Work:
    return partial(nn.functional.dropout, _matrix(device, side), 0.1)


def _adam(device: str, side: int, **options: Any) -> Work:
    weights = [_matrix(device, side // 2).requires_grad_() for _ in range(16)]
    for weight in weights:
        weight.grad = weight.detach() + 1
    return torch.optim.Adam(weights, **options).step


FEATURES["Adam"] = _adam
FEATURES["Adam, foreach"] = partial(_adam, foreach=True)
FEATURES["Adam, fused"] = partial(_adam, fused=True)


@_feature
def autocast(device: str, side: int) -> Work:
    model, batch = models.mlp(side, side // 4)
    return partial(torch.autocast(device, torch.bfloat16)(model.to(device)), batch.to(device))


@_feature
def save_and_load(device: str, side: int) -> Work:
    x = _matrix(device, side)

    def work() -> None:
        file = io.BytesIO()
        torch.save(x, file)
        torch.load(io.BytesIO(file.getbuffer()))

    return work
