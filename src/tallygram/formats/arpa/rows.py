"""Parse the rows of one section: a log probability, some tokens, and perhaps a weight."""

import re
from typing import NamedTuple

import numpy as np

from tallygram.formats.arpa.layout import REMEDY, Chunk, Layout
from tallygram.formats.arpa.numbers import LN_10, ZERO, read_number
from tallygram.runtime.arrays import F32, I32, U8, Out
from tallygram.runtime.intrinsics import bytes_in_ranges, trailing_zeros
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import Spans

_TAB, _NEWLINE, _RETURN, _SPACE = b"\t\n\r "
_TOKEN_ENDS = (_TAB, _NEWLINE), (_RETURN, _RETURN), (_SPACE, _SPACE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


class ParsedRows(NamedTuple):
    """The rows of a chunk, with natural logarithms."""

    tokens: Spans
    """Each row's tokens in turn."""
    log_probs: F32
    backoffs: F32
    lines: I32
    """Each row's line, counted from the section's heading."""

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.lines)


class _Columns(NamedTuple):
    """Where `_parse` writes. The first two have an entry for each token, the rest for each row."""

    starts: Out[I32]
    lengths: Out[I32]
    log_probs: Out[F32]
    backoffs: Out[F32]
    lines: Out[I32]


def parse(layout: Layout, chunk: Chunk, order: int) -> ParsedRows:
    """Parse rows of `order` tokens.

    The order settles what a number is: in `-1.5 route 66`, it is a token in a 2-gram's row and a
    back-off weight in a 1-gram's.
    """
    room = min(chunk.lines, len(chunk.data) // (2 * order + 2) + 1)
    starts, lengths = np.empty((2, room * order), np.int32)
    log_probs, backoffs = np.empty((2, room), np.float32)
    lines = np.empty(room, np.int32)
    size, bad = _parse(chunk.data, order, _Columns(starts, lengths, log_probs, backoffs, lines))
    if bad >= 0:
        text = chunk.data[bad : bad + 200].tobytes().partition(b"\n")[0].decode(errors="replace")
        line, fields = chunk.line + int(lines[size]), text.split()
        for number in filter(_DECIMAL_COMMA.fullmatch, fields[:1] + fields[order + 1 :]):
            raise layout.error(
                line,
                f"{number} has a decimal comma, and ARPA needs a point. "
                "Make the file again with LC_ALL=C set, or change the commas in its numbers",
            )
        raise layout.error(
            line,
            f"expected a log probability, {order} token(s) and perhaps a weight below {-ZERO}, "
            f"not {text.strip()!r}. {REMEDY}",
        )
    tokens = Spans(chunk.data, starts[: size * order], lengths[: size * order], lines[:0])
    lines = lines[:size] + (chunk.line - layout.heading_line)
    return ParsedRows(tokens, log_probs[:size], backoffs[:size], lines)


@kernel
def _parse(data: U8, order: int, columns: _Columns) -> tuple[int, int]:
    """Return the number of good rows, and where the first bad one starts, or -1."""
    starts, lengths, log_probs, backoffs, lines = columns
    at = row = line = 0
    while at < len(data):
        first = at = _skip_blanks(data, at)
        if data[at] != _NEWLINE:
            lines[row] = line
            log_prob, at = read_number(data, at)
            if log_prob != log_prob or not _is_blank(data[at]):
                return row, first
            for token in range(row * order, (row + 1) * order):
                if data[at] == _NEWLINE:
                    return row, first
                start = _skip_blanks(data, at + 1)
                at = _token_end(data, start)
                if at == start:
                    return row, first
                starts[token], lengths[token] = start, at - start
            backoff, at = 0.0, _skip_blanks(data, at)
            if data[at] != _NEWLINE:
                backoff, at = read_number(data, at)
                at = _skip_blanks(data, at)
                if not backoff < -ZERO or data[at] != _NEWLINE:
                    return row, first
            log_probs[row], backoffs[row] = _natural(log_prob), _natural(backoff)
            row += 1
        at += 1
        line += 1
    return row, -1


@inline
def _natural(log: float) -> float:
    return log * LN_10 if log > ZERO else -np.inf


@inline
def _is_blank(byte: int) -> bool:
    """Tell whether a byte separates fields. As in KenLM, other white space is part of a token."""
    return byte in (_SPACE, _TAB, _RETURN)


@inline
def _skip_blanks(data: U8, at: int) -> int:
    while data[at] <= _SPACE and _is_blank(data[at]):
        at += 1
    return at


@inline
def _token_end(data: U8, at: int) -> int:
    while True:
        tabs_and_feeds, returns, spaces = bytes_in_ranges(data, at, _TOKEN_ENDS)
        length: int = trailing_zeros(tabs_and_feeds | returns | spaces)
        at += length
        if length < 64:
            return at
