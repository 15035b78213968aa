"""Finds the torch to build for, without importing it."""

import importlib
import importlib.metadata
import site
import sys
from dataclasses import dataclass
from pathlib import Path

from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import release_of

DEFAULT_RELEASE = "2.13.0"
_OLDEST = (2, 13)


@dataclass(frozen=True)
class TorchInstall:
    release: str
    site_packages: Path

    @property
    def folder(self) -> Path:
        return self.site_packages / "torch"

    def check_supported(self) -> None:
        if tuple(int(part) for part in self.release.split(".")[:2]) < _OLDEST:
            raise UsageError(
                f"torch {self.release} is installed, but {DEFAULT_RELEASE} or newer is needed: "
                "upgrade torch, or use a new virtual environment."
            )

    def load_torchgen(self) -> None:
        sys.path.append(str(self.site_packages))
        try:
            importlib.import_module("torchgen")
        finally:
            sys.path.pop()


def find_torch() -> TorchInstall | None:
    """Return the torch of the environment that is being installed into.

    pip's build isolation takes that environment off sys.path, but `site` still knows where it is.
    """
    user_site = [site.getusersitepackages()] if sys.prefix == sys.base_prefix else []
    path = [*sys.path, *user_site, *site.getsitepackages()]
    for found in importlib.metadata.distributions(name="torch", path=path):
        return TorchInstall(release_of(found.version), Path(str(found.locate_file(""))))
    return None
