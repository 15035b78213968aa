"""The kernel set. `openreg conformance` compares its values; these cover what that cannot."""

import contextlib
import copy
import itertools
import warnings

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import openreg
from openreg_sdk.codegen import aten
from openreg_sdk.codegen.coverage import op_list_of
from openreg_sdk.kernels import declarations
from openreg_sdk.kernels.schemas import find_op
from openreg_sdk.testing.oracle import CpuRefuses, assert_matches_cpu
from openreg_sdk.testing.trees import copy_to
from openreg_sdk.tools.trace import Trace
from tests.helpers import ROOT, D, assert_same, output_of


@pytest.fixture(autouse=True)
def python_kernels():
    with openreg.use_kernels("python"):
        yield


def matches_cpu(function, *inputs):
    """Forward and backward."""

    def scenario(side):
        local = copy_to(side, inputs)
        result = function(*local)
        wanted = [x for x in local if x.requires_grad]
        return result, torch.autograd.grad(result.sin().sum(), wanted) if wanted else None

    assert_matches_cpu(scenario, f"{D}:0")


def random(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def test_every_listed_op_has_a_function_and_every_function_is_listed():
    ops = op_list_of(ROOT / "openreg")
    used = {
        declarations.bind(f"aten::{name}", kind == "decompose").declared.removeprefix("aten::")
        for kind in ("python", "decompose")
        for name in ops.served(kind)
    }
    assert {op._name.removeprefix("aten::") for op in declarations.declared} <= used


def test_every_core_aten_op_is_served_without_reference_kernels():
    ops = op_list_of(ROOT / "openreg")
    served = {
        n for kind in ("runtime", "portable", "python", "decompose") for n in ops.served(kind)
    }
    needs_kernel = (
        aten.with_cpu_kernel("") | ops.lines["reference"].keys() | ops.lines["supported"].keys()
    )
    core = {name for name, op in aten.overloads().items() if "core" in op.function.tags}
    assert len(core) > 190 and (core & needs_kernel) - served == set()


DTYPES = (
    torch.bool,
    torch.uint8,
    torch.int32,
    torch.bfloat16,
    torch.float32,
    torch.float64,
    torch.complex64,
)
BINARY = """add sub mul div floor_divide remainder fmod pow atan2 maximum minimum fmax eq lt ge
    logical_and bitwise_and bitwise_left_shift copysign xlogy rsub clamp_min"""


def agree_or_cpu_refuses(function, *operands):
    with contextlib.suppress(CpuRefuses):
        assert_matches_cpu(lambda side: function(*copy_to(side, operands)), f"{D}:0")


@pytest.mark.parametrize("name", BINARY.split())
def test_type_promotion_among_tensors_and_numbers(name):
    tensors = [torch.tensor([3, 1, 7]).to(dtype) for dtype in DTYPES]
    others = [*tensors, *(tensor[0] for tensor in tensors), True, 2, 2.5, 1j]
    function = getattr(torch, name, None) or getattr(torch.Tensor, name)
    for x, y in itertools.product(tensors, others):
        agree_or_cpu_refuses(function, x, y)
        agree_or_cpu_refuses(function, y, x)
        if in_place := getattr(torch.Tensor, f"{name}_", None):
            agree_or_cpu_refuses(in_place, x, y)


def test_core_elementwise_kernels_on_special_values():
    x = torch.tensor([0.0, -0.0, 1, -1, 0.5, -2.5, 80, -80, torch.inf, -torch.inf, torch.nan])
    ops = op_list_of(ROOT / "openreg")
    wrong = []
    for op in (find_op(name) for kind in ("python", "decompose") for name in ops.served(kind)):
        needed = [str(a.type) for a in op._schema.arguments if not a.has_default_value()]
        operands = {1: (x,), 2: (x[:, None], x)}.get(len(needed))
        if (
            {torch.Tag.pointwise, torch.Tag.core} <= set(op.tags)
            and set(needed) == {"Tensor"}
            and operands
        ):
            try:
                agree_or_cpu_refuses(op, *operands)
            except AssertionError:
                wrong.append(op._name)
    assert set(wrong) <= {"aten::gelu"}  # The CPU's is NaN at infinity.


def test_writing_to_a_lazy_clone_spares_the_original():
    x = torch.ones(3, device=D)
    assert (torch._lazy_clone(x).add_(1).tolist(), x.tolist()) == ([2] * 3, [1] * 3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.grid_sample(x, x.detach().movedim(1, -1), align_corners=True),
        lambda x: F.max_pool2d(x, 3, 1, 1),
        lambda x: F.max_pool3d(x, 2, 1),
        lambda x: F.pad(x, (5, -4, -2, 3), "replicate"),
    ],
)
def test_16_bit_gradients_are_summed_in_float32_where_the_cpus_are_not(function, dtype):
    x = torch.randn(2, 2, 6, 6).to(dtype)
    cotangent = torch.randn(function(x).shape).to(dtype)

    def gradient(x):
        return torch.autograd.grad(function(x.requires_grad_()), x, cotangent.to(x))[0]

    assert_same(gradient(x.to(D)), gradient(x.float()).to(dtype))


