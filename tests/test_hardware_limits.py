"""Missing dtypes, hidden waits, injected failures and host faults."""

import contextlib
import signal
import warnings

import pytest
import torch

import openreg
from tests.helpers import BUSY, D, last_error_line, output_of, python

device = torch.openreg


@pytest.mark.openreg(disable_dtypes="float64, complex128")
class TestDisabledDtypes:
    @pytest.mark.parametrize(
        "make",
        [
            lambda x: x.double(),
            lambda x: torch.ones(2, dtype=torch.float64).to(D),
            lambda x: torch.tensor(1.0, dtype=torch.float64, device=D),
            lambda x: torch.arange(2, dtype=torch.float64, device=D),
            lambda x: x.sum(dtype=torch.float64),
            lambda x: x.to(torch.complex128),
            lambda x: x.to_sparse().double(),
        ],
    )
    def test_they_are_refused(self, make):
        with pytest.raises(TypeError, match=r"doesn't support (float64|complex128)\. Please use"):
            make(torch.ones(2, device=D))

    def test_operators_do_not_swallow_the_error(self):
        x = torch.ones(2, device=D)
        with pytest.raises(RuntimeError, match="support float64"):
            assert x.view(torch.float64) == 1
        with pytest.raises(RuntimeError, match="support float64"):
            x.long() * torch.tensor(0.5, dtype=torch.float64)

    def test_python_numbers_still_work(self):
        x = torch.tensor([1.0, 2.0], device=D)
        x[0] = 0.5
        y = (2.0**x * 1.5 + torch.tensor(1.0, dtype=torch.float64)).where(x > 1.0, 0.25)
        assert y.tolist() == [0.25, 7] and (x * 1j).dtype == torch.complex64
        assert x.to("cpu", torch.float64).tolist() == [0.5, 2]
        assert x.long().histc(2).tolist() == [1, 1]

    def test_torchs_own_uses_still_work(self):
        weight = torch.full((1,), 1.5, device=D, requires_grad=True)
        assert "1.5000" in repr(weight)
        scaler, optimizer = device.amp.GradScaler(), torch.optim.SGD([weight], lr=1)
        scaler.scale(weight.sum()).backward()
        scaler.step(optimizer)
        assert weight.item() == 0.5

    def test_the_capability_says_so(self):
        supported = torch.accelerator.get_device_capability()["supported_dtypes"]
        assert torch.float32 in supported and torch.float64 not in supported


def test_a_device_without_float16_compiles_and_still_refuses_it():
    code = """
    import torch, openreg
    x = torch.ones(2, 2, device="openreg")
    assert torch.compile(lambda x: (x @ x + 1).sum())(x) == 12
    print("compiled")
    torch.compile(lambda x: x.half())(x)
    """
    done = python(code, OPENREG_DISABLE_DTYPES="float16", TORCHINDUCTOR_FORCE_DISABLE_CACHES=1)
    assert done.stdout == "compiled\n" and "doesn't support float16" in done.stderr, done.stderr


def test_dtypes_are_disabled_by_the_environment():
    code = "import torch, openreg; torch.ones(1, device='openreg').bfloat16()"
    assert "TypeError" in last_error_line(code, OPENREG_DISABLE_DTYPES=" Double, torch.BFloat16,")


@pytest.fixture
def operands():
    x = torch.ones(4, device=D)
    yield x, x > 0, x.long(), torch.ones(4).pin_memory()
    device.set_sync_debug_mode(0)


