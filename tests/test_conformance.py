import json
import shlex
from xml.etree import ElementTree

import pytest
import torch

from openreg_sdk.errors import UsageError
from openreg_sdk.testing import reports
from openreg_sdk.testing.expectations import read_expectations
from openreg_sdk.testing.oracle import assert_as_accurate
from openreg_sdk.testing.results import Case, Result, Run, Status
from tests.helpers import ROOT, D, cli

PLANTED = ("--import", "tests.planted_bugs")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    file = tmp_path_factory.mktemp("conformance") / "run.json"
    ops = "neg,dot,tanh,uniform,atan2,cumsum,sin,sqrt,cos"
    done = cli(
        "conformance", *PLANTED, "--op", ops, "--dtype", "float32,complex64", "--json", file,
        PYTHONPATH=ROOT,
    )  # fmt: skip
    assert done.returncode == 1, done.stderr
    return done.stdout, {str(result.case): result.status for result in Run.load(file).results}


@pytest.mark.parametrize(
    ("caught", "missed"),
    [
        ("neg float32 strided", "neg float32 inplace"),
        ("dot complex64 lazy-bits", "dot float32 values"),
        ("tanh float32 gradients", "tanh float32 values"),
        ("uniform float32 values", "cos float32 values"),
        ("atan2 float32 mixed-devices", "atan2 float32 values"),
        ("cumsum float32 fake", "cumsum float32 values"),
        ("sin float32 out", "sin float32 values"),
        ("sqrt float32 values", "sqrt float32 inplace"),
    ],
)
def test_each_planted_bug_is_caught_by_its_check(planted, caught, missed):
    _, statuses = planted
    assert (statuses[caught], statuses[missed]) == (Status.FAILED, Status.PASSED)


def test_the_printed_command_reproduces_a_failure(planted):
    command = next(line for line in planted[0].splitlines() if line.startswith("To reproduce"))
    done = cli(*shlex.split(command.partition("openreg ")[2]), PYTHONPATH=ROOT)
    assert done.returncode == 1 and done.stdout.endswith("0 passed, 1 failed\n")


def test_a_crash_or_a_hang_costs_one_case():
    only = ("--op", "exp,log,tan", "--dtype", "float32", "--check", "values")
    done = cli("conformance", *PLANTED, *only, "--time-limit", 10, "--workers", 1, PYTHONPATH=ROOT)
    assert "Segmentation fault" in done.stdout
    assert done.stdout.endswith("1 passed, 0 failed, 1 timed out, 1 crashed\n")


def test_an_expected_failure_that_passes_is_reported(tmp_path):
    file = tmp_path / "expected.yaml"
    file.write_text("- reason: A planted bug\n  cases: ['sin * out', cos float32 out]\n")
    only = ("--op", "sin,cos", "--dtype", "float32", "--check", "out")
    done = cli("conformance", *PLANTED, *only, "--expectations", file, PYTHONPATH=ROOT)
    assert done.returncode == 1 and "UNEXPECTED PASS: cos float32 out" in done.stdout
    assert done.stdout.endswith("1 expected failure, 1 unexpected pass, 0 failed\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- cases: [a]", ":1: This entry has no 'reason'"),
        ("- reason: r\n  casses: [a]", ":2: Unknown key 'casses'. Did you mean 'cases'"),
        ("- reason: r\n  cases: [a]\n  cause: fate", ":3: Use one of"),
        ("reason: r", ":1: Expected a list"),
    ],
)
def test_a_mistake_in_the_expectations(tmp_path, text, message):
    (tmp_path / "e.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_expectations(tmp_path / "e.yaml", "2.13.0")


def test_a_misspelt_filter():
    done = cli("conformance", "--op", "matmull")
    assert done.returncode == 2 and "Did you mean 'matmul'?" in done.stderr


HOSTILE = "</script><img src=x onerror=alert(1)>\x00&"


def run_with(status):
    results = [Result(Case("add", "int8", "out"), status, HOSTILE, 0.5)]
    return Run(D, "2.13.0", [*results, Result(Case("abs", "int8", "out"), Status.PASSED)])


def test_reports_keep_messages_as_text(tmp_path):
    for kind, write in reports.WRITERS.items():
        write(run_with(Status.FAILED), tmp_path / kind)
    assert Run.load(tmp_path / "json") == run_with(Status.FAILED)

    suite = ElementTree.parse(tmp_path / "junit").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase/failure").text.startswith("</script>")

    page = (tmp_path / "html").read_text()
    embedded = page.partition('application/json">')[2].partition("</script>")[0]
    assert json.loads(embedded)["rows"][0][-1] == HOSTILE and "http" not in page


def test_diff_fails_only_when_a_case_gets_worse(tmp_path):
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    run_with(Status.PASSED).save(good)
    run_with(Status.FALLBACK).save(bad)
    worse, better = cli("diff", good, bad), cli("diff", bad, good)
    assert (worse.returncode, better.returncode) == (1, 0)
    assert "add int8 out: passed -> passed with fallback" in worse.stdout
    assert "is not a file from" in cli("diff", good, __file__).stderr


@pytest.mark.parametrize("mode", [["--quick"], pytest.param([], marks=pytest.mark.slow)], ids=str)
def test_openreg_conforms(mode, tmp_path):
    done = cli(
        "conformance",
        *mode,
        "--json",
        tmp_path / "run.json",
        OPENREG_FALLBACK="error",
        timeout=7200,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    # Reference kernels give the CPU's own values, but for the op in conformance_failures.yaml.
    results = Run.load(tmp_path / "run.json").results
    rounded = [str(result.case) for result in results if result.status is Status.ROUNDING]
    assert [case for case in rounded if "linear_cross_entropy.chunked" not in case] == []


@pytest.mark.parametrize(
    "cases",
    [
        "--quick --dtype float32 --check values,gradients,out,inplace",
        pytest.param("--dtype float32 --check values,gradients", marks=pytest.mark.slow),
        pytest.param("--check values", marks=pytest.mark.slow),
    ],
)
def test_the_python_kernels_conform(cases):
    expected = ("--expectations", ROOT / "yaml/python_kernel_failures.yaml")
    mode = {"OPENREG_KERNELS": "python", "OPENREG_FALLBACK": "error"}
    done = cli("conformance", *cases.split(), *expected, **mode, timeout=7200)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr


def test_rounding_is_told_apart_from_a_wrong_value():
    true = torch.tensor([1e4, 30.0, 1.0], dtype=torch.float64)
    cpu = (true + torch.tensor([2e-3, 1e-4, 0])).float()
    assert_as_accurate((true + torch.tensor([0, -3e-4, 1e-4])).float(), cpu, true)
    for wrong in ([0.1, 0, 0], [0, 0, 0.02], [0, torch.nan, 0]):
        with pytest.raises(AssertionError):
            assert_as_accurate((true + torch.tensor(wrong)).float(), cpu, true)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_float32_results_are_as_fake_tensors_predict_even_where_the_cpus_are_not():
    from torch.testing._internal.common_methods_invocations import op_db

    from openreg_sdk.testing import op_checks
    from openreg_sdk.testing.calls import gradients

    mismatches = {}
    for op in (op for op in op_db if torch.float32 in op.supported_dtypes("cpu")):
        for call in op_checks.CHECKS["fake"].samples(op, torch.float32):
            try:
                local = call.on("cpu")
                gradients(local.run(), local.tensors())
            except Exception:
                continue
            mismatches |= op_checks.fake_mismatches(call, f"{D}:0")
    assert mismatches == {}
