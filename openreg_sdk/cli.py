"""The `openreg` command."""

import argparse
import sys

from openreg_sdk.commands import (
    check_driver,
    compare,
    conformance,
    diff,
    info,
    new,
    ops,
    run,
    trace,
    upstream,
)
from openreg_sdk.errors import ActivationError, SettingError, UsageError


def main() -> int:
    parser = argparse.ArgumentParser(prog="openreg")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (info, run, ops, trace, compare, conformance, upstream, diff, new, check_driver):
        name, summary = command.__name__.rpartition(".")[2].replace("_", "-"), command.__doc__
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        subparser.set_defaults(command=command)
        command.add_arguments(subparser)

    arguments, others = parser.parse_known_args()
    if others and not getattr(arguments.command, "TAKES_OTHER_OPTIONS", False):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.others = others
    try:
        return int(arguments.command.run(arguments))
    except (ActivationError, SettingError, UsageError) as error:
        print(f"openreg: {error}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, BrokenPipeError):
        return 130
