"""Whole training and inference steps."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from benchmarks.timing import Work


def _conv_net() -> nn.Module:
    blocks = [
        layer
        for before, after in ((3, 32), (32, 64), (64, 128))
        for layer in (
            nn.Conv2d(before, after, 3, padding=1),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
    ]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))


def _mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def _encoder() -> nn.Module:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True), 2)


def _step(build: Callable[[], nn.Module], shape: tuple[int, ...], train: bool, device: str) -> Work:
    torch.manual_seed(0)
    model, batch = build().to(device).train(train), torch.randn(shape).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def loss() -> torch.Tensor:
        output = model(batch)
        first: torch.Tensor = output[0] if isinstance(output, tuple) else output
        return first.square().mean()

    def training_step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return training_step if train else torch.no_grad()(loss)


_MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "MLP": (_mlp, (64, 784)),
    "conv net": (_conv_net, (64, 3, 32, 32)),
    "transformer": (_encoder, (16, 64, 256)),
    "LSTM": (partial(nn.LSTM, 128, 256, 2), (32, 32, 128)),
    "GRU": (partial(nn.GRU, 128, 256, 2), (32, 32, 128)),
}

#: Each takes a device and returns the step to time.
STEPS: dict[str, Callable[[str], Work]] = {
    f"{name}, {phase}": partial(_step, build, shape, phase == "training")
    for name, (build, shape) in _MODELS.items()
    for phase in ("training", "inference")
}
