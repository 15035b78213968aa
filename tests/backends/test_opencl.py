"""Builds examples/opencl outside the checkout, and runs it on PoCL."""

import shutil
from types import SimpleNamespace

import pytest

from openreg_sdk.codegen.coverage import op_list_of
from tests.backends.vendor import Vendor, assert_has_the_sdks_features, line_count
from tests.helpers import ROOT, cli, last_error_line, output_of, run

EXAMPLE = ROOT / "examples/opencl"
TWO_DEVICES = {"POCL_DEVICES": "pthread pthread"}

pytestmark = pytest.mark.slow


def sources():
    return [EXAMPLE / name for name in run("git", "ls-files", cwd=EXAMPLE).stdout.splitlines()]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    packages = run("make", "opencl", cwd=ROOT)
    assert packages.returncode == 0, packages.stdout
    project = tmp_path_factory.mktemp("opencl")
    for file in sources():
        target = project / file.relative_to(EXAMPLE)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    vendor = Vendor(tmp_path_factory.mktemp("environment"))
    vendor.shell("pip install --no-build-isolation .", project)
    return SimpleNamespace(vendor=vendor, project=project, packages=vendor.packages)


def test_it_is_small_and_lists_enough(built):
    assert 0 < line_count(sources()) <= 1200
    ops = op_list_of(built.packages / "ocl")
    assert len({name.partition(".")[0] for name in ops.lines["python"]}) >= 40
    assert not ops.lines["reference"]


def test_it_passes_its_own_tests(built):
    assert " 5 passed in " in built.vendor.shell("pytest", built.project)


def test_it_has_the_sdks_features(built):
    assert_has_the_sdks_features("ocl", built.packages)


def test_two_devices(built):
    done = cli("check-driver", built.packages / "ocl/libdriver.so", **TWO_DEVICES)
    assert done.stdout.endswith("15 passed, 2 skipped, 0 failed\n"), done.stdout
    code = """
    import torch, ocl
    x = (torch.ones(2, device="ocl:0") * 2).to("ocl:1") + 1
    print(x)
    """
    printed = output_of(code, cwd=built.packages, OPENREG_FALLBACK="error", **TWO_DEVICES)
    assert printed == "tensor([3., 3.], device='ocl:1')"


def test_conformance_keeps_to_its_dtypes(built):
    done = cli("conformance", "--backend", "ocl", "--dtype", "float64", PYTHONPATH=built.packages)
    assert done.stderr == "openreg: The device does not have float64. Leave it out of --dtype.\n"


def test_a_process_can_end_with_kernels_still_to_compile(built, tmp_path):
    # PoCL compiles a second time when a kernel first runs, which the sleep puts off.
    code = """
    import torch, ocl
    x = torch.empty(9, device="ocl")
    from ocl.launch import _compiled, launch
    for k in range(5):
        _compiled("elementwise", f"sin(a) + {k}", x.dtype)
    torch.ocl._sleep(10**8)
    for k in range(5):
        launch("elementwise", f"sin(a) + {k}", x.dtype, x.shape, [x, x])
    print("end")
    """
    assert output_of(code, cwd=built.packages, POCL_CACHE_DIR=tmp_path) == "end"


def test_a_machine_with_no_platform_has_no_device(built, tmp_path):
    code = "import torch, ocl; assert not torch.ocl.is_available(); torch.ones(1, device='ocl')"
    line = last_error_line(code, cwd=built.packages, OCL_ICD_VENDORS=tmp_path)
    assert "ocl:0 does not exist" in line
