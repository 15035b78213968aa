"""The `torch.backends` entry point, which runs during every `import torch`."""

import importlib

from openreg_sdk import settings


def autoload() -> None:
    # Activation takes torch.accelerator away from a real GPU, so it has to be asked for.
    if settings.AUTOLOAD.value():
        importlib.import_module("openreg")
