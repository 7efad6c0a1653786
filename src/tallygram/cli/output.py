"""Results go to standard output, and notes to standard error."""

import contextlib
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from tallygram.runtime import progress

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    print(plain(message), file=sys.stderr, flush=True)


def plain(text: str) -> str:
    """Escape control characters, so that text cannot break a row or steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def visible(token: object) -> str:
    """Show a token so that white space can be seen."""
    text = str(token)
    return text if text.isprintable() and text == text.strip() else repr(text)


def json_line(value: object) -> bytes:
    """Return strict JSON, in which an infinite value is null, and a line feed."""
    import orjson

    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def print_json(value: object) -> None:
    """Print one JSON value on one line."""
    sys.stdout.write(json_line(value).decode())


def table(rows: Iterable[Sequence[str]], align: str) -> str:
    """Lay out rows in columns. `align` has a `<` or a `>` for each."""
    rows = list(rows)
    widths = [max(_width(row[column]) for row in rows) for column in range(len(align))]

    def cell(text: str, width: int, side: str) -> str:
        padding = " " * (width - _width(text))
        return text + padding if side == "<" else padding + text

    return "\n".join("  ".join(map(cell, row, widths, align)).rstrip() for row in rows)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c)
    )


@contextlib.contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Open where a stream of results goes: a file, replaced once whole, or standard output."""
    if path is not None and str(path) != "-":
        from tallygram.runtime.files import writing

        with writing(path) as file:
            yield file
        return
    # A bar would be drawn through results that scroll by on the same terminal.
    with progress.reported_to(None) if sys.stdout.isatty() else contextlib.nullcontext():
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def saved(path: Path, what: object) -> None:
    """Say what was written, given its repr."""
    note(f"wrote {path}: {repr(what).partition(': ')[2].removesuffix('>')}")