@pytest.mark.parametrize(
    ("waits", "use"),
    [
        (True, lambda x, mask, index, pinned: bool(x[0])),
        (True, lambda x, mask, index, pinned: x.cpu()),
        (True, lambda x, mask, index, pinned: pinned.to(D)),
        (True, lambda x, mask, index, pinned: x[mask]),
        (True, lambda x, mask, index, pinned: x.index_put_((mask,), x.clone())),
        (True, lambda x, mask, index, pinned: x.unique()),
        (True, lambda x, mask, index, pinned: torch.equal(x, x + 1)),
        (True, lambda x, mask, index, pinned: x.repeat_interleave(index)),
        (True, lambda x, mask, index, pinned: device.current_stream().synchronize()),
        (True, lambda x, mask, index, pinned: torch.linalg.eigvals(x.diag())),
        (True, lambda x, mask, index, pinned: torch.linalg.eigh(x.diag())),
        (True, lambda x, mask, index, pinned: torch.linalg.pinv(x.diag())),
        (True, lambda x, mask, index, pinned: torch.linalg.inv_ex(x.diag(), check_errors=True)),
        (True, lambda x, mask, index, pinned: torch.normal(x, x)),
        (True, lambda x, mask, index, pinned: torch.normal(0.0, x)),
        (False, lambda x, mask, index, pinned: torch.normal(x, 1.0)),
        (False, lambda x, mask, index, pinned: torch.linalg.inv_ex(x.diag())),
        (False, lambda x, mask, index, pinned: x[index]),
        (False, lambda x, mask, index, pinned: x.__setitem__(mask, 1.0)),
        (False, lambda x, mask, index, pinned: x.repeat_interleave(index, output_size=4)),
        (False, lambda x, mask, index, pinned: x.copy_(pinned, non_blocking=True)),
        (False, lambda x, mask, index, pinned: x.to("cpu", non_blocking=True)),
        (False, lambda x, mask, index, pinned: x.to(f"{D}:1") * 2.0),
        (False, lambda x, mask, index, pinned: torch.nn.functional.one_hot(index, 3)),
    ],
)
def test_sync_debug_mode(operands, waits, use):
    device.set_sync_debug_mode("warn")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        use(*operands)
    assert {(w.filename, w.lineno) for w in caught} == (
        {(__file__, use.__code__.co_firstlineno)} if waits else set()
    )


def test_sync_debug_mode_can_raise_and_checks_its_argument(operands):
    device.set_sync_debug_mode(2)
    with pytest.raises(RuntimeError, match=r"synchronizing openreg operation: aten::nonzero"):
        operands[0].nonzero()
    with pytest.raises(RuntimeError, match="invalid value"):
        device.set_sync_debug_mode("loud")
    assert device.get_sync_debug_mode() == 2


def test_a_training_step_survives_running_out_of_memory_at_each_allocation():
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4)).to(D)
    batch = torch.ones(2, 2, 8, 8, device=D)
    before, ooms = device.memory_allocated(), device.memory_stats()["num_ooms"]
    for number in range(1, 200):
        with (
            openreg.fail_allocation(number) as injection,
            contextlib.suppress(torch.OutOfMemoryError),
        ):
            model(batch).sum().backward()
        model.zero_grad()
        assert device.memory_allocated() == before
        if not injection.happened:
            break
    assert 5 < number < 199 and device.memory_stats()["num_ooms"] == ooms + number - 1


@pytest.mark.parametrize(
    "wait",
    [
        device.synchronize,
        lambda: torch.ones(1, device=D),
        lambda: device.current_stream().record_event().synchronize(),
    ],
)
def test_an_error_on_a_streams_worker_comes_up_once_at_the_next_wait(wait):
    device._sleep(BUSY // 10)
    openreg.fail_stream("ECC error")
    with pytest.raises(RuntimeError, match="stream 0 of openreg:0 failed: ECC error"):
        wait()
    assert torch.ones(2, device=D).sum().item() == 2


def test_ctrl_c_interrupts_a_wait():
    code = """
    import os, signal, threading, torch, openreg
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    x, stream = torch.ones(1, device="openreg"), torch.openreg.current_stream()
    torch.openreg._sleep(10**12)
    for wait in (x.item, torch.openreg.synchronize, stream.record_event().synchronize):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            wait()
        except KeyboardInterrupt:
            print("interrupted")
    with torch.Stream("openreg"):
        print(torch.ones(2, device="openreg").sum().item())
    """
    assert output_of(code, timeout=120).split() == ["interrupted"] * 3 + ["2.0"]


NO_CORE = """
    import ctypes, faulthandler, resource, torch, openreg
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
"""


def test_a_host_read_of_device_memory_is_explained():
    code = """
    def peek(tensor):
        return ctypes.c_float.from_address(tensor.data_ptr()).value
    print(peek(torch.ones(100, device="openreg:1")[2:]))
    """
    done = python(NO_CORE + code)
    assert (done.returncode, done.stdout) == (-signal.SIGSEGV, "")
    for expected in ("byte 8 of an allocation of 400 bytes", "openreg:1", "line 6 in peek"):
        assert expected in done.stderr


@pytest.mark.parametrize("fault", ["ctypes.string_at(8)", "faulthandler._stack_overflow()"])
def test_other_faults_reach_the_previous_handler(fault):
    code = f"""
    faulthandler.enable()
    locked = torch.ones(2, device="openreg").to("cpu", non_blocking=True)
    {fault}
    """
    done = python(NO_CORE + code, OPENREG_SANITIZE=1)
    assert done.returncode == -signal.SIGSEGV
    assert done.stderr.startswith("Fatal Python error: Segmentation fault")
