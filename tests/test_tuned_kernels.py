"""The kernels in csrc/kernels that exist for speed, at sizes that reach them."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from openreg_sdk.tools.trace import Trace
from tests.helpers import D, assert_same


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return torch.randint(-4, 5, shape).float()


LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.mT.contiguous().mT,
    "strided": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "expanded": lambda x: x[..., :1, :].expand_as(x),
    "negated": torch._neg_view,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [0, 1, 5, 33])
def test_large_products(layout, rows):
    def products(a, b, bias):
        a, b = LAYOUTS[layout](a), LAYOUTS[layout](b)
        out = torch.full((2, rows, 800), torch.nan, device=a.device)
        return [
            a @ b,
            a[0] @ b[0],
            torch.addmm(bias, a[0], b[0]),
            torch.addmm(bias, a[0], b[0], beta=2, alpha=3),
            torch.mm(a[0], b[0], out=out[0]).clone(),
            torch.addmm(out[0], a[1], b[1], out=out[0]).clone(),
            torch.addmm(bias, a[1], b[1], out=out[1]).clone(),
            torch.mm(a[0], b[1], out=out[0].mT.contiguous().mT),
            torch.bmm(a, b, out=out),
        ]

    operands = whole_numbers(2, rows, 700), whole_numbers(2, 700, 800), whole_numbers(800)
    assert_same(products(*(x.to(D) for x in operands)), products(*operands), rtol=0, atol=0)


def test_large_products_report_bad_operands():
    x = torch.ones(800, 800, device=D)
    for product, words in (
        (lambda: x @ x[1:], "cannot be multiplied"),
        (lambda: x @ x.double(), "dtype"),
        (lambda: torch.addmm(x[0, 1:], x, x), "size"),
        (lambda: torch.bmm(x[None], x.expand(2, -1, -1)), "batch2"),
    ):
        with pytest.raises(RuntimeError, match=words):
            product()


@pytest.mark.parametrize("shape", [(4, 12, 21, 19), (16, 1, 40, 40), (2, 16, 1, 600)])
@pytest.mark.parametrize(
    "options", [(1,), (2, 2, 1), (3, 2, 1), (3, 1, 1, (1, 2)), (3, 3, 1, 1, True)]
)
def test_large_max_pooling_breaks_ties_as_the_cpu_does(shape, options):
    x = whole_numbers(*shape)
    x[x == 4], x[x < -1] = torch.nan, -torch.inf
    got, wanted = (F.max_pool2d_with_indices(t, *options) for t in (x.to(D), x))
    assert_same(got, wanted, equal_nan=True, check_stride=True)


def relu_rnn(*sizes, **options):
    return nn.RNN(*sizes, nonlinearity="relu", **options)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, relu_rnn])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"bias": False, "batch_first": True}, {"bidirectional": True}], ids=str
)
def test_recurrent_layers(kind, packed, options):
    def run(model, x):
        x = x.clone().requires_grad_()
        given = pack_padded_sequence(x, [4, 3, 3, 1], model.batch_first) if packed else x
        with torch.inference_mode():
            inferred = model(given)[1]
        output, state = model(given)
        output = output.data if packed else output
        (output.square().sum() + state[-1].sum()).backward()
        return output, state, inferred, x.grad, [p.grad for p in model.parameters()]

    model, x = kind(5, 6, 2, **options), torch.randn(4, 4, 5)
    assert_same(run(copy.deepcopy(model).to(D), x.to(D)), run(model, x))


def test_an_lstm_layer_is_one_kernel():
    model, x = nn.LSTM(5, 6, 2).to(D), torch.randn(9, 4, 5, device=D)
    with Trace() as trace:
        model(x)
    assert {usage.op: usage.calls for usage in trace.usages()}["mkldnn_rnn_layer"] == 2


def test_a_host_shape_is_read_in_inference_mode():
    with torch.inference_mode():
        x, shape = torch.ones(6, device=D), torch.tensor([2, 3], device=D)
        assert torch._reshape_from_tensor(x, shape).shape == (2, 3)
