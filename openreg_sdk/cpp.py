"""Where a C++ build finds a backend's headers and libraries."""

from pathlib import Path

from openreg_sdk.commands.backend import DEFAULT, folder_of
from openreg_sdk.manifest import KERNEL_LIBRARY, RUNTIME_LIBRARY, SDK_FOLDER


def include_paths(package: str = DEFAULT) -> list[str]:
    return [str(folder / "include") for folder in (folder_of(package), SDK_FOLDER)]


def libraries(package: str = DEFAULT) -> list[str]:
    """Return the files to link to. Importing the package loads them."""
    return [str(folder_of(package) / KERNEL_LIBRARY), str(SDK_FOLDER / RUNTIME_LIBRARY)]


def cmake_prefix_path(package: str = DEFAULT) -> str:
    folders: list[Path] = [folder_of(package), SDK_FOLDER, folder_of("torch")]
    return ";".join(map(str, folders))
