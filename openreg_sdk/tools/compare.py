"""Reruns each op of a program on the CPU, to find the first that goes wrong on the device."""

import fnmatch
import os
import shlex
import tempfile
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from openreg_sdk.kernels import schemas
from openreg_sdk.testing.trees import copy_to, leaves, summary, tensors
from openreg_sdk.tools import differences, saved_calls
from openreg_sdk.user_frames import user_line

# Their results hold whatever was in memory, or they change no element.
_UNCHECKED = ("*empty*", "resize*", "set*", "record_stream", "*pin_memory", "_efficientzerotensor")
_MAX_REMEMBERED_LINES = 100_000


class OpMismatch(AssertionError):
    """An op gave another result than the CPU, or made the first NaN."""

    #: The file that `replay` takes.
    saved: Path | None = None


class compare(TorchDispatchMode):
    """Check every op in a block, and in any backward pass started in it. Raises OpMismatch.

    rtol: the tolerance, relative to an element and to its tensor's typical size.
    nan: also raise at an op that makes a NaN from inputs that have none.
    ignore: patterns of op names, as in "linalg_*".
    save_to: the folder for the failing op's inputs. The default is the temporary one.
    """

    def __init__(
        self,
        *,
        rtol: float | None = None,
        nan: bool = True,
        ignore: Iterable[str] = (),
        save_to: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self.rtol, self.nan = rtol, nan
        self.ignore = (*_UNCHECKED, *([ignore] if isinstance(ignore, str) else ignore))
        self.folder = Path(save_to or tempfile.gettempdir())
        self.folder.mkdir(parents=True, exist_ok=True)
        #: How many ops have been rerun on the CPU.
        self.compared = 0
        self.first_mismatch: str | None = None
        # By the number of their autograd node.
        self._forward_lines: OrderedDict[int, str] = OrderedDict()

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        call = (args, kwargs or {})
        self._remember_line()
        device_type = torch._C._get_privateuse1_backend_name()
        places = [getattr(leaf, "device", leaf) for leaf in leaves(call)]
        on_device = [isinstance(p, torch.device) and p.type == device_type for p in places]
        if types or not any(on_device) or self._ignores(op):
            return op(*args, **call[1])

        before = copy_to("cpu", call, source=device_type)
        results = op(*args, **call[1])
        problem = self._difference(op, before, _outcome(op, call, results))
        if problem is None:
            return results
        saved = saved_calls.save(self.folder, op, before, on_device)
        error = OpMismatch(
            f"{schemas.name_of(op)} {problem}\n  inputs: {_summary(call)}\n  at {self._where()}\n"
            f"  To run it alone: openreg compare --replay {shlex.quote(str(saved))}"
        )
        error.saved, self.first_mismatch = saved, self.first_mismatch or str(error)
        raise error

    def _ignores(self, op: OpOverload) -> bool:
        names = (op._opname, schemas.name_of(op).removeprefix("aten::"))
        return (
            schemas.is_view(op)
            or op.namespace in ("c10d", "_c10d_functional", "profiler")
            or any(fnmatch.filter(names, pattern) for pattern in self.ignore)
        )

    def _difference(self, op: OpOverload, before: Any, outcome: list[Any]) -> str | None:
        def rerun(side: str) -> list[Any] | None:
            return _run_on_cpu(op, copy_to(side, before))

        if (expected := rerun("cpu")) is not None:
            self.compared += 1
            if found := differences.first(op, outcome, expected, before, rerun, self.rtol):
                return f"differs from the CPU: {found}"
        given = {name: value for name, value in before[1].items() if name not in _out_names(op)}
        if (
            self.nan
            and differences.has_nan(outcome)
            and not differences.has_nan((before[0], given))
        ):
            return "made a NaN from inputs that have none."
        return None

    def _remember_line(self) -> None:
        # An op's node is made just before the op runs.
        newest = torch._C._autograd._get_sequence_nr() - 1
        if torch._C._current_autograd_node() is None and newest not in self._forward_lines:
            self._forward_lines[newest] = user_line()
            if len(self._forward_lines) > _MAX_REMEMBERED_LINES:
                self._forward_lines.popitem(last=False)

    def _where(self) -> str:
        node: Any = torch._C._current_autograd_node()
        if node is None or node._sequence_nr() not in self._forward_lines:
            return user_line()
        return f"{user_line()}, in the backward of {self._forward_lines[node._sequence_nr()]}"


def replay(file: str | os.PathLike[str], **options: Any) -> None:
    """Run the op that a mismatch saved, and raise OpMismatch if it still differs."""
    op, (args, kwargs) = saved_calls.load(Path(file))
    with compare(**options):
        op(*args, **kwargs)


def _out_names(op: OpOverload) -> list[str]:
    return [argument.name for argument in schemas.outputs_of(op)]


def _outcome(op: OpOverload, call: Any, results: Any) -> list[Any]:
    """Return an op's results, and the arguments that it writes without returning them."""
    args, kwargs = call
    given = (
        dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
    )
    written = [given.get(argument.name) for argument in op._schema.arguments if argument.is_write]
    returned = leaves(results)
    return returned + [t for t in tensors(written) if not any(t is result for result in returned)]


def _run_on_cpu(op: OpOverload, call: Any) -> list[Any] | None:
    """Return None if the CPU refuses the op, or draws random numbers for it."""
    state = torch.get_rng_state()
    if any(isinstance(leaf, torch.Generator) for leaf in leaves(call)):
        return None
    try:
        outcome = _outcome(op, call, op(*call[0], **call[1]))
    except (RuntimeError, ValueError, IndexError, TypeError):
        return None
    finally:
        is_random = not torch.equal(state, torch.get_rng_state())
        torch.set_rng_state(state)
    return None if is_random else outcome


def _summary(call: Any) -> str:
    return ", ".join(map(summary, tensors(call)[:12])) or "no tensors"
