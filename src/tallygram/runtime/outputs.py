"""Write outputs, compressed or not. A file is replaced only once the new one is whole."""

import contextlib
import errno
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from tallygram.runtime.errors import StorageError, UsageError
from tallygram.runtime.files import STANDARD_INPUT, PathLike, check_path, located, named_compression
from tallygram.runtime.remote import Url

_NAME_KEPT = 60  # Characters of an output's name that end its temporary file's name.
_MOST_LINKS = 40  # As many symbolic links as Linux follows in one path.
unfinished: set[Path] = set()
"""The temporary files of `replacing`, for a process that must end without unwinding."""


def descriptor_of(path: PathLike) -> int | None:
    """Return the open file that a name stands for: 1 for `/dev/stdout`, 63 for `/dev/fd/63`."""
    link, descriptors = os.fspath(path), os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(link)
        if name.isdecimal() and os.path.realpath(folder) == descriptors:
            return int(name)
        if not os.path.islink(link):
            break
        link = os.path.join(folder, os.readlink(link))
    return None


def is_stream(path: PathLike) -> bool:
    """Tell an output to write into, not replace: a pipe, `/dev/null` or `/dev/stdout`, say."""
    with contextlib.suppress(OSError):
        mode = os.stat(path).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or descriptor_of(path) is not None
    return False


def check_writable(path: PathLike) -> None:
    """Refuse an output path now, rather than after the work."""
    check_path(path)
    name = os.fspath(path)
    if name == STANDARD_INPUT:
        raise UsageError("this cannot be written to standard output; name a file")
    if isinstance(path := located(path), Url) and path.is_web:
        raise StorageError(f"{path}: a web address can only be read; choose another path")
    if isinstance(path, Url) and ("." in path.name or path.info["type"] != "directory"):
        return  # To ask about every URL would slow each shard and receipt.
    if isinstance(path, Url) or os.path.isdir(path):
        raise StorageError(f"{name} is a folder; name a file in it")
    if is_stream(path):
        return
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise StorageError(f"{name}: its folder does not exist; create it first")
    if os.path.exists(path) and not os.path.isfile(path):
        raise StorageError(f"{name} is a disk or a socket; name an ordinary file")
    # Renaming over a file needs no permission from the file, so its protection is honoured here.
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise StorageError(f"{name} is read-only; make it writable, or choose another path")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path. If all goes well, what is written there becomes `path`."""
    check_writable(path)
    if isinstance(path := located(path), Url) or is_stream(path):
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            if isinstance(path, Url):
                with replacing(copy := Path(folder, path.name)) as temporary:
                    yield temporary
                return path.upload(copy)
            with _opened_stream(path) as stream:
                yield (temporary := Path(folder, "output"))
                with temporary.open("rb") as file:
                    shutil.copyfileobj(file, stream)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{os.urandom(4).hex()}-{Path(path).name[-_NAME_KEPT:]}")
    try:
        unfinished.add(temporary)
        temporary.touch(exist_ok=False)
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        temporary.chmod(0o600)
        yield temporary
        with temporary.open("rb+") as whole:
            os.fsync(whole.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        if isinstance(error, PermissionError):
            remedy = "get permission, close any program that has it open, or choose another path"
        elif error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None):
            remedy = "free some space or choose another path"
        else:
            remedy = "choose another path"
        raise StorageError(f"{_unwritten(path, error)}. Nothing was replaced; {remedy}") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
        unfinished.discard(temporary)


def remove_temporaries(paths: Iterable[PathLike]) -> None:
    """Delete what `replacing` left behind for these paths, when its process was killed."""
    names: defaultdict[Path, set[str]] = defaultdict(set)
    for path in paths:
        names[Path(os.path.realpath(path)).parent].add(Path(path).name[-_NAME_KEPT:])
    for folder, wanted in names.items():
        for temporary in folder.glob(f".{'[0-9a-f]' * 8}-*"):
            if temporary.name.partition("-")[2] in wanted:
                temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a stream, or a file that replaces `path` once whole, compressed as its name says."""
    check_writable(path)
    with contextlib.ExitStack() as stack:
        if is_stream(path):
            file = stack.enter_context(_opened_stream(path))
        else:
            file = stack.enter_context(open(stack.enter_context(replacing(path)), "wb"))
        if compression := named_compression(path):
            from xopen import xopen

            file = stack.enter_context(xopen(file, "wb", threads=0, format=compression))
        try:
            yield file
        except ValueError as error:
            # A buffer says this if Ctrl-C comes while it asks a compressor whether it is closed.
            if str(error) == "write to closed file" and not file.closed:
                raise KeyboardInterrupt from None
            raise


@contextlib.contextmanager
def _opened_stream(path: PathLike) -> Iterator[IO[bytes]]:
    # Opening /dev/stdout by name would empty a file that the shell opened for appending.
    descriptor = descriptor_of(path)
    try:
        with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
            yield file
    except OSError as error:
        raise StorageError(f"{_unwritten(path, error)}. The output is not whole") from error


def _unwritten(path: PathLike, error: OSError) -> str:
    return f"{os.fspath(path)}: cannot be written: {error.strerror or error}"
