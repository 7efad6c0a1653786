"""Results go to standard output, and notes to standard error."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from tallygram.runtime import progress
from tallygram.runtime.layout import json_line, plain


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    with contextlib.suppress(OSError):  # With nowhere to say it, the work still goes on.
        print(plain(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Print one JSON value on one line."""
    sys.stdout.write(json_line(value).decode())


def check_output(output: Path | IO[bytes], inputs: Iterable[Any], kind: Any = "results") -> None:
    """Refuse a bad output before the work starts. `api/files.py` is too slow to import for help."""
    from tallygram.api import files

    files.check_output(output, inputs, kind)


@contextlib.contextmanager
def destination(path: Path | None, inputs: Iterable[Any]) -> Iterator[Path | IO[bytes]]:
    """Check and give the place for a stream of results: a path, or else standard output."""
    from tallygram.runtime.outputs import descriptor_of

    is_file = path is not None and str(path) != "-" and descriptor_of(path) != 1
    output = path if path and is_file else sys.stdout.buffer
    check_output(output, inputs)
    # A progress bar would be drawn through results that scroll by on the same terminal.
    is_shown = not is_file and sys.stdout.isatty()
    with progress.reported_to(None) if is_shown else contextlib.nullcontext():
        yield output
    sys.stdout.flush()


def destination_or_folder(
    path: Path | None, options: Mapping[str, Any], inputs: Iterable[Any]
) -> contextlib.AbstractContextManager[Path | IO[bytes] | None]:
    """Give the `destination`, but never standard output if the results go to `--output-dir`."""
    return contextlib.nullcontext(path) if "output_dir" in options else destination(path, inputs)


def saved(path: Path, what: object) -> None:
    """Say that a model or counts were written, with the description from their repr."""
    note(f"wrote {path}: {repr(what).partition(': ')[2].removesuffix('>')}")
