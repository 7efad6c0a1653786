"""Open an input, compressed or not: tell what it holds, and notice if it changes while in use."""

import contextlib
import errno
import functools
import glob
import io
import mmap
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.remote import HEAD, Url

_BLOCK = 1 << 16
_SIGNATURES = {
    "gz": rb"\x1f\x8b",
    # Text can begin with BZh, so the mark of the first block, or of the end, is needed too.
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    # The second form is a skippable frame, which pzstd writes first.
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
PathLike: TypeAlias = str | os.PathLike[str]
STANDARD_INPUT = "-"
ARPA_EXTENSIONS = (".arpa", ".lm", ".arpabo", ".arps")
_LONGEST_PATH = 4096
_URL = re.compile(r"[A-Za-z][\w+.-]+:(:\w+:)*/")
_UNPACK = "unpack it, and name the files in it"
_EXPORT = "export it as plain text, CSV or JSON Lines"
_PARQUET, ARROW = b"PAR1\x15", b"\xff\xff\xff\xff"
# Each signature holds a control character, or a whole line, so that no text is mistaken for it.
_UNREADABLE = {
    rb".{257}ustar(\0|  \0)": f"a tar archive; {_UNPACK}",
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|word/|mimetype)|\xd0\xcf\x11\xe0": (
        f"a spreadsheet or a word processor's document; {_EXPORT}"
    ),
    rb"PK(\x03\x04|\x05\x06)": f"a zip archive; {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive; {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive; {_UNPACK}",
    rb"\x04\x22\x4d\x18": "compressed with LZ4; decompress it first",
    _PARQUET + b"|" + ARROW + rb"..\0\0": (
        "a Parquet file or an Arrow stream; name the file itself, not piped or compressed, and "
        f"with no {OPTION.format}"
    ),
    rb"mmap lm http://kheafield.com/code .{0,40}\n": (
        "a KenLM binary; it can only be given as a model, and not piped or compressed"
    ),
    rb"ARROW1\0": "an Arrow file in the Feather layout; save it as Parquet or as an Arrow stream",
    rb"SQLite format 3\0": f"an SQLite database; {_EXPORT}",
    rb"%PDF-\d\.\d[\r\n]": f"a PDF document; {_EXPORT}",
}


def _compression_of(head: bytes) -> str | None:
    """Return `gz`, `bz2`, `xz` or `zst` if a file that begins with `head` is compressed."""
    return next((name for name, mark in _SIGNATURES.items() if re.match(mark, head)), None)


