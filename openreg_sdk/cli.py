"""The `openreg` command."""

import argparse
import importlib
import importlib.metadata
import platform
import sys

from openreg_sdk import settings
from openreg_sdk.errors import ActivationError, SettingError


def print_info(_: argparse.Namespace) -> None:
    import torch

    print(f"openreg {importlib.metadata.version('openreg')}")
    print(f"torch {torch.__version__}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")

    print("\nDevices")
    device_type = torch._C._get_privateuse1_backend_name()
    module = torch.get_device_module(device_type)
    for index in range(module.device_count()):
        properties = module.get_device_properties(index)
        print(f"  {device_type}:{index}  {properties.name}, {properties.total_memory >> 20} MiB")

    print("\nSettings")
    for name, setting in sorted(settings.declared.items()):
        origin = "  (default)" if setting.text() == setting.default else ""
        print(f"  {name}={setting.text()}{origin}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="openreg")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    info = commands.add_parser("info", help="print versions, devices and settings")
    info.set_defaults(run=print_info)

    arguments = parser.parse_args()
    try:
        importlib.import_module("openreg")
        arguments.run(arguments)
    except (ActivationError, SettingError) as error:
        sys.exit(f"openreg: {error}")
