"""Show which kind of kernel serves each op of the installed torch."""

import argparse
import fnmatch
from collections import Counter

from openreg_sdk.codegen.names import KINDS, LAYOUTS
from openreg_sdk.commands import backend
from openreg_sdk.errors import UsageError, did_you_mean

_UNLISTED = ("fallback", "none")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("patterns", nargs="*", metavar="OP", help="as in add or 'linalg_*'")
    backend.add_option(parser)
    parser.add_argument("--layout", choices=["dense", *LAYOUTS], default="dense")
    parser.add_argument("--kind", choices=KINDS + _UNLISTED)
    parser.add_argument(
        "--missing", action="store_true", help="only ops with a CPU kernel that the YAML lacks"
    )


def run(arguments: argparse.Namespace) -> int:
    from openreg_sdk.codegen.coverage import coverage_of

    everything = coverage_of(backend.folder_of(arguments.backend), arguments.layout)
    rows = [] if arguments.patterns else everything
    for pattern in arguments.patterns:
        bare = pattern.removeprefix("aten::")
        found = [
            row
            for row in everything
            if any(fnmatch.fnmatchcase(name, bare) for name in (row.name, row.name.split(".")[0]))
        ]
        if not found:
            hint = did_you_mean(bare, (row.name for row in everything))
            raise UsageError(f"No op matches '{pattern}'.{hint}")
        rows += found
    rows = [
        row
        for row in sorted(set(rows))
        if arguments.kind in (None, *row.kinds) and (row.is_missing or not arguments.missing)
    ]
    for row in rows:
        print(f"{row.name:<60} {', '.join(row.kinds)}")
    counts = Counter(row.kinds[0] for row in rows).most_common()
    print(", ".join([f"{len(rows)} overloads", *(f"{count} {kind}" for kind, count in counts)]))
    return 0
