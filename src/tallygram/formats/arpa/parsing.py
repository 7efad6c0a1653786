"""Parse an ARPA file: its header, and the lines of each section, in chunks."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from tallygram.formats.arpa.numbers import LN_10, ZERO, read_number
from tallygram.formats.kinds import MOST_PROSE
from tallygram.runtime.arrays import F32, I32, U8, Out
from tallygram.runtime.errors import DataError, LimitError
from tallygram.runtime.intrinsics import bytes_in_ranges, trailing_zeros
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_LINE, MAX_NGRAMS, MAX_ORDER
from tallygram.text.spans import Spans

REMEDY = "If the file is cut short, get a whole copy; otherwise correct the line"
_CHUNK = 1 << 20
_TAB, _NEWLINE, _RETURN, _SPACE, _BACKSLASH = b"\t\n\r \\"
_TOKEN_ENDS = (_TAB, _NEWLINE), (_RETURN, _RETURN), (_SPACE, _SPACE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_COUNT = re.compile(rb"ngram\s+(\d{1,30})\s*=\s*(\d{1,30})")
_HEADING = re.compile(rb"\n[ \t\r]*\\")
_OTHER_FORMATS = {
    rb"\s*iARPA\s*$": "is IRSTLM's iARPA, not ARPA; convert it with `compile-lm --text=yes`",
    rb"\s*qARPA\b": "is IRSTLM's quantised qARPA, not ARPA; give the file that it was made from",
    rb"mmap lm ": "is a KenLM binary that is compressed or piped; give the uncompressed file",
    rb"Trie Language Model": "is a Sphinx binary; convert it with `sphinx_lm_convert -ofmt arpa`",
    rb'.{0,8}\{"__metadata__"': (
        "is a Tallygram file that is compressed, piped or damaged; give a whole, uncompressed file"
    ),
    rb"(.*\r)?\\data\\\r+ngram": r"has old Mac line ends; convert it with `tr '\r' '\n'`",
    rb"\xff\xfe|\xfe\xff": "is UTF-16; convert it with `iconv -f utf-16 -t utf-8`",
}


class Chunk(NamedTuple):
    """Whole lines, each ended by a line feed."""

    data: U8
    line: int
    """The line number, in the file, of the first line."""
    lines: int
    """How many lines there are."""


class Layout:
    """Reads an open ARPA file from top to bottom. The constructor reads the header."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self.name = file, name
        self._rest = b""  # Read from the file, but not yet used.
        self.line = 0
        """The number of the last line used."""
        self.heading_line = 0
        """The number of the latest section's heading, from which its lines are counted."""
        self._skip_prose()
        self.counts: list[int] = []
        """The n-grams that the header promises for each order."""
        self._heading = self._read_counts()

    def error(self, line: int, message: str) -> DataError:
        """Say what is wrong with a line."""
        return DataError(f"{self.name}, line {line}: {message}")

    def section_error(self, line: int, message: str) -> DataError:
        """Do the same for a line that is counted from the latest section's heading."""
        return self.error(self.heading_line + int(line), message)

    def section(self, order: int) -> Iterator[Chunk]:
        """Yield the lines of the next order. An empty section may be left out."""
        self.heading_line = self.line
        if self._heading != b"\\%d-grams:" % order:
            if self.counts[order - 1]:
                raise self._unexpected(self._heading, f"\\{order}-grams:")
            return
        while text := self._rest or self._to_line_end(self._file.read(_CHUNK)):
            data, self._rest = np.frombuffer(text, np.uint8), b""
            lines, may_have_heading = _count_lines(data)
            heading = _HEADING.search(b"\n" + text) if may_have_heading else None
            if heading:
                data, self._rest = data[: heading.start()], text[heading.start() :]
                lines = text.count(b"\n", 0, heading.start())
            yield Chunk(data, self.line + 1, lines)
            self.line += lines
            if heading:
                break
        self._heading = self._take_line().strip()
        if not self._heading:
            raise self._unexpected(b"", "\\end\\")

    def finish(self) -> None:
        """Require the last line, and read on, so that a compressed file's checksum is verified."""
        if self._heading != b"\\end\\":
            raise self._unexpected(self._heading, "\\end\\")
        while self._file.read(_CHUNK):
            pass

    def _skip_prose(self) -> None:
        room = MOST_PROSE
        while line := self._file.readline(room):
            room -= len(line)
            self.line += 1
            line = line.removeprefix(b"\xef\xbb\xbf")
            if line.strip() == b"\\data\\":
                return
            for signature, what in _OTHER_FORMATS.items():
                if re.match(signature, line):
                    raise DataError(f"{self.name} {what}")
        raise self.error(
            max(self.line, 1),
            "no \\data\\ line so far, so this is not an ARPA file, and not a Tallygram model. "
            "If it is cut short, get a whole copy; if it is text, use `tallygram train` on it",
        )

    def _read_counts(self) -> bytes:
        """Fill in the counts, and return the line after them."""
        while line := self._take_line():
            if line.isspace():
                continue
            count = _COUNT.fullmatch(line.strip())
            if not count or int(count[1]) != len(self.counts) + 1:
                break
            if int(count[1]) > MAX_ORDER or int(count[2]) > MAX_NGRAMS:
                limits = f"order {MAX_ORDER}, with {MAX_NGRAMS:,} n-grams in each"
                raise LimitError(
                    f"{self.name}, line {self.line}: past the limit of {limits}; "
                    "correct the header, or prune the model"
                )
            self.counts.append(int(count[2]))
        if not self.counts or not line.lstrip().startswith(b"\\"):
            raise self._unexpected(line.strip(), f"ngram {len(self.counts) + 1}=COUNT")
        return line.strip()

    def _unexpected(self, found: bytes, expected: str) -> DataError:
        if not found:
            return self.error(self.line, "the file is cut short here; get a whole copy")
        shown = found[:60].decode(errors="replace")
        return self.error(self.line, f"expected `{expected}`, not `{shown}`. {REMEDY}")

    def _take_line(self) -> bytes:
        line, newline, self._rest = (self._rest or self._to_line_end(b"")).partition(b"\n")
        self.line += len(newline)
        return line + newline

    def _to_line_end(self, text: bytes) -> bytes:
        """Read on to the end of a line."""
        tail = self._file.readline(MAX_LINE)
        if len(tail) == MAX_LINE:
            line = self.line + text.count(b"\n") + 1
            raise self.error(line, f"over {MAX_LINE:,} bytes long; get an undamaged copy")
        text += tail
        return text if not text or text.endswith(b"\n") else text + b"\n"


