"""Pick one field out of many lines of JSON, without holding the GIL.

The scanner takes only what is plainly right: valid JSON, with the field once, spelled as given,
and a string or null. It declines a chunk that holds anything else. `json_lines.py` then parses that
chunk, so all leniency and every error are decided there.
"""

import numpy as np

from tallygram.records.batches import Batch
from tallygram.records.packed import (
    QUOTE,
    SPACE,
    Packed,
    after_line_end,
    copy_bytes,
    is_line_end,
    same_bytes,
    worth_scanning,
)
from tallygram.runtime.arrays import I64, U8, Out
from tallygram.runtime.intrinsics import eight_bytes, local, trailing_zeros
from tallygram.runtime.kernels import inline, kernel

_TAB, _BACKSLASH, _COMMA, _COLON, _DOT, _MINUS, _PLUS, _ZERO = b"\t\\,:.-+0"
_OBJECT, _ARRAY = b"{["  # Each is closed by the byte two after it.
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_NAN = int.from_bytes(b"NaN", "little")
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_DEEPEST = 64
_LONGEST_NUMBER = 100
_ONES = 0x0101010101010101
_TOP_BITS = (_ONES << 7) - (1 << 64)  # As a signed integer.
_DECLINED = -1


def scan_json_lines(chunk: str, field: str) -> tuple[Batch, int] | None:
    """Return the records and the number of lines, or None to decline."""
    if (data := worth_scanning(chunk)) is None:
        return None
    most = len(data) // 8 + 1  # No row is shorter than {"a":""}.
    starts, stops, offsets = (np.empty(most + 1, np.int64) for _ in range(3))
    texts, name = np.empty(len(data) + 8, np.uint8), field.encode(errors="surrogatepass")
    rows, lines = _scan(data, np.frombuffer(name, np.uint8), starts, stops, texts, offsets)
    if rows == _DECLINED:
        return None
    originals = Packed(data, starts[:rows].copy(), stops[:rows].copy())
    packed = Packed(texts, offsets[:rows], offsets[1 : rows + 1])
    return packed.batch(originals=originals, kind="jsonl"), lines


@kernel
def _scan(
    data: U8, field: U8, starts: Out[I64], stops: Out[I64], texts: Out[U8], offsets: Out[I64]
) -> tuple[int, int]:
    at = rows = lines = offsets[0] = 0
    while at < len(data):
        start, at = at, _after_spaces(data, at)
        is_row = _byte(data, at) == _OBJECT
        if is_row:
            at, offsets[rows + 1] = _row(data, at, field, texts, offsets[rows])
        if at == _DECLINED or (at < len(data) and not is_line_end(data[at])):
            return _DECLINED, 0
        at = after_line_end(data, at)
        starts[rows], stops[rows] = start, at
        rows, lines = rows + is_row, lines + 1
    return rows, lines


@inline
def _row(data: U8, at: int, field: U8, out: U8, to: int) -> tuple[int, int]:
    """Check an object, and write its text to out[to:]. Return where the object and the text end."""
    opened = local(_DEEPEST, np.int64)  # The bracket of each object or array that is open.
    # For `a.b`, the value of the key `a` has matched two bytes of the field's name.
    matched = local(_DEEPEST, np.int64)
    depth = value_matched = most_matched = 0
    while True:
        byte, is_text = _byte(data, at), value_matched > len(field)
        is_opening = byte in (_OBJECT, _ARRAY)
        if byte == QUOTE:
            at, end = _string(data, at, out, to)
            to = end if is_text else to
        elif is_text and eight_bytes(data, at) & 0xFFFFFFFF != _NULL:
            return _DECLINED, to
        elif not is_opening:
            at = _after_scalar(data, at)
        elif depth < _DEEPEST:
            opened[depth], matched[depth] = byte, value_matched
            depth, at = depth + 1, at + 1
        else:
            return _DECLINED, to
        if at == _DECLINED:
            return _DECLINED, to
        at = _after_spaces(data, at)
        while _byte(data, at) == opened[depth - 1] + 2:
            depth, at, is_opening = depth - 1, _after_spaces(data, at + 1), False
            if depth == 0:
                return at if most_matched > len(field) else _DECLINED, to
        if not is_opening:
            if _byte(data, at) != _COMMA:
                return _DECLINED, to
            at = _after_spaces(data, at + 1)
        value_matched = -1
        if opened[depth - 1] == _OBJECT:
            if _byte(data, at) != QUOTE:
                return _DECLINED, to
            at, end = _string(data, at, out, to)
            if at == _DECLINED or _byte(data, _after_spaces(data, at)) != _COLON:
                return _DECLINED, to
            at = _after_spaces(data, _after_spaces(data, at) + 1)
            value_matched = _match(field, matched[depth - 1], out, to, end)
            if value_matched >= 0:
                if matched[depth - 1] != most_matched:  # A second key leads towards the field.
                    return _DECLINED, to
                most_matched = value_matched


