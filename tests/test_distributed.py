"""Starts jobs on loopback: the files of tests/ranks, and the examples of docs/distributed.md."""

import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

from tests.helpers import JOB_SETTINGS, agent, assert_ranks_pass, docs_example, python, torchrun

RANK_COUNTS = [2, pytest.param(4, marks=pytest.mark.slow)]


@pytest.mark.parametrize("ranks", RANK_COUNTS)
def test_collectives_and_training(ranks):
    assert_ranks_pass(ranks, "collectives", "ordering", "failures", "tools", "training")


@pytest.mark.parametrize("ranks", RANK_COUNTS)
def test_a_job_that_is_bound_to_its_devices(ranks):
    assert_ranks_pass(ranks, "bound_device", BIND_DEVICE=1)


@pytest.mark.slow
def test_training_with_split_groups_and_autograd_threads():
    assert_ranks_pass(4, "training", BIND_DEVICE=1, AUTOGRAD_THREADS=1)


@pytest.mark.slow
def test_three_ranks_without_the_sanitizer():
    assert_ranks_pass(3, "collectives", "failures", OPENREG_SANITIZE=0)


def on_both(function):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, range(2)))


def two_processes(folder, first, second):
    """Not under torchrun, which ends every rank as soon as one has failed."""
    start = f"""
import os, signal, torch, openreg, torch.distributed as dist
dist.init_process_group(None, "file://{folder}/store", rank=int(os.environ["RANK"]), world_size=2)
x, other = torch.ones(4, device="openreg"), dist.new_group()
dist.barrier()
"""
    codes = start + first, start + second
    return on_both(lambda rank: python(codes[rank], RANK=rank, timeout=120, **JOB_SETTINGS))


def test_a_dead_rank_is_named(tmp_path):
    die = "os.kill(os.getpid(), signal.SIGKILL)"
    survivor, killed = two_processes(tmp_path, "dist.all_reduce(x)", die)
    assert (survivor.returncode, killed.returncode) == (1, -signal.SIGKILL), survivor.stderr
    assert "DistBackendError: all_reduce(SUM, float32[4])" in survivor.stderr
    assert "lost rank 1, which has exited or failed" in survivor.stderr


@pytest.mark.slow
def test_unanswered_calls_do_not_hold_up_an_exit(tmp_path):
    calls = "dist.irecv(x.clone(), 1); dist.all_reduce(x, async_op=True)"
    leaver, waiter = two_processes(tmp_path, calls, "dist.barrier(other)")
    assert (leaver.returncode, leaver.stderr) == (0, "")
    assert "barrier()" in waiter.stderr and "lost rank 0" in waiter.stderr


def job_in(folder, heading, before=""):
    folder.mkdir(exist_ok=True)
    (folder / "job.py").write_text(before + docs_example("distributed.md", heading))
    return folder


def test_the_first_job(tmp_path):
    printed = torchrun(2, "job.py", cwd=job_in(tmp_path, "A first job"))
    assert printed.count("[[0.5, 0.5, 0.5, 0.5]]") == 2


RESUMING = "Several machines, and resuming"
# Logs each step of the first rank, and kills the second once, before its fourth.
SABOTAGE = """
import os, pathlib, signal
from torch.optim.optimizer import register_optimizer_step_pre_hook

@register_optimizer_step_pre_hook
def sabotage(*_):
    if "step" not in globals():
        return
    if os.environ["RANK"] == "0":
        with open("log", "a") as log:
            print(done, step, file=log)
    elif step == 3 and not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def last_checkpoint(folder):
    dcp_to_torch_save(folder / "steps/6", folder / "last.pt")
    saved = torch.load(folder / "last.pt")
    return saved["model_state_dict"], saved["optim_state_dict"]["state"]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = job_in(tmp_path_factory.mktemp("job"), RESUMING)
    torchrun(2, "job.py", cwd=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 4])
def test_a_job_resumes_on_another_number_of_ranks(uninterrupted, ranks, tmp_path):
    shutil.copytree(uninterrupted / "steps/3", tmp_path / "steps/3")
    torchrun(ranks, "job.py", cwd=job_in(tmp_path, RESUMING))
    assert sorted(path.name for path in (tmp_path / "steps").iterdir()) == ["3", "4", "5", "6"]
    torch.testing.assert_close(last_checkpoint(tmp_path), last_checkpoint(uninterrupted))


@pytest.mark.slow
def test_two_machines_resume_after_a_rank_is_killed(uninterrupted, tmp_path):
    job_in(tmp_path, RESUMING, before=SABOTAGE)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        endpoint = f"127.0.0.1:{unused.getsockname()[1]}"
    options = ("--nnodes", 2, "--rdzv-backend", "c10d", "--rdzv-endpoint", endpoint)
    command = (*options, "--max-restarts", 3, "job.py")
    for done in on_both(lambda _: agent(1, *command, cwd=tmp_path, timeout=150)):
        assert done.returncode == 0, done.stderr
    steps = (tmp_path / "log").read_text().splitlines()
    assert steps[:3] == ["0 0", "0 1", "0 2"] and steps[-3:] == ["3 3", "3 4", "3 5"]
    want = last_checkpoint(uninterrupted)
    torch.testing.assert_close(last_checkpoint(tmp_path), want, rtol=0, atol=0)
