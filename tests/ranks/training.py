"""Each kind of parallel training gives the weights that one CPU process does."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor import rand as distributed_rand
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from tests.helpers import assert_same
from tests.ranks.model import (
    STEPS,
    batch,
    loss_of,
    optimizer_for,
    train,
    transformer,
    weights_from_one_cpu_process,
)
from tests.ranks.plugin import DEVICE, RANK, SIZE


@pytest.fixture(scope="module")
def mesh():
    return init_device_mesh(DEVICE.type, (SIZE,))


def whole_weights(model):
    return {
        name: weight.to(DEVICE).full_tensor() if isinstance(weight, DTensor) else weight
        for name, weight in model.state_dict().items()
    }


def assert_trained(model):
    weights = whole_weights(model)
    assert {weight.device for weight in weights.values()} == {DEVICE}
    assert_same(weights, weights_from_one_cpu_process())


def sharded(model, mesh, **options):
    for part in (*model[1:-1], model):
        fully_shard(part, mesh=mesh, **options)
    return model


def tensor_parallel(model, mesh):
    for block in model[1:-1]:
        plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
        parallelize_module(
            block, mesh, plan | {"mix": RowwiseParallel(), "down": RowwiseParallel()}
        )
    return model


@pytest.mark.parametrize(
    ("options", "hook"),
    [
        ({}, None),
        ({"device_ids": [DEVICE.index], "find_unused_parameters": True}, None),
        ({"gradient_as_bucket_view": True, "static_graph": True}, None),
        ({}, default_hooks.allreduce_hook),
    ],
)
def test_ddp(options, hook):
    model = transformer().to(DEVICE)
    if RANK > 0:  # DDP starts everyone from the first rank's weights
        nn.init.zeros_(model[-1].weight)
    replica = DistributedDataParallel(model, bucket_cap_mb=0.02, **options)
    if hook:
        replica.register_comm_hook(None, hook)
    train(replica, DEVICE, RANK, SIZE)
    assert_trained(model)
    assert replica._get_ddp_logging_data()["avg_forward_compute_time"] > 0


def test_sync_batch_norm():
    def step(model, images):
        images = images.clone().requires_grad_()
        outputs = model(images)
        outputs.sin().sum().backward()
        return outputs, images.grad

    torch.manual_seed(0)
    counts = [rank + 1 for rank in range(SIZE)]
    images = torch.randn(sum(counts), 3, 4, 4)
    whole, synced = nn.BatchNorm2d(3), nn.SyncBatchNorm(3).to(DEVICE)
    want = [result.split(counts)[RANK] for result in step(whole, images)]
    assert_same(step(synced, images.split(counts)[RANK].to(DEVICE)), want)
    dist.all_reduce(synced.weight.grad)
    assert_same((synced.state_dict(), synced.weight.grad), (whole.state_dict(), whole.weight.grad))


def test_fsdp(mesh):
    assert_trained(train(sharded(transformer(), mesh), DEVICE, RANK, SIZE))


def test_fsdp_with_cpu_offload(mesh):
    model = sharded(transformer(), mesh, offload_policy=CPUOffloadPolicy())
    train(model, DEVICE, RANK, SIZE)
    assert all(weight.to_local().is_cpu for weight in model.parameters())
    assert_trained(model)


def test_fsdp_with_mixed_precision(mesh):
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    model = train(sharded(transformer(), mesh, mp_policy=policy), DEVICE, RANK, SIZE)

    want = transformer()
    optimizer = optimizer_for(want)
    for step in range(STEPS):
        gradients = []
        for tokens, targets in zip(*(part.chunk(SIZE) for part in batch(step)), strict=True):
            low = transformer().to(DEVICE, torch.bfloat16)
            low.load_state_dict(want.state_dict())
            loss_of(low(tokens.to(DEVICE)), targets.to(DEVICE)).backward()
            gradients.append([weight.grad.cpu().float() for weight in low.parameters()])
        for weight, *shares in zip(want.parameters(), *gradients, strict=True):
            weight.grad = torch.stack(shares).mean(0)
        optimizer.step()
    assert_same(whole_weights(model), want.state_dict())


def test_tensor_parallelism(mesh):
    assert_trained(train(tensor_parallel(transformer().to(DEVICE), mesh), DEVICE))


def test_fsdp_over_tensor_parallelism():
    grid = init_device_mesh(DEVICE.type, (SIZE // 2, 2), mesh_dim_names=("data", "model"))
    model = sharded(tensor_parallel(transformer().to(DEVICE), grid["model"]), grid["data"])
    assert_trained(train(model, DEVICE, RANK // 2, SIZE // 2))


def test_a_dtensor_moves_between_dimensions(mesh):
    whole = torch.arange(35.0).view(5, 7)
    by_rows = distribute_tensor(whole, mesh, [Shard(0)])
    assert_same(by_rows.redistribute(mesh, [Shard(1)]).to_local(), whole.chunk(SIZE, 1)[RANK])


def test_random_dtensors_differ_between_shards_and_agree_between_replicas(mesh):
    def draw(placement):
        x = distributed_rand(16 * SIZE, device_mesh=mesh, placements=[placement])
        local = nn.functional.dropout(x).to_local()
        everyone = local.new_empty(SIZE, len(local))
        dist.all_gather_single(everyone, local)
        return [tuple(row) for row in everyone.tolist()]

    torch.manual_seed(1)
    first, second, replicas = draw(Shard(0)), draw(Shard(0)), draw(Replicate())
    assert len(set(first + second)) == 2 * SIZE and len(set(replicas)) == 1
    torch.manual_seed(1)
    assert draw(Shard(0)) == first


@pytest.mark.parametrize("schedule_type", [ScheduleGPipe, Schedule1F1B])
def test_pipeline_stages(schedule_type):
    is_first, is_last = RANK == 0, RANK == SIZE - 1
    part = transformer(SIZE)[RANK + 1 - is_first : RANK + 2 + is_last].to(DEVICE)
    schedule = schedule_type(PipelineStage(part, RANK, SIZE, DEVICE), 4, loss_fn=loss_of)
    optimizer = optimizer_for(part)
    for step in range(STEPS):
        tokens, targets = (half.to(DEVICE) for half in batch(step))
        optimizer.zero_grad()
        schedule.step(*[tokens] * is_first, target=targets if is_last else None)
        optimizer.step()
    want = weights_from_one_cpu_process(SIZE)
    assert_same(part.state_dict(), {name: want[name] for name in part.state_dict()})


@pytest.mark.parametrize("save", [dcp.save, lambda *a, **k: dcp.async_save(*a, **k).result()])
def test_a_checkpoint_loads_on_half_as_many_ranks(mesh, shared_folder, save):
    model = train(sharded(transformer(), mesh), DEVICE, RANK, SIZE)
    save(get_model_state_dict(model), checkpoint_id=shared_folder)

    half = init_device_mesh(DEVICE.type, (2, SIZE // 2), mesh_dim_names=("job", "data"))["data"]
    smaller = sharded(transformer(), half)
    dcp.load(smaller.state_dict(), checkpoint_id=shared_folder, process_group=half.get_group())
    assert_trained(smaller)
