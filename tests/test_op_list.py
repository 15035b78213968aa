import pytest
from torchgen import gen_backend_stubs

from openreg_sdk.codegen import coverage, files
from openreg_sdk.codegen.missing_kernels import check_kernels_exist
from openreg_sdk.codegen.names import LAYOUTS
from openreg_sdk.codegen.op_list import read_op_list
from openreg_sdk.errors import UsageError
from tests.helpers import ROOT

HEAD = "backend: PrivateUse1\ncpp_namespace: acme\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, release="2.13.0"):
        path = tmp_path / "ops.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_op_list(path.relative_to(tmp_path), "acme", release)

    return read


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("Reference: [abs]", 3, "Unknown key 'Reference'. Did you mean 'reference'?"),
        ("reference:\n- abs\n- add.Tensr", 5, "Unknown op 'add.Tensr'. Did you mean 'add.Tensor'?"),
        ("reference: [aten::abs]", 3, "Did you mean 'abs'?"),
        ("reference: [abs.default]", 3, "Did you mean 'abs'?"),
        ("reference: [add]", 3, "needs an overload. Did you mean one of add."),
        ("reference:\n  a: [abs]\n  b: [abs]", 5, "already under 'reference', on line 4"),
        ("reference: [abs]\nreference: [neg]", 4, "'reference' repeats line 3"),
        ("reference: abs", 3, "Expected a list"),
        ("reference:\n-\n- abs", 4, "Expected the name of an op"),
        ("reference:\n\t- abs", 4, "not valid YAML"),
        ("name:\xa0acme\nreference: []", 4, "no-break spaces"),
        ("reference: [view]", 3, "List it under 'portable'"),
        ("reference:\n- abs: newest", 4, "as in torch>=2.14"),
        ("portable: [add.Tensor]", 3, "no CPU kernel to reuse"),
        ("runtime: [abs]", 3, "The runtime has no kernel for 'abs'"),
        ("structured: [add.Tensor]", 3, "Did you mean 'add.out'?"),
        ("structured: [abs.out]", 3, "not a structured op"),
        ("structured: [add.out]\nsupported: [add.Tensor]", 4, "as well as under 'structured'"),
        ("symint: [abs]", 3, "has no SymInt argument"),
        ("nested:\n  python: [abs]", 4, "The keys are: portable, reference."),
        ("device_guard: maybe", 3, "Expected true or false"),
        ("class_name: My Kernels", 3, "not a C++ identifier. Did you mean 'My_Kernels'?"),
        ('class_name: "K {}; int x"', 3, "not a C++ identifier"),
        ("class_name: class", 3, "Did you mean 'my_class'?"),
        ("name: Acme2", 3, "lower-case letters"),
        ("dtypes:\n- uint8\n- float33", 5, "Unknown dtype 'float33'. Did you mean 'float32'?"),
        ("dtypes: [float32]", 3, "tensors of uint8. Add it"),
        ("runtime: [copy_]\ndecompose: [copy_]", 4, "as well as under 'runtime'"),
        ("name: sum", 3, "would clash with the op at::sum"),
        ("exported: [add.out]", 3, "not a composite"),
        ("composite: [add.out]", 3, "not a composite"),
        ("name: cuda", 3, "PyTorch has its own 'cuda'"),
        ("reference: " + "[" * 5000, 3, "deeper than 16"),
        ("#" * (1 << 20), 1, "over 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gives_the_file_the_line_and_a_suggestion(read, body, line, message):
    with pytest.raises(UsageError) as raised:
        read(HEAD + body)
    assert str(raised.value).startswith(f"ops.yaml:{line}: ") and message in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "Expected lines of 'key: value'"),
        ("backend: PrivateUse1", "'cpp_namespace' is missing"),
        ("backend: XLA\ncpp_namespace: a", "must be PrivateUse1"),
        (HEAD.encode() + b"# caf\xe9", "Save the file as UTF-8"),
    ],
)
def test_a_file_that_is_no_op_list(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(read, encoding):
    text = (HEAD + "\nreference:\n  - abs  \n\n  - neg\n").replace("\n", "\r\n")
    assert read(text.encode(encoding)).lines["reference"] == {"abs": 5, "neg": 7}


def test_ops_can_belong_to_some_releases(read):
    text = HEAD + "reference:\n- abs: torch<2.14\n- neg: torch>=2.14,<2.16\n- future_op: '>=2.16'"
    assert list(read(text, "2.13.0").lines["reference"]) == ["abs"]
    assert list(read(text, "2.15.1").lines["reference"]) == ["neg"]


def test_a_stock_file_declares_what_gen_backend_stubs_does(read, tmp_path):
    ops = read(
        HEAD + "class_name: Acme\ndevice_guard: True\nuse_out_as_primary: False\nnon_native: []\n"
        "supported: [abs, add.Tensor, view]\nfull_codegen: [cos]\nautograd: [relu6]\nsymint: [view]"
    )
    gen_backend_stubs.run("ops.yaml", str(tmp_path / "stock"), dry_run=False)

    def members(header):
        return {line.strip() for line in header.splitlines() if "static " in line}

    stock = members((tmp_path / "stock" / files.DECLARATIONS).read_text())
    assert len(stock) == 5 and members(files.generate(ops)[files.DECLARATIONS]) == stock


@pytest.mark.parametrize(
    ("body", "source", "message"),
    [
        ("supported: [abs]", "// K::abs(x)", r"ops.yaml:4: .*Define K::abs"),
        ("supported: [add.Tensor, add.Scalar]", "T K::add(a) {}", r"ops.yaml:4: 'add.Scalar'"),
        ("structured: [neg.out]", "", r"ops.yaml:4: .*TORCH_IMPL_FUNC\(neg_out\)"),
        ("python: [abs]", "", r'ops.yaml:4: .*@kernel\("abs"\)'),
        ("supported: []", "\nT K::abs(x) {}", r"k.cpp:2: K::abs is not listed"),
    ],
)
def test_the_list_and_the_sources_must_agree(read, tmp_path, body, source, message):
    (tmp_path / "k.cpp").write_text(source)
    with pytest.raises(UsageError, match=message):
        check_kernels_exist(read(HEAD + "class_name: K\n" + body), [tmp_path / "k.cpp"], [])


@pytest.mark.parametrize("layout", ["dense", *LAYOUTS])
def test_openreg_lists_every_op_that_has_a_cpu_kernel(layout):
    rows = coverage.coverage_of(ROOT / "openreg", layout)
    missing = {row.name for row in rows if row.is_missing and "quantize" not in row.name}
    # These take only CPU tensors, or make a tensor that can exist only there.
    cpu_only = {"_nested_compute_contiguous_strides_offsets", "to_mkldnn"}
    assert missing == (cpu_only if layout == "dense" else set())
