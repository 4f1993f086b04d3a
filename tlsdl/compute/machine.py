"""How much of this machine a process may use."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import joblib

from tlsdl.errors import InputError


def count_cores() -> int:
    """The cores that this process's CPU affinity and its container's quota allow."""
    return joblib.cpu_count()


def memory_limit() -> int:
    """Bytes: the least of the machine's memory, `ulimit -v`, and the cap of a container or a SLURM job."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for file in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # A group without a cap has no such file, or the word "max" in it.
            limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit > 0)


def _cgroup_limit_files() -> list[Path]:
    """Where versions 2 and 1 of Linux's control groups cap this process's group, and the groups above it."""
    files = []
    listing = Path("/proc/self/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):
            group, file = Path(name.lstrip("/")), "memory.limit_in_bytes" if controller else "memory.max"
            files += [Path("/sys/fs/cgroup", controller, above, file) for above in (group, *group.parents)]
    return files


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse at once what could only end in swapping or a killed process."""
    limit = memory_limit()
    if needed > limit:
        raise InputError(
            f"{what} needs {describe_bytes(needed)} of memory, and this process may use {describe_bytes(limit)}. "
            + remedy
        )
