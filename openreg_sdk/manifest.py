"""The files that a build leaves in a package, and what it records about them."""

import json
import sysconfig
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

DRIVER_LIBRARY = "libdriver.so"
KERNEL_LIBRARY = "libkernels.so"
RUNTIME_LIBRARY = "_C" + sysconfig.get_config_var("EXT_SUFFIX")
MANIFEST = "_build.json"
SDK_FOLDER = Path(__file__).parent


def release_of(torch_version: str) -> str:
    """Drop the local tag: 2.13.0+cpu and 2.13.0+cu130 take the same binary."""
    return torch_version.partition("+")[0]


@dataclass(frozen=True)
class Manifest:
    torch_release: str
    device_name: str = ""
    op_list: str = ""
    #: The names of the device's dtypes. None means all of them.
    dtypes: list[str] | None = None

    @classmethod
    def read(cls, package_folder: Path) -> Self:
        return cls(**json.loads((package_folder / MANIFEST).read_bytes()))

    def write(self, package_folder: Path) -> None:
        (package_folder / MANIFEST).write_text(json.dumps(asdict(self)) + "\n")
