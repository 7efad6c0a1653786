"""What a job may use: threads, a memory budget, and a scratch folder for what does not fit."""

import contextlib
import errno
import functools
import math
import mmap
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from tallygram.runtime.arrays import Array
from tallygram.runtime.errors import OPTION, LimitError, StorageError, UsageError
from tallygram.runtime.limits import MAX_THREADS, shown, whole_number

_ROOT = Path("/")
_THREAD_ADDRESSES = 384 << 20  # A thread reserves 72 MB for its stack and heap; leave most to data.
_SCIPY_ROOM = 192 << 20  # Its libraries, and the buffers of its OpenBLAS and of NumPy's.
_BLAS_THREAD_ROOM = 83 << 20
HUGE_PAGE = 1 << 21
"""Bytes in a huge page of memory, on x86-64 and on most Arm systems."""
_SMALL = 1 << 20  # Smaller arrays are neither tracked nor worth a file.
_RESERVE = 1 << 29  # For vocabularies, threads, and what the C allocator holds on to.
_LEAST_BUDGET = 1 << 20
_LEAST_ROOM = 1 << 26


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


class Resources:
    """The one allocator of large arrays: in memory within the budget, else in mapped scratch.

    Scratch files have no name, so they vanish with their arrays, however the process ends.
    """

    def __init__(
        self,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: str | os.PathLike[str] | None = None,
    ) -> None:
        self.threads = thread_count(threads)
        self.memory = None if memory is None else _parse_size(memory)
        if scratch is not None and not os.path.isdir(scratch):
            raise StorageError(
                f"{shown(os.fspath(scratch))}: no such folder for {OPTION.scratch}; create it"
            )
        self._scratch = scratch
        # A command that has --scratch always passes a folder, so only such commands advise it.
        self.how_to_move_scratch = OPTION.scratch if scratch else "the TMPDIR environment variable"
        self._held: dict[int, int] = {}
        self._spilled = weakref.WeakSet[mmap.mmap]()

    @functools.cached_property
    def budget(self) -> int:
        """Bytes that large arrays may take; the rest is left to the interpreter and to blocks."""
        if self.memory is not None:
            return self.memory * 3 // 4
        # A hard limit, so leave more: passing it is fatal.
        room = max(available_memory(), _LEAST_ROOM)
        return max(room * 3 // 4 - _RESERVE, room // 4)

    def empty(self, size: int, dtype: DTypeLike) -> Array:
        """Return an uninitialised flat array."""
        return self._allocate(size, np.dtype(dtype), np.empty)

    def zeros(self, size: int, dtype: DTypeLike) -> Array:
        """Return a flat array of zeros."""
        return self._allocate(size, np.dtype(dtype), np.zeros)

    def spill(self, arrays: Sequence[Array]) -> list[Array]:
        """Copy arrays to one scratch file and return read-only views of it."""
        with self.scratch_file() as file:
            starts = []
            for array in arrays:
                starts.append(file.tell())
                file.write(array.data)
                file.write(bytes(8 - array.nbytes % 8))
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._spilled.add(mapped)
        return [
            np.frombuffer(mapped, array.dtype, len(array), start)
            for array, start in zip(arrays, starts, strict=True)
        ]

    def release_spilled(self) -> None:
        """Give back the memory of what has been read from spilled arrays, which stay valid."""
        if sys.platform == "linux":
            for mapped in list(self._spilled):
                mapped.madvise(mmap.MADV_DONTNEED)

    def _allocate(
        self, size: int, dtype: np.dtype[np.generic], small: Callable[..., Array]
    ) -> Array:
        nbytes = int(size) * dtype.itemsize
        if nbytes < _SMALL:
            return small(size, dtype)
        if sum(self._held.copy().values()) + nbytes > self.budget:
            return self._mapped(nbytes).view(dtype)
        array = in_own_pages(size, dtype)
        self._held[id(array)] = nbytes
        weakref.finalize(array, self._held.pop, id(array), None)
        return array

    def _mapped(self, nbytes: int) -> Array:
        with self.scratch_file() as file:
            # Reserve the space now: a full disk behind a sparse mapping kills the process.
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, nbytes)
            else:
                file.writelines(bytes(_SMALL) for _ in range(0, nbytes, _SMALL))
                file.flush()
            return np.frombuffer(mmap.mmap(file.fileno(), nbytes), np.uint8)

    @contextlib.contextmanager
    def scratch_file(self) -> Iterator[IO[bytes]]:
        """Open a nameless file in the scratch folder."""
        import tempfile

        folder = self._scratch or tempfile.gettempdir()
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                yield file
        except OSError as error:
            if error.errno == errno.ENOMEM:  # No room to map the file, however empty the disk.
                raise LimitError(out_of_memory()) from error
            raise StorageError(
                f"{folder}: cannot write scratch files: {error.strerror}. "
                f"Free some space, or name another folder with {self.how_to_move_scratch}"
            ) from error


def in_own_pages(size: int, dtype: DTypeLike) -> Array:
    """Return zeros whose memory goes back to the system with them. glibc would hold on to it.

    They are in huge pages, which are several times quicker to fill, wherever one fits.
    """
    nbytes = int(size) * np.dtype(dtype).itemsize
    if sys.platform != "linux":
        return np.zeros(size, dtype)
    try:  # Linux starts a mapping on the edge of a huge page if it is a whole number of them.
        pages = mmap.mmap(-1, nbytes + -nbytes % HUGE_PAGE, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    with contextlib.suppress(OSError):  # Not every kernel has them.
        pages.madvise(mmap.MADV_HUGEPAGE, 0, nbytes)
    return np.frombuffer(pages, dtype, size)


def _parse_size(size: int | str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", str(size).strip().upper())
    if match:
        nbytes = int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))
        if nbytes >= _LEAST_BUDGET:
            return nbytes
    raise UsageError(
        f"{OPTION.memory} must be a size of 1M or more, such as 500M or 4G, not {shown(size)}"
    )


class LookupBudget:
    """How many more lookups may be made the slow way, before an index is worth building."""

    def __init__(self, lookups: int) -> None:
        self._left = lookups

    def covers(self, lookups: int) -> bool:
        """Spend some, and tell whether there was enough. Once there is not, there never is."""
        self._left -= lookups
        return self._left >= 0


def thread_count(threads: int | None) -> int:
    """Check a requested number of threads; None means the cores that this process may use."""
    if threads is not None:
        return whole_number(OPTION.threads, threads, 1, MAX_THREADS)
    return cores()
