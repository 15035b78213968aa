import re

import pytest

from openreg import host_memory, simulator
from openreg_sdk import settings
from openreg_sdk.errors import SettingError
from tests.helpers import ROOT, cli, last_error_line

GIB = 1 << 30


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512MiB", 512 << 20),
        (" 1.5 gib\r", 3 << 29),
        ("2G", 2 * GIB),
        ("2GB", 2 * 10**9),
        ("", None),
    ],
)
def test_memory_sizes_as_people_type_them(monkeypatch, text, size):
    monkeypatch.setenv("OPENREG_DEVICE_MEMORY", text)
    assert simulator.DEVICE_MEMORY.value() == size


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("OPENREG_DEVICE_MEMORY", text) for text in ("512", "-1GiB", "1,5GiB", "9TiB", "lots")),
        *(("OPENREG_DEVICE_COUNT", text) for text in ("0", "33", "two", "1.5")),
        ("OPENREG_FALLBACK", "raise"),
        ("OPENREG_KERNELS", "cpu"),
        ("OPENREG_AUTOLOAD", "2"),
    ],
)
def test_a_bad_value_names_the_setting_and_its_valid_values(monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(SettingError) as raised:
        settings.declared[name].value()
    assert (
        str(raised.value)
        == f"{name} cannot be '{text}': use {settings.declared[name].valid_values}."
    )


def test_a_bad_value_stops_the_import_and_the_command():
    assert "use warn, allow or error" in last_error_line("import openreg", OPENREG_FALLBACK="no")
    done = cli("info", OPENREG_DEVICE_COUNT="many")
    assert done.stderr == "openreg: OPENREG_DEVICE_COUNT cannot be 'many': use 1 to 32.\n"


def test_info():
    printed = cli("info", OPENREG_DEVICE_MEMORY="64MiB").stdout
    for expected in (
        "torch 2.",
        "openreg:1  openreg simulator, 64 MiB",
        "FALLBACK=warn  (default)",
    ):
        assert expected in printed


def test_the_docs_list_every_setting_with_its_default():
    table = (ROOT / "docs/settings.md").read_text()
    documented = dict(re.findall(r"^\| `(OPENREG_\w+)` \| `(\w+)`", table, re.MULTILINE))
    assert documented == {name: setting.default for name, setting in settings.declared.items()}


V2 = {"memory.max": 4 * GIB, "memory.current": 2 * GIB, "memory.stat": f"inactive_file {GIB}"}
V1 = {"memory.limit_in_bytes": 3 * GIB, "memory.usage_in_bytes": GIB}


@pytest.mark.parametrize(
    ("membership", "folder", "files", "expected"),
    [
        ("0::/", "", {"memory.max": "max", "memory.current": 1}, 16 * GIB),
        ("0::/", "", V2, 3 * GIB),
        ("0::/pod/job", "pod", V2, 3 * GIB),
        ("3:cpu:/x\n2:memory:/docker/abc", "memory", V1, 2 * GIB),
    ],
)
def test_a_containers_limit_counts(tmp_path, membership, folder, files, expected):
    contents = {
        "proc/meminfo": "MemTotal: 33554432 kB\nMemAvailable: 16777216 kB",
        "proc/self/cgroup": membership,
    } | {f"sys/fs/cgroup/{folder}/{name}": value for name, value in files.items()}
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert host_memory.available_bytes(tmp_path) == expected


@pytest.mark.parametrize("count", [1, 2, 32])
def test_all_devices_together_take_half_of_what_is_available(monkeypatch, count):
    monkeypatch.setattr(simulator, "available_bytes", lambda: 8 * GIB)
    assert simulator.default_capacity(count) * count == 4 * GIB
