"""Have Numba compile a kernel into object files that need nothing of Numba to run."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload_method

from tallygram.runtime.jit.entry_points import add_entry_point
from tallygram.runtime.jit.signatures import Argument

_OPTIONS = {
    "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True,
}  # fmt: skip
_INLINE = {**_OPTIONS, "forceinline": True}
_SCALARS = {
    int: numba.int64,
    float: numba.float64,
    bool: numba.boolean,
    bytes: numba.typeof(b""),
}
_NUMBA_HELPER = re.compile(r"^declare .*@((?:numba|NRT|__svml)_\w+)", re.MULTILINE)
_declared: list[object] = []  # Numba holds only weak references to them.


@contextlib.contextmanager
def _guarded() -> Iterator[None]:
    """Set aside NUMBA_DISABLE_JIT, and raise any Ctrl-C that llvmlite's callbacks swallowed."""
    swallowed: list[Any] = []
    config: Any = numba.config
    before = config.DISABLE_JIT, sys.unraisablehook
    config.DISABLE_JIT, sys.unraisablehook = False, swallowed.append
    try:
        yield
    finally:
        config.DISABLE_JIT, sys.unraisablehook = before
        for each in swallowed:
            if each.exc_type is KeyboardInterrupt:
                raise KeyboardInterrupt from None
            sys.unraisablehook(each)


@_guarded()
def objects_of(
    function: Callable[..., Any], arguments: Sequence[Argument], name: str
) -> list[bytes]:
    """Return the object files of a kernel and of its entry point, which is called `name`."""
    signature = tuple(map(_numba_type, arguments))
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} holds an address; pass it as an argument")
    if helper := _NUMBA_HELPER.search(compiled.library.get_llvm_str()):
        raise TypeError(f"{function.__name__} calls {helper[1]}, which is loaded only with Numba")
    with global_compiler_lock:
        entry = compiled.codegen.create_library(name)
        entry.enable_object_caching()
        module = entry.create_ir_module(name)
        add_entry_point(module, name, compiled, arguments)
        entry.add_ir_module(module)
        return [
            library.serialize_using_object_code()[2][0] for library in (compiled.library, entry)
        ]


def inline_type(function: Callable[..., Any]) -> Any:
    """Return Numba's type for an `@inline` function."""
    _declared.append(dispatcher := numba.njit(**_INLINE)(function))
    return numba.typeof(dispatcher)


def intrinsic_type(function: Callable[..., Any]) -> Any:
    """Return Numba's type for an `@intrinsic` function."""
    _declared.append(declared := intrinsic(prefer_literal=True)(function))
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(declared)


@functools.cache
def declare_method(declared: Callable[..., Any]) -> None:
    """Let compiled code call a protocol's method on any NamedTuple whose class defines it."""
    name = declared.__name__

    @functools.wraps(declared)
    def method_of(owner: Any, *_: Any) -> Any:
        return getattr(owner.instance_class, name, None)

    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_INLINE)(method_of)


def _numba_type(argument: Argument) -> Any:
    if argument.kind in _SCALARS:
        return _SCALARS[argument.kind]
    if argument.fields:
        fields = list(map(_numba_type, argument.fields))
        return numba.types.BaseTuple.from_types(fields, argument.kind)
    item = numba.from_dtype(argument.kind)
    return numba.types.Array(item, 1, "C", readonly=not argument.is_written)
