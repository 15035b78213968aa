"""How much more memory this process can take before Linux kills it."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# For cgroups v2 and v1: the mount point, the files with the limit and the usage, and the line of
# memory.stat for the file cache, which counts as usage but is given up on demand.
_CGROUP_V2 = ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file")
_CGROUP_V1 = (
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "total_inactive_file",
)


def available_bytes(root: Path = Path("/")) -> int:
    host = _read_table(root / "proc/meminfo")["MemAvailable:"] * 1024
    return min([host, *_container_headroom(root)])


def _container_headroom(root: Path) -> Iterator[int]:
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, usage_file, cache_key = _CGROUP_V1 if controllers else _CGROUP_V2
        # A limit may be set on any ancestor. In a container, only the top one is visible.
        group = PurePosixPath(path.lstrip("/"))
        for folder in (root / mount / part for part in (group, *group.parents)):
            try:
                limit = int((folder / limit_file).read_text())
                usage = int((folder / usage_file).read_text())
            except (OSError, ValueError):  # not mounted here, or "max"
                continue
            stat = folder / "memory.stat"
            yield limit - usage + (_read_table(stat).get(cache_key, 0) if stat.exists() else 0)


def _read_table(file: Path) -> dict[str, int]:
    return {row[0]: int(row[1]) for row in map(str.split, file.read_text().splitlines())}
