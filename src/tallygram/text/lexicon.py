"""A hash table from a token's bytes to its id."""

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Out
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import check_vocabulary
from tallygram.text.hashing import hash_token
from tallygram.text.spans import UNKNOWN, Allocate, Spans, head

SPECIAL_TEXT = np.frombuffer(b"<s></s><unk>", np.uint8)
SPECIAL_OFFSETS = np.array([0, 3, 7, 12], np.int64)
_ID = (1 << 32) - 1


class Lexicon:
    """Tokens in the order in which they were added. Token i is text[offsets[i] : offsets[i + 1]].

    A slot is two integers: the token's first eight bytes, then its length and id. So a short token
    is compared whole in one memory access. `<unk>` is in the table, but `<s>` and `</s>` are not:
    in text they are ordinary words.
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
            tables = self.slots, self.text, self.offsets, self.size
            done, self.size = _add(*tables, *spans[:3], hashes, ids, done)
        return ids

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
    return hashed & (len(slots) - 2)


@inline
def _slot(
    slots: I64, text: U8, offsets: I64, data: U8, start: int, length: int, hashed: int
) -> int:
    """Return the slot that holds data[start:][:length], or the empty one where it belongs."""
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
def find_token(
    slots: I64, text: U8, offsets: I64, data: U8, start: int, length: int, hashed: int
) -> int:
    """Return the id of one token of a Spans, or UNKNOWN."""
    if length < 0:
        return ~length
    entry = slots[_slot(slots, text, offsets, data, start, length, hashed) + 1]
    return entry & _ID if entry else UNKNOWN


@inline
def prefetch_token(slots: I64, hashed: int) -> None:
    """Start loading a token's slot."""
    prefetch(slots, _home(slots, hashed))


@kernel
def _find(
    slots: I64, text: U8, offsets: I64, data: U8, starts: I32, lengths: I32, hashes: I64,
    ids: Out[I32],
) -> None:  # fmt: skip
    for i in range(len(ids)):
        prefetch_token(slots, ahead(hashes, i))
        ids[i] = find_token(slots, text, offsets, data, starts[i], lengths[i], hashes[i])


@kernel
def _add(
    slots: Out[I64], text: Out[U8], offsets: Out[I64], size: int, data: U8, starts: I32,
    lengths: I32, hashes: I64, ids: Out[I32], first: int,
) -> tuple[int, int]:  # fmt: skip
    """Fill ids[first:] until room runs out; return the tokens done and the lexicon's size."""
    for i in range(first, len(ids)):
        prefetch_token(slots, ahead(hashes, i))
        start, length = starts[i], lengths[i]
        if length < 0:
            ids[i] = ~length
            continue
        slot = _slot(slots, text, offsets, data, start, length, hashes[i])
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
        prefetch_token(slots, hash_token(text, start, ahead(offsets[1 : size + 1], token) - start))
        start, length = offsets[token], offsets[token + 1] - offsets[token]
        slot = _home(slots, hash_token(text, start, length))
        while slots[slot + 1]:
            slot = _home(slots, slot + 2)
        slots[slot], slots[slot + 1] = head(text, start, length), length << 32 | token
