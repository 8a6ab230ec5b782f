"""Refusing at once a job that cannot fit in memory."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from isingwatch.core.errors import InputError

_GIBIBYTE = 2**30
_USABLE_SHARE = 0.8
_SURELY_FITS = 2**24
"""Looking up the limits takes a millisecond, which a fleet of small units would pay at every fit."""
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(bytes_needed: float, node_count: int) -> None:
    if bytes_needed < _SURELY_FITS:
        return
    # The limits, not what is free now, so that the same job always gets the same answer.
    limit = _USABLE_SHARE * min(psutil.virtual_memory().total, _container_limit(), spare_addresses())
    if bytes_needed > limit:
        raise InputError(
            f"watching {node_count:,} nodes needs about {bytes_needed / _GIBIBYTE:,.1f} GiB of memory, and "
            f"this process can have {limit / _GIBIBYTE:,.1f} GiB: leave columns out (--ignore), or spread "
            "the pairs over a cluster (--scheduler); if the signals are the table's rows, use --transpose"
        )


def spare_addresses() -> float:
    """What `ulimit -v` leaves, after the libraries that are loaded."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    return math.inf if limit == psutil.RLIM_INFINITY else max(limit - process.memory_info().vms, 0)


def _container_limit() -> float:
    """The least limit of this process's control groups and their parents, in either version of them."""
    limits = [math.inf]
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            file = f"memory/{folder}/memory.limit_in_bytes" if controllers else f"{folder}/memory.max"
            with suppress(OSError, ValueError):
                limits.append(int((_GROUPS / file).read_text()))
    return min(limits)
