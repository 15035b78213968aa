"""The pytest plugin. Every pytest run loads this module, so it imports nothing heavy."""

import os

import pytest

from openreg_sdk import autoload, settings
from openreg_sdk.commands import backend
from openreg_sdk.errors import ActivationError, SettingError, UsageError


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("openreg")
    group.addoption("--openreg", action="store_true", help="activate the device and its sanitizer")
    group.addoption(
        "--openreg-backend",
        default=settings.BACKEND.text(),
        metavar="PACKAGE",
        help="with --openreg, the backend to activate (default: %(default)s)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Before any conftest.py, since those often ask torch which devices there are.
    options = early_config.known_args_namespace
    if options.openreg:
        _activate(options.openreg_backend)


def _activate(package: str) -> str:
    try:
        # First without autoload, which would hide the cause of a failure.
        device = backend.activate_from_sdk(package)
        autoload.ask_for_device(package)
        from openreg_sdk import _C

        _C.set_sanitizing(settings.SANITIZE.value())
    except (ActivationError, SettingError, UsageError) as error:
        raise pytest.UsageError(f"--openreg: {error}") from None
    return device


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "openreg(devices=1, memory=None, disable_dtypes=(), sanitize=True, leak_check=True): "
        "what the test needs of the device, under --openreg",
    )
    if not config.option.openreg:
        return
    device = _activate(config.option.openreg_backend)
    from openreg_sdk import _C
    from openreg_sdk.pytest_plugin.checks import DeviceChecks

    config.pluginmanager.register(DeviceChecks(device), "openreg-checks")
    # What a test prints is captured, and lost if the process ends.
    _C.set_fault_output(os.dup(2))


@pytest.fixture
def openreg_device(request: pytest.FixtureRequest) -> object:
    """The torch.device to test on. Without --openreg, the test is skipped."""
    if not request.config.option.openreg:
        pytest.skip("needs --openreg")
    import torch

    return torch.device(torch._C._get_privateuse1_backend_name(), 0)
