"""Where a command prints: results to standard output, and notes and bars to standard error."""

import contextlib
import sys
import threading
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from tallygram.runtime import progress
from tallygram.runtime.layout import json_line, plain
from tallygram.runtime.progress import Advance, Listener

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.5  # Seconds before a bar appears.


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
def destination(path: Path | None, options: Container[str], inputs: Iterable[Any]) -> Iterator[Any]:
    """Check and give the place for a stream of results: a path, or else standard output."""
    from tallygram.runtime.outputs import descriptor_of

    if "output_dir" in options:  # The results go there, and never to standard output.
        yield path
        return
    is_file = path is not None and str(path) != "-" and descriptor_of(path) != 1
    output = path if path and is_file else sys.stdout.buffer
    check_output(output, inputs)
    # A progress bar would be drawn through results that scroll by on the same terminal.
    is_shown = not is_file and sys.stdout.isatty()
    with progress.reported_to(None) if is_shown else contextlib.nullcontext():
        yield output
    sys.stdout.flush()


def saved(path: Path, what: object) -> None:
    """Say that a model or counts were written, with the description from their repr."""
    note(f"wrote {path}: {repr(what).partition(': ')[2].removesuffix('>')}")


class _Bar:
    def __init__(self, label: str, total: float | None) -> None:
        self._label, self._total, self._done = label, total, 0.0
        self._due = time.monotonic() + _PATIENCE
        self._lock = threading.Lock()
        self._display: Progress | None = None

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            if self._display is None and time.monotonic() > self._due:
                from rich.console import Console
                from rich.progress import Progress

                self._display = Progress(
                    console=Console(stderr=True), transient=True, redirect_stdout=False
                )
                self._display.add_task(self._label, total=self._total)
                self._display.start()
            if self._display is not None:
                self._display.update(self._display.task_ids[0], completed=self._done)

    def close(self) -> None:
        with self._lock:
            self._due = float("inf")
            if self._display is not None:
                self._display.stop()


@contextlib.contextmanager
def shown() -> Iterator[Listener | None]:
    """Give the listener that draws bars, or None if nobody would see them."""
    with contextlib.ExitStack() as all_bars:

        @contextlib.contextmanager
        def listen(label: str, total: float | None) -> Iterator[Advance]:
            bar = _Bar(label, total)
            all_bars.callback(bar.close)  # An error can leave a task open, in a generator.
            with contextlib.closing(bar):
                yield bar.advance

        yield listen if sys.stderr.isatty() else None
