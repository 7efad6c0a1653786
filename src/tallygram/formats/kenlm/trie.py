"""KenLM's trie: for each order, an array of bit-packed records.

It runs backwards from the last word. The record of `b c` points to its children in the next level:
each `a b c`, sorted by the number of `a`. A record is that word, the weights and the pointer.

- In a quantised trie, a weight is an index into a small table of floats.
- With compressed pointers, a record holds only the low bits of its pointer. Pointers never fall,
  so a table can give the first record at which the high bits reach each value.
"""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.backoff.rule import Lanes
from tallygram.formats.kenlm.file import (
    FILE,
    SHAPE,
    BinaryFile,
    backoff_of,
    bits_at,
    is_extended,
    levels_of,
    log_prob_of,
    word_of,
)
from tallygram.runtime.arrays import I32, I64, U8
from tallygram.runtime.intrinsics import (
    addresses_of,
    array_at,
    choose,
    eight_bytes,
    local,
    prefetch,
)
from tallygram.runtime.kernels import inline

_MOST_CODE_BITS = 25


class _Field(NamedTuple):
    """Where a value lies in each record, in bits."""

    offset: int = 0
    width: int = 0
    table: int = 0
    """The byte at which its table starts: of floats, or of a pointer's high bits. 0 for none."""
    entries: int = 0
    """The size of a pointer's table."""


class _Records(NamedTuple):
    """A level's array."""

    start: int
    """In bits, from the start of the file."""
    width: int
    size: int


# A level is described by the numbers of its _Records, and then those of these four _Fields.
_WORD, _LOG_PROB, _BACKOFF, _POINTER, _FIELDS = range(3, 20, 4)


