"""The `torch.backends` entry point, which runs during every `import torch`."""

import importlib
import os

from openreg_sdk import settings


def autoload() -> None:
    # Activation takes torch.accelerator away from a real GPU, so it has to be asked for.
    if settings.AUTOLOAD.value():
        importlib.import_module(settings.BACKEND.text())


def ask_for_device(package: str) -> None:
    """Have `import torch` activate `package`, with the sanitizer, here and in child processes."""
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = os.environ[settings.AUTOLOAD.name] = "1"
    os.environ[settings.BACKEND.name] = package
    if not os.environ.get(settings.SANITIZE.name, "").strip():
        os.environ[settings.SANITIZE.name] = "1"
