"""Follows docs/writing-a-backend.md to a second backend, whose driver has no optional part."""

import re
import shutil
from types import SimpleNamespace

import pytest
import torch

import yaml
from openreg_sdk.codegen.op_list import read_op_list
from tests.backends.vendor import Vendor, assert_has_the_sdks_features
from tests.helpers import ROOT, D, assert_ranks_pass, cli, output_of

GUIDE = (ROOT / "docs/writing-a-backend.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    vendor = Vendor(tmp_path_factory.mktemp("environment"))
    home = tmp_path_factory.mktemp("vendor") / "a vendor's $home"
    home.mkdir()
    printed = vendor.shell(blocks("sh")[0], home)
    # A copy, since `grown` changes the project.
    fresh = tmp_path_factory.mktemp("fresh")
    shutil.copytree(home / "acme/acme", fresh / "acme")
    return SimpleNamespace(vendor=vendor, project=home / "acme", printed=printed, fresh=fresh)


def test_it_installs_without_an_index_and_passes_its_tests(made):
    assert "Successfully installed acme" in made.printed and " 3 passed in " in made.printed
    [metadata] = made.vendor.packages.glob("acme-*/METADATA")
    assert "Requires-Dist: torch==" in metadata.read_text()
    assert "Requires-Dist: openreg" not in metadata.read_text()


def test_its_folder_does_not_hide_the_package(made):
    command = "python -c 'import acme; print(acme.__file__)'"
    assert made.vendor.shell(command, made.project.parent).endswith("acme/acme/__init__.py\n")


def test_it_has_the_sdks_features(made):
    assert_has_the_sdks_features("acme", made.fresh)


@pytest.mark.parametrize("file", ["collectives", pytest.param("ordering", marks=pytest.mark.slow)])
def test_collectives_stage_through_the_host(made, file):
    options = {"PYTHONPATH": made.fresh, "OPENREG_BACKEND": "acme", "OPENREG_FALLBACK": "allow"}
    assert_ranks_pass(2, file, **options)


def test_the_fallback_can_carry_a_model_and_draws_from_the_device(made):
    code = """
    import torch, acme
    from openreg_sdk.fallback import fallback_counts

    def step(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 2), torch.nn.BatchNorm2d(2)).to(device)
        model(torch.arange(18.0).view(2, 1, 3, 3).to(device)).relu().sum().backward()
        return [p.grad for p in model.parameters()], list(model.buffers())

    torch.testing.assert_close(step("acme"), step("cpu"), check_device=False)
    assert "aten::convolution_backward" in fallback_counts()
    torch.manual_seed(1)
    print(torch.rand(3, device="acme").tolist())
    """
    torch.manual_seed(1)
    drawn = torch.rand(3, device=D).tolist()
    assert output_of(code, cwd=made.fresh, OPENREG_FALLBACK="allow") == str(drawn)


UPSTREAM_FILE = """
import torch
from torch.testing._internal.common_device_type import instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase

class TestIt(TestCase):
    def test_device(self, device):
        self.assertTrue(torch.ones(1, device=device).is_acme)

instantiate_device_type_tests(TestIt, globals())
"""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("info", r"acme:0  acme, \d+ MiB"),
        ("ops neg.out cos.out", r"cos.out +fallback\nneg.out +structured\n"),
        ("run script.py", r"Ops that fell back to the CPU:\n +1 aten::cos.out"),
        ("trace script.py", r"neg +cpp "),
        ("compare script.py", r"\d ops on acme match the CPU"),
        pytest.param("upstream test_it.py", " 1 passed", marks=pytest.mark.slow),
    ],
)
def test_a_command_works_on_it(made, tmp_path, command, expected):
    (tmp_path / "script.py").write_text("import torch; (-torch.eye(2).to('acme')).cos()")
    (tmp_path / "test_it.py").write_text(UPSTREAM_FILE)
    name, *others = command.split()
    done = cli(name, "--backend", "acme", *others, cwd=tmp_path, PYTHONPATH=made.fresh)
    assert done.returncode == 0 and re.search(expected, done.stdout + done.stderr), done


