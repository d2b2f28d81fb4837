"""The memory available to this process, taking Linux control group (cgroup) limits into account."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from fdaknn.exceptions import InputError

# Keyed by the controller name in /proc/self/cgroup ("" for cgroup v2, "memory" for v1). Each value
# is (mount subdirectory, limit file, usage file, memory.stat key of the reclaimable page cache).
_CGROUP_LAYOUTS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
# Allocations up to this size (128 MiB) skip the query of available memory. Heuristic.
_MAX_UNCHECKED_BYTES = 2**27


def check_memory(n_bytes: float, description: str, remedy: str) -> None:
    """Raise InputError if an allocation of `n_bytes` exceeds the available memory.

    The message starts with `description`, which names the allocation, and ends with `remedy`.
    """
    if n_bytes > _MAX_UNCHECKED_BYTES and n_bytes > (available_bytes := get_available_memory()):
        raise InputError(
            f"{description} would need {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {available_bytes / 1e9:,.1f} GB is free. {remedy}"
        )


def get_available_memory(root: Path = Path("/")) -> int:
    """Return the bytes available on the machine, capped by the limits of this process's cgroups.

    `root` is the directory that contains `proc` and `sys`.
    """
    machine_bytes = int(psutil.virtual_memory().available)
    return max(0, min([machine_bytes, *_iter_cgroup_available_bytes(root)]))


def _iter_cgroup_available_bytes(root: Path) -> Iterator[int]:
    """Yield limit - usage + reclaimable page cache for each enclosing cgroup that has a limit."""
    for controller, group in _iter_memory_cgroups(root):
        mount_directory, limit_file, usage_file, cache_key = _CGROUP_LAYOUTS[controller]
        # A limit applies to all descendant groups. In a container, its group is the root.
        for ancestor in (group, *group.parents):
            directory = root / "sys/fs/cgroup" / mount_directory / ancestor
            with suppress(OSError, ValueError):  # The group is absent, or its limit is "max".
                limit_bytes = int((directory / limit_file).read_text())
                used_bytes = int((directory / usage_file).read_text())
                yield limit_bytes - used_bytes + _read_memory_stat(directory, cache_key)


def _iter_memory_cgroups(root: Path) -> Iterator[tuple[str, PurePosixPath]]:
    """Yield (controller name, relative cgroup path) for each memory controller of this process."""
    with suppress(OSError):  # Not Linux.
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for controller in _CGROUP_LAYOUTS.keys() & controllers.split(","):
                yield controller, PurePosixPath(group.lstrip("/"))


def _read_memory_stat(directory: Path, key: str) -> int:
    """Return the value of `key` in the cgroup's memory.stat file, or 0 if it cannot be read."""
    with suppress(OSError, ValueError):
        tokens = (directory / "memory.stat").read_text().split()
        return int(tokens[tokens.index(key) + 1])
    return 0
