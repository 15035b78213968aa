"""A small model's step, replayed from a graph."""

from functools import partial

import torch

from benchmarks import models
from benchmarks.timing import Work


def _encoder() -> tuple[torch.nn.Module, torch.Tensor]:
    layer = torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True, activation="gelu")
    return torch.nn.TransformerEncoder(layer, 2), torch.randn(2, 8, 32)


_BUILDS: dict[str, models.Build] = {"MLP": partial(models.mlp, 32, 8), "transformer": _encoder}
LOADS = {
    f"{name}, {phase}": models.Load(build, phase)
    for name, build in _BUILDS.items()
    for phase in ("training", "inference")
}


def captured(load: models.Load) -> Work:
    step, graph = load.on("openreg"), torch.accelerator.Graph()
    step()
    with torch.Stream("openreg"), graph:
        step()
    return graph.replay
