"""Tell what a file holds from its name and first bytes, and open it, compressed or not."""

import contextlib
import errno
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

from tallygram.runtime.compression import (
    COMPRESSIONS,
    HEAD,
    compression_of,
    decompressed,
    is_damage,
    peek,
)
from tallygram.runtime.errors import OPTION, DataError, UsageError

PathLike: TypeAlias = str | os.PathLike[str]
STANDARD_INPUT = "-"
ARPA_EXTENSIONS = (".arpa", ".lm", ".arpabo", ".arps")
_LONGEST_PATH = 4096
_URL = re.compile(r"[A-Za-z][\w+.-]+:(:\w+:)*[/\\]")  # pathlib makes s3:/a of s3://a.
_UNPACK = "unpack it, and name the files in it"
_EXPORT = "export it as plain text, CSV or JSON Lines"
_PARQUET = b"PAR1\x15"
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
    _PARQUET: (
        "a Parquet file; name the file itself, not piped or compressed, and with no "
        f"{OPTION.format}"
    ),
    rb"mmap lm http://kheafield.com/code .{0,40}\n": (
        "a KenLM binary; it can only be given as a model, and not piped or compressed"
    ),
    rb"ARROW1\0": f"an Arrow file; {_EXPORT}",
    rb"SQLite format 3\0": f"an SQLite database; {_EXPORT}",
    rb"%PDF-\d\.\d[\r\n]": f"a PDF document; {_EXPORT}",
}


def check_path(path: object) -> None:
    """Refuse anything that cannot be the name of a file."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str):
        raise UsageError(f"give a file's path, as a string or a Path, not {type(name).__name__}")
    if not name:
        raise UsageError("the path is empty; name a file")
    if _URL.match(name):
        raise UsageError(
            f"{name.partition(':')[0]}://... is a URL, and only local files can be read or "
            "written; give a local path"
        )
    try:
        is_possible = b"\0" not in os.fsencode(name) and len(name) <= _LONGEST_PATH
    except UnicodeError:
        is_possible = False
    if not is_possible:
        shown = repr(name[:40]) + "..." * (len(name) > 40)
        raise UsageError(f"{shown} cannot be a path; give the name of a file, not its contents")


def display_name(path: PathLike) -> str:
    """Name a file in a message."""
    return "standard input" if str(path) == STANDARD_INPUT else os.fspath(path)


def named_compression(path: PathLike) -> str | None:
    """Return the compression that a name asks for: `gz` for `a.CSV.GZ`."""
    last = Path(path).suffix.lower().removeprefix(".")
    return last if last in COMPRESSIONS else None


def extension(path: PathLike) -> str:
    """Return the extension that says what a file holds: `.csv` for `a.CSV.gz`."""
    name = Path(os.fspath(path).lower())
    return (name.with_suffix("") if named_compression(path) else name).suffix


def first_bytes(path: PathLike) -> bytes:
    """Return the start of an ordinary file as it is stored; of a pipe or a missing file, none."""
    if str(path) != STANDARD_INPUT and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(HEAD)
    return b""


def holds_compressed(path: PathLike) -> bool:
    """Tell whether `reading` would decompress an ordinary file, whatever its name."""
    return compression_of(first_bytes(path)) is not None


def holds_parquet(path: PathLike) -> bool:
    """Tell whether an ordinary file begins as Parquet does, whatever its name."""
    return first_bytes(path).startswith(_PARQUET)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, or `-`, as decompressed bytes. A failure to read becomes a DataError."""
    check_path(path)
    name, standard = display_name(path), str(path) == STANDARD_INPUT
    if standard and sys.stdin is None:
        raise DataError("standard input is closed; name a file")
    if not standard and os.path.isdir(path):
        raise DataError(f"{name} is a folder; name the files in it")
    try:
        with contextlib.ExitStack() as stack:
            raw = sys.stdin.buffer if standard else stack.enter_context(open(path, "rb"))
            head, file = peek(raw)
            if compression := compression_of(head):
                head, file = peek(stack.enter_context(decompressed(file, compression)))
            _check_readable(head, name)
            if named_compression(path) and not compression and not _could_be_text(head):
                raise EOFError("it does not begin as a compressed file does")
            yield file
    except Exception as error:
        if not is_damage(error):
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


def _could_be_text(head: bytes) -> bool:
    """Tell a `.gz` file that a browser has decompressed from one whose start is damaged or cut."""
    return b"\0" not in head and (b"\n" in head or len(head) == HEAD)


def _check_readable(head: bytes, name: str) -> None:
    """Refuse, by its first bytes once decompressed, a file that would be misread as text."""
    if compression_of(head):
        raise DataError(f"{name} is compressed twice; decompress it once first")
    for signature, what in _UNREADABLE.items():
        if re.match(signature, head, re.DOTALL):
            raise DataError(f"{name} is {what}")
