import ctypes
import threading

import numpy as np
import pytest
import torch

import openreg
from openreg import StreamRaceError
from tests.helpers import D, output_of, python

device = torch.openreg
pytestmark = pytest.mark.openreg(sanitize=True)


@pytest.fixture
def side():
    stream = device.Stream()
    yield stream
    device.synchronize()


def ready(*shape):
    x = torch.zeros(shape, device=D)
    device.synchronize()
    return x


def test_a_race_names_both_sides_and_changes_nothing(side):
    x = ready(4)
    x.add_(1)
    with side, pytest.raises(StreamRaceError) as raised:
        x.mul_(5)
    for expected in (
        "aten::add_.Tensor writes it on the default stream of openreg:0",
        f"aten::mul_.Tensor writes it on stream {side.stream_id} of openreg:0",
        "x.add_(1)",
        "x.mul_(5)",
    ):
        assert expected in str(raised.value)
    assert x.tolist() == [1] * 4


def test_two_reads_do_not_race(side):
    x = ready(4)
    x.sum()
    with side:
        x.sum()


@pytest.mark.parametrize(
    "order",
    [
        lambda x: x.sum().item(),
        lambda x: x.cpu(),
        lambda x: x.nonzero(),
        lambda x: torch.ones(2).to(D),
        lambda x: device.current_stream().record_event().synchronize(),
        lambda x: device.current_stream().query(),
        lambda x: device.current_stream().record_event().query(),
    ],
)
def test_what_makes_the_host_wait_orders_all_later_work(side, order):
    x = torch.ones(4, device=D)
    order(x)
    with side:
        assert x.add_(1).sum().item() == 8


@pytest.mark.parametrize(
    "no_order",
    [
        lambda: torch.ones(2).to(D, non_blocking=True),
        lambda: device.Stream().synchronize(),
        lambda: device.synchronize(1),
        device.empty_cache,
    ],
)
def test_what_does_not(side, no_order):
    x = torch.ones(4, device=D)
    no_order()
    with side, pytest.raises(StreamRaceError):
        x.sum()


def test_a_loop_over_many_rows_is_not_forgotten(side):
    x = ready(5000, 2)
    for row in x:
        row.fill_(1)
    with side, pytest.raises(StreamRaceError):
        x[0].sum()


def test_a_copy_between_devices_is_ordered_on_both():
    x = torch.ones(4, device=D)
    y = x.to(f"{D}:1")
    x.zero_()
    with device.Stream(1), pytest.raises(StreamRaceError):
        y.sum()
    assert y.sum().item() == 4


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.resize_(4096),
        lambda x: torch._foreach_add_([x], 1),
        lambda x: torch.compile(lambda t: t.sin() + 1)(x),
        lambda x: x.to_sparse(),
    ],
    ids=["resize", "list", "compiled", "sparse"],
)
def test_every_kind_of_use_is_seen(side, use):
    use(ready(4))
    x = torch.ones(4, device=D)
    with side, pytest.raises(StreamRaceError):
        use(x)


def test_a_sparse_tensors_members_are_seen(side):
    x = torch.eye(3).to_sparse().to(D)
    x._values().zero_()
    with side, pytest.raises(StreamRaceError):
        x.to_dense()


def test_memory_from_empty_may_still_be_in_use_on_its_own_stream(side):
    ready(1 << 20).add_(1)
    reused = torch.empty(1 << 20, device=D)
    with side, pytest.raises(StreamRaceError, match="freed and reused"):
        reused.zero_()


def test_waiting_before_the_reuse_replaces_record_stream(side):
    x = ready(1 << 20)
    address = x.data_ptr()
    with side:
        x.sum()
    del x
    device.current_stream().wait_stream(side)
    assert torch.ones(1 << 20, device=D).data_ptr() == address


def test_autograd_orders_its_own_streams(side):
    weight = torch.ones(64, 64, device=D, requires_grad=True)
    for _ in range(5):
        main = device.current_stream()
        side.wait_stream(main)
        with side:
            left = weight.sin()
        right = weight.cos()
        main.wait_stream(side)
        torch.autograd.grad((left * right).sum(), weight)[0].sum()


