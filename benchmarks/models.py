"""The suite of whole models. Those from transformers are built with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

#: Returns a model and a batch for it.
Build = Callable[[], tuple[Any, torch.Tensor]]


def mlp(width: int = 256, batch: int = 64) -> tuple[Any, torch.Tensor]:
    layers = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(width, 10)), torch.randn(batch, width)


def conv_net() -> tuple[Any, torch.Tensor]:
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
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))
    return model, torch.randn(64, 3, 32, 32)


def recurrent(kind: type[nn.Module]) -> tuple[Any, torch.Tensor]:
    return kind(128, 256, 2), torch.randn(32, 32, 128)


def resnet18(images: int = 8, side: int = 224) -> tuple[Any, torch.Tensor]:
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return ResNetModel(config), torch.randn(images, 3, side, side)


def _encoder_sizes(width: int, layers: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 64,
        "intermediate_size": 4 * width,
    }


def vit() -> tuple[Any, torch.Tensor]:
    from transformers import ViTConfig, ViTModel

    return ViTModel(ViTConfig(**_encoder_sizes(384, 4))), torch.randn(4, 3, 224, 224)


def bert() -> tuple[Any, torch.Tensor]:
    from transformers import BertConfig, BertModel

    return BertModel(BertConfig(**_encoder_sizes(512, 4))), torch.randint(30000, (8, 128))


def gpt2(tokens: int, layers: int = 12) -> tuple[Any, torch.Tensor]:
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(GPT2Config(n_layer=layers)), torch.randint(50257, (1, tokens))


@dataclass(frozen=True)
class Load:
    build: Build
    #: "training", "inference" or "generation".
    phase: str

    def on(self, device: str, compiled: bool = False) -> Callable[[], torch.Tensor]:
        """Return the step to time, which returns its loss or its tokens."""
        torch.manual_seed(0)
        model, batch = self.build()
        model, batch = model.to(device).train(self.phase == "training"), batch.to(device)
        if compiled:
            model.forward = torch.compile(model.forward)
        if self.phase == "generation":
            options = {"min_new_tokens": 8, "max_new_tokens": 8, "pad_token_id": 0}
            return partial(model.generate, batch, attention_mask=torch.ones_like(batch), **options)

        def loss() -> torch.Tensor:
            output = model(batch)
            first: torch.Tensor = output if isinstance(output, torch.Tensor) else output[0]
            return first.square().mean()

        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

        def training_step() -> torch.Tensor:
            optimizer.zero_grad()
            value = loss()
            value.backward()
            optimizer.step()
            return value.detach()

        return training_step if self.phase == "training" else torch.no_grad()(loss)


_BUILDS: dict[str, Build] = {
    "MLP": mlp,
    "conv net": conv_net,
    "LSTM": partial(recurrent, nn.LSTM),
    "GRU": partial(recurrent, nn.GRU),
    "ResNet-18": resnet18,
    "ViT": vit,
    "BERT": bert,
}

SUITE = {
    f"{name}, {phase}": Load(build, phase)
    for name, build in _BUILDS.items()
    for phase in ("training", "inference")
} | {"GPT-2, generation": Load(partial(gpt2, 16, layers=6), "generation")}

#: The loads that the figures for Python kernels are stated for.
FORWARDS = {
    "GPT-2, 16 tokens": Load(partial(gpt2, 16), "inference"),
    "GPT-2, 256 tokens": Load(partial(gpt2, 256), "inference"),
    "ResNet-18, 1 image": Load(partial(resnet18, 1), "inference"),
    "ResNet-18, 8 images": Load(resnet18, "inference"),
}
