"""The number of cores that a process may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


@cache
def get_core_count() -> int:
    """Return the number of cores available to this process, capped by its container's CPU limit."""
    cores = os.process_cpu_count() or 1
    return min(cores, read_cpu_limit(_CGROUP) or cores)


def read_cpu_limit(cgroup: Path) -> int | None:
    """Return the CPU quota of `cgroup` divided by its period, rounded up, or None if unlimited.

    cgroup v2 writes no limit as `max`, and v1 as -1.
    """
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(token) for file in files for token in (cgroup / file).read_text().split())
            return math.ceil(quota / period) if quota > 0 else None
    return None
