"""The compact model, which answers from its packed layout and unpacks it only on request.

A file's tokens and sequence hashes are compressed with `deflate`, and inflated when needed.
"""

import functools
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.compact import columns
from tallygram.backoff.compact.storage import (
    BACKOFFS,
    CHILDREN,
    FIELDS,
    FIRST_VALUE,
    KINDS,
    LOG_PROBS,
    RANKS,
    SIZE,
    CompactStorage,
    fill_probs,
)
from tallygram.backoff.model import BackoffModel, StorageModel
from tallygram.counts.table import Trie
from tallygram.runtime.arrays import F32, F64, I32, I64, U8, is_offsets, within
from tallygram.runtime.errors import DataError
from tallygram.text.hashing import SHORT_BITS, bits_kept
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START
from tallygram.text.vocabulary import Vocabulary

_LEVEL = 4  # Of zlib's compression.
_SPARE_BITS = 14  # Kept of a hash, beyond those that it takes to number the sequences.


def _damaged() -> DataError:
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
        raise _damaged() from error


def deflate_numbers(numbers: I64) -> U8:
    """Compress all the lowest bytes, then all the second bytes and so on, as those are alike."""
    return deflate(numbers.view(np.uint8).reshape(-1, 8).T)


def inflate_numbers(data: U8) -> I64:
    """Undo `deflate_numbers`."""
    planes = inflate(data)
    if len(planes) % 8:
        raise _damaged()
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
        """Return the sorted short hashes: the top bits, then a 1, then zeros."""
        return np.cumsum(inflate_numbers(self.gaps)) << 64 - self.bits | 1 << 63 - self.bits


@dataclass(frozen=True, eq=False)
class CompactModel(StorageModel):
    """A back-off model with its logarithms quantised and its n-grams packed."""

    preparation: Preparation
    vocabulary: Vocabulary
    storage: CompactStorage
    is_open: bool
    settings: Mapping[str, Any]
    hashes: PackedHashes | None

    @functools.cached_property
    def sizes(self) -> list[int]:  # type: ignore[override]
        """The number of n-grams of each order."""
        return list(map(int, self._layout[:, LOG_PROBS, SIZE]))

    @functools.cached_property
    def sequence_hashes(self) -> I64 | None:  # type: ignore[override]
        """The short hashes of the training sequences."""
        return None if self.hashes is None else self.hashes.unpack()

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """List each context's children, which is far quicker than scoring every id."""
        probs = np.empty(len(self.vocabulary)) if out is None else out
        room = np.empty(len(probs), np.int32)
        fill_probs(self.storage, history, self._unigram_probs, room, probs)
        return probs

    def plain_tables(self, purpose: str) -> BackoffModel:
        """Unpack the model, once. The tables hold the quantised values."""
        return self._unpacked

    def is_safe(self) -> bool:
        """Tell whether kernels can read the columns, and whether their sizes are possible."""
        layout, data, values = self.storage
        if len(layout) % (len(KINDS) * FIELDS) or not len(layout) or not len(values):
            return False
        described = layout.reshape(-1, FIELDS).tolist()
        return (
            all(columns.Column(*row[:SIZE]).is_safe(row[SIZE], data) for row in described)
            and self._layout[:, RANKS, SIZE][1:].tolist() == self.sizes[1:]
            and self.sizes[0] == len(self.vocabulary)
            and self._logs(0, LOG_PROBS, START + 1)[START] == -np.inf
        )

    @property
    def _layout(self) -> I64:
        return self.storage.layout.reshape(-1, len(KINDS), FIELDS)

    def _column(self, level: int, kind: int, size: int) -> I32:
        column = columns.Column(*self._layout[level, kind, :SIZE].tolist())
        return columns.unpack(self.storage.data, column, size)

    def _logs(self, level: int, kind: int, size: int) -> F32:
        places = self._column(level, kind, size) + self._layout[level, kind, FIRST_VALUE]
        logs: F32 = self.storage.values.take(places, mode="clip")
        return logs

    @functools.cached_property
    def _unigram_probs(self) -> F64:
        return np.exp(self._logs(0, LOG_PROBS, self.sizes[0]), dtype=np.float64)

    @functools.cached_property
    def _unpacked(self) -> BackoffModel:
        return BackoffModel(
            self.preparation,
            self.vocabulary,
            self._trie(),
            tuple(self._logs(n, LOG_PROBS, size) for n, size in enumerate(self.sizes)),
            tuple(self._logs(n, BACKOFFS, size) for n, size in enumerate(self.sizes[:-1])),
            self.is_open,
            self.settings,
            self.sequence_hashes,
        )

    def _trie(self) -> Trie:
        """Turn each rank back into the node of a suffix, whose last token is the n-gram's too."""
        sizes = self.sizes
        tokens, children = [np.arange(sizes[0], dtype=np.int32)], []
        # Where the children of each context's suffix start, in the contexts' own level.
        first_siblings = np.zeros(sizes[0], np.int32)
        for level in range(1, self.order):
            children.append(self._column(level - 1, CHILDREN, sizes[level - 1] + 1))
            if not is_offsets(children[-1], sizes[level - 1], sizes[level]):
                raise _damaged()
            suffixes = self._column(level, RANKS, sizes[level])
            suffixes += first_siblings.repeat(np.diff(children[-1]))
            if not within(suffixes, sizes[level - 1]):
                raise _damaged()
            tokens.append(tokens[-1].take(suffixes))
            first_siblings = children[-1].take(suffixes)
        return Trie(tuple(tokens), tuple(children))
