"""The parts of an ARPA file: its header, and each section's rows in chunks of whole lines."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from tallygram.formats.kinds import MOST_PROSE
from tallygram.runtime.arrays import U8
from tallygram.runtime.errors import DataError, LimitError
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import MAX_LINE, MAX_NGRAMS, MAX_ORDER

REMEDY = "If the file is cut short, get a whole copy; otherwise correct the line"
_CHUNK = 1 << 20
_NEWLINE, _SPACE, _BACKSLASH = b"\n \\"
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
        """The line of the latest section's heading, from which its rows' lines are counted."""
        self._skip_prose()
        self.counts: list[int] = []
        """The rows that the header promises for each order."""
        self._heading = self._read_counts()

    def error(self, line: int, message: str) -> DataError:
        """Say what is wrong with a line."""
        return DataError(f"{self.name}, line {line}: {message}")

    def row_error(self, line: int, message: str) -> DataError:
        """Do the same for a line that is counted from the latest section's heading."""
        return self.error(self.heading_line + int(line), message)

    def section(self, order: int) -> Iterator[Chunk]:
        """Yield the rows of the next order. An empty section may be left out."""
        self.heading_line = self.line
        if self._heading != b"\\%d-grams:" % order:
            if self.counts[order - 1]:
                raise self._unexpected(self._heading, f"\\{order}-grams:")
            return
        while text := self._take_lines():
            data = np.frombuffer(text, np.uint8)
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

    def _take_lines(self) -> bytes:
        text, self._rest = self._rest or self._to_line_end(self._file.read(_CHUNK)), b""
        return text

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