def test_a_data_loader_with_a_prefetch_stream(side):
    total, main = ready(), device.current_stream()
    data = torch.arange(4096.0).view(64, 64)
    for host in torch.utils.data.DataLoader(data, batch_size=4, pin_memory=True, num_workers=1):
        with side:
            batch = host.to(D, non_blocking=True)
        main.wait_stream(side)
        batch.record_stream(main)
        total += batch.sum()
    assert total.item() == data.sum()


@pytest.mark.parametrize("size", [3, 1 << 20])
@pytest.mark.parametrize(
    "use",
    [torch.sum, repr, torch.clone, torch.Tensor.tolist, lambda t: np.sum(t.numpy()), torch.zero_],
)
def test_any_host_use_of_a_download_is_found(use, size):
    host = torch.ones(size, device=D).to("cpu", non_blocking=True)
    with pytest.raises(StreamRaceError, match="aten::copy_ writes it"):
        use(host)
        device.synchronize()


def test_the_host_may_read_an_upload_and_view_a_download():
    source = torch.ones(2048).pin_memory()
    host = source.to(D, non_blocking=True).to("cpu", non_blocking=True)
    assert source.sum() == source.numpy().sum() == 2048
    view, array = host.view(2, -1)[0], host.numpy()
    assert host.is_pinned() and torch.empty_like(host).shape == (2048,)
    device.synchronize()
    assert view.sum() == 1024 and array.sum() == 2048


def test_numpy_may_not_change_an_upload():
    source = torch.ones(8).pin_memory()
    source.to(D, non_blocking=True)
    with pytest.raises(StreamRaceError, match="writes it on the host"):
        source.numpy().fill(0)
        device.synchronize()


def test_slices_of_a_pinned_buffer_are_told_apart():
    losses, x = torch.zeros(8).pin_memory(), torch.ones((), device=D)
    losses[0].copy_(x, non_blocking=True)
    device.synchronize()
    losses[1].copy_(x, non_blocking=True)
    assert losses[0] == 1 and losses[2:].tolist() == [0] * 6
    with pytest.raises(StreamRaceError, match="aten::sum"):
        losses.sum()
        device.synchronize()


def test_offloaded_memory_comes_back_in_stream_order(side):
    host = torch.ones(2048, device=D).to("cpu", non_blocking=True)
    with side, pytest.raises(StreamRaceError, match="Two streams"):
        host.to(D, non_blocking=True)
    assert host.to(D, non_blocking=True).sum().item() == 2048


def test_another_thread_is_the_same_host():
    host = torch.ones(4, device=D).to("cpu", non_blocking=True)
    waiter = threading.Thread(target=device.synchronize)
    waiter.start()
    waiter.join()
    assert host.sum() == 4


@pytest.mark.parametrize(
    "dtype", [torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.long]
)
def test_fresh_memory_shows(dtype):
    torch.zeros(5, dtype=dtype, device=D)
    fresh = torch.empty(5, dtype=dtype, device=D)
    assert (fresh > 1 << 60 if dtype == torch.long else fresh.isnan()).all()


def test_guards_do_not_count_as_allocated():
    before = device.memory_allocated()
    x = torch.empty(1024, device=D)
    assert device.memory_allocated() - before == x.nbytes


@pytest.mark.parametrize("size", [1, 128, 1 << 20])
def test_an_overrun_of_a_fresh_result(size):
    def neg(x, *, out):
        ctypes.memset(out.ctypes.data, 0, out.nbytes + 1)

    x = torch.ones(size, device=D)
    with openreg.override("neg.out")(neg), pytest.raises(openreg.BufferOverrunError) as raised:
        x.neg()
    assert f"{4 * size} bytes" in str(raised.value) and "aten::neg" in str(raised.value)


def test_a_race_on_the_last_line_fails_the_process():
    code = """
    import torch, openreg
    print(torch.ones(2, device="openreg").to("cpu", non_blocking=True).tolist())
    """
    done = python(code, OPENREG_SANITIZE=1)
    assert done.returncode == 1 and "StreamRaceError" in done.stderr
    assert python(code, OPENREG_SANITIZE=0).returncode == 0


def test_a_forked_child_reads_pinned_memory_freely():
    code = """
    import os, torch, openreg
    host = torch.ones(2, device="openreg").to("cpu", non_blocking=True)
    if os.fork() == 0:
        print(host.tolist(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
    """
    assert output_of(code, OPENREG_SANITIZE=1) == "[1.0, 1.0]"
