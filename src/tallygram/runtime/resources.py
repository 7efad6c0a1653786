"""What a job may use: threads, a memory budget, and a scratch folder for what does not fit."""

import contextlib
import errno
import functools
import mmap
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from tallygram.runtime import host
from tallygram.runtime.arrays import Array
from tallygram.runtime.errors import OPTION, LimitError, StorageError, UsageError
from tallygram.runtime.limits import shown
from tallygram.runtime.threads import thread_count

HUGE_PAGE = 1 << 21
"""Bytes in a huge page of memory, on x86-64 and on most Arm systems."""
_SMALL = 1 << 20  # Smaller arrays are neither tracked nor worth a file.
_RESERVE = 1 << 29  # For vocabularies, threads, and what the C allocator holds on to.
_LEAST_BUDGET = 1 << 20
_LEAST_ROOM = 1 << 26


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
        # Every command that has --scratch names a folder, so advice never names a missing option.
        self.how_to_move_scratch = OPTION.scratch if scratch else "the TMPDIR environment variable"
        self._held: dict[int, int] = {}

    @functools.cached_property
    def budget(self) -> int:
        """Bytes that large arrays may take; the rest is left to the interpreter and to blocks."""
        if self.memory is not None:
            return self.memory * 3 // 4
        # A hard limit, so leave more: passing it is fatal.
        room = max(host.available_memory(), _LEAST_ROOM)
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
        if nbytes < _SMALL:
            return np.zeros(size, dtype) if zeroed else np.empty(size, dtype)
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
        folder = self._scratch or tempfile.gettempdir()
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                yield file
        except OSError as error:
            if error.errno == errno.ENOMEM:  # No room to map the file, however empty the disk.
                raise LimitError(host.out_of_memory()) from error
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
