"""Compile functions with Numba.

`@kernel` marks a function that Python calls. Its annotations are its one signature, so it compiles
once, on first use, for mapped and ordinary arrays alike. `@inline` marks a function that only
compiled code calls. Neither holds the GIL, checks an index or allocates: callers pass in the
outputs, and `intrinsics.local` gives small scratch arrays. NUMBA_BOUNDSCHECK=1 checks indexes.
"""

import contextlib
import functools
import inspect
import logging
import threading
import typing
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {
    int: numba.int64,
    float: numba.float64,
    bool: numba.boolean,
    bytes: numba.typeof(b""),
}
_compiling = threading.Lock()


def inline(function: _Function) -> _Function:
    """Compile `function` into the kernels that call it."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast("_Function", compiled)


def kernel(function: _Function) -> _Function:
    """Compile `function` on its first call, or load it from the cache."""
    dispatcher = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal dispatcher
        if dispatcher is None:
            with _compiling:
                dispatcher = _compile(function)
        return dispatcher(*arguments)

    return cast("_Function", call)


def unchecked(wrapped: _Function) -> _Function:
    """Return a kernel's machine code, which skips the check of argument types: 0.3 µs a call."""
    with _compiling:
        (compiled,) = _compile(inspect.unwrap(wrapped)).overloads.values()
    return cast("_Function", compiled.entry_point)


@functools.cache
def _compile(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(**_OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        _announce("compiling, as on every run: set NUMBA_CACHE_DIR to a folder that can be written")
    hints = typing.get_type_hints(function, include_extras=True)
    dispatcher.compile(tuple(_numba_type(hint) for name, hint in hints.items() if name != "return"))
    dispatcher.disable_compile()
    return dispatcher


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    written = typing.get_origin(hint) is typing.Annotated
    array = typing.get_args(hint)[0] if written else hint
    dtype = typing.get_args(array)[-1]
    (scalar,) = typing.get_args(dtype) or (dtype,)
    return numba.types.Array(numba.from_dtype(scalar), 1, "C", readonly=not written)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, quicker to load from and aware of callees in other files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        files = sorted({callee.__code__.co_filename for callee in _callees(function)})
        self._stamp = (*map(_checksum, files), numba.config.BOUNDSCHECK)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), self._stamp

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, 0.3 s that cached code never needs.
        with contextlib.suppress(OSError):
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce("compiling for this machine; later runs start at once")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs only the next run's time.
            super().save_overload(signature, compiled)


def _callees(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    yield function
    for name in function.__code__.co_names:
        if callee := getattr(function.__globals__.get(name), "py_func", None):
            yield from _callees(callee)


@functools.cache
def _checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())


@functools.cache
def _announce(message: str) -> None:
    logging.getLogger("tallygram").info(message)
