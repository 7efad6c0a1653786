"""A hash table from a token's bytes to its id."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Out
from tallygram.runtime.intrinsics import addresses_of, ahead, array_at, local, prefetch
from tallygram.runtime.kernels import inline, kernel, unchecked
from tallygram.runtime.limits import check_vocabulary
from tallygram.text.hashing import hash_token
from tallygram.text.spans import END, START, UNKNOWN, WORDS, Allocate, Spans, head, split_line

SPECIAL_TEXT = np.frombuffer(b"<s></s><unk>", np.uint8)
SPECIAL_OFFSETS = np.array([0, 3, 7, 12], np.int64)
_ID = (1 << 32) - 1
_CARRIAGE_RETURN = ord("\r")
_MOST_IDS = 512  # In a line that `find_line` takes.


class _Table(NamedTuple):
    """A lexicon's arrays, as kernels take them."""

    slots: I64
    text: U8
    offsets: I64


class Lexicon:
    """Tokens in the order in which they were added. Token i is text[offsets[i] : offsets[i + 1]].

    A slot of the hash table is two integers. The first holds the token's first eight bytes, and the
    second its length and its id, 32 bits each. So one read from memory compares a short token
    whole. `<unk>` is in the table, but `<s>` and `</s>` are not: in text they are ordinary words.
    """

    def __init__(self, text: U8 = SPECIAL_TEXT, offsets: I64 = SPECIAL_OFFSETS) -> None:
        self.text, self.offsets, self.size = text, offsets, len(offsets) - 1
        self._index()

    def find(self, spans: Spans, hashes: I64) -> I32:
        """Return each token's id, or UNKNOWN."""
        ids = np.empty(len(hashes), np.int32)
        _find(self.slots, self.text, self.offsets, *spans[:3], hashes, ids)
        return ids

    def add(self, spans: Spans, hashes: I64, empty: Allocate = np.empty) -> I32:
        """Return each token's id, giving the next free ones to new tokens."""
        ids: I32 = empty(len(hashes), np.int32)
        done = 0
        while done < len(ids):
            self._make_room(max(int(spans.lengths[done]), 0))
            table = _Table(self.slots, self.text, self.offsets)
            done, self.size = _add(table, self.size, spans, hashes, ids, done)
        return ids

    def addresses(self) -> I64:
        """Return the lexicon as it now stands, as the one array that `find_line` takes."""
        return addresses_of([self.slots, self.text, self.offsets])

    def finder(self) -> Callable[[bytes], int]:
        """Return a quick function from one token's bytes to its id, or UNKNOWN."""
        return functools.partial(unchecked(_find_one), self.addresses())

    def _make_room(self, length: int) -> None:
        if (needed := self.offsets[self.size] + length) >= len(self.text):
            check_vocabulary(needed)
            self.text = np.concatenate([self.text, np.empty(needed + (1 << 12), np.uint8)])
        if self.size + 1 == len(self.offsets):
            room = max(1 << (2 * self.size - 1).bit_length(), 1 << 10)
            self.offsets = np.pad(self.offsets, (0, room - self.size))
            self._index()

    def _index(self) -> None:
        """Build a table that stays at most half full."""
        room = len(self.offsets) - 1
        self.slots = np.zeros(4 << max(room - 1, 255).bit_length(), np.int64)
        _index(self.slots, self.text, self.offsets, self.size)


@inline
def _home(slots: I64, hashed: int) -> int:
    """Return the first slot to try for a hash."""
    return hashed & (len(slots) - 2)


@inline
def _slot(table: _Table, data: U8, start: int, length: int, hashed: int) -> int:
    """Return the slot that holds data[start:][:length], or the empty one where it belongs."""
    slots, text, offsets = table
    first = head(data, start, length)
    slot = _home(slots, hashed)
    while slots[slot + 1]:
        if slots[slot] == first and slots[slot + 1] >> 32 == length:
            done = 8
            while done < length and head(data, start + done, length - done) == head(
                text, offsets[slots[slot + 1] & _ID] + done, length - done
            ):
                done += 8
            if done >= length:
                break
        slot = _home(slots, slot + 2)
    return slot


@inline
def _find_token(table: _Table, data: U8, start: int, length: int, hashed: int) -> int:
    """Return the id of one token of a Spans, or UNKNOWN."""
    if length < 0:
        return ~length
    entry = table.slots[_slot(table, data, start, length, hashed) + 1]
    return entry & _ID if entry else UNKNOWN


