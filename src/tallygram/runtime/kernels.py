"""Compile functions with Numba.

`@kernel` marks a function that Python calls. Its annotations are its one signature, so it compiles
once, on first use, for mapped and ordinary arrays alike. `@inline` marks a function that only
compiled code calls. Neither holds the GIL, checks an index or allocates: callers pass in the
outputs, and `intrinsics.local` gives small scratch arrays. NUMBA_BOUNDSCHECK=1 checks indexes.

A kernel takes `int`, `float`, `bool`, `bytes`, the arrays that `arrays.py` names, and NamedTuples
of any of these, nested or not.
"""

import functools
import inspect
import pickle
import threading
import typing
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from tallygram.runtime import host, kernel_cache
from tallygram.runtime.stamps import stamp

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {
    int: numba.int64,
    float: numba.float64,
    bool: numba.boolean,
    bytes: numba.typeof(b""),
}
_ARRAYS = (np.ndarray, NDArray)  # What NDArray[...] reports as its origin varies with NumPy.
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
        try:
            return dispatcher(*arguments)
        except TypeError:
            if not _admit_tuples(dispatcher, arguments):
                raise
        return dispatcher(*arguments)

    return cast("_Function", call)


def unchecked(wrapped: _Function) -> _Function:
    """Return a kernel's machine code, which skips the check of argument types: 0.3 µs a call."""
    with _compiling:
        (compiled,) = _compile(inspect.unwrap(wrapped)).overloads.values()
    return cast("_Function", compiled.entry_point)


@functools.cache
def _compile(function: Callable[..., Any]) -> Any:
    signature = tuple(map(_numba_type, _hints(function)))
    dispatcher = numba.njit(**_OPTIONS)(function)
    digest = stamp(dispatcher, (list(map(_layout, signature)), _compile.__wrapped__.__code__))
    name = f"{function.__name__}-{digest}"
    if code := kernel_cache.load(name):
        # Numba's own cache would first import its whole compiler and SciPy, which takes 0.3 s.
        with global_compiler_lock:
            compiled = CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(code))
        # A NamedTuple that cannot be imported is unpickled as a copy, which nothing matches.
        ours = compiled.signature.replace(args=signature)
        dispatcher.add_overload(compiled._replace(signature=ours))
    else:
        host.make_room_for_scipy()  # The compiler imports it.
        kernel_cache.announce_compiling()
        function.__qualname__ = (
            name  # Loaded code is found by name, so versions must not share one.
        )
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{function.__name__} holds an address; pass it as an argument")
        with global_compiler_lock:
            kernel_cache.save(name, serialize.dumps(compiled._reduce()))
    dispatcher.disable_compile()
    return dispatcher


def _hints(annotated: Any) -> list[Any]:
    """Return the types of a function's arguments, or of a NamedTuple's fields."""
    hints = typing.get_type_hints(annotated, include_extras=True)
    return [hint for name, hint in hints.items() if name != "return"]


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "_fields"):
        return numba.types.BaseTuple.from_types(list(map(_numba_type, _hints(hint))), hint)
    written = typing.get_origin(hint) is typing.Annotated
    array = typing.get_args(hint)[0] if written else hint
    if not typing.get_args(array) or typing.get_origin(array) not in _ARRAYS:
        # Others, such as a Generator, need parts of Numba that a run from the cache never loads.
        raise TypeError(f"a kernel cannot take {hint}")
    dtype = typing.get_args(array)[-1]
    (scalar,) = typing.get_args(dtype) or (dtype,)
    return numba.types.Array(numba.from_dtype(scalar), 1, "C", readonly=not written)


def _layout(kind: Any) -> object:
    """Describe a type in full: a NamedTuple's name alone leaves out its fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class, list(map(_layout, kind))
    return str(kind)


def _admit_tuples(dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    """Let NamedTuples pass where each field would, and tell whether any of the arguments is one.

    Numba takes a writable array for a read-only one, but not inside a NamedTuple until told so.
    """

    def fits(given: Any, wanted: Any) -> bool:
        if not isinstance(wanted, numba.types.BaseNamedTuple):
            return dispatcher.typingctx.can_convert(given, wanted) is not None
        same_class = getattr(given, "instance_class", None) is wanted.instance_class
        return same_class and all(map(fits, given, wanted))

    admitted = False
    for argument, wanted in zip(arguments, dispatcher.signatures[0], strict=False):
        if hasattr(argument, "_fields") and fits(given := numba.typeof(argument), wanted):
            dispatcher.typingctx.tm.set_safe_convert(given, wanted)
            admitted = True
    return admitted
