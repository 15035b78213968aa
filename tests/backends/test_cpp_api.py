"""Both kinds of C++ consumer, built as docs/cpp.md says, against an installed wheel."""

import re
import shlex
import shutil
import sys

import pytest

from tests.backends.vendor import Vendor
from tests.helpers import ROOT, run

EXAMPLES = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL))
USE = """
x, weight = torch.randn(2, 3, 3, device="openreg:1")
torch.testing.assert_close(torch.ops.example.residual(x, weight), (x + x @ weight.T).relu())
print(openreg.__file__)
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """The wheel takes the checkout's compiled objects."""
    folder = tmp_path_factory.mktemp("user")
    done = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    user = Vendor(folder / "env")
    user.shell("pip install --no-deps --ignore-installed *.whl", cwd=folder)
    return user


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples/cpp", tmp_path / "project")


def test_an_extension(user, project):
    script = f"TORCH_EXTENSIONS_DIR=$PWD python -c {shlex.quote(EXAMPLES['py'] + USE)}"
    assert str(user.packages) in user.shell(script, project)


def test_a_cmake_project(user, project):
    user.shell(EXAMPLES["sh"], project)
    code = f"import torch, openreg; torch.ops.load_library('build/libexample.so'){USE}"
    assert str(user.packages) in user.shell(f"python -c {shlex.quote(code)}", project)


def test_every_declared_entry_point_is_defined(user):
    package = user.packages / "openreg"
    headers = "".join(header.read_text() for header in package.glob("include/ATen/ops/*.h"))
    declared = re.findall(r"^C10_EXPORT .*?(\w+)\(", headers, re.MULTILINE)
    symbols = run("nm", "-DC", "--defined-only", package / "libkernels.so").stdout
    assert sorted(declared) == sorted(re.findall(r" T at::openreg::(\w+)", symbols))
    assert {"add", "add_", "add_out", "add_outf", "view_symint", "permute"} <= set(declared)
