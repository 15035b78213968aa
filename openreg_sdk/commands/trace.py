"""Run a script, and list the ops that it used on the device."""

import argparse

from openreg_sdk.commands import backend, script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    backend.add_option(parser)
    parser.add_argument(
        "--missing-from",
        metavar="PACKAGE",
        help="also print the YAML lines that this backend lacks for the script",
    )
    script.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from openreg_sdk.codegen import coverage

    script.check_exists(arguments)
    other = arguments.missing_from and coverage.op_list_of(
        backend.folder_of(arguments.missing_from)
    )
    device = backend.activate_from_sdk(arguments.backend)
    from openreg_sdk.tools.trace import Trace

    with Trace() as trace:
        status = script.run(arguments)
    if not trace.usages():
        print(f"\nThe script ran no op on {device}. Move its tensors with .to('{device}').")
        return status
    print(f"\n{trace.table()}")
    if other:
        used = [(usage.op, usage.layout, usage.kind) for usage in trace.usages()]
        lines = coverage.missing_lines(other, used)
        print(
            f"\n# Missing from {other.document.path.name}{':' if lines else ': nothing'}\n{lines}",
            end="",
        )
    return status
