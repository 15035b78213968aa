import gc

import pytest
import torch

from tests.helpers import BUSY, D, output_of

MIB = 1 << 20
# No other test leaves tensors on the second device.
DEVICE = f"{D}:1"
# Its guard bytes move blocks apart.
pytestmark = pytest.mark.openreg(sanitize=False)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device=DEVICE)


def stat(name):
    return torch.openreg.memory_stats(DEVICE)[name]


@pytest.fixture(autouse=True)
def empty_device():
    torch.openreg.init()
    gc.collect()
    torch.openreg.empty_cache()
    torch.openreg.reset_peak_memory_stats(DEVICE)
    torch.openreg.reset_accumulated_memory_stats(DEVICE)
    assert torch.openreg.memory_reserved(DEVICE) == 0
    yield
    torch.openreg.set_per_process_memory_fraction(1.0, DEVICE)


def test_statistics_follow_cudas_rounding():
    small, large = block(1), block(3 * MIB)
    assert stat("requested_bytes.all.current") == 3 * MIB + 1
    assert stat("allocated_bytes.small_pool.current") == 512
    assert stat("allocated_bytes.large_pool.current") == 3 * MIB
    assert torch.openreg.memory_reserved(DEVICE) == 22 * MIB
    assert stat("inactive_split_bytes.all.current") == 19 * MIB - 512
    free, total = torch.openreg.mem_get_info(DEVICE)
    assert total - free == torch.openreg.device_memory_used(DEVICE) == 22 * MIB

    del small, large
    assert torch.openreg.memory_allocated(DEVICE) == stat("inactive_split.all.current") == 0
    assert torch.openreg.max_memory_allocated(DEVICE) == 3 * MIB + 512
    assert stat("allocation.all.freed") == 2
    torch.openreg.empty_cache()
    assert torch.openreg.memory_reserved(DEVICE) == 0 and stat("num_device_free") == 2


@pytest.mark.parametrize("size", [4096, 4 * MIB])
def test_neighbours_are_split_and_merged(size):
    first, second, third = (block(size) for _ in range(3))
    start = first.data_ptr()
    assert (second.data_ptr(), third.data_ptr()) == (start + size, start + 2 * size)
    del first, second
    assert block(2 * size).data_ptr() == start and stat("num_device_alloc") == 1


def test_a_block_is_reused_only_on_its_own_stream():
    address = block(512).data_ptr()
    with torch.Stream(DEVICE):
        assert block(512).data_ptr() != address
    assert block(512).data_ptr() == address


def test_record_stream_holds_a_block_until_that_stream_is_done():
    side, used = torch.Stream(DEVICE), block(512)
    address = used.data_ptr()
    with side:
        torch.openreg._sleep(BUSY)
    used.record_stream(side)
    del used
    other = block(512)
    assert other.data_ptr() != address
    assert (stat("allocation.all.current"), stat("active.all.current")) == (1, 2)
    side.synchronize()
    assert block(512).data_ptr() == address


def test_out_of_memory_gives_the_sizes_and_recovers():
    total = torch.openreg.get_device_properties(DEVICE).total_memory
    torch.openreg.set_per_process_memory_fraction(64.5 * MIB / total, DEVICE)
    held = block(40 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match=r"allocate 30\.00 MiB.* 40\.00 MiB is alloc"):
        block(30 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        held + 1
    with pytest.raises(torch.OutOfMemoryError):
        held.resize_(41 * MIB)
    assert held.shape == (40 * MIB,) and stat("num_ooms") == 3
    del held
    assert block(60 * MIB).numel() == 60 * MIB


def test_an_absurd_size_is_out_of_memory():
    with pytest.raises(torch.OutOfMemoryError):
        block(1 << 62)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cpu_libraries_leave_nothing_on_the_device(dtype):
    def work():
        x = torch.ones(8, 16, 32, 32, dtype=dtype, device=DEVICE, requires_grad=True)
        y = torch.conv2d(x, torch.ones(16, 16, 3, 3, dtype=dtype, device=DEVICE))
        (torch.nn.functional.gelu(y).view(128, -1) @ y.view(-1, 128)).sum().backward()

    work()
    assert torch.openreg.memory_allocated(DEVICE) == 0


def test_a_storage_can_be_freed_and_regrown_under_its_views():
    x = torch.ones(1000, device=DEVICE)
    view = x[10:]
    x.untyped_storage().resize_(0)
    assert torch.openreg.memory_allocated(DEVICE) == 0
    x.untyped_storage().resize_(4000)
    x.fill_(2)
    assert view.sum() == 1980


@pytest.mark.parametrize("size", [0, 512])
def test_a_shrunken_storage_is_refused_and_not_overrun(size):
    x, pinned = torch.ones(32, 32, device=DEVICE), torch.ones(32, 32).pin_memory()
    transposed = x.t()
    x.untyped_storage().resize_(size)
    for use in (
        x.zero_,
        transposed.sum,
        lambda: x.copy_(pinned, non_blocking=True),
        lambda: pinned.copy_(x, non_blocking=True),
    ):
        with pytest.raises(RuntimeError, match=f"resized to {size} bytes"):
            use()


def test_a_small_device_can_be_filled_to_the_byte():
    code = """
    import torch, openreg
    held = [torch.ones(3 << 20, dtype=torch.uint8, device="openreg") for _ in range(5)]
    print(torch.openreg.device_count(), *torch.openreg.mem_get_info())
    """
    # The sanitizer's guard bytes would take room.
    small = {"OPENREG_DEVICE_COUNT": 3, "OPENREG_DEVICE_MEMORY": "15MiB", "OPENREG_SANITIZE": 0}
    assert output_of(code, **small) == f"3 0 {15 * MIB}"


def test_pinned_statistics():
    before = torch.openreg.host_memory_stats()["active_bytes.current"]
    pinned = torch.empty(1024, pin_memory=True)
    assert torch.openreg.host_memory_stats()["active_bytes.current"] == before + pinned.nbytes
