"""Several devices in one process."""

import copy

import pytest
import torch
from torch import nn

from tests.helpers import D, assert_same
from tests.ranks.model import train, transformer, weights_from_one_cpu_process


class Move(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.device = device

    def forward(self, x):
        return x.to(self.device)


def test_a_model_split_over_two_devices():
    model = transformer()
    halves = model[:2].to(f"{D}:0"), model[2:].to(f"{D}:1")
    train(nn.Sequential(halves[0], Move(f"{D}:1"), halves[1], Move(f"{D}:0")), f"{D}:0")
    assert [model[i].mix.weight.grad.device.index for i in (1, 2)] == [0, 1]
    assert_same(model.state_dict(), weights_from_one_cpu_process())


@pytest.mark.filterwarnings("ignore:PyTorch is not compiled with NCCL")
def test_data_parallel_trains_on_both_devices():
    model, seen = transformer().to(D), set()
    model[1].register_forward_hook(
        lambda _, __, output: seen.add((output.device.index, len(output)))
    )
    train(nn.DataParallel(model), D)
    assert seen == {(0, 4), (1, 4)}
    assert_same(model.state_dict(), weights_from_one_cpu_process())


@pytest.mark.filterwarnings("ignore:PyTorch is not compiled with NCCL")
@pytest.mark.parametrize("rows", [1, 5])
def test_data_parallel_takes_a_cpu_batch_of_any_size(rows):
    layer, x = nn.Linear(3, 2), torch.randn(rows, 3, requires_grad=True)
    got = nn.DataParallel(copy.deepcopy(layer).to(D), output_device=1)(x)
    assert got.device == torch.device(D, 1)
    assert_same(got, layer(x))
    assert_same(torch.autograd.grad(got.sum(), x), torch.autograd.grad(layer(x).sum(), x))