def test_weight_norm():
    for dim in (0, 1):
        g = random(3, 1) if dim == 0 else random(1, 4)
        matches_cpu(lambda v, g, dim=dim: torch._weight_norm(v, g, dim), random(3, 4), g)


def test_the_mode_reaches_backward_and_ends_with_the_block():
    def kinds(work):
        with Trace() as trace:
            work()
        return {usage.op: usage.kind for usage in trace.usages()}

    x = torch.ones(2, device=D, requires_grad=True)
    y = F.silu(x).tanh().sum()
    in_python = kinds(lambda: y.backward(retain_graph=True))
    assert (in_python["tanh_backward"], in_python["silu_backward"]) == ("python", "decompose")
    assert "reference" not in in_python.values()
    with openreg.use_kernels("all"):
        assert kinds(y.backward)["tanh_backward"] == "reference"


def test_the_setting_turns_reference_kernels_off_and_kernels_load_on_demand():
    code = """
    import sys, torch, openreg
    x = torch.ones(2).to("openreg")
    assert "scipy.special" not in sys.modules
    torch.histogram(x.neg())
    print(openreg.fallback_counts())
    """
    assert output_of(code, OPENREG_KERNELS="python") == "{'aten::histogram.bin_ct': 1}"


def test_numpy_says_nothing_of_overflow_and_keeps_the_users_settings():
    import numpy as np

    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        assert (torch.ones(1, device=D) / 0).log().item() == torch.inf
        assert np.geterr()["divide"] == "raise"


def test_random_numbers_follow_the_devices_generator():
    def draw():
        return [torch.rand(5, device=D).tolist(), torch.randperm(9, device=D).tolist()]

    torch.manual_seed(3)
    state, first, second = torch.openreg.get_rng_state(), draw(), draw()
    torch.openreg.set_rng_state(state)
    assert first == draw() != second
    with pytest.raises(RuntimeError, match="single memory location"):
        torch.zeros(1, device=D).expand(5).uniform_()


def test_long_float32_sums_keep_their_digits():
    x = torch.rand(1_000_000, 2)
    for function in (
        lambda x: x.sum(0),
        lambda x: x.t().mean(1),
        lambda x: x.var(0),
        lambda x: x.cumsum(0)[-1],
    ):
        assert_same(function(x.to(D)), function(x.double()).float())


