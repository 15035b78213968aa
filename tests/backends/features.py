"""What every backend gets from the SDK. vendor.py runs this file with one of them activated."""

import pytest
import torch
from torch.profiler import profile

from openreg_sdk.kernels import override
from openreg_sdk.sanitizer import StreamRaceError

D = torch.accelerator.current_accelerator().type
device = torch.get_device_module(D)


def test_the_allocator_caches_and_counts():
    before = device.memory_allocated()
    x = torch.empty(1000, device=D)
    address = x.data_ptr()
    assert device.memory_allocated() == before + 4096
    del x
    assert torch.empty(1000, device=D).data_ptr() == address
    with pytest.raises(torch.OutOfMemoryError, match=f"{D} out of memory"):
        torch.empty(1 << 45, device=D)
    device.empty_cache()
    assert device.memory_reserved() == 0


def test_random_numbers_come_from_the_devices_generator():
    on_cpu, state = torch.get_rng_state(), device.get_rng_state()
    first, second = (torch.randn(100, device=D).cpu() for _ in range(2))
    device.set_rng_state(state)
    assert torch.equal(torch.randn(100, device=D).cpu(), first) and not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), on_cpu)


def test_autocast_uses_the_dtypes_that_the_device_has():
    x = torch.eye(2).to(D)
    if device.is_bf16_supported():
        with torch.autocast(D, torch.bfloat16):
            assert ((x @ x).dtype, (x @ x).exp().dtype) == (torch.bfloat16, torch.float32)
    else:
        with pytest.warns(UserWarning, match="Disabling autocast"), torch.autocast(D):
            assert (x @ x).dtype == torch.float32


def test_the_profiler_times_its_kernels():
    x = torch.ones(64, 64).to(D)
    with profile(profile_memory=True) as profiler:
        (x @ x).cpu()
    rows = {row.key: row for row in profiler.key_averages()}
    assert rows["mm kernel"].count == 1 and rows["aten::mm"].device_time_total > 0
    assert rows["aten::mm"].device_memory_usage == x.nbytes


def test_the_sanitizer_finds_a_race():
    x, side = torch.ones(4).to(D), device.Stream()
    x.neg_()
    with side, pytest.raises(StreamRaceError, match="aten::neg_ writes it on the default stream"):
        x.neg_()
    side.wait_stream(device.current_stream())
    with side:
        assert x.neg_().tolist() == [1] * 4


def test_the_sanitizer_fills_new_memory_with_nan():
    assert torch.empty(4, device=D).cpu().isnan().all()


@pytest.mark.parametrize(
    "_", [pytest.param(on, marks=pytest.mark.openreg(sanitize=on)) for on in (True, False)]
)
def test_a_graph_replays(_):
    x, graph = torch.tensor([[1.0, -2.0], [3.0, 4.0]]).to(D), torch.accelerator.Graph()
    with device.graph(graph):
        x.add_(1)
        y = (-x).t().contiguous().relu()
    assert x.tolist() == [[1, -2], [3, 4]]
    x.copy_(torch.tensor([[-3.0, -5.0], [0.0, -9.0]]))
    graph.replay()
    assert y.tolist() == [[2, 0], [4, 8]]


@pytest.mark.openreg(sanitize=False)
def test_streams_events_and_pinned_memory():
    x = torch.tensor([1.0, 2.0]).to(D)
    start, end = (torch.Event(enable_timing=True) for _ in range(2))
    with torch.Stream():
        start.record(), device._sleep(2 * 10**7), end.record()
        host = (-x).to("cpu", non_blocking=True)
    device.synchronize()
    assert start.elapsed_time(end) >= 10 and host.is_pinned() and host.tolist() == [-1, -2]


@pytest.mark.parametrize("columns", [slice(0, None, 2), slice(0, 3)])
def test_writing_through_the_host_leaves_the_gaps_alone(columns):
    expected = torch.zeros(2, 3, 6)
    x = expected.to(D)
    gaps = [x[..., 5]]

    def write_a_gap_meanwhile(self):
        gaps.pop().copy_(torch.ones(2, 3))
        return self.fill_(2)

    with torch.library._scoped_library("features", "FRAGMENT") as library:
        library.define("fill_(Tensor(a!) self) -> Tensor(a!)")
        library.impl("fill_", write_a_gap_meanwhile, "CPU")
        torch.ops.features.fill_(x[..., columns])
    expected[..., 5], expected[..., columns] = 1, 2
    assert torch.equal(x.cpu(), expected)


def test_an_override_gets_arrays():
    with override("relu")(lambda x: x + 1):
        assert torch.zeros(2).to(D).relu().tolist() == [1, 1]


def test_a_checkpoint_comes_back_on_the_device(tmp_path):
    torch.save(torch.arange(6.0).view(2, 3).to(D).t(), tmp_path / "x.pt")
    x = torch.load(tmp_path / "x.pt")
    assert x.tolist() == [[0, 3], [1, 4], [2, 5]] and f"device='{D}:0'" in repr(x)
