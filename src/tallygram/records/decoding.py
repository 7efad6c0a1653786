"""A file's text, in chunks of whole lines."""

import codecs
import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import numpy as np

from tallygram.records.batches import BATCH_SIZE, check_length, line_feeds
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import (
    ARPA_EXTENSIONS,
    STANDARD_INPUT,
    display_name,
    extension,
    holds_compressed,
    is_file,
    located,
    reading,
)
from tallygram.runtime.limits import MAX_LINE, shown
from tallygram.runtime.progress import Advance

UNDECODED = "\udcff"
"""Stands for bytes that did not decode. It is half a surrogate pair, which no text holds."""
OR_SKIP = f". To leave out such rows, give {OPTION.skip_bad}"
_LONG = 10_000  # Characters from which NumPy counts line ends sooner than Python.
_MARK_ERRORS = "tallygram.mark"
# A strict decoder fails a whole buffer at once, and so cannot tell the line.
codecs.register_error(_MARK_ERRORS, lambda error: (UNDECODED, error.end))


@dataclass(frozen=True)
class TextFile:
    """A file, or a range of bytes in it that starts and stops at the start of a line."""

    path: str
    encoding: str = "utf-8"
    part: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, TypeError, ValueError):
            raise UsageError(
                f"{OPTION.encoding} {shown(self.encoding)} is not known; try utf-8, utf-16, "
                "gb18030 or cp1252"
            ) from None

    @property
    def name(self) -> str:
        """The file's name in messages."""
        return display_name(self.path)

    @property
    def is_regular(self) -> bool:
        """Whether it can be read more than once, unlike a pipe."""
        return self.path != STANDARD_INPUT and is_file(self.path)

    @property
    def size(self) -> int | None:
        """Bytes of text, where that is known without reading them."""
        if self.part:
            return self.part[1] - self.part[0]
        if not self.is_regular:
            return None
        with contextlib.suppress(OSError):
            if not holds_compressed(self.path):
                return located(self.path).stat().st_size
        return None

    def parts(self, step: int) -> list["TextFile"]:
        """Cut plain UTF-8 into parts of about `step` bytes. Anything else stays whole."""
        size = None if self.path.startswith(("http:", "https:")) else self.size  # It may not seek.
        if size is None or size <= step or codecs.lookup(self.encoding).name != "utf-8":
            return [self]
        cuts = [0]
        with located(self.path).open("rb", 1 << 14) as file:
            while cuts[-1] < size:
                file.seek(cuts[-1] + step)
                if not file.readline(step).endswith(b"\n"):
                    file.seek(size)
                cuts.append(file.tell())
        return [TextFile(self.path, self.encoding, part) for part in pairwise(cuts)]

    def place(self, line: int) -> str:
        """Name a line, counted from 1 in this file or part."""
        if self.part and self.part[0]:
            before = TextFile(self.path, self.encoding, (0, self.part[0]))
            line += sum(map(count_lines, before.chunks(lenient=True)))
        return f"{self.name}, line {line}"

    def chunks(self, advance: Advance = lambda _: None, *, lenient: bool = False) -> Iterator[str]:
        """Yield the text with its own line ends and byte-order mark.

        Bytes that do not decode are an error or, if `lenient`, become UNDECODED.
        """
        with reading(self.path) as binary:
            source = _Range(binary, *self.part) if self.part else binary
            text = io.TextIOWrapper(source, self.encoding, _MARK_ERRORS, newline="")  # type: ignore[type-var]
            lines = 0
            try:
                while chunk := text.read(BATCH_SIZE):
                    chunk += text.readline(MAX_LINE + 2)
                    self._check(chunk, lines, lenient)
                    lines += count_lines(chunk)
                    yield chunk
                    advance(len(chunk))
            except UnicodeError as error:
                raise DataError(
                    f"{self.name}, after line {lines}: {self.why_undecodable}"
                ) from error
            finally:
                text.detach()

    def _check(self, chunk: str, lines: int, lenient: bool) -> None:
        is_arpa = extension(self.path) in ARPA_EXTENSIONS or chunk[:32].split()[:1] == ["\\data\\"]
        if lines == 0 and (is_arpa or '{"__metadata__"' in chunk[:32]):
            what = "a generator" if r"\"generator" in chunk[:200] else "a model or counts file"
            raise DataError(f"{self.name} is {what}, not text; give a text file")
        # UTF-16 with no byte-order mark can pass for UTF-8, but has a zero byte in each line end.
        is_wide = lines == 0 and "\0" in chunk and chunk.count("\0") >= chunk.count("\n")
        bad = chunk.find("\0" if is_wide else UNDECODED)
        if bad >= 0 and (is_wide or not lenient):
            place = self.place(lines + 1 + count_lines(chunk[:bad]))
            raise DataError(f"{place}: {self.why_undecodable}" + OR_SKIP * (not is_wide))
        if len(chunk) > MAX_LINE:
            longest = max(map(len, line_feeds(chunk).split("\n")))
            check_length(longest, self.place(lines + 1 + count_lines(chunk.rstrip("\r\n"))))

    @property
    def why_undecodable(self) -> str:
        """The message for bytes that do not decode."""
        return (
            f"not {self.encoding} text. Name its encoding with {OPTION.encoding}, such as utf-16, "
            "gb18030 or cp1252"
        )


def count_lines(text: str) -> int:
    """Count the line ends of any kind."""
    text = line_feeds(text)
    if len(text) > _LONG and text.isascii():  # NumPy is seven times quicker, and frees the GIL.
        return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))
    return text.count("\n")


def lines_of(text: str) -> list[str]:
    """Split text into lines, each with its own line end."""
    return io.StringIO(text, newline="").readlines()


class _Range(io.BufferedIOBase):
    """Some of a file's bytes."""

    def __init__(self, file: IO[bytes], start: int, stop: int) -> None:
        self._file, self._stop = file, stop
        file.seek(start)

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        return self._file.read(min(size, self._stop - self._file.tell()))
