"""Recognise compressed bytes, and decompress every one of them or fail."""

import bz2
import functools
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO

_BLOCK = 1 << 16
_SIGNATURES = {
    "gz": rb"\x1f\x8b",
    # Text can begin with BZh, so the mark of the first block, or of the end, is needed too.
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    # The second form is a skippable frame, which pzstd writes first.
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
COMPRESSIONS = tuple(_SIGNATURES)
HEAD = 512
"""How many of a file's first bytes are enough to recognise it."""


def compression_of(head: bytes) -> str | None:
    """Return `gz`, `bz2`, `xz` or `zst` if a file that begins with `head` is compressed."""
    return next((name for name, mark in _SIGNATURES.items() if re.match(mark, head)), None)


def peek(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Return the first bytes, and a file that still begins with them.

    A file's own `peek` will not do: on a pipe it gives only what has arrived so far.
    """
    head = file.read(HEAD)
    if isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable():
        file.seek(-len(head), io.SEEK_CUR)
        return head, file
    rest = iter(functools.partial(file.read, _BLOCK), b"") if len(head) == HEAD else ()
    return head, io.BufferedReader(_Blocks(chain([head], rest)), _BLOCK)


def decompressed(file: IO[bytes], compression: str) -> IO[bytes]:
    """Return the contents of a compressed file, to be read as they are needed."""
    if compression == "bz2":
        return io.BufferedReader(_Blocks(_streams(file, bz2.BZ2Decompressor)), _BLOCK)
    if compression == "xz":
        start = functools.partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)
        return io.BufferedReader(_Blocks(_streams(file, start)), _BLOCK)
    from xopen import xopen

    # With threads, xopen starts a subprocess and can miss that a file is cut short.
    return xopen(file, "rb", threads=0, format=compression)


def is_damage(error: Exception) -> bool:
    """Tell a decompressor's complaint. Each has its own class, and xopen picks among several."""
    known = isinstance(error, OSError | EOFError | zlib.error | lzma.LZMAError)
    return known or any(
        name in type(error).__module__ for name in ("isal", "igzip", "zlib", "zstd")
    )


def _streams(
    file: IO[bytes], start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
) -> Iterator[bytes]:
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
