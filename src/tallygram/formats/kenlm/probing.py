"""KenLM's default layout: for each order, a hash table with linear probing.

A bucket holds an n-gram's 64-bit key, its log10 probability and, below the top order, its back-off
weight. The key of `a b c` is made from the key of `b c` and the number of `a`. The words are not
kept, so the n-grams cannot be listed. The 1-grams are a plain array, with no keys.
"""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.backoff.rule import Lanes
from tallygram.formats.kenlm.file import (
    FILE,
    SHAPE,
    SIGN,
    BinaryFile,
    backoff_of,
    bucket_of,
    is_extended,
    levels_of,
    log_prob_of,
    probe,
    word_of,
)
from tallygram.runtime.arrays import I32, I64, U8
from tallygram.runtime.intrinsics import addresses_of, array_at, eight_bytes, local, prefetch
from tallygram.runtime.kernels import inline

_KEY = 8  # Bytes.
_AHEAD = 32  # Searches whose buckets are loading. Asking for all at once is slower.
_FIELDS = 3  # For each level: where its table starts, the bytes in a bucket, and the buckets.
_SUFFIX_FACTOR, _WORD_FACTOR = np.uint64(8978948897894561157), np.uint64(17894857484156487943)


def read_probing(file: BinaryFile, numbering: I64) -> "_ProbingStorage":
    """Step over the tables. A rest cost, which only translation decoders use, is skipped."""
    weights = 12 if "rest" in file.kind else 8
    # The 1-grams are placed as if they had keys, so that every level is read in the same way.
    shape = [file.take(weights * (file.counts[0] + 1)) - _KEY, weights, 0]
    for order, count in enumerate(file.counts[1:], 2):
        stride, buckets = _KEY + (weights if order < len(file.counts) else 4), file.buckets(count)
        shape += [file.take(stride * buckets), stride, buckets]
    return _ProbingStorage(addresses_of([file.data, numbering, np.array(shape, np.int64)]))


@inline
def _table(addresses: I64, level: int) -> tuple[int, int, int]:
    shape, at = array_at(addresses, SHAPE, np.int64), np.uint32(_FIELDS * level)
    return shape[at], shape[at + np.uint32(1)], shape[at + np.uint32(2)]


@inline
def _weights(addresses: I64, level: int, node: int) -> int:
    """Return the bits of an n-gram's probability, with those of its back-off above them."""
    start, stride, _ = _table(addresses, level)
    index = word_of(addresses, node) if level == 0 else node
    return eight_bytes(array_at(addresses, FILE, np.uint8), start + stride * index + _KEY)


@inline
def _longer_key(key: int, word: int) -> int:
    """Return the key of `a b c`, given that of `b c` and the number of `a`."""
    return np.int64(np.uint64(key) * _SUFFIX_FACTOR ^ np.uint64(word + 1) * _WORD_FACTOR)  # type: ignore[return-value]


@inline
def _prefetch_run(data: U8, bucket_start: int) -> None:
    """Start to load a bucket and those after it, as a search often goes on for several."""
    for offset in range(0, 192, 64):
        prefetch(data, bucket_start + offset)


@inline
def _prefetch_last(addresses: I64, ids: I32) -> None:
    """Start to load every n-gram that ends the ids. A single step then waits for memory once."""
    data, key = array_at(addresses, FILE, np.uint8), word_of(addresses, ids[-1])
    for level in range(1, min(len(ids), levels_of(addresses, _FIELDS))):
        start, stride, buckets = _table(addresses, level)
        key = _longer_key(key, word_of(addresses, ids[-1 - level]))
        _prefetch_run(data, start + stride * bucket_of(key, buckets))


class _ProbingStorage(NamedTuple):
    """A `Storage` in which a node is a bucket."""

    addresses: I64

    def count_levels(self) -> int:
        """Return the number of levels."""
        return levels_of(self.addresses, _FIELDS)

    def find_longer(self, level: int, ids: I32, lanes: Lanes, count: int) -> None:
        """Work out every lane's key first, so that buckets can load while others are searched."""
        addresses, positions = self.addresses, lanes.positions
        suffixes, nodes = lanes.suffixes, lanes.nodes
        data = array_at(addresses, FILE, np.uint8)
        start, stride, buckets = _table(addresses, level)
        shorter_start, shorter_stride, _ = _table(addresses, level - 1)
        keys, searching, size = local(LANES, np.int64), local(LANES, np.uint32), 0
        for lane in range(count):
            suffix, nodes[lane] = suffixes[positions[lane]], MISSING
            searching[np.uint32(size)] = lane
            # A probability's sign bit is clear if some longer n-gram ends with this one.
            can_grow = _weights(addresses, level - 1, max(suffix, 0)) & SIGN == 0
            size += (suffix != MISSING) & can_grow
        for i in range(size):
            position = positions[searching[i]]
            if level == 1:
                key = word_of(addresses, suffixes[position])
            else:
                key = eight_bytes(data, shorter_start + shorter_stride * suffixes[position])
            word = word_of(addresses, ids[position - np.uint32(level)])
            keys[i] = _longer_key(key, word)
            nodes[searching[i]] = bucket_of(keys[i], buckets)
        for i in range(min(size, _AHEAD)):
            _prefetch_run(data, start + stride * nodes[searching[i]])
        if level == 1:
            _prefetch_last(addresses, ids)
        for i in range(size):
            if i + _AHEAD < size:
                _prefetch_run(data, start + stride * nodes[searching[i + _AHEAD]])
            lane = searching[i]
            nodes[lane] = probe(data, start, stride, buckets, nodes[lane], keys[i])

    def prefetch_log_prob(self, level: int, node: int) -> None:
        """Do nothing, as the search has just read the place where it is stored."""

    def read_log_prob(self, level: int, node: int) -> float:
        """Return an n-gram's log probability."""
        return log_prob_of(_weights(self.addresses, level, node))

    def read_backoff(self, level: int, node: int) -> float:
        """Return an n-gram's log back-off weight."""
        return backoff_of(_weights(self.addresses, level, node) >> 32)

    def has_children(self, level: int, node: int) -> bool:
        """Tell whether a longer n-gram may begin with this one."""
        return is_extended(_weights(self.addresses, level, node) >> 32)
