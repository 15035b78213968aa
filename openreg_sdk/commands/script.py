"""Runs a user's script in this process, as `python` would."""

import argparse
import runpy
import sys
import traceback
from pathlib import Path

from openreg_sdk.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("script", type=Path, nargs="?" if optional else None)
    parser.add_argument("script_arguments", nargs=argparse.REMAINDER, metavar="...")


def check_exists(arguments: argparse.Namespace) -> None:
    if arguments.script is None or not arguments.script.is_file():
        raise UsageError(f"There is no script {arguments.script or 'to run'}. Name a Python file.")


def run(arguments: argparse.Namespace) -> int:
    """Return the script's exit status."""
    path = str(arguments.script)
    sys.argv = [path, *arguments.script_arguments]
    sys.path.insert(0, str(arguments.script.resolve().parent))
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0
