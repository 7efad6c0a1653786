"""Find the tokens of UTF-8 text, as places in its bytes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallygram.runtime.arrays import I32, U8, Array, Out
from tallygram.runtime.errors import LimitError
from tallygram.runtime.intrinsics import bytes_in_ranges, choose, eight_bytes, trailing_zeros
from tallygram.runtime.kernels import inline, kernel

START, END, UNKNOWN = 0, 1, 2
"""The special ids. Ordinary tokens follow them."""

WORDS, VERBATIM = 1, 2
"""The flags of a `mode`. Without WORDS, tokens are characters. With VERBATIM, only ASCII_SPACES are
white space, as in KenLM, and a byte-order mark is text."""
KEEP_LEADING, KEEP_TRAILING = 4, 8
"""Two more flags: white space at that side of a line is text, as at the cut edge of a fragment."""
ASCII_SPACES = " \t\n\v\f\r"

Allocate: TypeAlias = Callable[[int, Any], Array]
"""Makes a flat array of a size and a type, as `np.empty` and `Resources.empty` do."""

_NEWLINE = ord("\n")
_START_MARK = int.from_bytes(b"<s>", "little")
_END_MARK = int.from_bytes(b"</s>", "little")
_BYTE_ORDER_MARK = int.from_bytes("\ufeff".encode(), "little")
_SPACE_LEADS = (32, 32), (0, 31), (0xC2, 0xC2), (0xE1, 0xE3)
"""Ranges of the bytes that can begin white space. Only the first, the space itself, always does."""
_OTHER_SPACES = 0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000
_STRETCH = 60  # Bytes whose words are found at once. With a last wide space, they fit in 63 bits.


class Spans(NamedTuple):
    """The tokens of some lines. Token i is data[starts[i]:][:lengths[i]].

    Each line that is not blank is framed by START and END, which are told by the negative lengths
    ~START and ~END. Line j's tokens are lines[j] to lines[j + 1]; a blank line has none. The one
    line "a cat", as words, has starts [0, 0, 2, 0], lengths [-1, 1, 3, -2] and lines [0, 4].
    """

    data: U8
    starts: I32
    lengths: I32
    lines: I32


def split(text: bytes, *, mode: int, empty: Allocate = np.empty) -> Spans:
    """Split valid UTF-8, each line ended by a line feed, into words or characters."""
    data = np.frombuffer(text, np.uint8)
    newlines = int(np.count_nonzero(data == _NEWLINE))
    room = (len(data) // 2 if mode & WORDS else len(data)) + 2 * newlines + 1
    check_room(max(len(data), room))
    starts, lengths = empty(2 * room, np.int32).reshape(2, room)
    lines = np.zeros(newlines + 1, np.int32)
    _split_lines(data, mode, starts, lengths, lines)
    return Spans(data, starts[: lines[-1]], lengths[: lines[-1]], lines)


def check_room(size: int) -> None:
    """Refuse places beyond 32 bits. Preparation can make a line within the limit longer."""
    if size >= 1 << 31:
        raise LimitError("a line takes over 2 GB once prepared; break it into shorter lines")


def split_context(text: bytes, *, mode: int) -> Spans:
    """Split the beginning of a sequence into START and its tokens."""
    data = np.frombuffer(text, np.uint8)
    starts, lengths = np.empty(len(data) + 2, np.int32), np.empty(len(data) + 2, np.int32)
    size = _split_context(data, mode, starts, lengths)
    return Spans(data, starts[:size], lengths[:size], np.array([0, size], np.int32))


@kernel
def _split_context(data: U8, mode: int, starts: Out[I32], lengths: Out[I32]) -> int:
    starts[0], lengths[0] = 0, ~START
    return _split_tokens(data, 0, mode, True, starts, lengths, 1)[1]


@kernel
def _split_lines(data: U8, mode: int, starts: Out[I32], lengths: Out[I32], lines: Out[I32]) -> None:
    at = size = 0
    for line in range(1, len(lines)):
        at, size = split_line(data, at, mode, starts, lengths, size)
        lines[line] = size


@inline
def split_line(
    data: U8, at: int, mode: int, starts: I32, lengths: I32, first: int
) -> tuple[int, int]:
    """Write the framed line at data[at] from slot `first`; return the next line and free slot."""
    at, kept = _split_tokens(data, at, mode, False, starts, lengths, first + 1)
    if kept == first + 1:
        return at, first
    starts[first], lengths[first] = 0, ~START
    starts[kept], lengths[kept] = 0, ~END
    return at, kept + 1


@inline
def _split_tokens(
    data: U8, at: int, mode: int, is_context: bool, starts: I32, lengths: I32, first: int
) -> tuple[int, int]:
    """Write a line's tokens from slot `first`; return the next line and free slot.

    Leading words `<s>` and trailing words `</s>` are dropped, and so is white space around the
    line. A context keeps that white space, and runs on to the end of the data.
    """
    if head(data, at, 3) == _BYTE_ORDER_MARK and not mode & VERBATIM:
        at += 3  # As in files that were joined, or opened by hand.
    if not mode & WORDS:
        return _split_characters(data, at, mode, is_context, starts, lengths, first)
    at, size = _split_words(data, at, mode & VERBATIM != 0, is_context, starts, lengths, first)
    kept = first
    while kept < size and _is_word(data, starts[kept], lengths[kept], _START_MARK, 3):
        kept += 1
    if kept > first:
        for i in range(size - kept):
            starts[first + i], lengths[first + i] = starts[kept + i], lengths[kept + i]
        size -= kept - first
    while size > first and _is_word(data, starts[size - 1], lengths[size - 1], _END_MARK, 4):
        size -= 1
    return at, size


@inline
def _is_word(data: U8, start: int, length: int, word: int, word_length: int) -> bool:
    return head(data, start, word_length) == word and length == word_length


@inline
def _ends_line(data: U8, at: int, is_context: bool) -> bool:
    return at >= len(data) or (data[at] == _NEWLINE and not is_context)


@inline
def _split_characters(
    data: U8, at: int, mode: int, is_context: bool, starts: I32, lengths: I32, first: int
) -> tuple[int, int]:
    size = kept = first
    while not _ends_line(data, at, is_context):
        is_space = not is_context and _space_width(data, at, mode & VERBATIM != 0) > 0
        length = _character_width(data[at])
        if not is_space or size > first or mode & KEEP_LEADING:
            starts[size], lengths[size] = at, length
            size += 1
            kept = kept if is_space and not mode & KEEP_TRAILING else size
        at += length
    return at + 1, kept


@inline
def _split_words(
    data: U8, at: int, verbatim: bool, is_context: bool, starts: I32, lengths: I32, size: int
) -> tuple[int, int]:
    """Take the line a stretch at a time, as a mask with a bit for each byte that is in a word.

    A loop over bytes would mispredict the end of almost every word. A word that the end of a
    stretch has cut is written as far as it goes, and then written again by the next stretch.
    """
    is_cut, has_ended = 0, False
    while not has_ended:
        letters, width, has_ended = _letters(data, at, verbatim, is_context)
        goes_on = is_cut & letters
        size -= goes_on
        start = choose(goes_on != 0, starts[size], at + trailing_zeros(letters))
        begins, ends = letters & ~(letters << 1), ~letters & letters << 1
        while ends:
            starts[np.uint32(size)] = start
            lengths[np.uint32(size)] = at + trailing_zeros(ends) - start
            begins, ends, size = begins & begins - 1, ends & ends - 1, size + 1
            start = at + trailing_zeros(begins)
        is_cut = letters << 1 >> width & 1
        at += width
    return at + 1, size


@inline
def _letters(data: U8, at: int, verbatim: bool, is_context: bool) -> tuple[int, int, bool]:
    """Return the mask of the stretch at data[at], its width, and whether the line ends there."""
    spaces, controls, two_bytes, three_bytes = bytes_in_ranges(data, at, _SPACE_LEADS)
    doubtful, width = (controls | two_bytes | three_bytes) & (1 << _STRETCH) - 1, _STRETCH
    while doubtful:
        place = trailing_zeros(doubtful)
        if _ends_line(data, at + place, is_context):
            return ~spaces & (1 << place) - 1, place, True
        length = _space_width(data, at + place, verbatim)
        spaces |= (1 << length) - 1 << place
        width = max(width, place + length)
        doubtful &= doubtful - 1
    return ~spaces & (1 << width) - 1, width, False


@inline
def head(data: U8, start: int, length: int) -> int:
    """Return a token's first eight bytes as one little-endian integer, padded with zeros."""
    return first_bytes(eight_bytes(data, start), length)


