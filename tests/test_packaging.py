"""Installs the package as a user does: outside the checkout, with pip's build isolation."""

import shutil
import sys
import zipfile

import pytest
import torch

from openreg_sdk.manifest import release_of
from tests.helpers import ROOT, run

pytestmark = pytest.mark.slow


def succeed(*command, **options):
    done = run(*command, timeout=3600, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def test_an_sdist_builds_a_wheel_for_the_users_torch(tmp_path):
    source = tmp_path / "source"
    for name in succeed("git", "ls-files", cwd=ROOT).splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    succeed(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, source)
    shutil.rmtree(source)

    release = release_of(torch.__version__)
    succeed(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env/bin"
    succeed(programs / "pip", "install", f"torch=={release}")
    succeed(programs / "pip", "wheel", "--no-deps", *tmp_path.glob("*.tar.gz"), cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("METADATA"))).decode()
    assert f"Requires-Dist: torch=={release}\n" in metadata
    assert {"openreg/openreg.yaml", "openreg_sdk/include/openreg/driver.h"} <= set(names)

    assert "Uninstalling torch" not in succeed(programs / "pip", "install", wheel)
    assert "openreg:1" in succeed(programs / "openreg", "info", cwd=tmp_path)
    assert "Accuracy" in succeed(programs / "python", ROOT / "examples/train.py", cwd=tmp_path)
    succeed(programs / "openreg", "new", "acme", cwd=tmp_path)
    assert (tmp_path / "acme/.gitignore").exists() and (tmp_path / "acme/kernels/neg.cpp").exists()
    page = tmp_path / "report.html"
    succeed(
        programs / "openreg", "conformance", "--op", "add", "--quick", "--html", page, cwd=tmp_path
    )
