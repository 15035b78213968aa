"""What `openreg new` writes and refuses. test_scaffold.py builds its project."""

import sys
from argparse import Namespace

import pytest

from openreg_sdk.commands import new
from openreg_sdk.errors import UsageError
from tests.backends.vendor import line_count
from tests.helpers import cli, run


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def project(tmp_path):
    new.run(Namespace(name="acme", folder=tmp_path))
    return tmp_path


def build(folder, *options, **env):
    return run(sys.executable, *options, "setup.py", "-q", "build_ext", "-i", cwd=folder, **env)


def test_the_project_is_small_and_has_its_name(project):
    files = files_in(project)
    assert line_count(files) <= 500
    assert {project / "acme/__init__.py", project / ".gitignore"} <= set(files)
    assert not [file for file in files if "my_device" in f"{file}{file.read_text()}"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "lower-case letters") for name in ("", "Acme", "tpu2", "a-b", "../x", "acme\n")),
        ("opencl", "PyTorch has its own 'opencl'"),
        ("lambda", "keyword"),
        ("register", "taken in C"),
        ("tests", "a part of the project"),
        ("setup", "a part of the project"),
        ("json", "an installed module"),
        ("openreg", "an installed module"),
        ("optim", "PyTorch's torch.optim"),
        ("gloo", "torch.distributed"),
        ("tensor", "PyTorch's torch.tensor"),
        ("train", "PyTorch's Module.train"),
        ("leaf", "PyTorch's Tensor.is_leaf"),
    ],
)
def test_a_name_is_refused_and_nothing_is_written(tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        new.run(Namespace(name=name, folder=tmp_path / "project"))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("existing", "message"),
    [("acme/setup.py", "acme is not empty"), ("acme", "Cannot write to acme: Not a directory")],
)
def test_nothing_is_overwritten(tmp_path, existing, message):
    file = tmp_path / existing
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    done = cli("new", "acme", cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr
    assert files_in(tmp_path) == [file] and file.read_text() == "mine"


def test_a_build_without_the_sdk_says_what_to_do(project):
    # -S hides what is installed, as pip's build isolation does.
    done = build(project, "-S")
    assert done.stderr.startswith("error: No module named 'openreg_sdk'. ")
    assert "--no-build-isolation" in done.stderr


def test_no_compiler_is_one_sentence(project):
    assert build(project, CXX="no-such-compiler").stderr == (
        "error: There is no C++ compiler named 'no-such-compiler': install GCC 12 or newer "
        "(`apt install g++`), or set CXX to one.\n"
    )


def test_a_yaml_mistake_stops_the_build_with_no_traceback(project):
    op_list = project / "yaml/acme.yaml"
    op_list.write_text("suported: []\n" + op_list.read_text())
    assert build(project).stderr == (
        "error: yaml/acme.yaml:1: Unknown key 'suported'. Did you mean 'supported'?\n"
    )
