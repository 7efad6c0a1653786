"""Keep machine code on disk: one file for each stamp, with its own checksum and no index."""

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import xxhash

from tallygram.runtime.errors import DataError, inform

_SUFFIX = ".kernel"
_CHECKSUM_SIZE = 16
_UNUSED_SECONDS = 30 * 24 * 3600
_filling = ContextVar("filling", default=False)
_announce = functools.cache(inform)  # It gives each message once.


def load(name: str) -> bytes | None:
    """Return what was saved under `name`, or None if it is missing or damaged."""
    for folder in _folders():
        file = folder / (name + _SUFFIX)
        with contextlib.suppress(OSError):
            entry = file.read_bytes()
            if entry[:_CHECKSUM_SIZE] == _checksum(name, code := entry[_CHECKSUM_SIZE:]):
                with contextlib.suppress(OSError):  # A cache that is read-only still serves.
                    os.utime(file)
                return code
    return None


@contextlib.contextmanager
def filling() -> Iterator[None]:
    """Compile for the cache's own sake. That needs no notice, and a failure to save is an error."""
    previous = _filling.set(True)
    try:
        yield
    finally:
        _filling.reset(previous)


def announce_compiling() -> None:
    """Say, once, why this run is slow, and how to spare later ones."""
    if _filling.get():
        return
    if writable_folder():
        _announce("compiling code on its first use here; `tallygram compile` does all of it ahead")
    else:
        _announce("compiling, as on every run: set NUMBA_CACHE_DIR to a folder that can be written")


def save(name: str, code: bytes) -> None:
    """Save `code` under `name`. A failure costs only the next run's time."""
    if (folder := writable_folder()) is None:
        return
    partial = folder / f"{os.urandom(8).hex()}.partial{_SUFFIX}"
    try:
        partial.write_bytes(_checksum(name, code) + code)
        partial.replace(folder / (name + _SUFFIX))
    except OSError as error:
        message = (
            f"compiling will be repeated, as {folder} cannot keep the result: {error.strerror}. "
            "Free some space, or set NUMBA_CACHE_DIR to another folder"
        )
        if _filling.get():
            raise DataError(message) from error
        _announce(message)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _folders() -> Iterator[Path]:
    if folder := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(folder, "tallygram")
        return
    yield Path(__file__).parent / "__pycache__"
    import platformdirs

    yield platformdirs.user_cache_path("tallygram", appauthor=False)


@functools.cache
def writable_folder() -> Path | None:
    """Return the first folder that takes a file, cleared of entries that are no longer used."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            for file in folder.glob("*" + _SUFFIX):
                with contextlib.suppress(OSError):
                    if file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                        file.unlink()
            return folder
    return None


def _checksum(name: str, code: bytes) -> bytes:
    return xxhash.xxh3_128_digest(name.encode() + code)
