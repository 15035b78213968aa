"""A small transformer, its data, and what one CPU process learns from them."""

import functools

import torch
from torch import nn
from torch.nn import functional as F

VOCABULARY, WIDTH, HEAD_WIDTH, BATCH, LENGTH, STEPS = 32, 32, 8, 8, 6, 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        normed = self.attention_norm(x)
        heads = [
            project(normed).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        ]
        attended = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x))))


def transformer(blocks=2):
    torch.manual_seed(0)
    layers = [Block() for _ in range(blocks)]
    return nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *layers, nn.Linear(WIDTH, VOCABULARY))


def batch(step):
    generator = torch.Generator().manual_seed(step)
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH + 1), generator=generator)
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


def loss_of(logits, targets):
    return F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def optimizer_for(model):
    # Unlike Adam, this does not hide a gradient that is wrong by a factor. As on CUDA, one foreach
    # step cannot take both DTensors and plain tensors.
    mixed = len({type(weight) for weight in model.parameters()}) > 1
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=not mixed)


def train(model, device, share=0, shares=1, steps=range(STEPS), optimizer=None):
    """Train on one of `shares` equal parts of each batch."""
    optimizer = optimizer or optimizer_for(model)
    for step in steps:
        tokens, targets = (part.chunk(shares)[share].to(device) for part in batch(step))
        optimizer.zero_grad()
        loss_of(model(tokens), targets).backward()
        optimizer.step()
    return model


@functools.cache
def weights_from_one_cpu_process(blocks=2, steps=STEPS):
    return train(transformer(blocks), "cpu", steps=range(steps)).state_dict()
