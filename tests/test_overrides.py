import threading
import traceback

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import openreg
from tests.helpers import BUSY, D, assert_same

aten = torch.ops.aten


def T(values, **options):
    return torch.tensor(values, device=D, **options)


def test_one_function_serves_every_form_until_it_is_removed():
    @openreg.override("neg")
    def wrong_neg(x):
        return x + 1

    x, out = T([1.0, 2.0]), T([], dtype=torch.float64)
    assert (-x).tolist() == x.clone().neg_().tolist() == [2, 3]
    assert torch.neg(x, out=out) is out and out.tolist() == [2, 3]
    assert (-x.cpu()).tolist() == [-1, -2]
    wrong_neg.remove(), wrong_neg.remove()
    assert (-x).tolist() == [-1, -2]


def test_overrides_stack_and_can_be_removed_in_any_order():
    first = openreg.override("sin")(lambda x: x * 0 + 1)
    second = openreg.override(aten.sin.default)(lambda x: x * 0 + 2)
    assert T([0.0]).sin().item() == 2
    first.remove()
    assert T([0.0]).sin().item() == 2
    second.remove()
    assert T([0.0]).sin().item() == 0


def test_inside_its_override_an_op_means_what_it_meant_before():
    with openreg.override("exp", tensors=True)(lambda x: 2 * x.exp()):
        assert T([0.0]).exp_().item() == 2


def test_arrays_are_views_of_device_memory_with_promotion_and_lazy_bits_settled():
    seen = []

    def multiply(x, y, *, out):
        seen.append((x, y))
        np.multiply(x, y, out=out)

    with openreg.override("mul.out")(multiply):
        x = torch.arange(6.0, device=D).view(2, 3)[:, 1:].t()
        assert_same(x * T([2, 3]), x.cpu() * torch.tensor([2, 3]))
        assert (T([1j]).conj() * 2).item() == -2j
        assert (T([3], dtype=torch.bfloat16) * 2).dtype == torch.bfloat16
    view, promoted = seen[0]
    assert view.strides == (4, 12) and not view.flags.writeable and promoted.dtype == np.float32
    x[0, 0] = 9
    assert view[0, 0] == 9 and seen[2][0].dtype == np.float32


def test_an_array_that_a_kernel_keeps_holds_its_memory():
    kept = []
    with openreg.override("neg")(lambda x: (kept.append(x[1:]), -x)[1]):
        before = torch.openreg.memory_allocated()
        T([1.0, 2.0]).neg()
    T([7.0, 7.0])
    assert kept[0].tolist() == [2] and torch.openreg.memory_allocated() == before + 512
    kept.clear()
    assert torch.openreg.memory_allocated() == before


def test_without_widening_a_kernel_sees_bfloat16():
    with openreg.override("flip", widen=False)(lambda x, dims: x * (x.dtype == ml_dtypes.bfloat16)):
        assert T([3], dtype=torch.bfloat16).flip(0).item() == 3


def test_a_kernel_waits_for_its_stream():
    source = torch.ones(3).pin_memory()
    with torch.Stream(D), openreg.override("neg")(np.negative):
        x = torch.zeros(3, device=D)
        torch.openreg._sleep(BUSY)
        assert (-x.copy_(source, non_blocking=True)).tolist() == [-1] * 3


def test_a_tensor_kernel_gets_the_current_stream():
    seen, side = [], torch.Stream(f"{D}:1")

    def launch(x, *, stream):
        seen.append((x.device, stream))
        return x

    with side, openreg.override("abs", tensors=True)(launch):
        x = torch.ones(2, device=f"{D}:1")
        assert x.abs().data_ptr() != x.data_ptr()
    assert seen == [(x.device, side)]


def test_an_overridden_composite_keeps_its_derivatives():
    x, weight = (torch.randn(2, 2, dtype=torch.float64, device=D).requires_grad_() for _ in "xw")
    calls = []
    with openreg.override("linear")(lambda x, w, bias: (calls.append(1), x @ w.T)[1]):
        assert torch.autograd.gradcheck(F.linear, (x, weight))
        assert torch.autograd.gradgradcheck(lambda x: F.linear(x, x), (x,))
    count = len(calls)
    assert count > 0 and F.linear(x, weight).grad_fn.name() == "MmBackward0" and len(calls) == count


def test_an_overridden_random_composite_refuses_a_wrong_derivative():
    x = torch.ones(4, device=D, requires_grad=True)
    with openreg.override("dropout")(lambda x, p, train: x), pytest.raises(NotImplementedError):
        torch.dropout(x, 0.5, True).sum().backward()