def test_trace_prints_lines_that_the_backend_then_accepts(made, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import torch; (-torch.eye(2).to('openreg')).cos_().relu().abs_().tril()")
    done = cli("trace", "--missing-from", "acme", script, PYTHONPATH=made.fresh)
    lines = done.stdout.partition("# Missing from acme.yaml:")[2]
    missing = yaml.safe_load(lines)
    assert missing == {"python": ["abs", "cos.out", "tril.out"]}
    (tmp_path / "ops.yaml").write_text("backend: PrivateUse1\ncpp_namespace: acme" + lines)
    assert "cos_" in read_op_list(tmp_path / "ops.yaml", "acme", "2.13.0").served("python")


MORE_CPP = """
namespace acme_kernels {
at::Tensor PrivateUse1NativeFunctions::abs(const at::Tensor& self) {
  return self.cpu().abs().to(self.device());
}
at::Tensor PrivateUse1NativeFunctions::relu6(const at::Tensor& self) {
  return self.cpu().clamp(0, 6).to(self.device());
}
}
"""
MORE_PYTHON = """
calls = []

@kernel("neg.out")
def neg(self, *, out):
    calls.append("neg")
    out[...] = -self

@kernel("sum.IntList_out")
def sum_over(self, dim, keepdim, *, dtype, out):
    calls.append(f"sum {dim} {dtype} {list(out.shape)}")
    out[...] = self.sum(tuple(dim) if dim else None, dtype, keepdims=keepdim)

@kernel("copy_", tensors=True)
def convert(self, src, non_blocking):
    calls.append(f"copy {src.dtype} {src.stride()}")
    self.copy_(src.cpu())
"""
MORE_YAML = """
supported: [abs]
autograd: [relu6]
reference: [sin]
device_guard: true
dtypes: [bool, uint8, int32, int64, float32]
"""


@pytest.fixture(scope="module")
def grown(made):
    """The project with the guide's kernel, one op of every other kind, and no mm."""

    def edit(file, more="", old="", new=""):
        path = made.project / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new) + more)

    edit("kernels/neg.cpp", MORE_CPP)
    edit("acme/kernels.py", blocks("python")[0] + MORE_PYTHON)
    edit("yaml/acme.yaml", old="python:\n", new=blocks("yaml")[0])
    edit(
        "yaml/acme.yaml", MORE_YAML, "  - mm.out\n", "  - neg.out\n  - sum.IntList_out\n  - copy_\n"
    )
    failure = 'if (bytes >= 1 << 30) return error = "beyond the address bus", OPENREG_ERROR;'
    edit("driver/driver.c", old="  return posix_memalign", new=f"{failure} return posix_memalign")
    printed = made.vendor.shell(blocks("sh")[1], made.project)
    return SimpleNamespace(project=made.project, printed=printed)


def on(grown, code, fallback="error"):
    prelude = """
    import pytest, torch, acme
    from acme.kernels import calls
    from openreg_sdk.fallback import fallback_counts
    from openreg_sdk.kernels import use_kernels
    x = torch.tensor([[1.0, -2.0], [-3.0, 8.0]], device="acme")
    """
    return output_of(prelude + code, cwd=grown.project, OPENREG_FALLBACK=fallback)


def test_the_guides_kernel_conforms_in_the_listed_dtypes(grown):
    assert re.search(r"\d+ passed, .*0 failed\n", grown.printed)
    assert "passed with fallback: exp float32 gradients. Ran on the CPU: aten::mul" in grown.printed
    assert "float64" not in grown.printed and "bfloat16" not in grown.printed


def test_every_kind_of_kernel(grown):
    code = """
    assert x.is_acme and torch.acme.get_device_name() == "acme"
    assert x.abs().tolist() == x.clone().abs_().tolist() == [[1, 2], [3, 8]]
    assert (-x).tolist() == torch.neg(x, out=x.new_empty(0)).tolist() == [[-1, 2], [3, -8]]
    assert x.t().relu().tolist() == [[1, 0], [0, 8]]
    assert x.sum(1, dtype=torch.int32).tolist() == [-1, 5]
    leaf = x.clone().requires_grad_()
    torch.ops.aten.relu6(leaf).cpu().sum().backward()
    assert leaf.grad.tolist() == [[1, 0], [0, 0]]
    with use_kernels("python"):
        assert x.clone().neg_().tolist() == [[-1, 2], [3, -8]]
    print([call for call in calls if "copy" not in call])
    """
    assert on(grown, code) == "['sum [1] int32 [2]', 'neg']"


def test_what_is_removed_or_cannot_run_takes_the_fallback(grown):
    code = """
    assert torch.equal(x.sin().cpu(), x.cpu().sin()) and (x @ x).tolist() == [[7, -18], [-27, 70]]
    print(fallback_counts())
    """
    assert on(grown, code, "allow") == "{'aten::sin': 1, 'aten::mm.out': 1}"


def test_a_copy_kernel_gets_only_conversions(grown):
    code = """
    assert x.clone().tolist() == x.t().cpu().t().tolist() == [[1, -2], [-3, 8]]
    assert torch._neg_view(x).clone().tolist() == [[-1, 2], [3, -8]]
    with pytest.raises(RuntimeError, match="more than one element"):
        x[0].expand(2, 2).copy_(x)
    assert calls == []
    assert x.t().contiguous().tolist() == [[1, -3], [-2, 8]] and x.int()[1, 1].item() == 8
    print(calls)
    """
    assert on(grown, code) == "['copy torch.float32 (1, 2)', 'copy torch.float32 (2, 1)']"


def test_unlisted_dtypes_and_driver_errors_are_explained(grown):
    code = """
    with pytest.raises(TypeError, match="doesn't support float64"):
        x.double()
    with pytest.raises(RuntimeError, match="^acme driver error: beyond the address bus"):
        torch.empty(1 << 28, device="acme")
    print(sorted(map(str, torch.accelerator.get_device_capability()["supported_dtypes"])))
    """
    listed = ["torch.bool", "torch.float32", "torch.int32", "torch.int64", "torch.uint8"]
    assert on(grown, code) == str(listed)
