"""Print versions, devices and settings."""

import argparse
import importlib.metadata
import platform

from openreg_sdk import settings
from openreg_sdk.commands import backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    backend.add_option(parser)


def run(arguments: argparse.Namespace) -> int:
    device_type = backend.activate(arguments.backend)
    import torch

    print(f"openreg {importlib.metadata.version('openreg')}")
    print(f"torch {torch.__version__}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")

    print("\nDevices")
    module = torch.get_device_module(device_type)
    for index in range(module.device_count()):
        properties = module.get_device_properties(index)
        print(f"  {device_type}:{index}  {properties.name}, {properties.total_memory >> 20} MiB")

    print("\nSettings")
    for name, setting in sorted(settings.declared.items()):
        origin = "  (default)" if setting.text() == setting.default else ""
        print(f"  {name}={setting.text()}{origin}")
    return 0
