"""Snapshots of the generated code. Run with EXPECTTEST_ACCEPT=1 to update them."""

import expecttest
import pytest
import torch

from openreg_sdk.codegen import aten, files
from openreg_sdk.codegen.op_list import read_op_list
from tests.helpers import ROOT

CASES = {
    "reference": "reference: [add.Tensor, max.dim_max, cat, uniform_]",
    "portable_and_runtime": "portable: [view, native_dropout]\nruntime: [empty.memory_format]",
    "supported": "device_guard: true\nsupported: [abs, narrow_copy]\nsymint: [narrow_copy]",
    "autograd": "autograd: [relu6]",
    "composite": "composite: [relu6]",
    "host": "host: [mm]",
    "structured": "structured: [neg.out]",
    "python": "python: [trace, avg_pool2d.out]\nreference: [trace]",
    "shared_copy": "runtime: [copy_, resize_]\nsupported: [copy_]",
    "decompose": "decompose: [frac]",
    "layouts": "sparse_coo:\n  portable: [_nnz]\n  reference: [neg]\nnested:\n  reference: [neg]",
}


def generate(folder, body):
    path = folder / "ops.yaml"
    path.write_text("backend: PrivateUse1\ncpp_namespace: acme\n" + body)
    return files.generate(read_op_list(path, "acme", torch.__version__))


@pytest.mark.skipif(
    not torch.__version__.startswith("2.13."), reason="The snapshots hold torchgen 2.13's output"
)
@pytest.mark.parametrize("name", CASES)
def test_snapshot(tmp_path, name):
    generated = generate(tmp_path, CASES[name])
    text = "".join(f"==== {file} ====\n{content}\n" for file, content in generated.items())
    snapshot = ROOT / "tests/snapshots" / f"{name}.expect"
    if expecttest.ACCEPT:
        snapshot.write_text(text)
    expecttest.TestCase().assertMultiLineEqual(snapshot.read_text(), text)


def test_changing_one_op_changes_one_file(tmp_path):
    ops = ", ".join(sorted(name for name in aten.overloads() if name.startswith("_foreach"))[:250])
    before = generate(tmp_path, f"reference: [{ops}]")
    after = generate(tmp_path, f"reference: [{ops}, neg]")
    assert len(before) > 3
    assert len([name for name in after if before.get(name) != after[name]]) == 1