def test_a_custom_op_with_shape_and_gradient():
    @openreg.define(
        "tests::scale(Tensor x, float k) -> Tensor",
        shape=lambda x, k: torch.empty_like(x),
        backward=lambda ctx, grad: (grad * ctx.k, None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "k", inputs[1]),
    )
    def scale(x, k):
        return x * k

    with scale:
        x = T([1.0, 2.0], requires_grad=True)
        torch.ops.tests.scale(x, 3).sum().backward()
        assert x.grad.tolist() == [3, 3] and scale(x, 2).tolist() == [2, 4]
        torch.library.opcheck(scale.op, (x, 3.0), test_utils=("test_schema", "test_faketensor"))
    assert not hasattr(torch.ops.tests, "scale")


def test_a_custom_op_whose_shape_depends_on_values():
    @openreg.define("tests::parts(Tensor x) -> (Tensor[], int)")
    def parts(x):
        return [x[x > 0], x[x < 0]], x.size

    with parts:
        (positive, negative), count = parts(T([1, -2, 3], dtype=torch.float16))
    assert (positive.tolist(), negative.dtype, count) == ([1, 3], torch.float16, 3)


def test_a_refused_definition_leaves_nothing_behind():
    with pytest.raises(TypeError, match=r"tests::twice must take \(x\)"):
        openreg.define("tests::twice(Tensor x) -> Tensor")(lambda x, y: x)
    openreg.define("tests::twice(Tensor x) -> Tensor")(lambda x: 2 * x).remove()


@pytest.mark.parametrize(
    ("op", "function", "error", "message"),
    [
        ("sliu", lambda x: x, ValueError, "Did you mean 'silu'"),
        ("add", lambda x: x, ValueError, "needs an overload. Use one of: .*add.Tensor"),
        ("add.Tensor", lambda x, y: x, TypeError, r"must take \(self, other, \*, alpha\)"),
        ("view", lambda x, size: x, ValueError, "Pass tensors=True"),
        ("neg", "text", TypeError, "must be a function"),
    ],
)
def test_a_mistake_is_reported_at_registration(op, function, error, message):
    with pytest.raises(error, match=message):
        openreg.override(op)(function)


@pytest.mark.parametrize(
    ("tensors", "function", "message"),
    [
        (False, lambda x: x[:1], r"shape \[1\], but should return shape \[2\]"),
        (False, lambda x: x.astype(float), "dtype float64, but should return dtype float32"),
        (False, lambda x: None, "NoneType. It should return arrays"),
        (False, lambda x: (x, x), "tuple. It should return arrays"),
        (False, lambda x: torch.ones(2), "Tensor. It should return arrays"),
        (True, lambda x: x[:1], r"shape \[1\]"),
        (True, lambda x: x.double(), "dtype double"),
        (True, lambda x: x.cpu(), "device cpu"),
        (True, lambda x: x.to(f"{D}:1"), "device openreg:1"),
    ],
)
def test_a_wrong_result_is_reported_at_the_call(tensors, function, message):
    with (
        openreg.override("tanh", tensors=tensors)(function),
        pytest.raises((RuntimeError, TypeError), match=f"aten::tanh returned {message}"),
    ):
        T([1.0, 2.0]).tanh()


def test_pytorchs_own_checks_come_before_the_kernel():
    with openreg.override("add.Tensor")(lambda x, y, *, alpha: x + y):
        x = T([1, 2])
        for message, call in {
            "broadcast|must match": lambda: x + T([1, 2, 3]),
            "can't be cast": lambda: x.add_(0.5),
            "single memory location": lambda: x[:1].expand(2).add_(x),
            "same device": lambda: x + x.cpu(),
        }.items():
            with pytest.raises(RuntimeError, match=message):
                call()


class KernelBug(Exception):
    pass


@pytest.mark.parametrize("op", ["tanh", "tanh_backward"])
def test_an_exception_arrives_with_its_type_and_traceback(op):
    def faulty_kernel(*_):
        raise KernelBug("planted")

    with openreg.override(op)(faulty_kernel), pytest.raises(KernelBug, match="planted") as raised:
        T([1.0], requires_grad=True).tanh().sum().backward()
    assert traceback.extract_tb(raised.tb)[-1].name == "faulty_kernel"
    assert torch.ones(2, device=D).sum() == 2


def test_dynamo_does_not_trace_a_kernel_that_runs_after_a_graph_break():
    def kernel(x):
        assert not torch.compiler.is_compiling()
        return np.cos(x) + 1

    with openreg.override("cos")(kernel):
        compiled = torch.compile(lambda x: torch._dynamo.graph_break() or x.cos(), backend="eager")
        assert compiled(T([0.0])).item() == 2


def test_threads_share_a_kernel():
    x, wrong = torch.ones(5000, device=D), []
    threads = [
        threading.Thread(target=lambda: wrong.extend(1 for _ in range(300) if (-x).sum() != -5000))
        for _ in range(4)
    ]
    with openreg.override("neg")(lambda x: -x):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert wrong == []
