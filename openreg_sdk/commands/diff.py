"""Compare two runs' JSON files. Fails if a case got worse."""

import argparse
from pathlib import Path

from openreg_sdk.testing.results import Run, Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)


def _badness(status: Status) -> float:
    # A case that is skipped now has stopped passing, and one that was skipped never passed.
    if status is Status.NOT_COMPARED:
        return Status.EXPECTED_FAILURE.rank
    return (Status.PASSED if status is Status.UNEXPECTED_PASS else status).rank


def run(arguments: argparse.Namespace) -> int:
    before, after = (
        {result.case: result for result in Run.load(path).results}
        for path in (arguments.before, arguments.after)
    )
    shared = sorted(before.keys() & after.keys())
    worse = better = 0
    for old, new in ((before[case], after[case]) for case in shared):
        if change := _badness(new.status) - _badness(old.status):
            worse, better = worse + (change > 0), better + (change < 0)
            print(
                f"{'worse' if change > 0 else 'better':<7}{new.case}: {old.status} -> {new.status}"
            )
    print(
        f"{worse} worse, {better} better, {len(shared) - worse - better} the same, "
        f"{len(before) - len(shared)} only before, {len(after) - len(shared)} only after"
    )
    return int(worse > 0)
