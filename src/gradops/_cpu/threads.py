"""How many threads a kernel gets."""

import math
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from gradops._core import process
from gradops._core.checks import check_integer
from gradops._ext.common import machine, team

HAS_OPENMP = machine.HAS_OPENMP
_OPENMP_RUNTIME = re.compile("/lib[gi]?omp")


def _parent_had_no_team() -> bool:
    """OpenMP's threads do not survive a fork, and a child that waits for them hangs. Whether any
    were started (by PyTorch, say) is only known of a fork server, which does nothing but fork."""
    parent = os.getppid()
    if not process.is_fork_server(parent):
        return False
    has_openmp = any(_OPENMP_RUNTIME.search(path) for path in process.mapped_code(parent))
    return not has_openmp or process.thread_count(parent) == 1


_serial_only = not HAS_OPENMP or (process.is_forked() and not _parent_had_no_team())
_requested: int | None = None


def cpu_quota(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """The tightest CPU limit of this process's control groups and their parents, in cores."""
    limits = [sys.maxsize]
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        relative = Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            with suppress(OSError, ValueError):  # no such controller here, or no limit ("max")
                text = " ".join((root / controllers / folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits)


def _limit_kernels() -> None:
    team.set_limits(*(1, 1) if _serial_only else (_requested or 0, cpu_quota()))


def _after_fork() -> None:
    global _serial_only
    _serial_only = _serial_only or not _parent_had_no_team()
    team.forget_callers()
    _limit_kernels()


_limit_kernels()
os.register_at_fork(after_in_child=_after_fork)


def set_num_threads(n: int | None) -> None:
    """Set the number of CPU threads for the whole process.

    Results do not depend on it. A small call, a forked child (other than a ``forkserver`` worker)
    and a build without OpenMP use one thread whatever is set.

    Parameters
    ----------
    n : int or None
        1 or more, which overrides every other limit. ``None`` restores the default: OpenMP's limit
        (``OMP_NUM_THREADS``, threadpoolctl), capped by the CPU affinity and the container's CPU
        quota.

    See Also
    --------
    get_num_threads : The number in force.

    Examples
    --------
    >>> import gradops
    >>> gradops.set_num_threads(1)
    >>> gradops.get_num_threads()
    1
    >>> gradops.set_num_threads(None)
    """
    global _requested
    if n is not None and (n := check_integer("set_num_threads", "n", n)) < 1:
        raise ValueError(f"set_num_threads: n is {n}, expected 1 or more, or None")
    _requested = n
    _limit_kernels()


def get_num_threads() -> int:
    """Return the number of threads that a large CPU call would use.

    Returns
    -------
    n : int
        What :func:`set_num_threads` set, or the default. It is 1 in a forked child (other than
        a ``forkserver`` worker) and in a build without OpenMP.

    Examples
    --------
    >>> import gradops
    >>> gradops.get_num_threads() >= 1
    True
    """
    if _serial_only:
        return 1
    return _requested or team.default_threads()
