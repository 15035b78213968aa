"""Run one of PyTorch's own test files, unmodified, on the device. Other options go to pytest."""

import argparse
import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

from openreg_sdk.commands import backend
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import release_of
from openreg_sdk.testing.expectations import read_expectations

TAKES_OTHER_OPTIONS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="as in pytorch/test/test_ops.py")
    backend.add_option(parser)
    parser.add_argument("--expectations", type=Path, metavar="YAML", help="expected failures")
    parser.add_argument("--sample", type=float, metavar="SHARE", help="as in 0.25, by --seed")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results")
    parser.add_argument("--on-cpu", action="store_true", help="run without the backend")
    parser.add_argument(
        "--not-passed-in", type=Path, metavar="JSON", help="run only what did not pass there"
    )


def run(arguments: argparse.Namespace) -> int:
    file: Path = arguments.file.resolve()
    if not file.is_file():
        raise UsageError(f"There is no file {arguments.file}. Point to one in PyTorch's test/.")
    release = release_of(importlib.metadata.version("torch"))
    checkout = next((folder for folder in file.parents if (folder / "version.txt").exists()), None)
    if checkout:
        _warn_of_other_version((checkout / "version.txt").read_text().strip(), release)

    arguments.expectations = backend.expectations_file(arguments, "upstream_failures.yaml")
    if arguments.expectations:
        read_expectations(arguments.expectations, release)  # to report a mistake without pytest
    options = [
        f"--{name.replace('_', '-')}={value}"
        for name in ("backend", "expectations", "sample", "seed", "json", "not_passed_in")
        if (value := getattr(arguments, name)) is not None
    ]
    options += ["--on-cpu"] if arguments.on_cpu else []
    # -P keeps a checkout's own unbuilt `torch` folder off the path. Its conftest.py and pytest.ini
    # serve PyTorch's CI, and are left out.
    pytest = [sys.executable, "-P", "-m", "pytest", "-p", "openreg_sdk.testing.upstream_plugin"]
    isolation = ["--noconftest", "-c", os.devnull, "-p", "no:cacheprovider"]
    isolation += [f"--rootdir={file.parent}", "--disable-warnings"]
    return subprocess.run([*pytest, *isolation, *options, file, *arguments.others]).returncode


def _warn_of_other_version(checkout: str, installed: str) -> None:
    if checkout.split(".")[:2] != installed.split(".")[:2]:
        print(
            f"openreg: warning: these tests are from PyTorch {checkout}, but torch {installed} is "
            "installed. Some may fail, or fail to import, for that reason alone.",
            file=sys.stderr,
        )
