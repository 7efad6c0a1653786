"""What a job may use: threads, a memory budget, and a scratch folder for what does not fit."""

import contextlib
import functools
import mmap
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from tallygram.runtime.arrays import Array
from tallygram.runtime.errors import StorageError, UsageError
from tallygram.runtime.threads import thread_count

_SMALL = 1 << 20  # Smaller arrays are neither tracked nor worth a file.
_RESERVE = 1 << 29  # For vocabularies, threads, and what the C allocator holds on to.
_LEAST_BUDGET = 1 << 20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
            raise StorageError(f"{os.fspath(scratch)}: no such folder for --scratch; create it")
        self._scratch = scratch
        self._held: dict[int, int] = {}

    @functools.cached_property
    def budget(self) -> int:
        """Bytes that large arrays may take; the rest is left to the interpreter and to blocks."""
        if self.memory is not None:
            return self.memory * 3 // 4
        room = _available_memory()  # A hard limit, so leave more: passing it is fatal.
        return max(room * 3 // 4 - _RESERVE, room // 4)

    def empty(self, size: int, dtype: DTypeLike) -> Array:
        """Return an uninitialised flat array."""
        return self._allocate(size, np.dtype(dtype), zeroed=False)

    def zeros(self, size: int, dtype: DTypeLike) -> Array:
        """Return a flat array of zeros."""
        return self._allocate(size, np.dtype(dtype), zeroed=True)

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
        return [
            np.frombuffer(mapped, array.dtype, len(array), start)
            for array, start in zip(arrays, starts, strict=True)
        ]

    def _allocate(self, size: int, dtype: np.dtype[np.generic], *, zeroed: bool) -> Array:
        nbytes = int(size) * dtype.itemsize
        if nbytes >= _SMALL and sum(self._held.copy().values()) + nbytes > self.budget:
            return self._mapped(nbytes).view(dtype)
        array = np.zeros(size, dtype) if zeroed else np.empty(size, dtype)
        if nbytes >= _SMALL:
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
        folder = self._scratch or tempfile.gettempdir()
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                yield file
        except OSError as error:
            raise StorageError(
                f"{folder}: cannot write scratch files: {error.strerror}. "
                "Free some space, raise --memory, or name another folder with --scratch"
            ) from error


def _parse_size(size: int | str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", str(size).strip().upper())
    if match:
        nbytes = int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))
        if nbytes >= _LEAST_BUDGET:
            return nbytes
    raise UsageError(f"--memory must be a size of 1M or more, such as 500M or 4G, not {size!r}")


def _available_memory() -> int:
    """Return the least of what the machine, the container and the process limits leave."""
    import psutil

    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        import resource

        room += [limit - used.rss for limit in _container_limits()]
        for kind, taken in ((resource.RLIMIT_DATA, used.data), (resource.RLIMIT_AS, used.vms)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(limit - taken)
    return max(int(min(room)), 64 * _LEAST_BUDGET)


def _container_limits() -> Iterator[int]:
    """Yield the limits of this process's control group and of those above it."""
    files = [Path(name) for name in _CONTAINER_LIMITS]
    with contextlib.suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        files += [files[0].parent / folder / files[0].name for folder in (group, *group.parents)]
    for file in files:
        with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
            yield int(file.read_text())
