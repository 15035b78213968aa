"""Run a script and its child processes with the device and the sanitizer."""

import argparse
import os
import sys

from openreg_sdk import autoload, settings
from openreg_sdk.commands import backend, script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    backend.add_option(parser)
    script.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    script.check_exists(arguments)
    backend.folder_of(arguments.backend)
    autoload.ask_for_device(arguments.backend)
    os.environ.setdefault(settings.FALLBACK_SUMMARY.name, "1")
    os.execv(sys.executable, [sys.executable, str(arguments.script), *arguments.script_arguments])