@inline
def first_bytes(word: int, length: int) -> int:
    """Keep the first `length` bytes of a little-endian integer."""
    return word & (-1 if length >= 8 else (1 << 8 * length) - 1)


@inline
def _character_width(lead: int) -> int:
    return 1 if lead < 0x80 else 2 + (lead >= 0xE0) + (lead >= 0xF0)


@inline
def character_at(data: U8, at: int) -> tuple[int, int]:
    """Return the code point that begins at data[at], and where the next one begins."""
    code = data[at] + 0  # Adding widens the byte to 64 bits.
    if code < 0x80:
        return code, at + 1
    width = _character_width(code)
    if width == 3:  # As in Chinese. This is quicker than the loop.
        return (code & 0x0F) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F, at + 3
    code &= 0x7F >> width
    for i in range(1, width):
        code = code << 6 | data[at + i] & 0x3F
    return code, at + width


@inline
def _space_width(data: U8, at: int, verbatim: bool) -> int:
    """Return the bytes in the character at data[at] if `str.isspace` holds for it, else 0."""
    lead = data[at]
    if 32 < lead < 0xC2:
        return 0
    if lead == 32 or 9 <= lead <= 13:
        return 1
    if verbatim or lead > 0xE3 or 0xC2 < lead < 0xE1:
        return 0
    code, after = character_at(data, at)
    is_space = 28 <= code <= 31 or 0x2000 <= code <= 0x200A or code in _OTHER_SPACES
    return after - at if is_space else 0
