"""Each collective's result, on the device and on the CPU."""

import functools
import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

from tests.helpers import assert_same
from tests.ranks.plugin import DEVICE, NEXT, PREVIOUS, RANK, SIZE

RANKS = range(SIZE)
LAST = SIZE - 1
FOLDS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.bool, torch.int8, torch.uint8, torch.int32, torch.int64]


@pytest.fixture(params=[DEVICE, torch.device("cpu")], ids=["device", "cpu"])
def device(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["blocking", "async"])
def call(request):
    def run(collective, *args, **kwargs):
        work = collective(*args, async_op=request.param, **kwargs)
        if request.param:
            work.wait()

    return run


def of(rank, count=6, dtype=torch.float32):
    """What `rank` contributes. Small whole numbers, so that every reduction is exact."""
    return torch.randint(0, 4, (count,), generator=torch.Generator().manual_seed(rank)).to(dtype)


def total(count=6):
    return sum(of(rank, count) for rank in RANKS)


def blank(device, *shape, dtype=torch.float32):
    return torch.full(shape, 99).to(dtype).to(device)


def assert_reduces(call, device, op, make, want):
    """Check all three kinds of reduction, and that they leave mere inputs alone."""
    x = make(RANK).to(device)
    call(dist.all_reduce, x, op)
    assert_same(x, want)

    x = make(RANK).to(device)
    call(dist.reduce, x, LAST, op)
    assert_same(x, want if RANK == LAST else make(RANK))

    x = make(RANK).to(device)
    share = blank(device, len(x) // SIZE, dtype=x.dtype)
    call(dist.reduce_scatter_single, share, x, op)
    assert_same((share, x), (want.tensor_split(SIZE)[RANK], make(RANK)))


# Small and large all-reduces take different ways.
@pytest.mark.parametrize("share", [8, 40_000])
@pytest.mark.parametrize("name", FOLDS)
def test_reduce_ops(call, device, name, share):
    for dtype in INTEGERS if name.startswith("B") else INTEGERS + FLOATS:
        make = functools.partial(of, count=share * SIZE, dtype=dtype)
        want = functools.reduce(FOLDS[name], map(make, RANKS))
        assert_reduces(call, device, getattr(ReduceOp, name), make, want)


def test_average_and_premultiplied_sum(call, device):
    count = 8 * SIZE
    for dtype in [*FLOATS, torch.int32]:
        make = functools.partial(of, count=count, dtype=dtype)
        assert_reduces(call, device, ReduceOp.AVG, make, (total(count) / SIZE).to(dtype))
    make = functools.partial(of, count=count)
    want = sum(make(rank) * (rank + 0.5) for rank in RANKS)
    for factor in (RANK + 0.5, torch.tensor([RANK + 0.5]).to(device)):
        assert_reduces(call, device, dist._make_nccl_premul_sum(factor), make, want)


def test_a_half_precision_average_does_not_overflow(call, device):
    large = torch.full((SIZE,), 49152, dtype=torch.float16)
    assert_reduces(call, device, ReduceOp.AVG, lambda rank: large.clone(), large)


def test_every_rank_gets_the_same_bits():
    x = torch.randn(100, generator=torch.Generator().manual_seed(RANK)).to(DEVICE)
    results = blank(DEVICE, SIZE, 100)
    dist.all_reduce(x)
    dist.all_gather_single(results, x)
    assert results.tolist() == [x.tolist()] * SIZE


def test_complex_sum(call, device):
    x = (of(RANK) * (1 + 2j)).to(device)
    call(dist.all_reduce, x)
    assert_same(x, total() * (1 + 2j))


@pytest.mark.parametrize("count", [0, 1, 300_001])
def test_sizes(call, device, count):
    make = functools.partial(of, count=count * SIZE)
    assert_reduces(call, device, ReduceOp.SUM, make, total(count * SIZE))
    x, whole = of(RANK, count).to(device), blank(device, count * SIZE)
    call(dist.all_gather_single, whole, x)
    call(dist.all_reduce, x)
    call(dist.broadcast, x, 0)
    assert_same((x, whole), (total(count), torch.cat([of(rank, count) for rank in RANKS])))


@pytest.mark.parametrize("dtype", [torch.int16, torch.bool, torch.complex64, torch.float8_e4m3fn])
def test_any_dtype_can_be_moved(call, device, dtype):
    x, whole = of(RANK, dtype=dtype).to(device), blank(device, SIZE * 6, dtype=dtype)
    call(dist.all_gather_single, whole, x)
    call(dist.broadcast, x, LAST)
    assert x.tolist() == of(LAST, dtype=dtype).tolist()
    assert whole.tolist() == [value for rank in RANKS for value in of(rank, dtype=dtype).tolist()]


def test_a_view_is_reduced_and_its_neighbours_are_not(call, device):
    x = of(RANK).to(device)
    call(dist.all_reduce, x[2:4])
    call(dist.all_reduce, x[5])
    assert_same(x, torch.where(torch.tensor([0, 0, 1, 1, 0, 1]) > 0, total(), of(RANK)))


def test_ranks_may_differ_in_memory_format(call, device):
    layout = torch.channels_last if RANK else torch.contiguous_format
    x = of(RANK, 24).view(1, 2, 3, 4).contiguous(memory_format=layout).to(device)
    call(dist.all_reduce, x)
    assert_same(x, total(24).view(1, 2, 3, 4))


def test_all_gather(call, device):
    uneven = [blank(device, rank) for rank in RANKS]
    call(dist.all_gather, uneven, of(RANK, RANK).to(device))
    assert_same(uneven, [of(rank, rank) for rank in RANKS])

    columns = blank(device, 6, SIZE)
    call(dist.all_gather, list(columns.unbind(1)), of(RANK).to(device))
    assert_same(columns, torch.stack([of(rank) for rank in RANKS], 1))

    in_place = blank(device, SIZE, 6)
    in_place[RANK] = of(RANK).to(device)
    call(dist.all_gather_single, in_place, in_place[RANK])
    assert_same(in_place, torch.stack([of(rank) for rank in RANKS]))


def test_gather_and_scatter(call, device):
    parts = [blank(device, 6) for _ in RANKS] if RANK == LAST else None
    call(dist.gather, of(RANK).to(device), parts, LAST)
    if parts:
        assert_same(parts, [of(rank) for rank in RANKS])
    x = blank(device, 6)
    call(dist.scatter, x, parts and parts[::-1], LAST)
    assert_same(x, of(LAST - RANK))


def test_reduce_scatter(call, device):
    x = blank(device, RANK + 1)
    call(dist.reduce_scatter, x, [of(RANK, rank + 1).to(device) for rank in RANKS])
    assert_same(x, total(RANK + 1))

    in_place = of(RANK, 2 * SIZE).to(device)
    call(dist.reduce_scatter_single, in_place.chunk(SIZE)[RANK], in_place)
    assert_same(in_place.chunk(SIZE)[RANK], total(2 * SIZE).chunk(SIZE)[RANK])


def test_all_to_all(call, device):
    def message(sender, receiver):
        return torch.full((sender + 2 * receiver, 2), 10.0 * sender + receiver)

    sent, want = [message(RANK, peer) for peer in RANKS], [message(peer, RANK) for peer in RANKS]
    parts = [blank(device, *part.shape) for part in want]
    call(dist.all_to_all, parts, [part.to(device) for part in sent])
    assert_same(parts, want)

    whole = blank(device, *torch.cat(want).shape)
    splits = [list(map(len, want)), list(map(len, sent))]
    call(dist.all_to_all_single, whole, torch.cat(sent).to(device), *splits)
    assert_same(whole, torch.cat(want))

    even = blank(device, SIZE)
    call(dist.all_to_all_single, even, of(RANK, SIZE).to(device))
    assert_same(even, torch.stack([of(rank, SIZE)[RANK] for rank in RANKS]))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_lists(call, device):
    tensors = [of(RANK, count).to(device) for count in (2, 5)]
    gathered = [[blank(device, count) for count in (2, 5)] for _ in RANKS]
    call(dist.all_gather_coalesced, gathered, tensors)
    call(dist.all_reduce_coalesced, tensors)
    assert_same(gathered, [[of(rank, 2), of(rank, 5)] for rank in RANKS])
    assert_same(tensors, [total(2), total(5)])


def test_the_coalescing_manager(device):
    tensors = [of(RANK, count).to(device) for count in (2, 5)]
    wholes = [blank(device, SIZE, count) for count in (2, 5)]
    with dist._coalescing_manager(device=device, async_ops=True) as manager:
        for whole, x in zip(wholes, tensors, strict=True):
            dist.all_gather_single(whole, x)
    manager.wait()
    with dist._coalescing_manager():
        for x, whole in zip(tensors, wholes, strict=True):
            dist.reduce_scatter_single(x, whole)
    assert_same(tensors, [of(RANK, 2) * SIZE, of(RANK, 5) * SIZE])


def test_functional_collectives(device):
    world, x = dist.group.WORLD, of(RANK, SIZE).to(device)
    everyone = torch.stack([of(rank, SIZE) for rank in RANKS])
    results = [
        (functional.all_reduce(x, "avg", world), total(SIZE) / SIZE),
        (functional.broadcast(x, LAST, world), of(LAST, SIZE)),
        (functional.all_gather_single(x, 0, world), everyone.flatten()),
        (functional.reduce_scatter_single(x, "sum", 0, world), total(SIZE)[RANK, None]),
        (functional.all_to_all_single(x, None, None, world), everyone[:, RANK]),
        *((y, everyone.amax(0)) for y in functional.all_reduce_coalesced([x, x], "max", world)),
        *((y, everyone.flatten()) for y in functional.all_gather_single_coalesced([x, x], world)),
    ]
    for got, want in results:
        assert got.device == device and got.tolist() == want.tolist()


def test_objects():
    gathered = [None] * SIZE
    dist.all_gather_object(gathered, {"rank": RANK, "x": of(RANK).to(DEVICE)})
    assert [item["rank"] for item in gathered] == list(RANKS)
    assert gathered[NEXT]["x"].device.type == DEVICE.type
    assert_same(gathered[NEXT]["x"], of(NEXT))

    words = [f"from {RANK}"]
    dist.broadcast_object_list(words, LAST, device=DEVICE)
    assert words == [f"from {LAST}"]
    dist.scatter_object_list(words, [str(rank) for rank in RANKS], 0)
    dist.gather_object(words[0], gathered if RANK == 0 else None, 0)
    if RANK == 0:
        dist.send_object_list([gathered], LAST)
    if RANK == LAST:
        dist.recv_object_list(words, 0)
        assert words == [[str(rank) for rank in RANKS]]


def test_a_sparse_cpu_tensor_is_summed(call):
    x = of(RANK).to_sparse()
    call(dist.all_reduce, x)
    assert_same(x.to_dense(), total())


def test_send_and_receive(device):
    x = blank(device, 6)
    if RANK == 0:
        assert sorted(dist.recv(x) for _ in range(LAST)) == list(range(1, SIZE))
        dist.send(of(7).to(device), LAST)
    else:
        dist.send(of(RANK).to(device), 0)
    if RANK == LAST:
        assert dist.recv(x, 0) == 0
        assert_same(x, of(7))
    dist.barrier()


def test_messages_keep_their_order_within_a_tag(device):
    tags = [5, 0, 0, 0, 2**31 - 1]
    received = [blank(device, index) for index in range(len(tags))]
    works = [dist.irecv(received[i], PREVIOUS, tag=tags[i]) for i in (4, 1, 2, 3, 0)]
    works += [dist.isend(of(RANK, i).to(device), NEXT, tag=tag) for i, tag in enumerate(tags)]
    for work in works:
        work.wait()
    assert_same(received, [of(PREVIOUS, index) for index in range(len(tags))])


def test_a_batch_of_messages_has_one_future(device):
    sent, x = of(RANK).to(device), blank(device, 6)
    batch = [dist.P2POp(dist.isend, sent, NEXT), dist.P2POp(dist.irecv, x, PREVIOUS)]
    (work,) = dist.batch_isend_irecv(batch)
    assert_same(work.get_future().wait(), [of(RANK), of(PREVIOUS)])


def test_futures_yield_the_tensors_that_were_given(device):
    x, share = of(RANK, SIZE).to(device), blank(device, 1)
    (got,) = dist.reduce_scatter_single(share, x, async_op=True).get_future().wait()
    assert got is share
    assert_same(got, total(SIZE)[RANK, None])

    def reduce_again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    twice = dist.all_reduce(x, async_op=True).get_future().then(reduce_again)
    later = dist.broadcast(share, 0, async_op=True)
    assert twice.wait() is x and later.wait()
    assert_same((x, share), (total(SIZE) * SIZE, total(SIZE)[:1]))


def test_an_async_call_returns_before_the_other_ranks_make_it():
    x, side = of(RANK).to(DEVICE), dist.new_group(backend="gloo")
    if RANK == 0:
        work = dist.all_reduce(x, async_op=True)
        assert not work.is_completed()
        dist.barrier(side)
    else:
        dist.barrier(side)
        dist.all_reduce(x, async_op=True)
    torch.accelerator.synchronize()
    assert_same(x, total())


def test_device_and_cpu_collectives_may_come_from_different_threads():
    def double_up(x):
        for _ in range(10):
            dist.all_reduce(x)

    host, x = torch.ones(2), torch.ones(3).to(DEVICE)
    thread = threading.Thread(target=double_up, args=[host])
    thread.start()
    double_up(x)
    thread.join()
    assert host.tolist() + x.tolist() == [SIZE**10] * 5


def test_subgroups(device):
    groups = [dist.new_group(list(RANKS)[parity::2]) for parity in (0, 1)]
    x = of(RANK).to(device)
    dist.all_reduce(x, group=groups[RANK % 2])
    assert_same(x, sum(map(of, RANKS[RANK % 2 :: 2])))
    dist.destroy_process_group(groups[RANK % 2])


@pytest.mark.parametrize("backend", [DEVICE.type, f"cpu:gloo,{DEVICE.type}:{DEVICE.type}"])
def test_the_backend_can_be_named(device, backend):
    group, x = dist.new_group(backend=backend), of(RANK).to(device)
    dist.all_reduce(x, group=group)
    assert_same(x, total())
    dist.barrier(group, device_ids=[DEVICE.index])
    dist.destroy_process_group(group)
