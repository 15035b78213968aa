import subprocess
import sys

import pytest
import torch
from torch import nn

from openreg_sdk.fallback import set_fallback_policy

DEVICE = "ocl"


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    set_fallback_policy("error")
    monkeypatch.setenv("OPENREG_FALLBACK", "error")


def openreg(*arguments):
    # -P, so that this folder does not hide the installed package.
    command = [sys.executable, "-P", "-m", "openreg_sdk", *arguments, "--backend", DEVICE]
    return subprocess.run(command).returncode


def test_the_driver_keeps_its_contract():
    assert openreg("check-driver") == 0


def test_the_listed_ops_match_the_cpu():
    assert openreg("conformance", "--listed") == 0


def losses(device):
    torch.manual_seed(0)
    points = torch.randn(64, 2)
    points, targets = points.to(device), points.prod(1, keepdim=True).to(device)
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(50):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(points), targets)
        loss.backward()
        optimizer.step()
        yield loss.detach().cpu()


def test_a_model_trains_as_on_the_cpu():
    on_device = list(losses(DEVICE))
    torch.testing.assert_close(on_device, list(losses("cpu")))
    assert on_device[-1] < on_device[0] / 10


@pytest.mark.openreg(sanitize=False)
def test_kernels_are_queued_on_the_current_stream():
    x, side = torch.ones(4, device=DEVICE), torch.Stream(DEVICE)
    assert (x + x).tolist() == [2] * 4
    with side:
        torch.ocl._sleep(2 * 10**9)
        x.add_(x)
    assert x.tolist() == [1] * 4 and not side.query()
    side.synchronize()
    assert x.tolist() == [2] * 4


def test_a_long_sum_is_accurate():
    x = torch.full((1 << 22,), 0.1)
    torch.testing.assert_close(x.to(DEVICE).sum().cpu(), x.sum())