@kernel
def _count_lines(data: U8) -> tuple[int, bool]:
    """Count the lines, and tell whether any might be a section's heading."""
    lines, may_have_heading = 1, (data[0] == _BACKSLASH) | (data[0] <= _SPACE)
    for i in range(len(data) - 1):
        ends, following = data[i] == _NEWLINE, data[np.uint64(i + 1)]
        lines += ends
        may_have_heading |= ends & ((following == _BACKSLASH) | (following <= _SPACE))
    return lines, may_have_heading


class ParsedLines(NamedTuple):
    """The lines of a chunk that are not blank, with natural logarithms."""

    log_probs: F32
    backoffs: F32
    lines: I32
    """Each line's number, counted from the section's heading."""


def parse(layout: Layout, chunk: Chunk, order: int) -> tuple[Spans, ParsedLines]:
    """Return the tokens, line by line, and the values of some lines that each have `order` tokens.

    The order settles what a number is: in `-1.5 route 66`, it is a token in a 2-gram's line and a
    back-off weight in a 1-gram's.
    """
    room = min(chunk.lines, len(chunk.data) // (2 * order + 2) + 1)
    starts, lengths = np.empty((2, room * order), np.int32)
    log_probs, backoffs = np.empty((2, room), np.float32)
    lines = np.empty(room, np.int32)
    size, bad = _parse(chunk.data, order, starts, lengths, ParsedLines(log_probs, backoffs, lines))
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
    return tokens, ParsedLines(log_probs[:size], backoffs[:size], lines)


@kernel
def _parse(
    data: U8, order: int, starts: Out[I32], lengths: Out[I32], parsed: Out[ParsedLines]
) -> tuple[int, int]:
    """Return the number of good lines, and where the first bad one starts, or -1."""
    log_probs, backoffs, lines = parsed
    at = size = line = 0
    while at < len(data):
        first = at = _skip_blanks(data, at)
        if data[at] != _NEWLINE:
            lines[size] = line
            log_prob, at = read_number(data, at)
            if log_prob != log_prob or not _is_blank(data[at]):
                return size, first
            for token in range(size * order, (size + 1) * order):
                if data[at] == _NEWLINE:
                    return size, first
                start = _skip_blanks(data, at + 1)
                at = _token_end(data, start)
                if at == start:
                    return size, first
                starts[token], lengths[token] = start, at - start
            backoff, at = 0.0, _skip_blanks(data, at)
            if data[at] != _NEWLINE:
                backoff, at = read_number(data, at)
                at = _skip_blanks(data, at)
                if not backoff < -ZERO or data[at] != _NEWLINE:
                    return size, first
            log_probs[size], backoffs[size] = _natural(log_prob), _natural(backoff)
            size += 1
        at += 1
        line += 1
    return size, -1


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
