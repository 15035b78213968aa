import copy
import io
import pickle

import pytest
import torch
from torch import nn

from tests.helpers import D, assert_same

device = torch.openreg


def test_every_public_name_is_cudas_or_is_one_that_pytorch_looks_up():
    others = {name for name in device.__all__ if not hasattr(torch.cuda, name)}
    assert others == {"DeviceProperties", "Graph", "get_amp_supported_dtype"}


def test_selecting_a_device():
    assert torch.accelerator.current_accelerator() == torch.device(D)
    with device.device(f"{D}:1"):
        x = torch.ones(1, device=D)
        with device.device(-1), device.device_of(torch.ones(1)):
            assert torch.accelerator.current_device_index() == 1
    assert x.device.index == (x + 1).device.index == 1 and device.current_device() == 0
    with device.device_of(x):
        assert device.current_device() == 1


@pytest.mark.parametrize(
    "use",
    [
        device.set_device,
        device.synchronize,
        device.memory_allocated,
        device.get_device_name,
        device.Stream,
        torch.accelerator.set_device_index,
        lambda index: torch.Generator(f"{D}:{index}"),
        lambda index: torch.ones(1).to(f"{D}:{index}"),
        lambda index: torch.tril_indices(2, 2, device=f"{D}:{index}"),
    ],
)
def test_a_missing_device_is_refused_everywhere(use):
    with pytest.raises(RuntimeError, match="openreg:2 does not exist"):
        use(2)
    assert device.current_device() == 0


def test_an_index_beyond_8_bits_does_not_wrap_around():
    with pytest.raises(RuntimeError, match="openreg:256 does not exist"):
        device.set_device(256)


def test_another_device_type_is_refused():
    with pytest.raises(ValueError, match="Expected a device of type openreg"):
        device.set_device("cpu")


def test_generated_methods():
    x = torch.ones(2).openreg(1)
    assert x.is_openreg and x.device.index == 1 and not x.cpu().is_openreg
    assert nn.Linear(1, 1).openreg().weight.is_openreg


def through_torch_save(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return torch.load(file, weights_only=not options)


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda value: pickle.loads(pickle.dumps(value)),
        through_torch_save,
        lambda value: through_torch_save(value, _use_new_zipfile_serialization=False),
    ],
)
def test_duplicates_are_equal_and_independent(duplicate):
    original = torch.arange(12.0, device=f"{D}:1").view(3, 4).t()[1:]
    twin = duplicate(original)
    assert twin.device == original.device and twin.stride() == original.stride()
    assert torch.equal(twin, original)
    assert twin.zero_().sum() == 0 < original.sum()


def test_loading_a_cpu_checkpoint_onto_the_device(tmp_path):
    torch.save({"x": torch.arange(3)}, tmp_path / "cpu.pt")
    for mmap in (False, True):
        loaded = torch.load(tmp_path / "cpu.pt", map_location=f"{D}:1", mmap=mmap)["x"]
        assert loaded.device.index == 1 and loaded.tolist() == [0, 1, 2]


def test_autocast_has_cudas_lists():
    def registered(key):
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        return {op for op in torch._C._dispatch_get_all_op_names() if has_kernel(op, key)}

    cuda = {op for op in registered("AutocastCUDA") if op.startswith("aten") and "cudnn" not in op}
    assert registered("AutocastPrivateUse1") == cuda

    x = torch.rand(2, 2, device=D)
    with device.amp.autocast():
        assert ((x @ x).dtype, (x @ x).softmax(0).dtype) == (torch.float16, torch.float32)
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            nn.functional.binary_cross_entropy(x, x)


def test_cpu_autocast_does_not_reach_into_a_device_kernel():
    x, weight = torch.randn(1, 2, 5, 5), torch.randn(3, 2, 3, 3)
    want = torch.conv2d(x, weight), torch.linalg.matrix_exp(x)
    with torch.autocast("cpu"):
        assert_same((torch.conv2d(x.to(D), weight.to(D)), torch.linalg.matrix_exp(x.to(D))), want)


@pytest.mark.parametrize("fused", [False, True])
def test_grad_scaler_skips_a_step_that_overflows(fused):
    model = nn.Linear(2, 1, bias=False).to(D)
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler(D, init_scale=2.0**16)
    moved = []
    for _ in range(2):
        before = model.weight.clone()
        optimizer.zero_grad()
        with torch.autocast(D):
            loss = model(torch.ones(1, 2, device=D)).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        moved.append(not torch.equal(before, model.weight))
    assert moved == [False, True] and scaler.get_scale() == 2.0**15
