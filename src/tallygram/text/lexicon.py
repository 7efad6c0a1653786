"""A hash table from a token's bytes to its id."""

from typing import Any, NamedTuple

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Out
from tallygram.runtime.intrinsics import addresses_of, array_at, choose, copy_bytes, local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import check_vocabulary
from tallygram.runtime.resources import HUGE_PAGE, in_own_pages
from tallygram.text.hashing import WINDOW, hash_token, hash_window
from tallygram.text.spans import UNKNOWN, WORDS, Spans, head, split_line

SPECIAL_TEXT = np.frombuffer(b"<s></s><unk>", np.uint8)
SPECIAL_OFFSETS = np.array([0, 3, 7, 12], np.int64)
_ID = (1 << 32) - 1
_LARGE = 1 << 16  # Tokens. Until it has room for so many, a lexicon grows eightfold.
_FEW = 8  # Fewer tokens are not worth a loop of their own.
_SHORT = 8  # Bytes in the longest token that its hash identifies.


class _Table(NamedTuple):
    """A lexicon's arrays, as kernels take them."""

    slots: I64
    text: U8
    offsets: I64


class Lexicon:
    """Tokens in the order in which they were added. Token i is text[offsets[i] : offsets[i + 1]].

    A slot of the hash table is two integers. The first holds the token's hash, and the second its
    length and its id, 32 bits each. No two tokens of one length up to eight bytes share a hash, so
    only longer ones need their text compared. `<unk>` is in the table, but `<s>` and `</s>` are
    not: in text they are ordinary words.
    """

    def __init__(self, text: U8 = SPECIAL_TEXT, offsets: I64 = SPECIAL_OFFSETS) -> None:
        self.text, self.offsets, self.size = text, offsets, len(offsets) - 1
        self._index()

    def find(self, spans: Spans) -> I32:
        """Return each token's id, or UNKNOWN."""
        ids = np.empty(len(spans.starts), np.int32)
        _find(self.slots, self.text, self.offsets, *spans[:3], ids)
        return ids

    def add(self, spans: Spans, out: I32 | None = None) -> I32:
        """Return each token's id, in `out` if it is given. New tokens get the next free ones."""
        ids = np.empty(len(spans.starts), np.int32) if out is None else out
        done = 0
        while done < len(ids):
            self._make_room(max(int(spans.lengths[done]), 0))
            table = _Table(self.slots, self.text, self.offsets)
            done, self.size = _add(table, self.size, spans, ids, done)
        return ids

    def addresses(self) -> I64:
        """Return the lexicon as it now stands, as the one array that `find_line` takes."""
        return addresses_of([self.slots, self.text, self.offsets])

    def _make_room(self, length: int) -> None:
        if (needed := self.offsets[self.size] + length) >= len(self.text):
            check_vocabulary(needed)
            self.text = np.concatenate([self.text, np.empty(needed + (1 << 12), np.uint8)])
        if self.size + 1 == len(self.offsets):
            room = max(2 * self.size, min(8 * self.size, _LARGE), 1 << 10)
            self.offsets = np.pad(self.offsets, (0, room - self.size))
            self._index()

    def _index(self) -> None:
        """Build a table that stays at most half full."""
        room = len(self.offsets) - 1
        size = 4 << max(room - 1, 255).bit_length()
        if 8 * size >= HUGE_PAGE:
            self.slots = in_own_pages(size, np.int64)
        else:  # Aligned, so that no pair of slots spans two cache lines.
            slots = np.empty(size + 4, np.int64)
            self.slots = slots[-slots.ctypes.data % 32 // 8 :][:size]
        self.slots[:] = 0  # A fresh page that is read before it is written faults twice.
        _index(self.slots, self.text, self.offsets, self.size)


@inline
def _home(slots: I64, hashed: int) -> int:
    """Return the first slot to try for a hash. The next slot is in the same cache line."""
    return hashed & (len(slots) - 4)


@inline
def _next(slots: I64, slot: int) -> int:
    return slot + 2 & len(slots) - 2


@inline
def _holds(slots: I64, slot: int, length: int, hashed: int) -> bool:
    return (slots[np.uint64(slot)] == hashed) & (slots[np.uint64(slot + 1)] >> 32 == length)  # type: ignore[no-any-return]


@inline
def _slot(table: _Table, data: U8, start: int, length: int, hashed: int) -> int:
    """Return the slot that holds data[start:][:length], or the empty one where it belongs."""
    slots, text, offsets = table
    slot = _home(slots, hashed)
    while slots[slot + 1]:
        if _holds(slots, slot, length, hashed):
            done = _SHORT
            while done < length and head(data, start + done, length - done) == head(
                text, offsets[slots[slot + 1] & _ID] + done, length - done
            ):
                done += 8
            if done >= length:  # With equal hashes and equal tails, the first eight bytes match.
                break
        slot = _next(slots, slot)
    return slot


@inline
def _likely_slot(slots: I64, hashed: int) -> int:
    """Return a hash's first slot if that holds it, or else its second."""
    slot = _home(slots, hashed)
    return slot + 2 * (slots[np.uint64(slot)] != hashed)  # type: ignore[no-any-return]


@inline
def _find_most(
    table: _Table, data: U8, starts: I32, lengths: I32, hashes: I64, ids: I32, others: I32,
    is_adding: bool,
) -> int:  # fmt: skip
    """Hash up to WINDOW tokens, and fill in most of their ids with no branch.

    Those are the boundaries, the tokens of up to 16 bytes that are in their first two slots and,
    unless `is_adding`, most unknown tokens. List the rest in `others`, and count them.
    """
    (slots, text, offsets), count = table, 0
    hash_window(data, starts, lengths, hashes[: len(ids)])
    for i in range(len(ids)):
        prefetch(slots, _home(slots, hashes[i]))
    for i in range(len(ids)):
        length, slot = lengths[i], _likely_slot(slots, hashes[i])
        entry = slots[np.uint64(slot + 1)]
        ids[i] = choose(length < 0, ~length, choose(entry != 0, entry & _ID, UNKNOWN))
        others[np.uint32(count)] = i
        is_sure = (length <= _SHORT) & _holds(slots, slot, length, hashes[i])
        count += (length >= 0) & choose(entry != 0, not is_sure, is_adding)
    for other in range(count):
        prefetch(text, offsets[ids[others[other]]] + _SHORT)
    if count < _FEW:
        return count
    listed, count = count, 0
    for other in range(listed):
        i = others[other]
        length, rest = lengths[i], max(lengths[i] - _SHORT, 0)
        is_same = head(data, starts[i] + _SHORT, rest) == head(text, offsets[ids[i]] + _SHORT, rest)
        is_held = _holds(slots, _likely_slot(slots, hashes[i]), length, hashes[i])
        others[np.uint32(count)] = i
        count += not (is_held & is_same & (rest > 0) & (rest <= 8))
    return count


@inline
def _find_token(table: _Table, data: U8, start: int, length: int, hashed: int) -> int:
    """Return the id of data[start:][:length], or UNKNOWN."""
    entry = table.slots[_slot(table, data, start, length, hashed) + 1]
    return entry & _ID if entry else UNKNOWN


@inline
def _find_window(table: _Table, data: U8, starts: I32, lengths: I32, ids: I32) -> None:
    """Fill in the ids of up to WINDOW tokens of a Spans."""
    hashes, others = local(WINDOW, np.int64), local(WINDOW, np.uint32)
    for other in range(_find_most(table, data, starts, lengths, hashes, ids, others, False)):
        i = others[other]
        ids[i] = _find_token(table, data, starts[i], lengths[i], hashes[i])


@inline
def _table_at(lexicon: I64) -> _Table:
    """Return the arrays that `Lexicon.addresses` listed."""
    slots, text = array_at(lexicon, 0, np.int64), array_at(lexicon, 1, np.uint8)
    return _Table(slots, text, array_at(lexicon, 2, np.int64))


@inline
def split_short_line(line: Any, mode: int, starts: I32, lengths: I32) -> int:
    """Find a line's tokens, with START and END, as in a Spans. Return how many they are.

    `line` is UTF-8, and may end in a line feed. Return 0 if it is blank, is several lines, or may
    be too long for the arrays.
    """
    if len(line) >> (mode & WORDS) > len(starts) - 3:  # A word and its space take two bytes.
        return 0
    used, size = split_line(line, 0, mode, starts, lengths, 0)
    return size if used >= len(line) else 0


@inline
def find_line(lexicon: I64, line: Any, mode: int, ids: I32) -> int:
    """Fill `ids` with the ids of the tokens of `split_short_line`, and return how many they are."""
    starts, lengths = local(WINDOW, np.int32), local(WINDOW, np.int32)
    size = split_short_line(line, mode, starts[: len(ids)], lengths)
    _find_window(_table_at(lexicon), line, starts, lengths, ids[:size])
    return size


@kernel
def _find(
    slots: I64, text: U8, offsets: I64, data: U8, starts: I32, lengths: I32, ids: Out[I32]
) -> None:
    """Take the arrays one by one: two NamedTuples would add a quarter to a small `predict`."""
    table = _Table(slots, text, offsets)
    for first in range(0, len(ids), WINDOW):
        _find_window(table, data, starts[first:], lengths[first:], ids[first : first + WINDOW])


@kernel
def find_in(lexicon: I64, token: bytes) -> int:
    """Return a token's id, or UNKNOWN, in the table that `Lexicon.addresses` gave."""
    data: Any = token
    return _find_token(_table_at(lexicon), data, 0, len(data), hash_token(data, 0, len(data)))


@kernel
def _add(table: Out[_Table], size: int, spans: Spans, ids: Out[I32], done: int) -> tuple[int, int]:
    """Fill ids[done:] until room runs out. Return where it stopped, and the lexicon's new size."""
    (slots, text, offsets), data = table, spans.data
    hashes, others = local(WINDOW, np.int64), local(WINDOW, np.uint32)
    for first in range(done, len(ids), WINDOW):
        starts, lengths = spans.starts[first:], spans.lengths[first:]
        window = ids[first : first + WINDOW]
        for other in range(_find_most(table, data, starts, lengths, hashes, window, others, True)):
            i = others[other]
            start, length = starts[i], lengths[i]
            slot = _slot(table, data, start, length, hashes[i])
            if not slots[slot + 1]:
                used = offsets[size]
                if size + 1 == len(offsets) or used + length > len(text):
                    return first + i, size
                offsets[size + 1] = copy_bytes(data, start, start + length, text, used)
                slots[slot], slots[slot + 1] = hashes[i], length << 32 | size
                size += 1
            window[i] = slots[slot + 1] & _ID
    return len(ids), size


@kernel
def _index(slots: Out[I64], text: U8, offsets: I64, size: int) -> None:
    """Enter distinct tokens in an empty table."""
    hashes = local(WINDOW, np.int64)
    for first in range(UNKNOWN, size, WINDOW):
        bounds = offsets[first : min(first + WINDOW, size) + 1]
        for i in range(len(bounds) - 1):
            hashes[i] = hash_token(text, bounds[i], bounds[i + 1] - bounds[i])
            prefetch(slots, _home(slots, hashes[i]))
        for i in range(len(bounds) - 1):
            slot = _home(slots, hashes[i])
            while slots[slot + 1]:
                slot = _next(slots, slot)
            slots[slot], slots[slot + 1] = hashes[i], bounds[i + 1] - bounds[i] << 32 | first + i
