"""Times the device's collectives beside Gloo's on CPU tensors. Run it under torchrun."""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch import nn

import openreg
from benchmarks.timing import Work, compare_calls


def all_reduce(nbytes: int, device: torch.device, group: dist.ProcessGroup) -> Work:
    return partial(dist.all_reduce, torch.zeros(nbytes // 4, device=device), group=group)


def ddp_step(device: torch.device, group: dist.ProcessGroup) -> Work:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4).to(device)
    model = nn.parallel.DistributedDataParallel(encoder, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs = torch.randn(8, 64, 256).to(device)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step


def main() -> None:
    openreg.set_fallback_policy("error")
    # Otherwise the device's quicker matrix products would hide what its collectives cost.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    dist.init_process_group()
    device = torch.device("openreg", dist.get_node_local_rank())
    sides = (torch.device("cpu"), dist.new_group(backend="gloo")), (device, dist.new_group())
    # Each has its number of calls per round, since every rank must make the same ones.
    cases: dict[str, tuple[Callable[..., Work], int]] = {
        "all-reduce, 4 KiB": (partial(all_reduce, 4 << 10), 200),
        "all-reduce, 64 MiB": (partial(all_reduce, 64 << 20), 2),
        "DDP step": (ddp_step, 1),
    }
    for name, (make, calls) in cases.items():
        on_cpu, on_device = (make(*side) for side in sides)
        result = compare_calls(on_cpu, on_device, rounds=30, calls=calls)
        if dist.get_rank() == 0:
            print(result.row(name), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
