"""Results go to standard output, and notes to standard error."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tallygram.runtime import progress
from tallygram.runtime.layout import json_line, plain


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    with contextlib.suppress(OSError):  # With nowhere to say it, the work still goes on.
        print(plain(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Print one JSON value on one line."""
    sys.stdout.write(json_line(value).decode())


@contextlib.contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Open where a stream of results goes: a file, replaced once whole, or standard output."""
    from tallygram.runtime.files import descriptor_of, writing

    if path is not None and str(path) != "-" and descriptor_of(path) != 1:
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
