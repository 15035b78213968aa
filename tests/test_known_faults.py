"""Faults that other backends have shipped. Those that need a process are in test_processes.py."""

import copy
import io

import pytest
import torch
from pytest import raises
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.helpers import D, assert_same


def tensor(values, **options):
    return torch.tensor(values, device=D, **options)


def zeros(*shape):
    return torch.zeros(shape, device=D)


def arange(end):
    return torch.arange(end, dtype=torch.float32, device=D)


def test_in_place_on_non_contiguous_tensors():
    transposed = zeros(2, 5).t()
    transposed.addcdiv_(zeros(5, 2) + 6, zeros(5, 2) + 3)
    assert transposed.eq(2).all() and transposed.stride() == (1, 5)

    square = zeros(4, 4)
    square[:, 1].uniform_(1, 2)
    assert square[:, 1].ge(1).all() and square.count_nonzero() == 4


def test_storage_offset():
    x = arange(6)
    assert x[4:].clone().tolist() == [4, 5]
    x[3].copy_(tensor(9.0))
    assert x.tolist() == [0, 1, 2, 9, 4, 5]


def test_conjugate_bit():
    z = tensor([[3 + 4j]])
    assert (z @ z.mH).item() == 25
    assert torch.bmm(z[None], z[None].conj()).item() == 25


def test_overlapping_memory_is_refused():
    with raises(RuntimeError, match="single memory location"):
        zeros(1).expand(5).bernoulli_(0.5)
    x = arange(5)
    with raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])


def test_out_is_resized():
    assert (-arange(3)).abs().tolist() == [0, 1, 2]
    out = zeros(0)
    assert torch.abs(-arange(3), out=out) is out
    assert out.tolist() == [0, 1, 2]


def test_views_survive_resize_and_set():
    x = arange(3)
    view = x[:2]
    x.resize_(5000)
    x[0] = 8
    assert x[:3].tolist() == [8, 1, 2] and view[0] == 8
    zeros(0).set_(x.untyped_storage(), 1, (2,), (1,)).zero_()
    assert x[:3].tolist() == [8, 0, 0]


def test_scalar_on_the_left():
    x = tensor([2.0, 4.0])
    assert (9 // x).device == x.device and (9 // x).tolist() == [4, 2]


def test_wrapped_numbers_promote_as_numbers():
    assert (tensor([3]) * 0.5).dtype == torch.float32
    assert (tensor(3.0, dtype=torch.bfloat16) * 0.5).dtype == torch.bfloat16
    assert (tensor([3]) * torch.tensor(0.5, dtype=torch.float64)).dtype == torch.float64


def test_mixed_devices_raise():
    with raises(RuntimeError, match="same device"):
        torch.linalg.solve_triangular(tensor([[2.0]]), torch.ones(1, 1), upper=False)
    with raises(RuntimeError, match="same device"):
        arange(2) + torch.ones(2)
    with raises(RuntimeError, match="same device"):
        torch.ones(2)[tensor([True, False])]
    with raises(TypeError, match="numpy"):
        arange(2).numpy()


def test_empty_tensors():
    assert (zeros(0, 4) @ zeros(4)).shape == (0,)
    assert (zeros(2, 0) @ zeros(0, 1)).tolist() == [[0], [0]]


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_dropout_mask(reentrant):
    x = (zeros(256) + 1).requires_grad_()
    y = checkpoint(nn.Dropout(0.5), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y.detach())


def test_rng_state():
    generator = torch.Generator(D).manual_seed(5)
    state = generator.get_state()
    first = torch.rand(9, device=D, generator=generator)
    generator.set_state(state)
    assert torch.equal(first, torch.rand(9, device=D, generator=generator))

    cpu_state = torch.get_rng_state()
    torch.rand(9, device=D)
    assert torch.equal(cpu_state, torch.get_rng_state())


def test_pinned_memory():
    pinned = torch.zeros(6, pin_memory=True)
    assert pinned.is_cpu and pinned.is_pinned() and pinned[2:].is_pinned()
    host = arange(3).to("cpu", non_blocking=True)
    torch.accelerator.synchronize()
    assert host.is_pinned() and host.tolist() == [0, 1, 2]


def test_save_and_load_keep_views_and_devices():
    x, file = arange(4), io.BytesIO()
    torch.save([x, x[2:]], file)
    file.seek(0)
    whole, tail = torch.load(file)
    tail.zero_()
    assert whole.device == x.device and whole.tolist() == [0, 1, 0, 0]
    file.seek(0)
    assert torch.load(file, map_location="cpu")[1].is_cpu


def test_tied_weights_stay_tied():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    weight = model[1].weight = model[0].weight
    model.to(D)
    assert model[0].weight is model[1].weight is weight and weight.device.type == D


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nn.LSTM(2, 3), (4, 1, 2)),
        (lambda: nn.GRU(2, 3), (4, 1, 2)),
        (lambda: nn.Conv2d(2, 2, 3, groups=2), (1, 2, 5, 5)),
    ],
)
def test_ops_with_no_cpu_kernel(build, shape):
    module, x = build(), torch.randn(shape)
    got = copy.deepcopy(module).to(D)(x.to(D))[0]
    assert_same(got, module(x)[0])
    got.sum().backward()


def test_autocast():
    with torch.autocast(D, dtype=torch.bfloat16):
        assert (zeros(2, 2) @ zeros(2, 2)).dtype == torch.bfloat16
        assert (zeros(2) + 1).dtype == torch.float32


def test_streams():
    first, second = torch.Stream(D), torch.Stream(D)
    assert first != second
    with first:
        assert torch.accelerator.current_stream() == first


def test_a_device_that_does_not_exist_names_the_count():
    with raises(RuntimeError, match=r"openreg:7 does not exist.* count is 2"):
        torch.zeros(1, device=f"{D}:7")


@pytest.mark.parametrize("op", [torch.add, torch.sub, torch.matmul, lambda a, b: torch.cat([a, b])])
def test_two_devices_raise(op):
    with raises(RuntimeError, match="openreg:0 and openreg:1"):
        op(zeros(2, 2), zeros(2, 2).to(f"{D}:1"))
