import copy
from fnmatch import fnmatch

import pytest
import torch
from torch import nn

import openreg
from tests.helpers import D, assert_same

device = torch.openreg


def captured(work, **options):
    graph = torch.accelerator.Graph(**options)
    with device.graph(graph):
        result = work()
    return graph, result


@pytest.fixture(params=["direct", "observed", "python kernels"], autouse=True)
def way_of_replay(request):
    mode = "python" if request.param == "python kernels" else "all"
    with openreg.sanitize(request.param == "observed"), openreg.use_kernels(mode):
        yield


def test_capture_changes_nothing_and_replay_uses_the_same_addresses():
    x, graph, side = torch.zeros(4, device=D), torch.accelerator.Graph(), torch.Stream(D)
    with side, graph:
        assert side.is_capturing() and not device.default_stream().is_capturing()
        x[1:] += 1
        y = (x * 2).relu()
    assert x.tolist() == [0] * 4 and not side.is_capturing()
    address, version = y.data_ptr(), x._version
    graph.replay()
    graph.replay()
    assert y.tolist() == [0, 4, 4, 4] and (y.data_ptr(), x._version) == (address, version)
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [10, 12, 12, 12]


def test_numbers_are_fixed_and_pinned_memory_is_read_again():
    number, source, target = (
        torch.tensor(2.0),
        torch.ones(2).pin_memory(),
        torch.zeros(2).pin_memory(),
    )
    graph, _ = captured(
        lambda: target.copy_(source.to(D, non_blocking=True) * number, non_blocking=True)
    )
    assert target.tolist() == [0, 0]
    number.fill_(100)
    source.fill_(3)
    graph.replay()
    device.synchronize()
    assert target.tolist() == [6, 6]


def test_each_replay_draws_what_eager_code_would():
    x, generator = torch.ones(64, device=D), torch.Generator(D)

    def work():
        return nn.functional.dropout(x) + torch.rand(64, device=D, generator=generator)

    def seed():
        torch.manual_seed(1)
        generator.manual_seed(2)

    seed()
    expected = [work().cpu() for _ in range(2)]
    seed()
    graph, result = captured(work)
    for values in expected:
        graph.replay()
        assert_same(result, values)
    assert not torch.equal(*expected)


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.9),
        lambda parameters: torch.optim.Adam(parameters, capturable=True),
        lambda parameters: torch.optim.AdamW(parameters, capturable=True, fused=True),
    ],
    ids=["sgd", "adam", "fused"],
)
def test_a_captured_training_step_matches_eager(make_optimizer):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.MaxPool2d(2),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
        nn.Flatten(),
        nn.Linear(16, 3),
    ).to(D)
    twin, batch = copy.deepcopy(model), torch.randn(5, 2, 6, 6, device=D)
    labels = torch.tensor([0, 1, 2, 1, 0], device=D)

    def stepper(module):
        optimizer = make_optimizer(module.parameters())

        def step():
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(module(batch), labels)
            loss.backward()
            optimizer.step()
            return loss.detach()

        step()
        return step

    eager_step = stepper(twin)
    graph, loss = captured(stepper(model))
    for _ in range(3):
        batch.normal_()
        graph.replay()
        assert_same(loss, eager_step())
    assert_same(model.state_dict(), twin.state_dict())


def test_an_optimizer_that_counts_on_the_host_is_refused():
    weight = torch.ones(2, device=D, requires_grad=True)
    weight.grad = torch.ones(2, device=D)
    with pytest.raises(RuntimeError, match="capturable is False"):
        captured(torch.optim.Adam([weight]).step)


@pytest.mark.parametrize("joined", [True, False])
def test_side_streams_join_by_events(joined):
    x, side = torch.ones(2, device=D), device.Stream()

    def work():
        main = device.current_stream()
        side.wait_stream(main)
        with side:
            assert device.is_current_stream_capturing()
            x.mul_(2)
        if joined:
            main.wait_stream(side)

    if joined:
        captured(work)[0].replay()
    else:
        with pytest.raises(RuntimeError, match="unjoined"):
            captured(work)
    assert x.tolist() == [2 if joined else 1] * 2 and not side.is_capturing()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.sum().item(),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: torch.distributions.Normal(x, x, validate_args=False).sample(),
        lambda x: x.cpu(),
        lambda x: torch.ones(2).to(D, non_blocking=True),
        lambda x: x.to(f"{D}:1"),
        lambda x: device.synchronize(),
        lambda x: device.current_stream().record_event().query(),
    ],
)
def test_what_cannot_be_captured_raises_and_leaves_the_device_usable(use):
    x = torch.ones(2, device=D)
    graph = torch.accelerator.Graph()
    with pytest.raises(RuntimeError, match="when stream is capturing"), device.graph(graph):
        use(x.add_(1))
    with pytest.raises(RuntimeError, match="successful capture"):
        graph.replay()
    with device.graph(graph):
        x.mul_(3)
    graph.replay()
    assert x.tolist() == [3, 3]


