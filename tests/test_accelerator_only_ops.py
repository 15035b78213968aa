import pytest
import torch
from torch import nn

from tests.helpers import D, assert_same

aten = torch.ops.aten


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell])
@pytest.mark.parametrize("bias", [True, False])
def test_fused_cells_have_the_right_first_and_second_derivatives(cell, bias):
    module = cell(3, 2, bias=bias).to(D, torch.float64)
    x, h, c = (
        torch.randn(2, n, dtype=torch.float64, device=D, requires_grad=True) for n in (3, 2, 2)
    )

    def step(x, h, c, *_parameters):
        return module(x, (h, c) if cell is nn.LSTMCell else h)

    assert torch.autograd.gradcheck(step, (x, h, c, *module.parameters()))
    assert torch.autograd.gradgradcheck(step, (x, h, c))


@pytest.mark.parametrize("rnn", [nn.LSTM, nn.GRU])
def test_recurrent_layers_under_autocast(rnn):
    module, x = rnn(4, 4).to(D), torch.randn(3, 2, 4, device=D)
    with torch.autocast(D, torch.bfloat16):
        output = module(x)[0]
    output.sum().backward()
    assert output.dtype == torch.bfloat16 and module.weight_hh_l0.grad.dtype == torch.float32
    assert_same(output.float(), module(x)[0], atol=2e-2, rtol=0)


def test_a_cell_names_the_shapes_that_it_refuses():
    gates = torch.ones(2, 7, device=D)
    with pytest.raises(RuntimeError, match=r"got \[2, 2\], \[2, 7\] and \[2, 7\]"):
        aten._thnn_fused_lstm_cell(gates, gates, gates[:, :2])


@pytest.mark.parametrize("shape", [(7, 3), (7, 3, 4, 2)])
@pytest.mark.parametrize("affine", [True, False])
def test_sync_batch_norm_over_uneven_shards_equals_batch_norm(shape, affine):
    x, grad = torch.randn(shape).mul(3).add(5).requires_grad_(), torch.randn(shape)
    weight, bias = (torch.randn(3, requires_grad=True) if affine else None for _ in range(2))
    running = [torch.zeros(3), torch.ones(3)]
    w, b, *ours = (t if t is None else t.detach().to(D) for t in (weight, bias, *running))
    want = nn.functional.batch_norm(x, *running, weight, bias, True, 0.1, 1e-5)
    want.backward(grad)

    shards, grads = (t.detach().to(D).split([2, 5]) for t in (x, grad))
    counts = torch.tensor([s.numel() // 3 for s in shards], device=D)
    means, invstds = zip(*(torch.batch_norm_stats(s, 1e-5) for s in shards), strict=True)
    mean, invstd = torch.batch_norm_gather_stats_with_counts(
        shards[0], torch.stack(means), torch.stack(invstds), *ours, 0.1, 1e-5, counts.float()
    )
    assert_same(ours, running)
    assert_same(
        torch.cat([torch.batch_norm_elemt(s, w, b, mean, invstd, 1e-5) for s in shards]), want
    )

    pairs = list(zip(grads, shards, strict=True))
    reduced = [
        torch.batch_norm_backward_reduce(*p, mean, invstd, w, True, True, True) for p in pairs
    ]
    sum_dy, sum_dy_xmu, grad_weight, grad_bias = map(sum, zip(*reduced, strict=True))
    statistics = (mean, invstd, w, sum_dy, sum_dy_xmu, counts.int())
    assert_same(
        torch.cat([torch.batch_norm_backward_elemt(*p, *statistics) for p in pairs]), x.grad
    )
    if affine:
        assert_same((grad_weight, grad_bias), (weight.grad, bias.grad))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_out_dtype_keeps_the_bits_that_16_would_lose(dtype):
    a, b = torch.randn(2, 3, 64).to(D, dtype), torch.randn(2, 64, 4).to(D, dtype)
    want = a.cpu().float() @ b.cpu().float()
    assert_same(torch.bmm(a, b, torch.float32), want)
    assert_same(torch.mm(a[0], b[0], torch.float32), want[0])
    ones, out = torch.ones(4, device=D), torch.empty(0, device=D)
    assert torch.addmm(ones, a[0], b[0], torch.float32, beta=3, alpha=2, out=out) is out
    assert_same(out, 3 + 2 * want[0])
    assert_same(torch.baddbmm(ones, a, b, torch.float32), 1 + want)
    with torch.autocast(D):
        assert_same(torch.bmm(a, b, torch.float32), want)
    with pytest.raises(RuntimeError, match="out_dtype must be"):
        torch.mm(a[0], b[0], torch.float64)


def test_int4_products_match_the_cpus_own_packing():
    levels, x = torch.randint(16, (32, 128), dtype=torch.int32), torch.randn(3, 128)
    scales_and_zeros = torch.rand(4, 32, 2) / 8
    on_cpu = torch._convert_weight_to_int4pack_for_cpu(levels, 2)
    pairs = (levels[:, ::2] << 4 | levels[:, 1::2]).to(D, torch.uint8)
    packed = torch._convert_weight_to_int4pack(pairs, 2)
    assert_same(
        torch._weight_int4pack_mm(x.to(D), packed, 32, scales_and_zeros.to(D)),
        torch._weight_int4pack_mm_for_cpu(x, on_cpu, 32, scales_and_zeros),
    )
    with pytest.raises(RuntimeError, match="multiple of 8"):
        torch._convert_weight_to_int4pack(pairs[1:], 2)


def test_whole_backward_ops_match_autograd():
    shapes = (2, 6, 6), (4, 6), (4,)
    x, weight, bias = (torch.randn(shape, device=D, requires_grad=True) for shape in shapes)
    y = torch.nn.functional.linear(x, weight, bias)
    assert_same(
        torch.ops.aten.linear_backward(x, y, weight, [True] * 3),
        torch.autograd.grad(y, (x, weight, bias), y),
    )
    y = torch.max_pool2d(x, 3, 2)
    assert_same(torch.ops.aten.max_pool2d_backward(y, x, 3, 2), torch.autograd.grad(y, x, y)[0])
