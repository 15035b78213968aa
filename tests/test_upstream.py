"""`openreg upstream`, on a small file written the way PyTorch's are."""

import pytest

from openreg_sdk.testing.results import Run
from tests.helpers import cli

TEST_FILE = """
import torch
from torch.testing._internal.common_device_type import (
    dtypes, instantiate_device_type_tests, onlyCUDA
)
from torch.testing._internal.common_utils import TestCase

class TestHost(TestCase):
    def test_has_no_device(self):
        self.fail()

class TestThings(TestCase):
    @dtypes(torch.float32)
    def test_add(self, device, dtype):
        self.assertEqual(torch.ones(1, device=device, dtype=dtype).add(1).item(), 2)

    @onlyCUDA
    def test_accelerator_only(self, device):
        self.assertEqual(device, "openreg:0")

    def test_numpy(self, device):
        torch.ones(1, device=device).numpy()

instantiate_device_type_tests(TestThings, globals())
"""


@pytest.fixture
def checkout(tmp_path):
    for folder in ("test", "torch"):
        (tmp_path / folder).mkdir()
    (tmp_path / "version.txt").write_text("2.1.0a0\n")
    (tmp_path / "torch/__init__.py").write_text("raise ImportError('not built')")
    (tmp_path / "test/conftest.py").write_text("raise ImportError('for another pytest')")
    (tmp_path / "test/test_things.py").write_text(TEST_FILE)
    return tmp_path


def upstream(checkout, *options):
    done = cli("upstream", "test/test_things.py", "--json", "run.json", *options, cwd=checkout)
    results = Run.load(checkout / "run.json").results
    return done, {r.case.op.removeprefix("test_things.py::TestThings::"): r.status for r in results}


def test_device_tests_run_and_another_version_only_warns(checkout):
    done, statuses = upstream(checkout)
    assert done.returncode == 1 and "from PyTorch 2.1.0a0" in done.stderr
    assert statuses == {
        "test_add_float32": "passed",
        "test_accelerator_only": "passed",
        "test_numpy": "failed",
    }
    (checkout / "run.json").rename(checkout / "device.json")
    _, on_cpu = upstream(checkout, "--on-cpu", "--not-passed-in", "device.json")
    assert on_cpu == {"test_numpy": "passed"}


def test_expected_failures_and_pytests_own_options(checkout):
    (checkout / "e.yaml").write_text("- {reason: r, cases: ['*::test_numpy', '*::test_add_*']}")
    _, statuses = upstream(checkout, "--expectations", "e.yaml", "-k", "not accelerator", "-n", "2")
    assert statuses == {"test_add_float32": "unexpected pass", "test_numpy": "expected failure"}


def test_a_file_that_cannot_be_imported_is_named_with_the_cause(checkout):
    (checkout / "test/test_things.py").write_text("from torch import a_name_that_moved")
    done, _ = upstream(checkout)
    assert done.returncode == 2
    assert (
        "test_things.py" in done.stdout and "cannot import name 'a_name_that_moved'" in done.stdout
    )