def test_misuse_is_refused():
    x, graph = torch.ones(2, device=D), torch.accelerator.Graph()
    with pytest.raises(RuntimeError, match="non-default stream"):
        graph.capture_begin()
    graph, _ = captured(x.neg)
    with pytest.raises(RuntimeError, match=r"reset\(\)"), device.graph(graph):
        pass
    x.resize_(4096)
    with pytest.raises(RuntimeError, match="resized"):
        graph.replay()


def test_a_pool_is_private_and_lasts_as_long_as_its_graphs():
    def work():
        return (x + 1).sum()

    x = torch.ones(4 << 20, device=D)
    device.empty_cache()
    before = device.memory_reserved()
    first, result = captured(work)
    alone = device.memory_reserved()
    second, other = captured(work, pool=first.pool())
    assert device.memory_reserved() == alone > before

    outside = torch.zeros_like(x)
    del first
    device.empty_cache()
    second.replay()
    assert other.item() == 8 << 20 and not outside.any()
    del second, result, other, outside
    device.empty_cache()
    assert device.memory_reserved() == before


def test_out_arguments_overrides_and_the_fallback_are_captured():
    x, out = torch.ones(3, device=D), torch.empty(0, device=D)
    library = torch.library.Library("graph_demo", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda t: t * 2, "CPU")
    openreg.set_fallback_policy("allow")
    with openreg.override("neg")(lambda array: array + 10):
        graph, _ = captured(lambda: torch.cumsum(torch.ops.graph_demo.twice(-x), 0, out=out))
        x.fill_(2)
        graph.replay()
    assert out.tolist() == [24, 48, 72]


def test_a_compiled_function_is_captured():
    x, function = torch.ones(4, device=D), torch.compile(lambda t: (t.sin() + 1).sum())
    function(x)
    graph, result = captured(lambda: function(x))
    x.zero_()
    graph.replay()
    assert result.item() == 4


def test_the_sanitizer_sees_a_replay():
    x = torch.ones(2, device=D)
    graph, result = captured(x.neg)
    with openreg.sanitize():
        with device.Stream():
            graph.replay()
        with pytest.raises(openreg.StreamRaceError):
            result.sum()


def test_debug_dump(tmp_path):
    x = torch.ones(2, device=D)
    captured(lambda: x.neg().exp())[0].debug_dump(str(tmp_path / "graph.dot"))
    assert '"aten::exp"' in (tmp_path / "graph.dot").read_text()


# They read values on the host, upload constants, or take sparse tensors.
MAY_BE_REFUSED = """
    __getitem__ allclose argwhere bincount cholesky combinations corrcoef cov equal index_put istft
    item linspace logspace masked.* masked_select narrow nonzero norm normal pca_lowrank pinverse
    repeat_interleave signal.windows.* sparse.* svd* to_sparse unique* unravel_index
    *.ctc_loss *.gaussian_nll_loss *.one_hot *.cholesky *.cond *.eig* *.inv *.ldl_factor *.lstsq
    *.lu_factor *.matrix_norm *.matrix_rank *.norm *.pinv *.solve *.svd* *.tensorinv *.tensorsolve
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.openreg(leak_check=False)
def test_each_op_info_replays_as_it_runs_or_is_refused():
    from benchmarks.op_db import samples
    from openreg_sdk.testing.suites import op_infos

    openreg.set_fallback_policy("allow")  # a few ops have no Python kernel
    calls = [call.on(D) for op in op_infos.op_db for call in samples(op)[-2:]]
    for call in calls:
        # Random OpInfos seed themselves with 42, which a replay does not repeat.
        torch.manual_seed(42)
        wanted = call.on(D).run()
        try:
            graph, got = captured(call.run)
        except RuntimeError as error:
            assert "when stream is capturing" in str(error), call.describe()
            assert any(fnmatch(call.op_name, name) for name in MAY_BE_REFUSED.split()), error
            continue
        torch.manual_seed(42)
        on_cpu = torch.get_rng_state()
        graph.replay()
        assert torch.equal(torch.get_rng_state(), on_cpu), call.describe()
        assert_same(*map(call.comparable, (got, wanted)), equal_nan=True, msg=call.describe())
