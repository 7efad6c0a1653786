"""Map a large file, notice if it is overwritten, and send it to another process by its name."""

import mmap
import os
import weakref
from typing import NamedTuple

from tallygram.runtime.arrays import Array
from tallygram.runtime.errors import DataError
from tallygram.runtime.files import PathLike


class FileVersion(NamedTuple):
    """A file's absolute path, and enough to notice that it has been replaced."""

    path: str
    size: int
    modified: int

    @staticmethod
    def of(path: PathLike) -> "FileVersion":
        """Describe a file as it is now."""
        status = os.stat(path)
        return FileVersion(os.path.realpath(path), status.st_size, status.st_mtime_ns)

    def is_unchanged(self) -> bool:
        """Tell whether the same file is still there."""
        return os.path.isfile(self.path) and FileVersion.of(self.path) == self

    def unchanged_path(self) -> str:
        """Return the path, or refuse if the same file is no longer there."""
        if not self.is_unchanged():
            raise DataError(
                f"this model was pickled as the name of its file, {self.path}, which is missing "
                "here or has changed; load the model from its file instead"
            )
        return self.path


class MappedFile(mmap.mmap):
    """A file's bytes, which change if it is written to. Replacing it by a rename does no harm."""

    descriptor: int
    version: FileVersion

    @staticmethod
    def open(path: PathLike) -> "MappedFile":
        """Map a file for reading."""
        with open(path, "rb") as file:
            mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.descriptor, mapped.version = os.dup(file.fileno()), FileVersion.of(path)
        weakref.finalize(mapped, os.close, mapped.descriptor)
        return mapped

    @staticmethod
    def behind(array: object) -> "MappedFile | None":
        """Return the file in which an array lies, if there is one."""
        while array is not None and not isinstance(array, MappedFile):
            array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
        return array


def require_unchanged(*arrays: Array) -> None:
    """Refuse to go on if any of some arrays lies in a file that has been overwritten."""
    for file in filter(None, map(MappedFile.behind, arrays)):
        status, (path, size, modified) = os.fstat(file.descriptor), file.version
        if (status.st_size, status.st_mtime_ns) != (size, modified):
            raise DataError(
                f"{path} was overwritten while it was in use, so these results cannot be trusted; "
                "run this again. To replace a file that is in use, write another and rename it"
            )