def _peek(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Return the first bytes, and a file that still begins with them.

    A file's own `peek` will not do: on a pipe it gives only what has arrived so far.
    """
    head = file.read(HEAD)
    if isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable():
        file.seek(-len(head), io.SEEK_CUR)
        return head, file
    rest = iter(functools.partial(file.read, _BLOCK), b"") if len(head) == HEAD else ()
    return head, io.BufferedReader(_Blocks(chain([head], rest)), _BLOCK)


def _decompressed(file: IO[bytes], compression: str) -> IO[bytes]:
    """Return the contents of a compressed file, to be read as they are needed."""
    if compression == "bz2":
        import bz2

        return io.BufferedReader(_Blocks(_streams(file, bz2.BZ2Decompressor)), _BLOCK)
    if compression == "xz":
        import lzma

        start = functools.partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)
        return io.BufferedReader(_Blocks(_streams(file, start)), _BLOCK)
    from xopen import xopen

    # With threads, xopen starts a subprocess and can miss that a file is cut short.
    return xopen(file, "rb", threads=0, format=compression)


def _is_damage(error: Exception) -> bool:
    """Tell whether reading or decompressing failed. Each of xopen's libraries has its own class."""
    return isinstance(error, OSError | EOFError) or any(
        name in type(error).__module__ for name in ("isal", "igzip", "lzma", "zlib", "zstd")
    )


def _streams(file: IO[bytes], start: Callable[[], Any]) -> Iterator[bytes]:
    """Decompress one stream after another, skipping any zero bytes that pad them.

    `bz2.open` and `lzma.open` take padding, or a later stream that is damaged, for the end of
    the file, and silently drop the rest.
    """
    data = b""
    while data := data or file.read(_BLOCK):
        if not (data := data.lstrip(b"\0")):
            continue
        stream = start()
        yield stream.decompress(data, _BLOCK)
        while not stream.eof:
            data = file.read(_BLOCK) if stream.needs_input else b""
            if stream.needs_input and not data:
                raise EOFError("it ends in the middle of a compressed stream")
            yield stream.decompress(data, _BLOCK)
        data = stream.unused_data


class _Blocks(io.RawIOBase):
    """A file that reads from an iterator of blocks of bytes."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def check_path(path: object) -> None:
    """Refuse anything that cannot be the name of a file."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str):
        raise UsageError(f"give a file's path, as a string or a Path, not {type(name).__name__}")
    if not name:
        raise UsageError("the path is empty; name a file")
    try:
        is_possible = b"\0" not in os.fsencode(name) and len(name) <= _LONGEST_PATH
    except UnicodeError:
        is_possible = False
    if not is_possible:
        shown = repr(name[:40]) + "..." * (len(name) > 40)
        raise UsageError(f"{shown} cannot be a path; give the name of a file, not its contents")


def located(path: PathLike) -> Path | Url:
    """Return a `Url` for a URL, but a `Path` for a file:// URL or a local path."""
    if ":" not in (name := path.as_posix() if isinstance(path, Path) else os.fspath(path)):
        return path if isinstance(path, Path) else Path(name)
    if name.startswith("file:/") or not _URL.match(name):
        return Path(re.sub(r"^file:(//|(?=/))(/(?=\w:))?", "", name))  # Windows has file:///C:/a.
    # pathlib makes s3:/a of s3://a.
    return name if isinstance(name, Url) else Url(re.sub(r"((^|::)[\w+.-]+:)//?", r"\1//", name))


def is_file(path: PathLike) -> bool:
    """Tell an ordinary file."""
    return at.info["type"] == "file" if isinstance(at := located(path), Url) else os.path.isfile(at)


def is_folder(path: PathLike) -> bool:
    """Tell a folder."""
    at = located(path)
    return at.info["type"] == "directory" if isinstance(at, Url) else os.path.isdir(at)


def expand(pattern: PathLike) -> list[PathLike]:
    """Expand `*`, `?` and `**`. If a file has that very name, or none matches, keep the pattern."""
    at, found = located(pattern), list[Any]()
    if isinstance(at, Url):
        found = at.matches()
    elif re.fullmatch(r"[^\0*?]*[*?][^\0]*", name := str(at)) and not os.path.lexists(at):
        paths = map(Path, glob.glob(name.replace("[", "[[]"), recursive=True))
        found = [path for path in paths if "**" not in name or path.is_file()]
    return sorted(found) or [at if isinstance(at, Url) else pattern]


def display_name(path: PathLike) -> str:
    """Name a file in a message."""
    return "standard input" if str(path) == STANDARD_INPUT else os.fspath(path)


def named_compression(path: PathLike) -> str | None:
    """Return the compression that a name asks for: `gz` for `a.CSV.GZ`."""
    last = os.path.splitext(located(path).name)[1].lower().removeprefix(".")
    return last if last in _SIGNATURES else None


def extension(path: PathLike) -> str:
    """Return the extension that says what a file holds: `.csv` for `a.CSV.gz`."""
    name = Path(located(path).name.lower())
    return (name.with_suffix("") if named_compression(name) else name).suffix


def first_bytes(path: PathLike) -> bytes:
    """Return the start of an ordinary file as it is stored; of a pipe or a missing file, none."""
    if isinstance(at := located(path), Url):
        return at.head
    if str(path) != STANDARD_INPUT and os.path.isfile(at):
        with contextlib.suppress(OSError), open(at, "rb") as file:
            return file.read(HEAD)
    return b""


def holds_compressed(path: PathLike) -> bool:
    """Tell whether `reading` would decompress an ordinary file, whatever its name."""
    return _compression_of(first_bytes(path)) is not None


def holds_columns(path: PathLike) -> bool:
    """Tell whether an ordinary file begins as Parquet or Arrow does, whatever its name."""
    return first_bytes(path).startswith((_PARQUET, ARROW))


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, or `-`, as decompressed bytes. A failure to read becomes a DataError."""
    check_path(path)
    name, standard, at = display_name(path), str(path) == STANDARD_INPUT, located(path)
    if standard and sys.stdin is None:
        raise DataError("standard input is closed; name a file")
    if not standard and is_folder(at):
        raise DataError(f"{name} is a folder; name the files in it")
    try:
        with contextlib.ExitStack() as stack:
            raw = sys.stdin.buffer if standard else stack.enter_context(at.open("rb"))
            head, file = (at.head, raw) if isinstance(at, Url) else _peek(raw)
            if compression := _compression_of(head):
                head, file = _peek(stack.enter_context(_decompressed(file, compression)))
            # Refuse a file that would be misread as text.
            if _compression_of(head):
                raise DataError(f"{name} is compressed twice; decompress it once first")
            for signature, what in _UNREADABLE.items():
                if re.match(signature, head, re.DOTALL):
                    raise DataError(f"{name} is {what}")
            # A browser may have decompressed a `.gz` file. Otherwise its start is damaged or cut.
            could_be_text = b"\0" not in head and (b"\n" in head or len(head) == HEAD)
            if named_compression(path) and not compression and not could_be_text:
                raise EOFError("it does not begin as a compressed file does")
            yield file
    except Exception as error:
        if not _is_damage(error):
            raise
        raise unreadable(path, error) from error


def unreadable(path: PathLike, error: Exception) -> DataError:
    """Return the error for a file that the system, a decompressor or pyarrow failed to read."""
    name = display_name(path)
    if not (isinstance(error, OSError) and error.errno):
        return DataError(f"{name} is cut short or damaged ({error}); get a whole copy")
    # Windows calls a name with a wildcard in it invalid.
    if error.errno in (errno.ENOENT, errno.EINVAL) and not os.path.exists(path):
        return DataError(f"{name}: no such file; check the path")
    return DataError(f"{name}: cannot be read: {os.strerror(error.errno)}")


class FileVersion(NamedTuple):
    """A file's absolute path, and enough to notice that it has been replaced."""

    path: str
    size: int
    modified: int

    @staticmethod
    def of(path: PathLike) -> "FileVersion":
        """Describe a file as it is now."""
        status = (at := located(path)).stat()
        return FileVersion(str(at.resolve()), status.st_size, status.st_mtime_ns)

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


def require_unchanged(*arrays: object) -> None:
    """Refuse to go on if any of some arrays lies in a file that has been overwritten."""
    for file in filter(None, map(MappedFile.behind, arrays)):
        status, (path, size, modified) = os.fstat(file.descriptor), file.version
        if (status.st_size, status.st_mtime_ns) != (size, modified):
            raise DataError(
                f"{path} was overwritten while it was in use, so these results cannot be trusted; "
                "run this again. To replace a file that is in use, write another and rename it"
            )