@inline
def _prefetch_slot(slots: I64, hashed: int) -> None:
    prefetch(slots, _home(slots, hashed))


@inline
def _table_at(lexicon: I64) -> _Table:
    """Return the arrays that `Lexicon.addresses` listed."""
    slots, text = array_at(lexicon, 0, np.int64), array_at(lexicon, 1, np.uint8)
    return _Table(slots, text, array_at(lexicon, 2, np.int64))


@inline
def split_short_line(line: Any, mode: int, starts: I32, lengths: I32) -> int:
    """Find a line's tokens, with START and END, as in a Spans. Return how many they are.

    `line` is UTF-8 and ends in a line feed. Return 0 if it is blank, is several lines, or may be
    too long for the arrays.
    """
    returns = 0
    for i in range(len(line) - 2):
        returns += line[i] == _CARRIAGE_RETURN
    # A word takes at least two bytes, with its space.
    if returns or len(line) >> (mode & WORDS) > len(starts) - 2:
        return 0
    used, size = split_line(line, 0, mode, starts, lengths, 0)
    return size if used == len(line) else 0


@inline
def find_line(lexicon: I64, line: Any, mode: int, ids: I32) -> int:
    """Fill `ids` with the ids of the tokens of `split_short_line`, and return how many they are."""
    starts, lengths = local(_MOST_IDS, np.int32), local(_MOST_IDS, np.int32)
    size = split_short_line(line, mode, starts[: len(ids)], lengths)
    if size == 0:
        return 0
    table, hashes = _table_at(lexicon), local(_MOST_IDS, np.int64)
    for i in range(1, size - 1):
        hashes[i] = hash_token(line, starts[i], lengths[i])
        _prefetch_slot(table.slots, hashes[i])
    ids[0], ids[size - 1] = START, END
    for i in range(1, size - 1):
        ids[i] = _find_token(table, line, starts[i], lengths[i], hashes[i])
    return size


@kernel
def _find(
    slots: I64, text: U8, offsets: I64, data: U8, starts: I32, lengths: I32, hashes: I64,
    ids: Out[I32],
) -> None:  # fmt: skip
    """Take the arrays one by one: two NamedTuples would add a quarter to a small `predict`."""
    table = _Table(slots, text, offsets)
    for i in range(len(ids)):
        _prefetch_slot(slots, ahead(hashes, i))
        ids[i] = _find_token(table, data, starts[i], lengths[i], hashes[i])


@kernel
def _find_one(lexicon: I64, token: bytes) -> int:
    data: Any = token
    return _find_token(_table_at(lexicon), data, 0, len(data), hash_token(data, 0, len(data)))


@kernel
def _add(
    table: Out[_Table], size: int, spans: Spans, hashes: I64, ids: Out[I32], first: int
) -> tuple[int, int]:
    """Fill ids[first:] until room runs out. Return where it stopped, and the lexicon's new size."""
    (slots, text, offsets), data = table, spans.data
    for i in range(first, len(ids)):
        _prefetch_slot(slots, ahead(hashes, i))
        start, length = spans.starts[i], spans.lengths[i]
        if length < 0:
            ids[i] = ~length
            continue
        slot = _slot(table, data, start, length, hashes[i])
        if not slots[slot + 1]:
            used = offsets[size]
            if size + 1 == len(offsets) or used + length > len(text):
                return i, size
            for byte in range(length):
                text[used + byte] = data[start + byte]
            offsets[size + 1] = used + length
            slots[slot], slots[slot + 1] = head(data, start, length), length << 32 | size
            size += 1
        ids[i] = slots[slot + 1] & _ID
    return len(ids), size


@kernel
def _index(slots: Out[I64], text: U8, offsets: I64, size: int) -> None:
    """Enter distinct tokens in an empty table."""
    for token in range(UNKNOWN, size):
        start = ahead(offsets[:size], token)
        _prefetch_slot(slots, hash_token(text, start, ahead(offsets[1 : size + 1], token) - start))
        start, length = offsets[token], offsets[token + 1] - offsets[token]
        slot = _home(slots, hash_token(text, start, length))
        while slots[slot + 1]:
            slot = _home(slots, slot + 2)
        slots[slot], slots[slot + 1] = head(text, start, length), length << 32 | token