@given(data=st.data())
def test_convolutions(data):
    rank, groups, transposed = (
        data.draw(s) for s in (st.integers(1, 3), st.integers(1, 2), st.booleans())
    )
    window, stride, padding, dilation = (
        data.draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))
        for low, high in ((1, 3), (1, 3), (0, 2), (1, 2))
    )
    extra = [step - 1 if transposed else 0 for step in stride]
    weight = random(4, 3, *window) if transposed else random(6, 4 // groups, *window)
    bias = random(3 * groups if transposed else 6)
    options = (stride, padding, dilation, transposed, extra, groups)
    matches_cpu(lambda *a: torch.convolution(*a, *options), random(2, 4, *[6] * rank), weight, bias)


@pytest.mark.parametrize("convolve", [F.conv2d, F.conv_transpose2d])
def test_a_convolution_that_takes_many_tiles(convolve):
    matches_cpu(lambda *a: convolve(*a, padding=2), random(2, 8, 90, 70), random(8, 8, 5, 5))


@given(*[st.integers(1, 4)] * 2, st.integers(1, 2), st.booleans(), st.booleans())
def test_max_pooling_breaks_ties_and_meets_nan_as_the_cpu_does(window, stride, gap, ceil, pad):
    x = torch.tensor([0, 1, 2, torch.nan, -torch.inf])[torch.randint(5, (2, 2, 9, 8))]
    options = (window, stride, pad * (window // 2), gap)
    got, want = (
        F.max_pool2d(t, *options, ceil_mode=ceil, return_indices=True) for t in (x.to(D), x)
    )
    assert_same(got, want, equal_nan=True)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_over_many_blocks_with_shared_heads(causal):
    def attend(*inputs):
        return F.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=True)

    matches_cpu(attend, random(2, 4, 700, 8), random(2, 2, 600, 8), random(2, 2, 600, 8))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_factorisations_whose_signs_are_free_rebuild_their_input(dtype):
    a = torch.randn(2, 4, 4, dtype=dtype, device=D)
    u, s, vh = torch.linalg.svd(a[:, :3], full_matrices=False)
    assert_same(u * s[:, None] @ vh, a[:, :3])
    values, vectors = torch.linalg.eigh(a + a.mH, "U")
    assert_same(vectors * values[:, None] @ vectors.mH, a + a.mH)
    values, vectors = torch.linalg.eig(a)
    assert_same(vectors * values[:, None], a.to(vectors.dtype) @ vectors)


def test_gradients_through_those_factorisations():
    def invariants(a):
        u, s, vh = torch.linalg.svd(a)
        values, vectors = torch.linalg.eigh(a + a.T)
        return u * s.sqrt() @ vh + vectors * values.exp() @ vectors.T

    matches_cpu(invariants, random(4, 4))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_encoder_layer_with_masks(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    later = torch.ones(5, 5, dtype=torch.bool).triu(1)
    for masks in ((None, padding), (later, None), (later, padding)):
        with torch.no_grad(), Trace() as trace:
            assert_same(copy.deepcopy(layer).to(D)(*copy_to(D, (x, *masks))), layer(x, *masks))
        assert "_transformer_encoder_layer_fwd" in [usage.op for usage in trace.usages()]


def test_loss_scaling_skips_a_step_with_overflow():
    weight = torch.ones(2, device=D, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    scaler = torch.amp.GradScaler(D, init_scale=4, growth_interval=1)
    scales = []
    for factor in (torch.inf, 0.5):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer), scaler.update(), scales.append(scaler.get_scale())
    assert (scales, weight.tolist()) == ([2, 4], [0.5, 0.5])


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("options", [{}, {"amsgrad": True, "maximize": True}], ids=str)
def test_fused_adam_with_loss_scaling(kind, options):
    def trained(device):
        weight = torch.linspace(-1, 2, 5).to(device).requires_grad_()
        optimizer = kind([weight], torch.tensor(0.1), weight_decay=0.2, fused=True, **options)
        scaler = torch.amp.GradScaler(device)
        for factor in (3, torch.inf, 0.01, -1):
            optimizer.zero_grad()
            scaler.scale((weight * weight * factor).sum()).backward()
            scaler.step(optimizer), scaler.update()
        return weight, weight.grad

    assert_same(trained(D), trained("cpu"))
