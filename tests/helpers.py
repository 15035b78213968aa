import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import torch

D = "openreg"
ROOT = Path(__file__).parent.parent
#: Long enough that a stream is still busy when the next few lines have run.
BUSY = 300_000_000
JOB_SETTINGS = {
    "OPENREG_FALLBACK": "error",
    "OPENREG_SANITIZE": 1,
    "OMP_NUM_THREADS": 1,
    "GLOO_SOCKET_IFNAME": "lo",
}


def run(*command, cwd=None, timeout=900, **env):
    """Run a command with none of the caller's settings but the sanitizer."""
    ours = "OPENREG_", "PYTEST_"
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    clean["OPENREG_SANITIZE"] = os.environ["OPENREG_SANITIZE"]
    return subprocess.run(
        list(map(str, command)),
        env=clean | {name: str(value) for name, value in env.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def python(code, **options):
    return run(sys.executable, "-c", textwrap.dedent(code), **options)


def output_of(code, **options):
    done = python(code, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def last_error_line(code, **options):
    done = python(code, **options)
    assert done.returncode == 1, done.stderr
    return done.stderr.strip().splitlines()[-1]


def cli(*arguments, **options):
    return run(Path(sys.executable).with_name("openreg"), *arguments, **options)


def agent(ranks, *arguments, **options):
    """Run one torchrun agent on loopback, with one device for each rank."""
    launcher = (sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1")
    settings = JOB_SETTINGS | {"OPENREG_DEVICE_COUNT": ranks}
    return run(*launcher, "--nproc-per-node", ranks, *arguments, **settings | options)


def torchrun(ranks, *arguments, **options):
    meeting = ("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0")
    done = agent(ranks, *meeting, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_ranks_pass(ranks, *files, **options):
    """Run files of tests/ranks under pytest, on every rank of one job."""
    # A rank that has failed is out of step with the others, so it stops.
    pytest = ("-m", "pytest", "-qx", "--noconftest", "-p", "no:cacheprovider")
    paths = [f"tests/ranks/{file}.py" for file in files]
    printed = torchrun(ranks, *pytest, "-p", "tests.ranks.plugin", *paths, cwd=ROOT, **options)
    assert printed.count(" passed") == ranks and "skipped" not in printed


def docs_example(page, heading):
    """The first Python block under a heading."""
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    return re.search(r"^```python\n(.*?)^```", section, re.DOTALL | re.MULTILINE)[1]


def assert_same(on_device, on_cpu, **tolerances):
    torch.testing.assert_close(on_device, on_cpu, check_device=False, **tolerances)
