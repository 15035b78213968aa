"""Run a script, and stop at the first op that differs from the CPU or makes a NaN."""

import argparse
import sys
from pathlib import Path

from openreg_sdk.commands import backend, script
from openreg_sdk.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    backend.add_option(parser)
    backend.add_import_option(parser)
    add = parser.add_argument
    add("--rtol", type=float, help="default: 1e-4 for float32, and more where a sum cancels")
    add("--allow-nan", action="store_true", help="do not stop at a NaN that the CPU makes too")
    add("--ignore", action="append", default=[], metavar="OP", help="as in 'linalg_*'")
    add("--save-to", type=Path, metavar="FOLDER", help="for the failing op's inputs")
    add("--replay", type=Path, metavar="FILE", help="run a saved op, and no script")
    script.add_arguments(parser, optional=True)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.replay:
        script.check_exists(arguments)
    device = backend.activate(arguments.backend)
    backend.import_more(arguments)
    from openreg_sdk.tools.compare import OpMismatch, compare, replay

    options = {"rtol": arguments.rtol, "nan": not arguments.allow_nan, "ignore": arguments.ignore}
    try:
        checker = compare(**options, save_to=arguments.save_to)
    except OSError as error:
        raise UsageError(f"Cannot use {arguments.save_to}: {error.strerror}.") from None
    if arguments.replay:
        try:
            replay(arguments.replay, **options, save_to=arguments.save_to)
        except OpMismatch as mismatch:
            print(mismatch, file=sys.stderr)
            return 1
        print("It matches the CPU.")
        return 0
    with checker:
        status = script.run(arguments)
    if checker.first_mismatch and status == 0:
        print(f"The script caught this error: {checker.first_mismatch}", file=sys.stderr)
        return 1
    if status == 0:
        print(f"{checker.compared} ops on {device} match the CPU.")
    return status
