"""What the machine, the control groups of a container or batch job, and `ulimit` allow us."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tallygram.runtime.errors import OPTION

_ROOT = Path("/")
_THREAD_ADDRESSES = 384 << 20  # A thread reserves 72 MB for its stack and heap; leave most to data.
_SCIPY_ROOM = 192 << 20  # Its libraries, and the buffers of its OpenBLAS and of NumPy's.
_BLAS_THREAD_ROOM = 83 << 20


def cores() -> int:
    """Return how many threads this process can keep busy."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    allowed = [len(os.sched_getaffinity(0)), *_processor_quotas(_ROOT)]
    if (limit := _ulimits().get("-v")) is not None:
        allowed.append(limit // _THREAD_ADDRESSES)
    return max(min(allowed), 1)


def available_memory() -> int:
    """Return the least of the bytes that the machine, the container and `ulimit` leave."""
    if sys.platform != "linux":
        import psutil

        return int(psutil.virtual_memory().available)
    resident = _bytes_in_proc("self/status", "VmRSS")
    in_groups = (limit - resident for limit in _memory_limits(_ROOT))
    free = _bytes_in_proc("meminfo", "MemFree", "MemAvailable")  # WSL 1 has only the first.
    return min([free, *in_groups, *_left_by_ulimits()])


@functools.cache
def reuse_freed_memory() -> None:
    """Have glibc keep the memory of one batch's arrays for the next, and spare it the page faults.

    It keeps blocks up to the size of the largest that has been freed, so this frees a large one.
    """
    import numpy as np

    np.empty(8 << 20, np.uint8)


def return_freed_memory() -> None:
    """Have glibc give the system back the memory of freed arrays, which it keeps for reuse."""
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError):  # Other C libraries have no such function.
            ctypes.CDLL(None).malloc_trim(0)


def out_of_memory() -> str:
    """Say that memory ran out, and what would help under the limits that are in force."""
    limits = _ulimits()
    if "-v" in limits:
        return (
            f"out of memory: `ulimit -v` allows {limits['-v'] >> 20:,} MB of address space, in "
            "which libraries and scratch files count too. Raise that limit, or use less text or "
            "a lower order"
        )
    cause = f": `ulimit -d` allows {limits['-d'] >> 20:,} MB" if limits else ""
    return (
        f"out of memory{cause}. Give the job more; `train`, `count` and `tune` can also make do "
        f"with less under a lower {OPTION.memory}"
    )


@functools.cache
def make_room_for_scipy() -> None:
    """Call before importing SciPy. Raise MemoryError if `ulimit` leaves too little for it.

    OpenBLAS retries for ever, or ends the process, when it is refused a buffer. So under a limit
    it takes its buffers here, while there is known to be room, and keeps them for later calls.
    """
    if not (left := _left_by_ulimits()):
        return
    threads = os.environ.get("OPENBLAS_NUM_THREADS", "")
    others = (int(threads) if threads.isdecimal() else os.cpu_count() or 1) - 1
    if min(left) < _SCIPY_ROOM + others * _BLAS_THREAD_ROOM:
        raise MemoryError
    import numpy as np
    import scipy.linalg
    import scipy.optimize

    np.linalg.cholesky(np.eye(2))
    scipy.linalg.cholesky(np.eye(2))


def _ulimits() -> dict[str, int]:
    """Return the limits on memory that are set, in bytes, by their option of `ulimit`."""
    if sys.platform != "linux":
        return {}
    import resource

    kinds = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
    limits = {option: resource.getrlimit(kind)[0] for option, kind in kinds.items()}
    return {option: limit for option, limit in limits.items() if limit != resource.RLIM_INFINITY}


def _left_by_ulimits() -> list[int]:
    names = {"-v": "VmSize", "-d": "VmData"}
    return [limit - _bytes_in_proc("self/status", names[key]) for key, limit in _ulimits().items()]


def _bytes_in_proc(file: str, *names: str) -> int:
    """Return the last of some figures that a file in /proc has. Importing psutil takes 10 ms."""
    rows = [line.split() for line in _lines(Path("/proc", file))]
    return [int(row[1]) << 10 for row in rows if row and row[0][:-1] in names][-1]


def _memory_limits(root: Path) -> Iterator[int]:
    for group in _groups(root, "memory"):
        # Past memory.high a process is not killed, but it is slowed to a crawl.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield from _numbers(group / name)


@functools.cache
def _processor_quotas(root: Path) -> list[int]:
    """Return each group's share of processor time, in cores, rounded up."""
    quotas = []
    for group in _groups(root, "cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [number for name in files for number in _numbers(group / name)]:
            case [time, period] if time > 0:
                quotas.append(math.ceil(time / period))
    return quotas


@functools.cache
def _groups(root: Path, controller: str) -> list[Path]:
    """Return the folders of this process's control groups and of those above them."""
    paths, folders = {}, []
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines(root / "proc/self/mountinfo"):
        _, _, _, top, mount, *_, kind, _, options = line.split(" ")
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            # A container mounts only its own part of the tree, from `top` down.
            group = paths[kind].relative_to(top) if paths[kind].is_relative_to(top) else Path()
            folders += [root / mount.lstrip("/") / folder for folder in (group, *group.parents)]
    return folders


def _numbers(file: Path) -> list[int]:
    """Return the numbers in a file; none if it is absent or says "max"."""
    with contextlib.suppress(ValueError):
        return [int(word) for line in _lines(file) for word in line.split()]
    return []


def _lines(file: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return [os.fsdecode(line) for line in file.read_bytes().splitlines()]
    return []
