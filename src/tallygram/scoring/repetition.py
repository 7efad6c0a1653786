"""Measure how much of a record only repeats an earlier part of it.

A word is repeated if it ends a run of eight words that the record has had before. So
`click here` 200 times is nearly all repeated, and the rows of a table, which differ somewhere,
are not. The text is cut into words here, so the figure is the same for every model and unit.
"""

import numpy as np

from tallygram.records.batches import Batch
from tallygram.runtime.arrays import F64, I32, I64, U8, Out
from tallygram.runtime.intrinsics import bytes_in_ranges, trailing_zeros
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.hashing import hash_token

_SHORTEST_RUN, _LONGEST_RUN = 4, 8  # Between these, a run is an eighth of the record's words.
_LONG, _VERY_LONG, _SLICE = 32, 256, 4  # Bytes: see `_add_word`.
_NEWLINE, _SPACE = b"\n "
_BASE, _ONE = np.uint64(0x9E3779B97F4A7C15), np.uint64(1)
_STRETCH = 62  # Bytes whose words are found at once.
_KINDS = (48, 57), (65, 90), (97, 122), (0xC3, 0xDF), (0x80, 0xBF), (0xE0, 0xF4), (0xE2, 0xE2)
"""The bytes of UTF-8 that `_hash_words` tells apart."""


def repetition(batch: Batch) -> tuple[F64, I64]:
    """Return the share of each record's words that are repeated, and its size in bytes."""
    data = np.frombuffer(batch.text.encode(), np.uint8)
    ends = np.flatnonzero(data == _NEWLINE)
    ends = ends if batch.documents is None else ends[batch.documents[1:] - 1]
    sizes, shares = np.diff(ends, prepend=-1) - 1, np.zeros(len(ends))
    room = int(sizes.max(initial=0)) // 2 + 4  # A word and what ends it take two bytes or more.
    _find_shares(data, ends, np.empty(room, np.int64), np.empty(4 * room, np.int32), shares)
    return shares, sizes


@kernel
def _find_shares(data: U8, ends: I64, words: Out[I64], table: Out[I32], shares: Out[F64]) -> None:
    for record in range(len(ends)):
        count = _hash_words(data, ends[record - 1] + 1 if record else 0, ends[record], words)
        if count > _SHORTEST_RUN:
            shares[record] = _count_repeated(words[:count], table) / count


@inline
def _hash_words(data: U8, start: int, stop: int, words: I64) -> int:
    """Hash each word of data[start:stop], and return how many there are.

    A word is a run of letters and digits, with the marks and spaces after it. Each character of
    three or four bytes is a word, as in Chinese, except the marks and box-drawing characters.
    """
    count, word, was_inside = 0, start, 0
    for at in range(start, stop, _STRETCH):
        digits, upper, lower, accented, rest, wide, marks = bytes_in_ranges(data, at, _KINDS)
        letters = digits | upper | lower | accented
        inside = letters | (accented << 1 | was_inside) & rest
        starts = letters & ~(inside << 1 | was_inside) | wide & ~marks
        starts &= (1 << min(stop - at, _STRETCH)) - 1
        was_inside = inside >> _STRETCH - 1 & 1
        while starts:
            end = at + trailing_zeros(starts)
            count, word = _add_word(data, word, end, stop - start, words, count), end
            starts &= starts - 1
    return _add_word(data, word, stop, stop - start, words, count)


@inline
def _add_word(data: U8, start: int, stop: int, record_size: int, words: I64, count: int) -> int:
    """Put the hash of data[start:stop] at words[count], and return the new count.

    A word such as `hahaha...` or `=====...` may hold the repetition itself. So if it is very long,
    or is long and most of its record, each slice of it counts as a word, except for white space.
    """
    size = stop - start
    if size > _LONG and (size > _VERY_LONG or 2 * size > record_size):
        for at in range(start, stop - _SLICE + 1, _SLICE):
            words[count], count = hash_token(data, at, _SLICE), count + (data[at] > _SPACE)
        return count
    words[np.uint64(count)] = hash_token(data, start, size)
    return count + (size > 0)


@inline
def _count_repeated(words: I64, table: I32) -> int:
    """Count the words that end a run seen before. `table` is room for a set of runs' hashes."""
    run, slots = min(max(len(words) // 8, _SHORTEST_RUN), _LONGEST_RUN), 16
    while slots < 8 * len(words) and 2 * slots <= len(table):
        slots *= 2
    table[:slots] = 0
    rolling, leaving, last = np.uint64(0), _ONE, np.uint64(slots - 1)
    for i in range(run - 1):
        rolling, leaving = rolling * _BASE + np.uint64(words[i]), leaving * _BASE
    repeated = 0
    for first in range(len(words) - run + 1):
        rolling = rolling * _BASE + np.uint64(words[np.uint64(first + run - 1)])
        slot, tag = rolling >> np.uint64(32) & last, np.int32(rolling | _ONE)
        while table[slot] != 0 and table[slot] != tag:
            slot = slot + _ONE & last
        repeated, table[slot] = repeated + (table[slot] == tag), tag
        rolling -= leaving * np.uint64(words[first])
    return repeated
