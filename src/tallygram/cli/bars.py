"""Progress bars, on a terminal only, and only for work that takes a while."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tallygram.runtime.progress import Advance, Listener

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.5  # Seconds before a bar appears.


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
