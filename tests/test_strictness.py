"""Which operands may come from another device. The answers are CUDA's."""

import pytest
import torch

from tests.helpers import D, assert_same

INDEX = torch.tensor([1, 0])
MASK = torch.tensor([True, False])
SCALAR = torch.tensor(2.0)

ACCEPTED = {
    "scalar on the right": lambda x: x * SCALAR,
    "scalar on the left": lambda x: SCALAR - x,
    "scalar in place": lambda x: x.add_(SCALAR),
    "scalar in a comparison": lambda x: x < SCALAR,
    "scalar in where": lambda x: torch.where(x > 1, x, SCALAR),
    "scalar in masked_fill": lambda x: x.masked_fill(x > 1, SCALAR),
    "index": lambda x: x[INDEX],
    "mask": lambda x: x[MASK],
    "index_put": lambda x: x.index_put_((INDEX,), SCALAR),
    "slice assignment": lambda x: x.__setitem__(slice(None), torch.ones(2)) or x,
    "device scalar into fill_": lambda x: x.copy_(torch.ones(2).fill_(x[1])),
    "device scalar into index_put": lambda x: x.copy_(torch.ones(2).index_put_((MASK,), x[1])),
}

REFUSED = {
    "one-element tensor": lambda x: x + torch.ones(1),
    "device scalar with a CPU vector": lambda x: torch.ones(2) + x[0],
    "CPU scalar as the target": lambda x: SCALAR.clone().add_(x[0]),
    "scalar on another device": lambda x: x + SCALAR.to(f"{D}:1"),
    "CPU out": lambda x: torch.neg(x, out=torch.empty(2)),
    "device out": lambda x: torch.neg(torch.ones(2), out=x),
    "index_select": lambda x: x.index_select(0, INDEX),
    "gather": lambda x: x.gather(0, INDEX),
    "embedding": lambda x: torch.embedding(x.view(2, 1), INDEX),
    "index on another device": lambda x: x[INDEX.to(f"{D}:1")],
    "index_put values": lambda x: x.index_put_((INDEX,), torch.ones(2)),
    "masked_fill mask": lambda x: x.masked_fill(MASK, 0),
    "loss target": lambda x: torch.nn.functional.cross_entropy(x.view(1, 2), INDEX[:1]),
    "keyword argument": lambda x: torch.searchsorted(x, x, sorter=INDEX),
    "norm weight": lambda x: torch.layer_norm(x, (2,), torch.ones(2)),
    "convolution weight": lambda x: torch.conv1d(x.view(1, 1, 2), torch.ones(1, 1, 1)),
    "foreach": lambda x: torch._foreach_add([x], [torch.ones(2)]),
    "Python kernel": lambda x: torch.mm(x.view(1, 2), torch.ones(2, 1), torch.float32),
    "sparse": lambda x: x.to_sparse() + torch.ones(2).to_sparse(),
    "equal": lambda x: torch.equal(x, x.cpu()),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(name):
    got = ACCEPTED[name](torch.tensor([1.0, 3.0], device=D))
    assert got.device.type == D
    assert_same(got, ACCEPTED[name](torch.tensor([1.0, 3.0])))


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    with pytest.raises(RuntimeError, match="same device"):
        REFUSED[name](torch.tensor([1.0, 3.0], device=D))


def test_the_message_names_the_op_and_the_arguments():
    with pytest.raises(
        RuntimeError, match="In aten::mm, 'self' is on openreg:0 and 'mat2' is on cpu"
    ):
        torch.ones(1, 1, device=D) @ torch.ones(1, 1)
