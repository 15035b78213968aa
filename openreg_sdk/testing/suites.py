"""Turns PyTorch's databases into cases, and runs one case. Import it after the backend."""

import contextlib
import functools
import itertools
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations as op_infos
from torch.testing._internal import common_utils
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db

from openreg_sdk import dtypes, fallback
from openreg_sdk.testing import model_checks, op_checks
from openreg_sdk.testing.calls import Call
from openreg_sdk.testing.model_checks import Trial
from openreg_sdk.testing.oracle import CpuRefuses, DiffersByRounding
from openreg_sdk.testing.results import Case, Result, Status
from openreg_sdk.testing.trees import leaves

_MODEL_DTYPES = (torch.float32, torch.float64)

# Random OpInfos fix the seed inside the call, which hides that they are random.
vars(op_infos)["wrapper_set_seed"] = lambda op, *args, **kwargs: op(*args, **kwargs)
# Each set of samples searches the stack for a unittest, slowly, and there is none.
vars(common_utils)["extract_test_fn"] = lambda: None


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _op_trials(op: Any, dtype: torch.dtype, check: op_checks.OpCheck) -> Iterator[Trial]:
    for call in check.samples(op, dtype):
        if not (dtypes.disabled() and _needs_missing_dtype(call)):
            yield call.describe(), functools.partial(check.run, call)


def _needs_missing_dtype(call: Call) -> bool:
    """Only arguments and results count. A kernel that uses such a dtype on the way is at fault."""
    involved = [call.args, call.kwargs]
    with contextlib.suppress(Exception):  # The check deals with a sample that the CPU refuses.
        involved.append(call.on("cpu").run())
    found = (leaf.dtype if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves(involved))
    return any(isinstance(leaf, torch.dtype) and leaf in dtypes.disabled() for leaf in found)


@functools.cache
def all_cases() -> dict[Case, Callable[[], Iterable[Trial]]]:
    cases: dict[Case, Callable[[], Iterable[Trial]]] = {}
    for op in (
        *op_infos.op_db,
        *op_infos.foreach_unary_op_db,
        *op_infos.foreach_binary_op_db,
        *op_infos.foreach_pointwise_op_db,
        *op_infos.foreach_reduce_op_db,
        *op_infos.foreach_other_op_db,
    ):
        for dtype, (name, check) in itertools.product(
            op.supported_dtypes("cpu"), op_checks.CHECKS.items()
        ):
            if check.applies(op, dtype):
                case = Case(op.full_name, _name(dtype), name)
                cases[case] = functools.partial(_op_trials, op, dtype, check)
    for module, dtype, name in itertools.product(module_db, _MODEL_DTYPES, ("values", "gradients")):
        cases[Case(module.name, _name(dtype), name)] = functools.partial(
            model_checks.module_trials, module, dtype, name == "gradients"
        )
    for optimizer, dtype in itertools.product(optim_db, _MODEL_DTYPES):
        cases[Case(f"optim.{optimizer.name}", _name(dtype), "values")] = functools.partial(
            model_checks.optimizer_trials, optimizer, dtype
        )
    missing = set(map(_name, dtypes.disabled()))
    return {case: trials for case, trials in cases.items() if case.dtype not in missing}


def op_infos_for(aten_names: set[str]) -> set[str]:
    """Return the names of the OpInfos that test those ops, which are given without overloads."""
    return {
        op.full_name
        for op in op_infos.op_db
        if aten_names & {op.aten_name, op.name.removeprefix("nn.functional.").replace(".", "_")}
    }


def run_case(case: Case, max_samples: int | None = None) -> Result:
    device = f"{torch._C._get_privateuse1_backend_name()}:0"
    torch.manual_seed(0)
    fallback.reset_fallback_counts()
    start = time.perf_counter()
    with warnings.catch_warnings(record=True, action="ignore") as rounded:
        warnings.simplefilter("always", DiffersByRounding)
        status, message = _run_trials(itertools.islice(all_cases()[case](), max_samples), device)
    if status is Status.PASSED and (used := fallback.fallback_counts()):
        status, message = Status.FALLBACK, f"Ran on the CPU: {', '.join(used)}"
    elif status is Status.PASSED and rounded:
        status, message = Status.ROUNDING, str(rounded[0].message)
    return Result(case, status, message, round(time.perf_counter() - start, 4))


def _run_trials(trials: Iterable[Trial], device: str) -> tuple[Status, str]:
    status, message = Status.NOT_COMPARED, "There are no samples."
    try:
        for number, (description, run) in enumerate(trials):
            try:
                run(device)
                status = Status.PASSED
            except CpuRefuses as refusal:
                message = f"The CPU refuses it: {refusal}"
            except Exception as error:
                reason = "".join(traceback.format_exception_only(error)).strip()
                return Status.FAILED, f"Sample {number}: {description}\n{reason}"
    except Exception as error:  # from PyTorch's sample generator, which runs on the CPU
        message = f"The CPU cannot make the samples: {error}"
    return status, "" if status is Status.PASSED else message[:400]
