"""Compress the parts of a compact model that are read whole: its tokens and its sequence hashes."""

import zlib
from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import I64, U8
from tallygram.runtime.errors import DataError
from tallygram.text.hashing import SHORT_BITS, bits_kept, short_hashes

_LEVEL = 4
_SPARE_BITS = 14  # Kept of a hash, beyond those that it takes to number the sequences.


def damaged() -> DataError:
    """Say that a part which is unpacked only on demand cannot be trusted."""
    return DataError("the compact model is damaged; copy it again or make it again")


def deflate(data: U8) -> U8:
    """Compress bytes."""
    return np.frombuffer(zlib.compress(data.tobytes(), _LEVEL), np.uint8)


def inflate(data: U8) -> U8:
    """Undo `deflate`."""
    try:
        return np.frombuffer(zlib.decompress(data.data), np.uint8)
    except zlib.error as error:
        raise damaged() from error


def deflate_numbers(numbers: I64) -> U8:
    """Compress all the lowest bytes, then all the second bytes and so on, as those are alike."""
    return deflate(numbers.view(np.uint8).reshape(-1, 8).T)


def inflate_numbers(data: U8) -> I64:
    """Undo `deflate_numbers`."""
    planes = inflate(data)
    if len(planes) % 8:
        raise damaged()
    return planes.reshape(8, -1).T.flatten().view(np.int64)


class PackedHashes(NamedTuple):
    """The top `bits` of the training sequences' hashes, in about two bytes each.

    A training sequence always matches its short hash. A new sequence matches one by chance, less
    than once in 16,000 times.
    """

    bits: int
    gaps: U8
    """The difference between each and the one before, deflated."""

    @staticmethod
    def of(hashes: I64) -> "PackedHashes":
        """Pack sorted hashes, of which some may be short already."""
        wanted = min(len(hashes).bit_length() + _SPARE_BITS, bits_kept(hashes))
        bits = max(wanted, SHORT_BITS[0])
        return PackedHashes(bits, deflate_numbers(np.diff(hashes >> 64 - bits, prepend=0)))

    def unpack(self) -> I64:
        """Return the sorted short hashes."""
        return short_hashes(np.cumsum(inflate_numbers(self.gaps)), self.bits)
