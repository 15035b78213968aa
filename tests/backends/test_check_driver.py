import json
import re
import sys

import pytest
from numpy._core import _multiarray_umath

from openreg_sdk.build.ninja_build import find_compiler
from openreg_sdk.driver_kit import runner, table
from tests.helpers import ROOT, cli, last_error_line, run

HEADERS = ROOT / "csrc/include"
SIMULATOR = ROOT / "openreg/libdriver.so"


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "a broken driver.so"
    flags = (
        "-x",
        "c",
        "-shared",
        "-fPIC",
        f"-I{HEADERS}",
        f"-DSIMULATOR={json.dumps(str(SIMULATOR))}",
    )
    done = run(*find_compiler(), *flags, ROOT / "tests/backends/broken_driver.c", "-o", library)
    assert done.returncode == 0, done.stderr
    return library


def test_the_simulator_passes():
    done = cli("check-driver")
    assert done.returncode == 0, done.stdout
    assert "skipped  pinned memory: It has no pinned memory.\n" in done.stdout
    assert done.stdout.endswith("16 passed, 1 skipped, 0 failed\n")


def test_entries_beyond_the_size_count_as_null(broken):
    done = cli("check-driver", broken, FAULT="old table")
    assert done.returncode == 0 and done.stdout.endswith("10 passed, 7 skipped, 0 failed\n")


def test_a_crash_costs_only_its_checks(broken):
    done = cli("check-driver", broken, FAULT="crashes")
    assert done.returncode == 1
    assert "FAILED   free: The process ended (Aborted), in or after free." in done.stdout
    assert "FAILED   fork: The process ended (Aborted)" in done.stdout
    assert done.stdout.endswith("11 passed, 1 skipped, 5 failed\n")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no table", "returned null"),
        ("version", "has version 2, and this SDK version 1"),
        ("size", "Set it to sizeof(OpenregDriver)"),
        ("no free", "lacks free, which every driver needs"),
        ("half a group", "lacks event_elapsed, which its group (streams and events) needs"),
        ("no device", "there is no device to test"),
    ],
)
def test_a_failed_handshake_ends_the_run(broken, fault, message):
    done = cli("check-driver", broken, FAULT=fault)
    verdict, summary = done.stdout.splitlines()
    assert verdict.startswith("FAILED   handshake: ") and message in verdict
    assert (done.returncode, summary) == (1, "0 passed, 0 skipped, 1 failed")


ONE_CHECK = """
import sys
from pathlib import Path
from openreg_sdk.driver_kit.runner import CHECKS, run_check
print(*run_check(CHECKS[sys.argv[1]], Path(sys.argv[2]), int(sys.argv[3])))
"""

FAULTS = [
    ("second device", "device info", "On device 1: total_memory is"),
    ("misaligned", "alignment", "alloc of 63 bytes gave 0x"),
    ("short", "overlap", "allocations of 2097153 bytes"),
    ("whole words", "copies", "A DEVICE_TO_DEVICE copy of 1 bytes at offset 0"),
    ("error for memory", "out of memory", "(the reason), and not OPENREG_OUT_OF_MEMORY"),
    ("rounds up", "out of memory", "alloc of 18446744073709551615 bytes succeeded"),
    ("leaks", "free", "ran out of memory after 16 turns"),
    ("pinned", "pinned memory", "not aligned to 64"),
    ("offset", "host mapping", "Segmentation fault), in or after host_offset"),
    ("ignores the stream", "copy order", "did not run in that order"),
    ("inline callback", "copy order", "on the calling thread"),
    ("blocking copy waits", "independent streams", "did not finish in 1 s, in or after copy"),
    ("always ready", "queries", "event_query succeeded with work still pending"),
    ("no device wait", "synchronize", "synchronize returned before"),
    ("no event wait", "event waits", "ran past stream_wait_event"),
    ("seconds", "event times", "for work that took 50 to"),
    ("one staging buffer", "threads", "changed while 4 threads made copies"),
    ("starts early", "fork", "alloc returned OPENREG_ERROR (the reason)"),
]


@pytest.mark.parametrize(("fault", "check", "message"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_fault_fails_its_check(broken, fault, check, message):
    time_limit = 1 if "did not finish" in message else 60
    printed = run(sys.executable, "-c", ONE_CHECK, check, broken, time_limit, FAULT=fault).stdout
    assert printed.startswith("FAILED ") and message in printed


def test_every_check_has_a_fault():
    assert {"handshake", *(check for _, check, _ in FAULTS)} == set(runner.CHECKS)


def test_files_that_are_no_drivers():
    assert "There is no file nowhere.so" in cli("check-driver", "nowhere.so").stderr
    assert "It cannot be loaded" in cli("check-driver", __file__).stdout
    assert (
        "does not export openreg_driver()" in cli("check-driver", _multiarray_umath.__file__).stdout
    )


def test_the_kit_follows_the_header():
    header = (HEADERS / "openreg/driver.h").read_text()
    declared = re.findall(r"^  \S.*? \(\*(\w+)\)\(([^;]*)\);", header, re.MULTILINE)
    assert [(name, 0 if text == "void" else text.count(",") + 1) for name, text in declared] == [
        (name, len(parameters))
        for group in table.GROUPS.values()
        for name, parameters in group.items()
    ]
    constants = re.findall(r"^  OPENREG_(\w+)", header, re.MULTILINE)
    assert constants == [member.name for member in (*table.Status, *table.CopyKind)]
    assert f"#define OPENREG_DRIVER_VERSION {table.VERSION}\n" in header


@pytest.mark.parametrize(
    ("fault", "message"), [("version", "Rebuild the driver."), ("no table", "returned no table.")]
)
def test_the_runtime_refuses_a_bad_table_too(broken, fault, message):
    code = f"import torch; from openreg_sdk import _C; _C.load_driver({str(broken)!r})"
    assert last_error_line(code, FAULT=fault).endswith(message)
