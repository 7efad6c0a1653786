"""Let a process fork while another of its threads is inside Tallygram.

A child has only the thread that forked, so what the others were doing there is never finished.
Half an import or half a compilation cannot be repaired, so the fork waits for those. Our other
locks only keep a result from being computed twice, so the child unlocks them.
"""

import _imp

# These two lock themselves at a fork. Hooks run last first, so ours waits before they do.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import re
import sys
import threading
import time
import traceback
from functools import cached_property
from typing import Any

compiling = threading.RLock()
"""Held while a kernel is compiled or loaded."""

_LOCKS: Any = type(compiling), type(threading.Lock())
_PATIENCE = 60  # Seconds. An import may itself be waiting for the thread that forks.
# When a thread must be waited for, as a pattern of the modules in its stack, outermost first.
_BUSY = re.compile(
    r"\btallygram\b.* (importlib|logging|tempfile)"  # We import, or are under a library's lock.
    r"|importlib\S* tallygram\b|llvmlite"  # One of our modules is imported, or LLVM is running.
    r"|logging\.config"  # It imports under logging's lock, which the fork is about to take.
)


def _wait_for_other_threads() -> None:
    """Return with the two locks held, so that no compilation or import can begin."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        compiling.acquire()
        _imp.acquire_lock()
        frames = sys._current_frames()
        del frames[threading.get_ident()]
        if not any(map(_is_busy, frames.values())) or time.monotonic() > deadline:
            return
        _release()
        time.sleep(0.001)


def _is_busy(frame: Any) -> bool:
    modules = [str(each.f_globals.get("__name__")) for each, _ in traceback.walk_stack(frame)]
    return _BUSY.search(" ".join(reversed(modules))) is not None


def _release() -> None:
    _imp.release_lock()
    compiling.release()


def _renew_locks() -> None:
    """Unlock what our modules hold: directly, in an object, or in a class's cached properties.

    In Python 3.11, a cached property has one lock for all the objects of its class.
    """
    _imp.release_lock()
    for name, module in list(sys.modules.items()):
        for member in vars(module).values() if name.startswith("tallygram.") else ():
            owner = member if isinstance(member, type) else type(member)
            parts = getattr(member, "__dict__", {}) if owner.__module__ == name else {}
            for part in member, *parts.values():
                lock = getattr(part, "lock", None) if type(part) is cached_property else part
                if isinstance(lock, _LOCKS):
                    lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads, after_in_parent=_release, after_in_child=_renew_locks
    )
