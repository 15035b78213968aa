import re
import shlex
import threading

import pytest
import torch

import openreg
from openreg_sdk.tools.trace import Trace
from tests.helpers import D, cli
from tests.test_models import gpt2, resnet18

SCRIPT = """\
import sys, torch
x = torch.ones(3, device="openreg", requires_grad=True)
for _ in range(2):
    x.tanh().sum().backward()
print(__name__, sys.argv[1:])
sys.exit(int(sys.argv[1]))
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "my script.py").write_text(SCRIPT)
    return tmp_path / "my script.py"


def test_trace_lists_a_scripts_ops_and_keeps_its_status(script):
    done = cli("trace", script, 3, "--backend", "its own")
    assert done.returncode == 3 and done.stdout.startswith("__main__ ['3', '--backend', 'its own']")
    assert re.search(
        r"tanh_backward +reference +2 +[\d.]+ +float32 +\S+my script.py:4", done.stdout
    )


def test_trace_sees_other_threads_and_survives_a_failing_op():
    x = torch.ones(2, device=D)
    with Trace() as trace:
        thread = threading.Thread(target=x.cos)
        thread.start(), thread.join()
        with pytest.raises(RuntimeError):
            x.dot(x[:1])
    x.sin()
    assert {usage.op for usage in trace.usages()} == {"cos", "dot", "as_strided"}


@pytest.mark.parametrize("command", ["trace", "compare"])
def test_a_missing_script_is_one_sentence(command):
    done = cli(command, "nowhere.py")
    assert (done.returncode, done.stderr) == (
        2,
        "openreg: There is no script nowhere.py. Name a Python file.\n",
    )


def step(build):
    model, batch = build()
    model.to(D)(**{name: value.to(D) for name, value in batch.items()}).loss.backward()
    torch.optim.AdamW(model.parameters()).step()


@pytest.mark.parametrize("build", [gpt2, resnet18])
def test_compare_is_silent_on_right_kernels(build):
    with openreg.use_kernels("python"), openreg.compare() as checker:
        step(build)
    assert checker.compared > 300


def test_compare_is_silent_on_a_mean_that_is_all_rounding():
    x = torch.randn(2, 8, 32, 32)
    with openreg.use_kernels("python"), openreg.compare() as checker:
        torch.nn.BatchNorm2d(8).to(D)((x - x.mean((0, 2, 3), keepdim=True)).to(D))
    assert checker.compared > 0


def test_compare_finds_a_bug_in_one_backward_kernel_of_gpt2(tmp_path):
    def slightly_wrong(grad, y):
        return grad * (1 - y * y) * (1 + 0.01 * (y < 0)).astype(y.dtype)

    with openreg.override("tanh_backward")(slightly_wrong):
        with pytest.raises(openreg.OpMismatch) as raised, openreg.compare(save_to=tmp_path):
            step(gpt2)
        assert re.match(
            r"(?s)aten::tanh_backward differs.*tools.py:\d+, in the backward of \S+activations",
            str(raised.value),
        )
        with pytest.raises(openreg.OpMismatch, match="tanh_backward"):
            openreg.replay(raised.value.saved, save_to=tmp_path)
    openreg.replay(raised.value.saved)


def test_compare_finds_the_first_nan_and_not_those_that_follow(tmp_path):
    x = torch.tensor([1.0, -1.0], device=D)
    with openreg.compare(save_to=tmp_path):
        torch.full((2,), torch.nan, device=D).add(x).exp()
        with pytest.raises(openreg.OpMismatch, match="aten::log_ made a NaN"):
            x.clone().log_()
    with openreg.compare(nan=False):
        assert x.log().isnan().any()


def test_compare_changes_no_random_numbers():
    def draw():
        torch.manual_seed(1)
        dropped = torch.dropout(torch.randn(50, device=D), 0.5, True)
        return dropped.tolist(), torch.rand(3).tolist()

    with openreg.compare():
        watched = draw()
    assert watched == draw()


def test_the_compare_command_and_its_replay(script, tmp_path):
    assert cli("compare", script, 0).stdout.endswith("ops on openreg match the CPU.\n")
    (tmp_path / "bug.py").write_text("import openreg; openreg.override('tanh')(lambda x: x)")
    options = ("--import", "bug", "--save-to", "saved here")
    done = cli("compare", *options, script, 0, cwd=tmp_path)
    assert done.returncode == 1 and "my script.py:4" in done.stderr
    replay = shlex.split(done.stderr.rpartition("alone: openreg")[2])
    assert cli(*replay, *options, cwd=tmp_path).returncode == 1
    assert cli(*replay, cwd=tmp_path).stdout == "It matches the CPU.\n"
    assert "is not a file from" in cli("compare", "--replay", script).stderr