@inline
def _match(field: U8, done: int, key: U8, start: int, stop: int) -> int:
    """Return how much of the field's name is matched after a key and its dot, or -1."""
    end = done + stop - start
    if done < 0 or end > len(field) or (end < len(field) and field[end] != _DOT):
        return -1
    return end + 1 if same_bytes(key, start, field, done, stop - start) else -1


@inline
def _byte(data: U8, at: int) -> int:
    return np.int64(data[np.uint64(at)]) if at < len(data) else 0  # type: ignore[return-value]


@inline
def _after_spaces(data: U8, at: int) -> int:
    while _byte(data, at) == SPACE or _byte(data, at) == _TAB:
        at += 1
    return at


@inline
def _after_digits(data: U8, at: int) -> int:
    """Pass one digit or more."""
    start = at
    while _ZERO <= _byte(data, at) <= _ZERO + 9:
        at += 1
    return at if at > start else _DECLINED


@inline
def _after_scalar(data: U8, start: int) -> int:
    """Pass a number, null, true, false, or the NaN that Python writes."""
    word = eight_bytes(data, start)
    if word & 0xFFFFFFFF == _NULL or word & 0xFFFFFFFF == _TRUE:
        return start + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return start + 5
    if word & 0xFFFFFF == _NAN:
        return start + 3
    at = start + (_byte(data, start) == _MINUS)
    at = at + 1 if _byte(data, at) == _ZERO else _after_digits(data, at)
    if at != _DECLINED and _byte(data, at) == _DOT:
        at = _after_digits(data, at + 1)
    if at != _DECLINED and _byte(data, at) | 32 == ord("e"):
        sign = _byte(data, at + 1)
        at = _after_digits(data, at + 1 + (sign in (_MINUS, _PLUS)))
    return at if at - start <= _LONGEST_NUMBER else _DECLINED


@inline
def _string(data: U8, at: int, out: U8, to: int) -> tuple[int, int]:
    """Write the string that opens at `at` to out[to:]. Return where each of the two ends."""
    at += 1
    while True:
        stop = _next_special(data, at)
        to = copy_bytes(data, at, stop, out, to)
        if _byte(data, stop) == QUOTE:
            return stop + 1, to
        if _byte(data, stop) != _BACKSLASH:
            return _DECLINED, to
        escaped = _ESCAPES[_byte(data, stop + 1)]
        if escaped != 0:
            out[to] = escaped
            at, to = stop + 2, to + 1
            continue
        point, at = _code_unit(data, stop), stop + 6
        low = _code_unit(data, at) if 0xD800 <= point < 0xDC00 else 0
        if 0xDC00 <= low < 0xE000:
            point, at = 0x10000 + ((point - 0xD800) << 10) + low - 0xDC00, at + 6
        if point < 0 or 0xD800 <= point < 0xE000:
            return _DECLINED, to
        to = _write_utf8(point, out, to)


@inline
def _next_special(data: U8, at: int) -> int:
    """Find a quote, a backslash, a control character or the end, eight bytes at a time."""
    while True:
        word = eight_bytes(data, at)
        # Subtracting sets the top bit of the first byte that was smaller than what is subtracted.
        quotes, slashes = word ^ (_ONES * QUOTE), word ^ (_ONES * _BACKSLASH)
        below = (quotes - _ONES) | (slashes - _ONES) | (word - _ONES * SPACE)
        found = below & ~word & _TOP_BITS
        if found != 0:
            return at + (trailing_zeros(found) >> 3)  # type: ignore[no-any-return]
        at += 8


@inline
def _code_unit(data: U8, at: int) -> int:
    r"""Read an escape such as \u00e9."""
    if _byte(data, at) != _BACKSLASH or _byte(data, at + 1) != ord("u"):
        return _DECLINED
    unit = 0
    for place in range(at + 2, at + 6):
        digit, letter = _byte(data, place) - _ZERO, (_byte(data, place) | 32) - ord("a")
        if not (0 <= digit < 10 or 0 <= letter < 6):
            return _DECLINED
        unit = unit * 16 + (digit if digit < 10 else letter + 10)
    return unit


@inline
def _write_utf8(point: int, out: U8, to: int) -> int:
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    out[to] = point >> (6 * more) | (0xFF80 >> more if more else 0) & 0xFF
    for i in range(1, more + 1):
        out[to + i] = 0x80 | (point >> (6 * (more - i))) & 0x3F
    return to + more + 1
