"""Builds a second backend against the SDK: another name, and a driver with no optional part."""

import shutil
import sys

import pytest
import torch

import yaml
from openreg_sdk.codegen.op_list import read_op_list
from tests.helpers import ROOT, D, cli, output_of, run


def build(folder, **env):
    return run(sys.executable, "setup.py", "-q", "build_ext", "--inplace", cwd=folder, **env)


def copy_of_vendor(parent):
    return shutil.copytree(ROOT / "tests/vendor", parent / "a vendor's $project")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = copy_of_vendor(tmp_path_factory.mktemp("vendor"))
    done = build(folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


PRELUDE = """
    import torch, acme
    from openreg_sdk.fallback import fallback_counts
    from openreg_sdk.kernels import use_kernels
    x = torch.tensor([[1.0, -2.0], [-3.0, 8.0]], device="acme")
"""


def test_every_kind_of_kernel(built):
    code = """
    assert x.is_acme and torch.acme.get_device_name() == "Acme One"
    assert x.abs().tolist() == x.clone().abs_().tolist() == [[1, 2], [3, 8]]
    assert (-x).tolist() == torch.neg(x, out=x.new_empty(0)).tolist() == [[-1, 2], [3, -8]]
    assert x.t().trace().item() == 9 and x.sum(1, dtype=torch.int32).tolist() == [-1, 5]
    leaf = x.clone().requires_grad_()
    torch.ops.aten.relu6(leaf).cpu().sum().backward()
    assert leaf.grad.tolist() == [[1, 0], [0, 0]]
    with use_kernels("python"):
        assert x.clone().neg_().tolist() == [[-1, 2], [3, -8]]
    print(acme.calls)
    """
    printed = output_of(PRELUDE + code, cwd=built, OPENREG_FALLBACK="error")
    assert printed == "['sum [1] int32 [2]', 'neg']"


def test_what_is_unlisted_or_cannot_run_takes_the_fallback(built):
    code = """
    assert torch.equal(x.sin().cpu(), x.cpu().sin())
    print(fallback_counts())
    model = torch.nn.Conv2d(1, 1, 2).to("acme")
    model(x[None]).exp().log().sum().backward()
    torch.testing.assert_close([p.grad.cpu().sum().item() for p in model.parameters()], [4.0, 1.0])
    """
    printed = output_of(PRELUDE + code, cwd=built, OPENREG_FALLBACK="allow")
    assert printed == "{'aten::sin': 1}"


def test_the_fallback_can_carry_a_model_and_draws_from_the_device(built):
    code = """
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
    assert output_of(PRELUDE + code, cwd=built, OPENREG_FALLBACK="allow") == str(drawn)


def test_the_runtime_stands_in_for_streams_and_pinned_memory(built):
    code = """
    start, end = (torch.Event(enable_timing=True) for _ in range(2))
    with torch.Stream():
        start.record(), torch.acme._sleep(10**7), end.record()
        host = x.to("cpu", non_blocking=True)
    assert start.elapsed_time(end) >= 10 and host.is_pinned() and host[1, 1] == 8
    try:
        torch.empty(1 << 30, device="acme")
    except RuntimeError as error:
        print(error)
    """
    assert output_of(PRELUDE + code, cwd=built) == "acme driver error: beyond the address bus"


def test_the_commands_work_on_it(built):
    options = {"PYTHONPATH": built, "OPENREG_FALLBACK": "allow"}
    assert cli("ops", "--backend", "acme", "neg.out", "cos.out", **options).stdout.split()[:5] == [
        *("cos.out", "fallback", "neg.out", "structured,", "python")
    ]
    only = ("--op", "cos", "--dtype", "float32", "--check", "values")
    done = cli("conformance", "--backend", "acme", *only, **options)
    assert done.stdout.endswith("0 passed, 1 passed with fallback, 0 failed\n"), done.stderr


def test_trace_prints_lines_that_the_backend_then_accepts(built, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch; (-torch.eye(2).to('openreg')).abs().cos_().relu().unfold(0, 1, 1)"
    )
    done = cli("trace", "--missing-from", "acme", script, PYTHONPATH=built)
    lines = done.stdout.partition("# Missing from acme.yaml:")[2]
    missing = yaml.safe_load(lines)
    assert (missing["python"], missing["portable"]) == (["cos.out", "relu"], ["unfold"])
    (tmp_path / "ops.yaml").write_text("backend: PrivateUse1\ncpp_namespace: acme" + lines)
    assert "cos_" in read_op_list(tmp_path / "ops.yaml", "acme", "2.13.0").served("python")


def test_removing_an_op_removes_its_kernel(built, tmp_path):
    op_list = built / "yaml/acme.yaml"
    original = op_list.read_text()
    try:
        op_list.write_text(original.replace(", trace]", "]"))
        assert build(built).returncode == 0
        printed = output_of(PRELUDE + "    x.trace(); print(fallback_counts())", cwd=built)
    finally:
        op_list.write_text(original)
        build(built)
    assert printed == "{'aten::trace': 1}"


def test_no_compiler_is_one_sentence(tmp_path):
    done = build(copy_of_vendor(tmp_path), CXX="no-such-compiler")
    assert done.stderr == (
        "error: There is no C++ compiler named 'no-such-compiler': install GCC 12 or newer "
        "(`apt install g++`), or set CXX to one.\n"
    )


def test_a_yaml_mistake_stops_the_build_with_no_traceback(tmp_path):
    folder = copy_of_vendor(tmp_path)
    with (folder / "yaml/acme.yaml").open("a") as file:
        file.write("suported: []\n")
    assert build(folder).stderr == (
        "error: yaml/acme.yaml:13: Unknown key 'suported'. Did you mean 'supported'?\n"
    )