def read_trie(file: BinaryFile, numbering: I64) -> "KenlmTrieStorage":
    """Step over the tables of codes, the 1-grams and the packed levels."""
    counts, word = file.counts, _Field(0, file.counts[0].bit_length())
    weights = _read_weights(file, word.width)
    start = file.take(16 * (counts[0] + 2))
    shape = [8 * start, 128, counts[0], *_Field(), *_Field(0, 31), *_Field(32, 32), *_Field(64, 32)]
    for level, (log_prob, backoff) in enumerate(weights, 1):
        pointer = _Field(word.width + log_prob.width + backoff.width)
        if level + 1 < len(counts):
            pointer = _read_pointers(file, pointer.offset, counts[level] + 1, counts[level + 1])
        width = pointer.offset + pointer.width
        start = file.take(((counts[level] + 1) * width + 7) // 8 + 8)
        shape += [8 * start, width, counts[level], *word, *log_prob, *backoff, *pointer]
    return KenlmTrieStorage(addresses_of([file.data, numbering, np.array(shape, np.int64)]))


def _read_weights(file: BinaryFile, offset: int) -> list[tuple[_Field, _Field]]:
    """Return the probability and the back-off of each level after the first."""
    middle = range(len(file.counts) - 2)
    if "quantised" not in file.kind:
        log_prob = _Field(offset, 31)
        return [*((log_prob, _Field(offset + 31, 32)) for _ in middle), (log_prob, _Field())]
    version, prob_bits, backoff_bits = file.read("<3B5x")
    file.require_version("quantised weights", version, 2)
    file.require(1 <= prob_bits <= _MOST_CODE_BITS and 1 <= backoff_bits <= _MOST_CODE_BITS)

    def coded(at: int, bits: int) -> _Field:
        return _Field(at, bits, file.take(4 << bits))

    weights = [
        (coded(offset + backoff_bits, prob_bits), coded(offset, backoff_bits)) for _ in middle
    ]
    return [*weights, (coded(offset, prob_bits), _Field())]


def _read_pointers(file: BinaryFile, offset: int, records: int, largest: int) -> _Field:
    """Step over the table of a level's high bits, if it has one."""
    width = largest.bit_length()
    if "compressed" not in file.kind:
        return _Field(offset, width)
    table = file.position + -file.position % 8 + 8
    version, most_high_bits = file.read("<2B13x")
    file.require_version("compressed pointers", version, 0)
    # The file does not say how many bits went to the table: as many as made it smallest.
    high_bits = min(
        range(min(width, most_high_bits) + 1),
        key=lambda bits: 64 * (largest >> width - bits) - records * bits,
    )
    entries = (largest >> width - high_bits) + 1
    file.take(8 * entries)
    return _Field(offset, width - high_bits, table, entries)


@inline
def _records(addresses: I64, level: int) -> _Records:
    shape, at = array_at(addresses, SHAPE, np.int64), _FIELDS * np.uint32(level)
    return _Records(shape[at], shape[at + 1], shape[at + 2])


@inline
def _field(addresses: I64, level: int, which: int) -> _Field:
    shape, at = array_at(addresses, SHAPE, np.int64), _FIELDS * np.uint32(level) + which
    return _Field(shape[at], shape[at + 1], shape[at + 2], shape[at + 3])


@inline
def _read(data: U8, records: _Records, record: int, field: _Field) -> int:
    return bits_at(data, records.start + records.width * record + field.offset, field.width)


@inline
def read_word(addresses: I64, level: int, record: int) -> int:
    """Return KenLM's number for the first word of an n-gram above level 0."""
    data = array_at(addresses, FILE, np.uint8)
    return _read(data, _records(addresses, level), record, _field(addresses, level, _WORD))


@inline
def _weight(addresses: I64, level: int, node: int, which: int) -> int:
    """Return the bits of a float: an n-gram's probability or its back-off."""
    data, field = array_at(addresses, FILE, np.uint8), _field(addresses, level, which)
    record = word_of(addresses, node) if level == 0 else node
    value = _read(data, _records(addresses, level), record, field)
    return eight_bytes(data, field.table + 4 * value) if field.table else value


@inline
def find_child_ranges(addresses: I64, level: int, parents: I64, firsts: I64, stops: I64) -> None:
    """Find where in the next level the children of each of some records start and stop."""
    data, records = array_at(addresses, FILE, np.uint8), _records(addresses, level)
    pointer, size = _field(addresses, level, _POINTER), _records(addresses, level + 1).size
    _, low_bits, table, entries = pointer
    for i in range(len(parents)):
        firsts[i] = 0
    # Bisect the table of high bits for all the records in step, so that their reads overlap.
    remaining = entries
    while remaining > 1:
        half = remaining >> 1
        for i in range(len(parents)):
            reached = eight_bytes(data, table + 8 * (firsts[i] + half)) <= parents[i]
            firsts[i] += choose(reached, half, 0)
        remaining -= half
    for i in range(len(parents)):
        record, high = parents[i], firsts[i]
        firsts[i] = min(high << low_bits | _read(data, records, record, pointer), size)
        while high + 1 < entries and eight_bytes(data, table + 8 * (high + 1)) == record + 1:
            high += 1
        stops[i] = min(high << low_bits | _read(data, records, record + 1, pointer), size)


@inline
def _guess(first: int, stop: int, least: int, most: int, word: int) -> int:
    """Guess where a word lies among records whose words lie between `least` and `most`.

    Words are numbered in the order of their hashes, so the children of a record are spread evenly.
    The guesses are KenLM's own, so that both find the same copy of an n-gram that is stored twice.
    """
    return first + np.int64((word - least) * (stop - first) / (most - least + 1))  # type: ignore[return-value]


class KenlmTrieStorage(NamedTuple):
    """A `Storage` in which a node is the index of a record."""

    addresses: I64

    def count_levels(self) -> int:
        """Return the number of levels."""
        return levels_of(self.addresses, _FIELDS)

    def find_longer(self, level: int, ids: I32, lanes: Lanes, count: int) -> None:
        """Look for each lane's first word among its suffix's children, all lanes in step."""
        addresses, positions = self.addresses, lanes.positions
        suffixes, nodes = lanes.suffixes, lanes.nodes
        data, (start, width, _) = array_at(addresses, FILE, np.uint8), _records(addresses, level)
        searching, words = local(LANES, np.uint32), local(LANES, np.int64)
        firsts, stops = local(LANES, np.int64), local(LANES, np.int64)
        least, most = local(LANES, np.int64), local(LANES, np.int64)
        records, size = local(LANES, np.int64), 0
        for lane in range(count):
            suffix, nodes[lane] = suffixes[positions[lane]], MISSING
            searching[np.uint32(size)] = lane
            records[np.uint32(size)] = word_of(addresses, suffix) if level == 1 else suffix
            size += suffix != MISSING
        find_child_ranges(addresses, level - 1, records[:size], firsts, stops)
        word_bits = _field(addresses, level, _WORD).width
        last_word, kept = _records(addresses, 0).size, 0
        for i in range(size):
            at, lane, first, stop = np.uint32(kept), searching[i], firsts[i], stops[i]
            searching[at], firsts[at], stops[at] = lane, first, stop
            words[at] = word_of(addresses, ids[positions[lane] - np.uint32(level)])
            least[at], most[at] = 0, last_word
            kept += first < stop
        while kept:
            size, kept = kept, 0
            for i in range(size):
                records[i] = _guess(firsts[i], stops[i], least[i], most[i], words[i])
                prefetch(data, start + width * records[i] >> 3)
            for i in range(size):
                at, lane, record, word = np.uint32(kept), searching[i], records[i], words[i]
                held = bits_at(data, start + width * record, word_bits)
                nodes[lane] = choose(held == word, record, MISSING)
                prefetch(data, start + width * (record + 2) >> 3)  # It says where the children end.
                is_after = held < word
                searching[at], words[at] = lane, word
                firsts[at] = choose(is_after, record + 1, firsts[i])
                stops[at] = choose(is_after, stops[i], record)
                least[at] = choose(is_after, held, least[i])
                most[at] = choose(is_after, most[i], held)
                kept += (held != word) & (firsts[at] < stops[at])

    def prefetch_log_prob(self, level: int, node: int) -> None:
        """Do nothing, as the search has just read the place where it is stored."""

    def read_log_prob(self, level: int, node: int) -> float:
        """Return an n-gram's log probability."""
        return log_prob_of(_weight(self.addresses, level, node, _LOG_PROB))

    def read_backoff(self, level: int, node: int) -> float:
        """Return an n-gram's log back-off weight."""
        return backoff_of(_weight(self.addresses, level, node, _BACKOFF))

    def has_children(self, level: int, node: int) -> bool:
        """Tell whether a longer n-gram may begin with this one."""
        return is_extended(_weight(self.addresses, level, node, _BACKOFF))
