"""Host views: aliasing, resizes and results that share memory with their operands."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from openreg_sdk.testing.fake_check import CompareWithFake
from tests.helpers import D, assert_same

VIEWS = [
    lambda t: t,
    lambda t: t.t(),
    lambda t: t[1:],
    lambda t: t[:-1],
    lambda t: t[:, ::2],
    lambda t: t[:1].expand(3, -1),
    lambda t: t.conj(),
    torch._neg_view,
]
OPS = [
    torch.add,
    torch.mm,
    torch.Tensor.sub_,
    torch.Tensor.copy_,
    lambda a, b: torch.cat([a, b, a]),
    lambda a, b: torch.neg(a, out=b),
    lambda a, b: torch.sum(a, 0, keepdim=True, out=b[:0]).clone(),
    lambda a, b: a.masked_fill_(b.abs() > 4, 1),
    lambda a, b: a.cumsum_(1),
]
picks = st.tuples(st.integers(0, 20), st.sampled_from(VIEWS))


def run_program(steps, device):
    pool = [torch.arange(9.0).view(3, 3).mul(1 + 1j).to(device) for _ in range(2)]
    errors = []
    for op, *operands in steps:
        try:
            pool.append(op(*(view(pool[index % len(pool)]) for index, view in operands)))
        except RuntimeError as error:
            errors.append(str(error))
    aliases = [[torch._C._is_alias_of(a, b) for b in pool] for a in pool]
    return [t.cpu() for t in pool], ([t.stride() for t in pool], aliases, errors)


@pytest.mark.filterwarnings("ignore:.*deprecated.*")
@given(st.lists(st.tuples(st.sampled_from(OPS), picks, picks), max_size=8))
def test_programs_over_views_agree_with_the_cpu(steps):
    (got, got_facts), (want, want_facts) = run_program(steps, D), run_program(steps, "cpu")
    assert got_facts == want_facts
    assert_same(got, want)


def test_a_result_takes_only_its_own_memory():
    x = torch.ones(1 << 18, device=D)
    torch.openreg.reset_peak_memory_stats()
    before = torch.openreg.memory_allocated()
    y = x + x
    assert torch.openreg.max_memory_allocated() - before == y.nbytes


def test_growing_an_out_tensor_carries_its_views_along():
    out = torch.zeros(2, device=D)
    view = out[:]
    torch.arange(5000.0, out=out.resize_(0))
    assert view.tolist() == [0, 1] and out[-1] == 4999


def test_a_list_of_many_tensors_that_share_storages():
    rows = torch.arange(3000.0).view(1000, 3)
    assert_same(torch.cat([*rows.to(D), *rows.to(D)]), rows.flatten().repeat(2))


def test_a_lazy_clone_is_copied_on_its_first_write():
    original = torch.ones(3, device=D)
    clone = original._lazy_clone()
    assert clone.sum() == 3 and torch._C._is_cow_tensor(clone)
    clone.add_(clone)
    assert (original.tolist(), clone.tolist()) == ([1] * 3, [2] * 3)


def test_inference_mode():
    outside = torch.ones(2, device=D)
    with torch.inference_mode():
        inside = (outside + 1).mul_(2)
    assert inside.is_inference() and not (inside + 1).is_inference() and inside.tolist() == [4, 4]


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device=D).isnan().all()
        assert torch.ones(1, device=D).resize_(3)[1:].isnan().all()
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "layer",
    [
        torch.nn.AvgPool3d(2),
        partial(F.interpolate, size=(3, 5), mode="bilinear", antialias=True),
        partial(F.interpolate, size=(3, 5), mode="bicubic", antialias=True),
        torch.nn.RReLU(0.25, 0.25),
        torch.nn.RReLU(0.25, 0.25, inplace=True),
        torch.nn.RReLU().eval(),
    ],
)
def test_layers_run_in_16_bits_as_on_cuda(layer, dtype):
    def result_and_gradient(x):
        y = layer(x.requires_grad_().clone())
        return y, *torch.autograd.grad(y.sum(), x)

    x = torch.randn(2, 4, 8, 8).to(dtype)
    expected = [each.to(dtype) for each in result_and_gradient(x.float())]
    torch.testing.assert_close([each.cpu() for each in result_and_gradient(x.to(D))], expected)


def test_histc_takes_integers_as_on_cuda():
    counts = torch.histc(torch.tensor([0, 1, 1, 3], dtype=torch.int32, device=D), 4, 0, 3)
    assert counts.dtype == torch.int32 and counts.tolist() == [1, 2, 0, 1]


@pytest.mark.filterwarnings("ignore:.*deprecated.*")
def test_composites_that_read_memory_from_the_host():
    x = torch.randn(4, 8)
    for op in (
        lambda t: torch.choose_qparams_optimized(t.flatten(), 32, 10, 0.16, 4),
        lambda t: torch._rowwise_prune(t, t[:, 0] > 0, torch.int32),
        torch._saturate_weight_to_fp16,
        lambda t: torch._grid_sampler_2d_cpu_fallback(
            t[None, None], t.view(1, 4, 4, 2), 0, 0, True
        ),
        lambda t: torch._reshape_from_tensor(t, torch.tensor([2, 16], device=t.device)),
        lambda t: torch.kaiser_window(5, device=t.device),
        lambda t: torch.ops.aten.range.out_(0, 3, out=t.new_empty(0)),
        lambda t: torch._sobol_engine_initialize_state_(t.new_zeros(4, 30, dtype=torch.long), 4),
    ):
        assert_same(op(x.to(D)), op(x))


@pytest.mark.filterwarnings("ignore:.*deprecated.*")
@pytest.mark.skipif(
    "fbgemm" not in torch.backends.quantized.supported_engines, reason="torch has no FBGEMM here"
)
def test_fbgemm_keeps_its_packed_weights_on_the_host():
    def both_precisions(x, weight):
        quantized, offsets, scale, zero = torch.fbgemm_linear_quantize_weight(weight)
        packed, bias = torch.fbgemm_pack_quantized_matrix(quantized), weight[:, 0].clone()
        return (
            torch.fbgemm_linear_int8_weight(x, quantized, packed, offsets, scale, zero, bias),
            torch.fbgemm_linear_fp16_weight(x, torch.fbgemm_pack_gemm_matrix_fp16(weight), bias),
        )

    x, weight = torch.randn(2, 8), torch.randn(4, 8)
    assert_same(both_precisions(x.to(D), weight.to(D)), both_precisions(x, weight))


def test_from_file_copies_and_cannot_share(tmp_path):
    (tmp_path / "data").write_bytes(bytes([1, 2, 3]))
    options = {"size": 3, "dtype": torch.uint8, "device": D}
    assert torch.from_file(str(tmp_path / "data"), **options).tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match="shared=False"):
        torch.from_file(str(tmp_path / "data"), shared=True, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("training", [True, False])
def test_fake_tensors_predict_a_channels_last_network(dtype, training):
    nn = torch.nn
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 4, 2), nn.LayerNorm(7)]
    model = nn.Sequential(*layers).to(D, dtype, memory_format=torch.channels_last).train(training)
    x = torch.randn(2, 3, 8, 8).to(D, dtype, memory_format=torch.channels_last).requires_grad_()
    with CompareWithFake() as mode:
        assert model[0](x).is_contiguous(memory_format=torch.channels_last)
        model(x).sum().backward()
    assert mode.mismatches == {}
    assert {"aten.convolution.default", "aten.convolution_backward.default"} <= mode.compared
