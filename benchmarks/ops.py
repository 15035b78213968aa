"""The fixed list of ops that the speed goals are stated for."""

from collections.abc import Callable
from enum import Enum

import torch
import torch.nn.functional as F

TINY = (4, 4)
LARGE = (3000, 4000)


class Group(Enum):
    ALLOCATING = "memory-bound, allocates its result"
    COMPUTE = "compute-bound"
    REDUCTION = "reduction"
    IN_PLACE = "in-place"
    VIEW = "view"


class Operands:
    def __init__(self, shape: tuple[int, int], device: str) -> None:
        generator = torch.Generator().manual_seed(0)
        rows, columns = shape
        self.x, self.y, self.scratch = (
            torch.rand(shape, generator=generator).add_(0.5).to(device) for _ in range(3)
        )
        self.mask = self.x > 1
        self.row = self.y[0].clone()
        self.order = torch.randperm(rows, generator=generator).to(device)
        self.projection = torch.rand(columns, min(columns, 256), generator=generator).to(device)


OPS: dict[Group, dict[str, Callable[[Operands], object]]] = {
    Group.ALLOCATING: {
        "add": lambda o: o.x + o.y,
        "mul by number": lambda o: o.x * 2.0,
        "div": lambda o: o.x / o.y,
        "broadcast sub": lambda o: o.x - o.row,
        "neg": lambda o: -o.x,
        "abs": lambda o: o.x.abs(),
        "relu": lambda o: o.x.relu(),
        "clamp": lambda o: o.x.clamp(0.7, 1.2),
        "addcmul": lambda o: torch.addcmul(o.x, o.y, o.y),
        "clone": lambda o: o.x.clone(),
        "to float64": lambda o: o.x.double(),
        "zeros_like": lambda o: torch.zeros_like(o.x),
        "cat": lambda o: torch.cat((o.x, o.y)),
        "index_select": lambda o: o.x.index_select(0, o.order),
        "flip": lambda o: o.x.flip(0),
    },
    Group.COMPUTE: {
        "exp": lambda o: o.x.exp(),
        "sigmoid": lambda o: o.x.sigmoid(),
        "gelu": lambda o: F.gelu(o.x),
        # Its CPU kernel branches on each element, and a random mask defeats the predictor.
        "where": lambda o: torch.where(o.mask, o.x, o.y),
        "greater": lambda o: o.x > o.y,
        "softmax": lambda o: o.x.softmax(1),
        "layer_norm": lambda o: F.layer_norm(o.x, o.row.shape, o.row, o.row),
        "cumsum": lambda o: o.x.cumsum(1),
        "advanced index": lambda o: o.x[o.order],
        "rand_like": lambda o: torch.rand_like(o.x),
        "topk": lambda o: o.x.topk(2),
        "matmul": lambda o: o.x @ o.projection,
    },
    Group.REDUCTION: {
        "sum": lambda o: o.x.sum(),
        "mean over rows": lambda o: o.x.mean(0),
        "max with indices": lambda o: o.x.max(1),
        "vector_norm": lambda o: torch.linalg.vector_norm(o.x),
    },
    Group.IN_PLACE: {
        "add_": lambda o: o.scratch.add_(o.y),
        "fill_": lambda o: o.scratch.fill_(1.0),
        "copy_": lambda o: o.scratch.copy_(o.x),
        "mul with out=": lambda o: torch.mul(o.x, o.y, out=o.scratch),
    },
    Group.VIEW: {
        "view": lambda o: o.x.view(-1),
        "transpose": lambda o: o.x.t(),
    },
}
