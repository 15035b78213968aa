import copy
import time

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import openreg
from benchmarks import models
from openreg_sdk.tools.trace import Trace
from tests.helpers import BUSY, D, assert_same, output_of
from tests.test_models import conv_net, encoder


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch._dynamo.reset()


def chain(x, y):
    return (x * 2 + y).sin().relu() / 3


def test_a_pointwise_chain_is_one_launch_on_any_device_and_shape():
    compiled = torch.compile(chain, dynamic=True)
    for device, size in ((f"{D}:0", 5), (f"{D}:0", 300), (f"{D}:1", 7)):
        x, y = torch.randn(2, size, device=device)
        compiled(x, y)
        with Trace() as trace:
            got = compiled(x, y)
        launches = [(u.op, u.calls) for u in trace.usages() if u.kind != "portable"]
        assert launches == [("inductor::generated_kernel", 1)]
        torch.testing.assert_close(got, chain(x, y))


# Under the sanitizer the copy would not run in the background.
@pytest.mark.openreg(sanitize=False)
def test_a_fused_kernel_waits_for_its_stream():
    compiled, x = torch.compile(chain), torch.zeros(4, device=D)
    compiled(x, x)
    torch.openreg.synchronize()
    with torch.Stream(D):
        torch.openreg._sleep(BUSY)
        x.copy_(torch.ones(4).pin_memory(), non_blocking=True)
        assert_same(compiled(x, x), chain(torch.ones(4), torch.ones(4)))


def test_in_place_updates_graph_breaks_and_three_places_in_one_graph():
    def step(x, on_cpu):
        x.mul_(2)
        total = x.sum().item()
        return (x.to(f"{D}:1") + total).cos(), (on_cpu + 1).to(x.device) * x, x.cpu().exp()

    x, on_cpu = torch.randn(6, device=D), torch.randn(6)
    twin = x.clone()
    torch.testing.assert_close((torch.compile(step)(x, on_cpu), x), (step(twin, on_cpu), twin))


def test_random_ops_use_the_devices_generator():
    dropout, x = torch.compile(torch.nn.Dropout()), torch.ones(256, device=D)
    dropout(x)
    on_cpu, on_device = torch.get_rng_state(), torch.openreg.get_rng_state()
    first, second = dropout(x), dropout(x)
    torch.openreg.set_rng_state(on_device)
    assert torch.equal(dropout(x), first) and not torch.equal(first, second)
    assert torch.equal(on_cpu, torch.get_rng_state())


@pytest.mark.xfail(
    torch.__version__ >= "2.14",
    reason="PyTorch's run_and_save_rng_state knows a fixed list of devices",
    raises=torch._dynamo.exc.BackendCompilerFailed,
)
def test_a_checkpointed_random_op_repeats_in_backward():
    dropout = torch.compile(lambda x: checkpoint(torch.dropout, x, 0.5, True, use_reentrant=False))
    x = torch.ones(256, device=D, requires_grad=True)
    dropped = dropout(x)
    dropped.sum().backward()
    assert torch.equal(x.grad, dropped)


@pytest.mark.parametrize(
    ("build", "shape"),
    [(conv_net, (4, 3, 8, 8)), pytest.param(encoder, (3, 7, 16), marks=pytest.mark.slow)],
)
def test_a_models_results_and_gradients_match_eager(build, shape):
    def run(model, forward):
        output = forward(batch)
        output.square().mean().backward()
        return output, [p.grad for p in model.parameters()], list(model.buffers())

    model, batch = build().to(D), torch.randn(shape, device=D)
    twin = copy.deepcopy(model)
    assert_same(run(twin, torch.compile(twin)), run(model, model))


def test_autocast_and_control_flow():
    def step(x):
        with torch.autocast(D, torch.bfloat16):
            return torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x @ x,))

    x = torch.randn(4, 4, device=D)
    assert_same(torch.compile(step, fullgraph=True)(x), step(x))


def test_the_cpp_wrapper_is_refused_clearly():
    with pytest.raises(Exception, match="Turn cpp_wrapper and fx_wrapper off"):
        torch.compile(chain, options={"cpp_wrapper": True})(*torch.ones(2, 3, device=D))


def test_fused_kernels_obey_the_sanitizer_the_profiler_and_the_memory_limit():
    compiled, x = torch.compile(chain), torch.zeros(4, device=D)
    with torch.profiler.profile() as profiler:
        compiled(x, x)
    assert "inductor::generated_kernel kernel" in [event.name for event in profiler.events()]
    with openreg.fail_allocation(), pytest.raises(torch.OutOfMemoryError):
        compiled(x, x)
    with openreg.sanitize(), pytest.raises(openreg.StreamRaceError, match="generated_kernel"):
        x.add_(1)
        with torch.Stream(D):
            compiled(x, x)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_checkpointed_block_has_eagers_gradients(backend):
    def loss(x):
        return checkpoint(lambda x: (x @ x).tanh(), x, use_reentrant=False).square().sum()

    x = torch.randn(4, 4, device=D, requires_grad=True)
    compiled = torch.compile(loss, backend=backend, fullgraph=True)
    assert_same(torch.autograd.grad(compiled(x), x), torch.autograd.grad(loss(x), x))


def test_an_exported_program_is_saved_loaded_and_run_on_another_batch(tmp_path):
    model, shapes = conv_net().to(D).eval(), ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(
        model, (torch.randn(4, 3, 8, 8, device=D),), dynamic_shapes=shapes
    )
    torch.export.save(program.run_decompositions(), tmp_path / "model.pt2")
    x = torch.randn(6, 3, 8, 8, device=D)
    torch.testing.assert_close(torch.export.load(tmp_path / "model.pt2").module()(x), model(x))


def test_a_second_process_runs_from_inductors_cache():
    # A constant that no earlier run has cached.
    code = f"""
    import torch, openreg
    from torch._dynamo.utils import counters
    x = torch.ones(2, device="openreg:1")
    result = torch.compile(lambda x: x.relu() * {time.time_ns()}.0)(x)
    print(result, counters["inductor"]["fxgraph_cache_hit"])
    """
    printed = [output_of(code) for _ in range(2)]
    assert [text[-1] for text in printed] == ["0", "1"] and printed[0][:-1] == printed[1][:-1]


@pytest.mark.slow
@pytest.mark.openreg(leak_check=False)
@pytest.mark.parametrize("name", [name for name in models.SUITE if name != "BERT, training"])
def test_the_benchmarks_models_match_eager(name):
    """BERT trains with dropout, and compiled code draws other masks."""
    load = models.SUITE[name]
    assert_same(load.on(D, compiled=True)(), load.on(D)(), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.openreg(leak_check=False)
@pytest.mark.parametrize("first", range(0, 64, 8))
def test_every_eighth_op_info_matches_eager(first):
    from benchmarks.op_db import samples
    from openreg_sdk.testing.suites import op_infos

    def matches(call, device):
        torch._dynamo.reset()
        call = call.on(device)
        got, wanted = torch.compile(call.function)(*call.args, **call.kwargs), call.on(device).run()
        try:
            assert_same(*map(call.comparable, (got, wanted)), equal_nan=True)
        except AssertionError:
            return False
        return True

    calls = [call for op in op_infos.op_db[first::64] for call in samples(op)[-1:]]
    # Random ops and a few roundings differ from eager on the CPU too.
    differing = [call for call in calls if not matches(call, D)]
    assert [call.describe() for call in differing if matches(call, "cpu")] == []
    assert len(differing) < len(calls) / 2
