import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch

D = "openreg"
ROOT = Path(__file__).parent.parent
#: Long enough that a stream is still busy when the next few lines have run.
BUSY = 300_000_000


def run(*command, cwd=None, timeout=900, **env):
    """Run a command with none of the caller's OPENREG_ settings but the sanitizer."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("OPENREG_")}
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


def assert_same(on_device, on_cpu, **tolerances):
    torch.testing.assert_close(on_device, on_cpu, check_device=False, **tolerances)
