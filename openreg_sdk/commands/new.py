"""Write a new backend's project, which builds and trains a model as it stands."""

import argparse
import importlib.util
import keyword
import shlex
from collections.abc import Iterator
from pathlib import Path

from openreg_sdk.codegen.names import problem_with_device_name
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import SDK_FOLDER

_TEMPLATE = SDK_FOLDER / "template"
_PLACEHOLDER = "my_device"
# Folders that building or running the project makes, beside the template's own.
_OUTPUTS = ("build", "dist", "__pycache__")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="of the device and of its Python package, as in acme")
    parser.add_argument("folder", type=Path, nargs="?", help="a new or empty one (default: NAME)")


def run(arguments: argparse.Namespace) -> int:
    name: str = arguments.name
    folder: Path = arguments.folder or Path(name)
    if problem := problem_with_device_name(name):
        raise UsageError(problem)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Name a new folder: openreg new {name} FOLDER")
        if owner := _owner_of(name):
            raise UsageError(f"'{name}' is taken by {owner}. Use another name.")
        for path, text in _files():
            target = folder / str(path).replace(_PLACEHOLDER, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x") as file:
                file.write(text.replace(_PLACEHOLDER, name))
    except OSError as error:
        raise UsageError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from None
    print(
        f"Wrote {folder}. Its README.md is the porting checklist. To build and test it:\n\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  pip install --no-build-isolation --editable .\n"
        "  pytest"
    )
    return 0


def _files() -> Iterator[tuple[Path, str]]:
    for path in sorted(_TEMPLATE.rglob("*")):
        if path.is_file() and path.parent.name not in _OUTPUTS:
            yield path.relative_to(_TEMPLATE), path.read_text()


def _owner_of(name: str) -> str | None:
    if keyword.iskeyword(name):
        return "a keyword of Python"
    if name != _PLACEHOLDER and name in (*_OUTPUTS, *(path.stem for path in _TEMPLATE.iterdir())):
        return "a part of the project"
    # A folder with no __init__.py, such as the empty one for this project, hides no package.
    if (spec := importlib.util.find_spec(name)) and spec.origin:
        return f"an installed module ({spec.origin})"
    import torch

    if importlib.util.find_spec(f"torch.{name}"):
        return f"PyTorch's torch.{name}"
    if torch.distributed.is_available() and name in torch.distributed.Backend.backend_list:
        return "a backend of torch.distributed"
    # Activation adds torch.NAME, and the members NAME and is_NAME to these classes.
    owners = torch.Tensor, torch.nn.Module, torch.UntypedStorage, torch.nn.utils.rnn.PackedSequence
    members = [(owner, member) for owner in owners for member in (name, f"is_{name}")]
    for owner, member in [(torch, name), *members]:
        if hasattr(owner, member):
            return f"PyTorch's {owner.__name__}.{member}"
    return None
