"""Full-size models from transformers, with random weights, and their peak memory."""

import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch

from benchmarks.timing import Work


def _gpt2(tokens: int) -> tuple[Any, torch.Tensor]:
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(GPT2Config(use_cache=False)), torch.randint(50257, (1, tokens))


def _resnet18(images: int) -> tuple[Any, torch.Tensor]:
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return ResNetModel(config), torch.randn(images, 3, 224, 224)


def _convolution(images: int) -> tuple[Any, torch.Tensor]:
    return torch.nn.Conv2d(32, 32, 7, padding=3), torch.randn(images, 32, 512, 512)


def _step(
    build: Callable[[int], tuple[Any, torch.Tensor]], size: int, train: bool, device: str
) -> Work:
    torch.manual_seed(0)
    model, batch = build(size)
    model, batch = model.to(device).train(train), batch.to(device)
    if train:
        return lambda: model(batch)[0].mean().backward()
    return torch.no_grad()(partial(model, batch))


#: Each takes a device and returns the step.
FORWARDS: dict[str, Callable[[str], Work]] = {
    "GPT-2, 16 tokens": partial(_step, _gpt2, 16, False),
    "GPT-2, 256 tokens": partial(_step, _gpt2, 256, False),
    "ResNet-18, 1 image": partial(_step, _resnet18, 1, False),
    "ResNet-18, 8 images": partial(_step, _resnet18, 8, False),
}
MEMORY_LOADS: dict[str, Callable[[str], Work]] = {
    "GPT-2, 512 tokens": partial(_step, _gpt2, 512, False),
    "ResNet-18, 32 images": partial(_step, _resnet18, 32, False),
    "ResNet-18, training": partial(_step, _resnet18, 16, True),
    "7x7 convolution, training": partial(_step, _convolution, 2, True),
}


def _growth_of_peak(name: str, device: str) -> int:
    import transformers.models.gpt2.modeling_gpt2
    import transformers.models.resnet.modeling_resnet  # noqa: F401

    import openreg  # noqa: F401

    torch.ones(2, device=device).sum()  # loads the kernels
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    MEMORY_LOADS[name](device)()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024


def peak_bytes(name: str, device: str) -> int:
    """Return what the model and one step add to a new process's peak resident memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_growth_of_peak, name, device).result()
