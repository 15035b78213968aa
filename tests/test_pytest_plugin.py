"""`pytest --openreg` and `openreg run`."""

import re
import sys

import pytest

from tests.helpers import cli, run

CONFTEST = """
import torch
assert torch.accelerator.current_accelerator().type == "openreg"
"""

TESTS = """
import pytest, torch

kept = []

@torch.library.custom_op("demo::double", mutates_args=(), device_types="cpu")
def double(x: torch.Tensor) -> torch.Tensor:
    return x * 2

@pytest.fixture(scope="module")
def shared():
    return torch.ones(4, device="openreg")

@pytest.fixture
def model(openreg_device):
    return torch.nn.Linear(4, 4).to(openreg_device)

def test_fixtures_are_no_leak(shared, model):
    model(shared).sum().backward()

class TestInstance:
    def test_attributes_are_no_leak(self, openreg_device):
        self.x = torch.ones(4, device=openreg_device)

def test_leak(openreg_device):
    kept.append(torch.ones(4, device=openreg_device))

@pytest.mark.openreg(leak_check=False)
def test_allowed_leak(openreg_device):
    kept.append(torch.ones(4, device=openreg_device))

def test_race(openreg_device):
    torch.ones(4, device=openreg_device).to("cpu", non_blocking=True) + 1

@pytest.mark.openreg(devices=3)
def test_too_many_devices():
    assert False

@pytest.mark.openreg(memory="8MiB", disable_dtypes=[torch.float64])
def test_limits():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(3 << 20, device="openreg")
    with pytest.raises(TypeError):
        torch.empty(1, dtype=torch.float64, device="openreg")

def test_limits_are_lifted():
    torch.empty(3 << 20, dtype=torch.float64, device="openreg")

@pytest.mark.openreg(device=2)
def test_misspelt_marker():
    pass

@pytest.mark.parametrize("repeat", range(3))
def test_fallback(openreg_device, repeat):
    double(torch.ones(2, device=openreg_device))
"""


def pytest_in(folder, *options):
    return run(sys.executable, "-m", "pytest", "--strict-markers", *options, cwd=folder)


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_the_plugin(tmp_path, options):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_it.py").write_text(TESTS)
    printed = pytest_in(tmp_path, "--openreg", *options).stdout
    assert set(re.findall(r"^(FAILED|ERROR) test_it.py::(\w+)", printed, re.MULTILINE)) == {
        ("FAILED", "test_race"),
        ("ERROR", "test_leak"),
        ("ERROR", "test_misspelt_marker"),
    }
    for expected in (
        "1 failed, 9 passed, 1 skipped",
        "StreamRaceError",
        "512 bytes on openreg:0",
        "Did you mean 'devices'?",
        " 3 demo::double",
    ):
        assert expected in printed


def test_it_is_inert_until_asked_for(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys, pytest\n"
        "@pytest.mark.openreg(devices=9)\n"
        "def test_nothing_is_imported(): assert 'torch' not in sys.modules\n"
        "def test_device(openreg_device): assert False\n"
    )
    assert "1 passed, 1 skipped" in pytest_in(tmp_path).stdout
    done = pytest_in(tmp_path, "--openreg", "--openreg-backend", "missing")
    assert done.returncode == 4 and "There is no package 'missing'" in done.stderr


SCRIPT = """
import multiprocessing, sys, torch

def race():
    x = torch.ones(2, device="openreg")
    with torch.Stream("openreg"):
        x.sum()

if __name__ == "__main__":
    torch.library.define("demo::same", "(Tensor x) -> Tensor")
    torch.library.impl("demo::same", "cpu", torch.clone)
    torch.ops.demo.same(torch.ones(1, device="openreg"))
    child = multiprocessing.get_context("spawn").Process(target=race)
    child.start()
    child.join()
    print(child.exitcode, sys.argv[1:])
    sys.exit(7)
"""


def test_run_covers_child_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = cli("run", tmp_path / "script.py", "--epochs", "1")
    assert (done.returncode, done.stdout) == (7, "1 ['--epochs', '1']\n")
    assert "StreamRaceError" in done.stderr and done.stderr.endswith(" 1 demo::same\n")
