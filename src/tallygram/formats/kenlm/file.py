"""Open a KenLM binary, step through its parts, and read the values that all its tables use."""

import os
import struct
from typing import Any

import numpy as np

from tallygram.formats.arpa.numbers import LN_10
from tallygram.formats.container import contents_of, damaged
from tallygram.formats.kinds import KENLM_SIGNATURE
from tallygram.runtime.arrays import I64, U8
from tallygram.runtime.errors import DataError, LimitError
from tallygram.runtime.files import FileVersion, MappedFile, PathLike
from tallygram.runtime.intrinsics import array_at, choose, eight_bytes
from tallygram.runtime.kernels import inline
from tallygram.runtime.limits import MAX_NGRAMS, MAX_ORDER
from tallygram.runtime.resources import Resources
from tallygram.text.spans import END, START, UNKNOWN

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
SIGN = 1 << 31
"""The sign bit of a 32-bit float."""
LOW_32 = (1 << 32) - 1
MOST_PROBES = 1 << 16
"""Steps along a table after which a search gives up. Only a damaged file comes near it."""
_ABSENT = 1 << 40
_RULE = 4  # Entries of a numbering that has no tables.
_LARGEST_BACKOFF = 99.0

FILE, _NUMBERING, SHAPE = range(3)
"""Kernels take the addresses of three arrays: the file's bytes, its `numbering`, and the fields
that say where a table lies."""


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
        self._require_nodes(max(self.counts))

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
        self._require_nodes(buckets)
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

    def _require_nodes(self, size: int) -> None:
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


def numbering(start: int, end: int) -> I64:
    """Describe a file in which `<s>` and `</s>` have these numbers; 0 for one that it lacks.

    KenLM numbers `<unk>` 0, and the boundaries like any other words. Our ids keep its order, but
    move the boundaries to the front: its `<unk> a </s> b <s>` is our `<s> </s> <unk> a b`.

    If a word is listed twice, two tables are appended: each id's number, then each number's id,
    from the last number to the first.
    """
    return np.array([start, end, *sorted([start or _ABSENT, end or _ABSENT])], np.int64)


@inline
def word_of(addresses: I64, token: Any) -> int:
    """Return KenLM's number for one of our ids."""
    numbers = array_at(addresses, _NUMBERING, np.int64)
    if len(numbers) > _RULE:
        return numbers[_RULE + token]  # type: ignore[no-any-return]
    word = np.int64(token) - UNKNOWN
    word += word >= numbers[2]
    word += word >= numbers[3]
    return choose(token > END, word, numbers[token & 1])  # type: ignore[no-any-return]


@inline
def id_of(addresses: I64, word: int) -> int:
    """Return our id for one of KenLM's numbers."""
    numbers = array_at(addresses, _NUMBERING, np.int64)
    if len(numbers) > _RULE:
        return numbers[max(len(numbers) - 1 - word, 0)]  # type: ignore[no-any-return]
    token = word + UNKNOWN - (word > numbers[2]) - (word > numbers[3])
    token = choose(word == numbers[START], START, choose(word == numbers[END], END, token))
    return choose(word == 0, UNKNOWN, token)  # type: ignore[no-any-return]


@inline
def levels_of(addresses: I64, fields: int) -> int:
    """Return the number of levels of a layout that describes each with `fields` numbers."""
    return len(array_at(addresses, SHAPE, np.int64)) // fields


@inline
def bits_at(data: U8, bit: int, width: int) -> int:
    """Return `width` bits, at most 57, from a position that is counted in bits."""
    return eight_bytes(data, bit >> 3) >> (bit & 7) & (1 << width) - 1


@inline
def log_prob_of(bits: int) -> float:
    """Turn a stored log10 probability into a natural log. Its sign bit is a flag, or left out."""
    value = np.uint32(bits | SIGN).view(np.float32)
    return value * LN_10 if value <= 0 else -np.inf  # type: ignore[return-value]


@inline
def backoff_of(bits: int) -> float:
    """Turn a stored log10 back-off weight into a natural log. Damage must not make it NaN."""
    value = np.uint32(bits).view(np.float32)
    return value * LN_10 if value <= _LARGEST_BACKOFF else 0.0  # type: ignore[return-value]


@inline
def is_extended(backoff_bits: int) -> bool:
    """Tell whether an n-gram matters as a context. One that does not has the back-off -0.0."""
    return backoff_bits & LOW_32 != SIGN


@inline
def bucket_of(hashed: int, buckets: int) -> int:
    """Return the first bucket to try for a hash."""
    return np.int64(np.uint64(hashed) % np.uint64(buckets))  # type: ignore[return-value]


@inline
def probe(data: U8, start: int, stride: int, buckets: int, bucket: int, key: int) -> int:
    """Go on from `bucket` to the one that begins with `key`. Return -1 at an empty one."""
    for _ in range(MOST_PROBES):
        held = eight_bytes(data, start + stride * bucket)
        if held == key or held == 0:
            return choose(held == 0, -1, bucket)  # type: ignore[no-any-return]
        bucket = choose(bucket + 1 == buckets, 0, bucket + 1)
    return -1
