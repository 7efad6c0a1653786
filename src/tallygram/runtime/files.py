"""Open files, compressed or not, and replace them only once they are whole."""

import contextlib
import lzma
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

from tallygram.runtime.errors import DataError, StorageError, UsageError

PathLike: TypeAlias = str | os.PathLike[str]
STANDARD_INPUT = "-"
ARPA_EXTENSIONS = (".arpa", ".lm")
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def display_name(path: PathLike) -> str:
    """Name a file in a message."""
    return "standard input" if str(path) == STANDARD_INPUT else os.fspath(path)


def is_compressed(path: PathLike) -> bool:
    """Tell whether a name asks for compression."""
    return os.fspath(path).lower().endswith(_COMPRESSIONS)


def extension(path: PathLike) -> str:
    """Return the extension that says what a file holds: `.csv` for `a.CSV.gz`."""
    name = Path(os.fspath(path).lower())
    return (name.with_suffix("") if is_compressed(path) else name).suffix


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, or `-`, as decompressed bytes. A failure to read becomes a DataError."""
    from xopen import xopen

    name = display_name(path)
    if str(path) == STANDARD_INPUT and sys.stdin is None:
        raise DataError("standard input is closed; name a file")
    if os.path.isdir(path):
        raise DataError(f"{name} is a folder; name the files in it")
    try:
        with contextlib.ExitStack() as stack:
            standard = str(path) == STANDARD_INPUT
            raw = sys.stdin.buffer if standard else stack.enter_context(open(path, "rb"))
            # With threads, xopen starts a subprocess and can miss that a file is cut short.
            file = xopen(raw, "rb", threads=0)
            yield file if file is raw else stack.enter_context(file)
    except FileNotFoundError as error:
        raise DataError(f"{name}: no such file; check the path") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"{name}: cannot be read: {error.strerror}") from error
        if not _is_damage(error):
            raise
        raise DataError(f"{name} is cut short or damaged ({error}); get a whole copy") from error


def _is_damage(error: Exception) -> bool:
    """Tell a decompressor's complaint. Each has its own class, and xopen picks among several."""
    known = isinstance(error, OSError | EOFError | zlib.error | lzma.LZMAError)
    return known or any(
        name in type(error).__module__ for name in ("isal", "igzip", "zlib", "zstd")
    )


def check_writable(path: PathLike) -> None:
    """Refuse an output path now, rather than after the work."""
    folder = Path(path).resolve().parent
    if str(path) == STANDARD_INPUT:
        raise UsageError("this cannot be written to standard output; name a file")
    if os.path.isdir(path):
        raise StorageError(f"{os.fspath(path)} is a folder; name a file in it")
    if not folder.is_dir():
        raise StorageError(f"{os.fspath(path)}: its folder does not exist; create it first")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path, with the same extension, that replaces `path` if all goes well."""
    check_writable(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise StorageError(f"{os.fspath(path)} is a device or a pipe; name an ordinary file")
    target = Path(path).resolve()
    temporary = target.with_name(f".{os.urandom(4).hex()}-{Path(path).name[-100:]}")
    try:
        temporary.touch(exist_ok=False)
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        temporary.chmod(0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        raise StorageError(
            f"{os.fspath(path)}: cannot be written: {error.strerror or error}. "
            "Nothing was replaced; free some space or choose another path"
        ) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` once whole, compressed as its extension says."""
    from xopen import xopen

    with replacing(path) as temporary, xopen(temporary, "wb", threads=0) as file:
        yield file
