"""Compare the device with the CPU on PyTorch's op, module and optimizer databases."""

import argparse
import fnmatch
import os
import shlex
import sys
from pathlib import Path

from openreg_sdk.codegen.names import KINDS
from openreg_sdk.commands import backend
from openreg_sdk.commands.options import positive
from openreg_sdk.errors import UsageError, did_you_mean
from openreg_sdk.manifest import release_of
from openreg_sdk.testing import reports
from openreg_sdk.testing.expectations import Expectations, read_expectations
from openreg_sdk.testing.results import Case, Result, Run, Status
from openreg_sdk.testing.workers import Job, run_cases

_QUICK_DTYPES = ["float32", "bfloat16", "int64", "complex64"]
_QUICK_SAMPLES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    backend.add_option(parser)
    backend.add_import_option(parser)
    add = parser.add_argument
    for field, example in (("op", "add,'linalg.*'"), ("dtype", "float32"), ("check", "values,out")):
        add(f"--{field}", action="append", default=[], metavar="NAMES", help=f"as in {example}")
    add("--listed", action="store_true", help="only ops that the backend's YAML has kernels for")
    add("--quick", action="store_true", help=f"{_QUICK_SAMPLES} samples a case, in fewer dtypes")
    add("--workers", type=positive, default=min(len(os.sched_getaffinity(0)), 8), metavar="N")
    add("--time-limit", type=positive, default=300, metavar="SECONDS", help="for each case")
    add("--expectations", type=Path, metavar="YAML", help="expected failures")
    for report in reports.WRITERS:
        add(f"--{report}", type=Path, metavar="FILE", help="write this report")


def run(arguments: argparse.Namespace) -> int:
    outputs = {kind: path for kind in reports.WRITERS if (path := getattr(arguments, kind))}
    for path in outputs.values():
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise UsageError(f"Cannot write {path}. Name a file in a folder that exists.")
    device_type = backend.activate(arguments.backend)
    import torch
    from tqdm import tqdm

    file = backend.expectations_file(arguments, "conformance_failures.yaml")
    expected = read_expectations(file, release_of(torch.__version__)) if file else Expectations()
    cases = _select_cases(arguments)
    results = [
        Result(case, Status.EXPECTED_FAILURE, entry.reason)
        for case in cases
        if (entry := expected.find(str(case))) and not entry.run
    ]
    to_run = sorted(set(cases) - {result.case for result in results})
    job = Job(
        (arguments.backend, *arguments.imports),
        _QUICK_SAMPLES if arguments.quick else None,
        arguments.time_limit,
    )
    finished = run_cases(to_run, job, arguments.workers)
    for raw in tqdm(finished, total=len(to_run), unit="case", disable=None):
        result = expected.apply(raw)
        if result.status is Status.UNEXPECTED_PASS and arguments.quick:
            result = raw  # The sample that fails may be one of those left out.
        results.append(result)
        if result.status.fails_run:
            tqdm.write(f"{result.status.upper()}: {result.case}\n{result.message}")
            tqdm.write(f"To reproduce: {_command_for(result.case, arguments)}\n")
            sys.stdout.flush()

    whole = Run(device_type, str(torch.__version__), sorted(results, key=lambda r: r.case))
    for kind, path in outputs.items():
        reports.WRITERS[kind](whole, path)
    for result in [r for r in whole.results if r.status is Status.FALLBACK][:20]:
        print(f"{result.status}: {result.case}. {result.message}")
    print(whole.summary())
    return int(any(result.status.fails_run for result in results))


def _select_cases(arguments: argparse.Namespace) -> list[Case]:
    backend.import_more(arguments)
    from openreg_sdk.testing.suites import all_cases

    cases = list(all_cases())
    _refuse_missing_dtypes(arguments.dtype)
    filters = {"op": arguments.op, "dtype": arguments.dtype, "check": arguments.check}
    if arguments.quick and not arguments.dtype:
        cases = [case for case in cases if case.dtype in _QUICK_DTYPES]
    if arguments.listed:
        cases = _only_listed(cases, arguments.backend)
    for field, given in filters.items():
        if given:
            wanted = _matching(field, given, {getattr(case, field) for case in all_cases()})
            cases = [case for case in cases if getattr(case, field) in wanted]
    if not cases:
        raise UsageError("No case has that op, dtype and check together. Leave one filter out.")
    return cases


def _refuse_missing_dtypes(given: list[str]) -> None:
    from openreg_sdk import dtypes

    missing = {str(dtype).removeprefix("torch.") for dtype in dtypes.disabled()}
    for name in missing.intersection(_patterns(given)):
        raise UsageError(f"The device does not have {name}. Leave it out of --dtype.")


def _patterns(given: list[str]) -> list[str]:
    parts = (part.strip() for text in given for part in text.split(","))
    return [part.removeprefix("torch.") for part in parts if part]


def _only_listed(cases: list[Case], package: str) -> list[Case]:
    from openreg_sdk.codegen.coverage import op_list_of
    from openreg_sdk.testing.suites import op_infos_for

    ops = op_list_of(backend.folder_of(package))
    kinds = (kind for kind in KINDS if kind not in ("runtime", "portable"))
    names = {name.partition(".")[0].removesuffix("_") for kind in kinds for name in ops.lines[kind]}
    listed = op_infos_for(names)
    has_sparse = any(layout.startswith("Sparse") for layout in ops.layouts)
    return [case for case in cases if case.op in listed and (has_sparse or case.check != "sparse")]


def _matching(field: str, given: list[str], known: set[str]) -> set[str]:
    wanted: set[str] = set()
    for pattern in _patterns(given):
        found = fnmatch.filter(known, pattern) or [k for k in known if k.lower() == pattern.lower()]
        if not found:
            listing = f" Use one of: {', '.join(sorted(known))}." if field != "op" else ""
            raise UsageError(
                f"No {field} matches '{pattern}'.{did_you_mean(pattern, known) or listing}"
            )
        wanted.update(found)
    return wanted


def _command_for(case: Case, arguments: argparse.Namespace) -> str:
    words = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENREG_")]
    words += ["openreg", "conformance"]
    words += ["--backend", arguments.backend] if arguments.backend != backend.DEFAULT else []
    words += [word for module in arguments.imports for word in ("--import", module)]
    return shlex.join([*words, "--op", case.op, "--dtype", case.dtype, "--check", case.check])
