"""Open a KenLM binary, read its header, and step through the parts that follow."""

import os
import struct
from typing import Any

import numpy as np

from tallygram.formats.container import contents_of, damaged
from tallygram.formats.kinds import KENLM_SIGNATURE
from tallygram.formats.mapped import FileVersion, MappedFile
from tallygram.runtime.arrays import U8
from tallygram.runtime.errors import DataError, LimitError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_NGRAMS, MAX_ORDER
from tallygram.runtime.resources import Resources

_REBUILD = "build it again from its ARPA file, or give Tallygram that file"

_VERSIONED = KENLM_SIGNATURE + b"format version "
# These values show the byte order and the sizes of the types on the machine that wrote the file.
_OPENING = struct.pack("<56s3f3IQ", _VERSIONED + b"5\n", 0, 1, -0.5, 1, (1 << 32) - 1, 0, 1)
_KINDS = (
    "probing",
    "probing with rest costs",
    "trie",
    "quantised trie",
    "trie with compressed pointers",
    "quantised trie with compressed pointers",
)


class BinaryFile:
    """A file's bytes and its header. `take` and `read` move on through the rest."""

    def __init__(self, name: str, data: U8) -> None:
        self.name, self.data, self.position = name, data, 0
        self._check_opening(data[: len(_OPENING)].tobytes())
        self.take(len(_OPENING))
        order, self._multiplier, kind, self.has_words, version = self.read("<B3xfI?3xI")
        if kind >= len(_KINDS):
            raise DataError(f"{name} is a KenLM binary of an unknown kind, {kind}; {_REBUILD}")
        self.kind: str = _KINDS[kind]
        self.is_trie = "trie" in self.kind
        self.require_version("n-grams", version, int(self.is_trie))
        self.counts: tuple[int, ...] = self.read(f"<{order}Q")
        self.take(-self.position % 8)
        self.require(2 <= order <= MAX_ORDER and max(self.counts) < 8 * len(data))
        self.require(self.is_trie or 1 <= self._multiplier < len(data))
        self.require_nodes(max(self.counts))

    @staticmethod
    def open(path: PathLike, resources: Resources) -> "BinaryFile":
        """Copy a file, or map it if it is large."""
        return BinaryFile(os.fspath(path), np.asarray(contents_of(path, resources.empty)))

    def __reduce__(self) -> tuple[Any, ...]:
        mapped = MappedFile.behind(self.data)
        return (_reopen, (mapped.version,)) if mapped else (BinaryFile, (self.name, self.data))

    def take(self, size: int) -> int:
        """Step over `size` bytes, and return where they start."""
        start, self.position = self.position, self.position + size
        self.require(self.position <= len(self.data))
        return start

    def read(self, layout: str) -> tuple[Any, ...]:
        """Step over some values, given as for `struct`, and return them."""
        return struct.unpack_from(layout, self.data.data, self.take(struct.calcsize(layout)))

    def buckets(self, entries: int) -> int:
        """Return the size of a hash table. KenLM works it out in 32-bit floats, so we must too."""
        buckets = max(entries + 1, int(np.float32(self._multiplier) * np.float32(entries)))
        self.require(buckets < len(self.data))
        self.require_nodes(buckets)
        return buckets

    def require(self, is_sound: object) -> None:
        """Refuse the file as damaged, unless something holds."""
        if not is_sound:
            raise damaged(self.name)

    def require_version(self, part: str, found: int, known: int) -> None:
        """Refuse a part of the file whose layout has another version."""
        if found != known:
            raise DataError(
                f"{self.name} stores its {part} in KenLM's version {found}, and only version "
                f"{known} can be read; {_REBUILD}"
            )

    def require_nodes(self, size: int) -> None:
        """Refuse a table whose entries cannot be numbered in 32 bits."""
        if size > MAX_NGRAMS:
            raise LimitError(
                f"{self.name} has a table of {size:,} entries, and the most for one order is "
                f"{MAX_NGRAMS:,}; use a pruned model"
            )

    def _check_opening(self, opening: bytes) -> None:
        if opening.startswith(KENLM_SIGNATURE + b"incomplete"):
            raise DataError(f"KenLM did not finish building {self.name}; {_REBUILD}")
        self.require(len(opening) == len(_OPENING) and opening.startswith(_VERSIONED))
        version = opening[len(_VERSIONED) :].partition(b"\n")[0]
        self.require(version.isdigit())
        self.require_version("header", int(version), 5)
        if opening != _OPENING:
            raise DataError(
                f"{self.name} is damaged, or was built on a big-endian machine or by an old "
                f"32-bit KenLM; {_REBUILD}"
            )


def _reopen(version: FileVersion) -> BinaryFile:
    return BinaryFile.open(version.unchanged_path(), Resources())
