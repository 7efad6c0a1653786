"""Send a mapped file to another process by its name, so that both share one copy in memory."""

import os
from typing import NamedTuple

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
