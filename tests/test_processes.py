"""Importing, forking, threads and exit. Each needs a process of its own."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import openreg
import openreg_sdk
from tests.helpers import last_error_line, output_of, python

IN_CHILD = """
    import os, torch, openreg

    def in_child(work):
        if os.fork() == 0:
            try:
                print(work(), flush=True)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
"""


def test_a_child_can_use_a_device_that_was_only_asked_about():
    code = """
    assert torch.openreg.is_available() and torch.accelerator.is_available()
    assert torch.openreg.device_count() == torch.accelerator.device_count() == 2
    torch.manual_seed(1)
    assert not torch.openreg.is_initialized()
    in_child(lambda: torch.ones(3, device="openreg").sum().item())
    """
    assert output_of(IN_CHILD + code) == "3.0"


def test_after_real_use_a_child_is_told_to_spawn_and_keeps_the_cpu():
    code = """
    torch.set_num_threads(1)
    x = torch.ones(8, 3, 32, 32, device="openreg")
    weight = torch.ones(4, 3, 3, 3)
    torch.conv2d(x, weight.to("openreg"))
    pinned = torch.ones(2).pin_memory()
    torch.openreg._sleep(300_000_000)
    create = lambda: torch.ones(1, device="openreg")
    for work in (x.sum, x.cpu, x.unbind, create, torch.openreg.synchronize):
        in_child(work)
    in_child(lambda: torch.conv2d(torch.ones(8, 3, 32, 32), weight).max().item() + pinned[0].item())
    """
    *refusals, on_cpu = output_of(IN_CHILD + code).splitlines()
    assert len(refusals) == 5 and all("'spawn'" in line for line in refusals)
    assert on_cpu == "28.0"


def test_data_loader_workers_run_beside_the_device():
    code = """
    import torch, openreg
    total = torch.zeros((), device="openreg")
    loader = torch.utils.data.DataLoader(range(10), batch_size=2, num_workers=2, pin_memory=True)
    for batch in loader:
        assert batch.is_pinned()
        total += batch.to("openreg", non_blocking=True).sum()
    print(total.item())
    """
    assert output_of(code) == "45.0"


@pytest.mark.parametrize("layout", ["to_dense", "to_sparse"])
def test_a_worker_that_returns_a_device_tensor_raises_instead_of_hanging(layout):
    code = f"""
    import torch, openreg
    dataset = [torch.ones(2, device="openreg").{layout}()]
    list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=1))
    """
    assert "'spawn'" in last_error_line(code, timeout=120)


@pytest.mark.parametrize("runs", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_exit_right_after_backward_is_silent(runs):
    code = """
    import torch, openreg
    torch.autograd.set_multithreading_enabled(True)
    model = torch.nn.Linear(4, 4).to("openreg")
    x = torch.ones(2, 4, device="openreg")
    model(x).sum().backward()
    """
    with ThreadPoolExecutor(2) as pool:
        endings = {(p.returncode, p.stdout, p.stderr) for p in pool.map(python, [code] * runs)}
    assert endings == {(0, "", "")}


def test_exit_with_work_in_flight():
    code = """
    import torch, openreg
    x = torch.ones(1000, device="openreg")
    torch.openreg._sleep(10**12)
    host = x.to("cpu", non_blocking=True)
    """
    done = python(code, timeout=120, OPENREG_SANITIZE=0)
    assert (done.returncode, done.stderr) == (0, "")


def test_backward_runs_on_the_calling_thread():
    code = """
    import threading, torch, openreg
    x = torch.ones(2, device="openreg", requires_grad=True)
    x.register_hook(lambda _: print(threading.current_thread().name))
    x.sum().backward()
    """
    assert output_of(code) == "MainThread"


def test_eight_threads_get_the_right_gradients():
    code = """
    import torch, openreg
    from concurrent.futures import ThreadPoolExecutor

    def work(number):
        device = f"openreg:{number % 2}"
        torch.manual_seed(0)
        with torch.Stream(device):
            x = torch.full((4, 8), float(number), device=device, requires_grad=True)
            cell = torch.nn.GRUCell(8, 8).to(device)
            for _ in range(50):
                torch.openreg._sleep(10_000)
                ((x * x).sum() + 0 * cell(x).sum()).backward()
                torch.openreg.empty_cache()
            return x.grad.mean().item()

    with ThreadPoolExecutor(8) as pool:
        print(list(pool.map(work, range(8))))
    """
    assert output_of(code, timeout=300) == str([100.0 * number for number in range(8)])


def test_import_after_a_cpu_backward_works():
    code = """
    import torch
    torch.ones(1, requires_grad=True).sum().backward()
    import openreg
    torch.autograd.set_multithreading_enabled(True)
    x = torch.ones(2, device="openreg:1", requires_grad=True)
    (3 * x).sum().backward()
    print(x.grad.tolist())
    """
    assert output_of(code) == "[3.0, 3.0]"


def test_cpu_compile_still_works():
    code = "import torch, openreg; print(torch.compile(lambda: torch.arange(3) * 2)().tolist())"
    assert output_of(code) == "[0, 2, 4]"


ACCELERATOR = "import torch; print(torch.accelerator.current_accelerator(check_available=True))"


def test_the_sdk_activates_nothing():
    code = "import torch, openreg_sdk.activation, openreg_sdk._C, openreg_sdk.device; "
    assert output_of(code + ACCELERATOR) != "openreg"


@pytest.mark.parametrize("first", ["torch", "openreg", "openreg_sdk.kernels", "openreg_sdk.cli"])
def test_autoload(first):
    assert output_of(f"import {first}; {ACCELERATOR}", OPENREG_AUTOLOAD=1) == "openreg"


@pytest.fixture
def installed_copy(tmp_path):
    for package in (openreg, openreg_sdk):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    return tmp_path


def break_version(folder):
    for manifest in folder.glob("*/_build.json"):
        manifest.write_text('{"torch_release": "2.1.0", "device_name": "openreg"}')


def remove_build(folder):
    for file in (*folder.glob("*/_build.json"), *folder.glob("*/*.so")):
        file.unlink()


@pytest.mark.parametrize(
    ("damage", "cause"), [(break_version, "built for torch 2.1.0"), (remove_build, "is not built")]
)
def test_an_unusable_binary_is_one_sentence_and_spares_torch(installed_copy, damage, cause):
    damage(installed_copy)
    message = last_error_line("import openreg", cwd=installed_copy)
    assert cause in message and "pip install" in message
    done = python(ACCELERATOR, cwd=installed_copy)
    assert (done.returncode, done.stderr) == (0, "") and "openreg" not in done.stdout


def test_another_backend_in_the_slot():
    code = "import torch; torch.utils.rename_privateuse1_backend('other'); import openreg"
    assert "'other' already holds" in last_error_line(code)


def test_a_device_tensor_in_a_queue_is_refused_and_its_cpu_copy_arrives():
    code = """
    import torch, openreg
    queue, x = torch.multiprocessing.Queue(), torch.ones(2, device="openreg")
    queue.put(x.cpu()), queue.put(x)
    assert queue.get(timeout=60).tolist() == [1, 1]
    queue.get(timeout=60)
    """
    assert "cannot be sent to another process. Send its .cpu() copy" in last_error_line(code)
