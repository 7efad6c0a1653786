"""Report long work to whoever listens. By default nobody does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[float], None]
Listener: TypeAlias = Callable[[str, float | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def task(label: str, total: float | None) -> AbstractContextManager[Advance]:
    """Open a task. It gives a function, safe on any thread, that takes each amount done."""
    listener = _listener.get()
    return listener(label, total) if listener else nullcontext(lambda _: None)


@contextmanager
def reported_to(listener: Listener | None) -> Iterator[None]:
    """Send the tasks that this thread opens to `listener`."""
    previous = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(previous)
