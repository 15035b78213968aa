import copy
import traceback

import pytest
import torch
from torch import nn

import openreg
from openreg_sdk import kernels
from tests.helpers import D, assert_same, output_of

aten = torch.ops.aten


@pytest.fixture
def replace(monkeypatch):
    return lambda op, function: monkeypatch.setitem(kernels.declared, f"aten::{op}", function)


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


def test_one_structured_kernel_serves_three_forms_with_pytorchs_checks(replace):
    calls, original = [], kernels.declared["aten::silu.out"]
    replace("silu.out", lambda self, *, out: (calls.append(out.shape), original(self, out=out)))
    x = torch.randn(2, 3)
    want = aten.silu(x)
    openreg.set_fallback_policy("allow")
    with openreg.use_kernels("python"):
        assert_same(aten.silu(x.to(D)), want)
        assert_same(aten.silu_(x.to(D)), want)
        assert_same(aten.silu.out(x.to(D), out=torch.empty(0, device=D)), want)
        with pytest.raises(RuntimeError, match="single memory location"):
            aten.silu_(torch.ones(1, device=D).expand(3))
    assert calls == [(2, 3)] * 3
    assert_same(aten.silu(x.to(D)), want)
    assert len(calls) == 3


def test_the_choice_of_kernel_reaches_backward(replace):
    replace("silu_backward.grad_input", lambda grad, self, *, grad_input: grad_input.fill_(42))
    x = torch.zeros(1, device=D, requires_grad=True)
    y, grad = aten.silu(x), torch.ones(1, device=D)
    openreg.set_fallback_policy("allow")
    with openreg.use_kernels("python"):
        assert torch.autograd.grad(y, x, grad, retain_graph=True)[0].item() == 42
    assert torch.autograd.grad(y, x, grad)[0].item() == 0.5


def test_the_setting_turns_reference_kernels_off():
    code = """
    import torch, openreg
    torch.ones(2).to("openreg").neg()
    print(openreg.fallback_counts())
    """
    assert output_of(code, OPENREG_KERNELS="python") == "{'aten::neg': 1}"


class KernelBug(Exception):
    pass


@pytest.mark.parametrize("op", ["_thnn_fused_gru_cell", "_thnn_fused_gru_cell_backward"])
def test_an_exception_arrives_with_its_type_and_traceback(replace, op):
    def faulty_kernel(*_):
        raise KernelBug("planted")

    cell, x = nn.GRUCell(2, 2), torch.ones(1, 2)
    replace(op, faulty_kernel)
    with pytest.raises(KernelBug, match="planted") as raised:
        copy.deepcopy(cell).to(D)(x.to(D)).sum().backward()
    assert traceback.extract_tb(raised.tb)[-1].name == "faulty_kernel"
    assert torch.ones(2, device=D).sum() == 2


@pytest.mark.parametrize("result", [None, "text", (), ("a", "b")])
def test_a_result_that_does_not_fit_the_schema_names_the_op(replace, result):
    replace("batch_norm_stats", lambda *_: result)
    with pytest.raises(TypeError, match="kernel for aten::batch_norm_stats returned"):
        aten.batch_norm_stats(torch.ones(2, 2, device=D), 0.1)


def test_declaring_a_misspelt_op():
    with pytest.raises(ValueError, match=r"Did you mean 'silu\.out'"):
        openreg.kernel("sliu.out")
