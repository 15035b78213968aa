"""One op and its arguments in a file, which torch.load opens on any machine."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch._ops import OpOverload

from openreg_sdk.errors import UsageError
from openreg_sdk.kernels import schemas
from openreg_sdk.testing.trees import copy_to, leaves, map_leaves

FORMAT_VERSION = 1


def save(folder: Path, op: OpOverload, call: Any, on_device: list[bool]) -> Path:
    """`call` holds args and kwargs on the CPU. `on_device` says, for each leaf, where it was."""
    args, kwargs = map_leaves(
        lambda leaf: None if isinstance(leaf, torch.Generator) else leaf, call
    )
    stored = {"op": schemas.name_of(op), "args": args, "kwargs": kwargs, "on_device": on_device}
    with tempfile.NamedTemporaryFile(
        dir=folder, prefix=f"{op._opname}-", suffix=".pt", delete=False
    ) as file:
        torch.save({"format": FORMAT_VERSION, **stored}, file)
    return Path(file.name)


def load(path: Path) -> tuple[OpOverload, Any]:
    try:
        stored = torch.load(path, weights_only=True)
        if stored["format"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer openreg. Upgrade to read it.")
        name, call, on_device = (
            stored["op"],
            (stored["args"], stored["kwargs"]),
            stored["on_device"],
        )
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError):
        raise UsageError(f"{path} is not a file from `openreg compare`.") from None
    try:
        op = schemas.find_op(name)
    except ValueError as error:
        raise UsageError(f"{error} Define it, and call openreg.replay from Python.") from None
    moved = leaves(copy_to(torch._C._get_privateuse1_backend_name(), call))
    chosen = (
        new if moves else old
        for old, new, moves in zip(leaves(call), moved, on_device, strict=True)
    )
    return op, map_leaves(lambda _: next(chosen), call)
