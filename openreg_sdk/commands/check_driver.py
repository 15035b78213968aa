"""Test a driver library against the contract in driver.h."""

import argparse
from pathlib import Path

from openreg_sdk.commands import backend, options
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import DRIVER_LIBRARY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", type=Path, nargs="?", help="default: the backend's")
    backend.add_option(parser)
    parser.add_argument(
        "--time-limit", type=options.positive, default=30, metavar="SECONDS", help="for each check"
    )


def run(arguments: argparse.Namespace) -> int:
    from openreg_sdk.driver_kit.runner import Verdict, check_driver

    library: Path = arguments.library or backend.folder_of(arguments.backend) / DRIVER_LIBRARY
    if not library.is_file():
        raise UsageError(f"There is no file {library}. Build the driver, and name its library.")
    verdicts = []
    for name, verdict, message in check_driver(library.resolve(), arguments.time_limit):
        print(f"{verdict:<8} {name}{': ' if message else ''}{message}", flush=True)
        verdicts.append(verdict)
    print(", ".join(f"{verdicts.count(verdict)} {verdict.lower()}" for verdict in Verdict))
    return int(Verdict.FAILED in verdicts)
