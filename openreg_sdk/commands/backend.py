"""The backend package that a command works on."""

import argparse
import importlib
import importlib.util
import sys
from pathlib import Path

from openreg_sdk import settings
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import MANIFEST

DEFAULT = settings.BACKEND.default


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        default=settings.BACKEND.text(),
        metavar="PACKAGE",
        help="the package whose import activates a PrivateUse1 device (default: %(default)s)",
    )


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this after the backend, for more kernels",
    )


def import_more(arguments: argparse.Namespace) -> None:
    # As under `python -m`, a module in the current folder is found.
    sys.path.append(str(Path.cwd()))
    try:
        for module in arguments.imports:
            importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Cannot import '{error.name}'. Install it, or put its folder on PYTHONPATH."
        ) from None


def folder_of(package: str) -> Path:
    """Find the package without importing it."""
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    if spec is None or spec.origin is None:
        raise UsageError(f"There is no package '{package}'. Install it, or correct --backend.")
    return Path(spec.origin).parent


def activate(package: str) -> str:
    """Import the package, and return its device's name."""
    folder_of(package)
    importlib.import_module(package)
    import torch

    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != torch._C._get_privateuse1_backend_name():
        raise UsageError(f"Importing '{package}' adds no PrivateUse1 device. Correct --backend.")
    return accelerator.type


def activate_from_sdk(package: str) -> str:
    """Like `activate`, for a command that needs the SDK's runtime."""
    device = activate(package)
    if not (folder_of(package) / MANIFEST).exists():
        raise UsageError(f"'{package}' is not built with the SDK, which this command needs.")
    return device


def expectations_file(arguments: argparse.Namespace, shipped_name: str) -> Path | None:
    """Return the file from --expectations, or else the backend's own if it has one."""
    shipped = folder_of(arguments.backend) / shipped_name
    given: Path | None = arguments.expectations
    return given or (shipped if shipped.exists() else None)
