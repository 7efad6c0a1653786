"""Compile functions with Numba.

`@kernel` marks a function that Python calls. Its annotations are its one signature, so it compiles
once, on first use, for mapped and ordinary arrays alike. `@inline` marks a function that only
compiled code calls. Neither holds the GIL, checks an index or allocates: callers pass in the
outputs, and `intrinsics.local` gives small scratch arrays. NUMBA_BOUNDSCHECK=1 checks indexes.

A kernel takes `int`, `float`, `bool`, `bytes`, the arrays that `arrays.py` names, and NamedTuples
of any of these, nested or not. `Out[...]` around a NamedTuple lets it write to all the arrays.

If the first argument is annotated with a `@compiled_methods` protocol, it may be any NamedTuple
that has those methods. The kernel is then compiled, and cached, once for each such class.
"""

import functools
import inspect
import pickle
import threading
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload_method
from numpy.typing import NDArray

from tallygram.runtime import host, kernel_cache
from tallygram.runtime.stamps import stamp

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
_SCALARS = {
    int: numba.int64,
    float: numba.float64,
    bool: numba.boolean,
    bytes: numba.typeof(b""),
}
_ARRAYS = (np.ndarray, NDArray)  # What NDArray[...] reports as its origin varies with NumPy.
_PROTOCOLS: set[type] = set()
_KERNELS: list[Callable[..., Any]] = []
_compiling = threading.Lock()


def inline(function: _Function) -> _Function:
    """Compile `function` into the kernels that call it."""
    return cast("_Function", numba.njit(**_INLINE)(function))


def compiled_methods(protocol: _Class) -> _Class:
    """Let compiled code call a protocol's methods on any NamedTuple whose class defines them.

    Name the methods with verbs: each hides a field of the same name in every other NamedTuple.
    """
    for name, declared in _methods(protocol).items():
        _compile_method(name, declared)
    _PROTOCOLS.add(protocol)
    return protocol


def _compile_method(name: str, declared: Callable[..., Any]) -> None:
    @functools.wraps(declared)
    def method_of(owner: Any, *_: Any) -> Any:
        return getattr(owner.instance_class, name, None)

    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_INLINE)(method_of)


def kernel(function: _Function) -> _Function:
    """Compile `function` on its first call, or load it from the cache."""
    _KERNELS.append(function)
    is_generic = _protocol_of(function) is not None
    dispatchers: dict[type | None, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        first_class: Any = type(arguments[0]) if is_generic else None
        if (dispatcher := dispatchers.get(first_class)) is None:
            dispatcher = dispatchers[first_class] = compile_for(function, first_class)
        try:
            return dispatcher(*arguments)
        except TypeError:
            if not _admit_tuples(dispatcher, arguments):
                raise
        return dispatcher(*arguments)

    return cast("_Function", call)


def unchecked(wrapped: _Function, first: object = None) -> _Function:
    """Return a kernel's machine code, which saves 0.3 µs a call by not checking argument types.

    If the kernel's first argument is a protocol, give the value that will be passed as `first`.
    """
    first_class: Any = None if first is None else type(first)
    (compiled,) = compile_for(inspect.unwrap(wrapped), first_class).overloads.values()
    return cast("_Function", compiled.entry_point)


def variants(classes: Sequence[type]) -> Iterator[tuple[Callable[..., Any], type | None]]:
    """Yield the arguments of `compile_for` for every kernel that has been imported.

    One that takes a protocol comes once for each of `classes` that has the protocol's methods.
    """
    for function in _KERNELS:
        if (protocol := _protocol_of(function)) is None:
            yield function, None
        else:
            methods = _methods(protocol).keys()
            yield from ((function, each) for each in classes if methods <= vars(each).keys())


def compile_for(function: Callable[..., Any], first_class: type | None) -> Any:
    """Return a kernel's dispatcher, having compiled it or loaded it from the cache."""
    with _compiling:
        return _compile(function, first_class)


def _protocol_of(function: Callable[..., Any]) -> type | None:
    first = next(iter(function.__annotations__.values()))
    return first if first in _PROTOCOLS else None


def _methods(protocol: type) -> dict[str, Callable[..., Any]]:
    return {name: member for name, member in vars(protocol).items() if not name.startswith("_")}


@functools.cache
def _compile(function: Callable[..., Any], first_class: Any) -> Any:
    hints = [first_class if hint in _PROTOCOLS else hint for hint in _hints(function)]
    signature = tuple(map(_numba_type, hints))
    dispatcher = numba.njit(**_OPTIONS)(function)
    how = _compile.__wrapped__.__code__, _pickled.__code__
    digest = stamp(dispatcher, (list(map(_layout, signature)), how))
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
        # Loaded code is found by its name, so two versions of a kernel must not share one.
        own_name, function.__qualname__ = function.__qualname__, name
        dispatcher.compile(signature)
        function.__qualname__ = own_name  # It is part of the stamp for the next `first_class`.
        compiled = dispatcher.overloads[signature]
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{function.__name__} holds an address; pass it as an argument")
        with global_compiler_lock:
            kernel_cache.save(name, _pickled(compiled))
    dispatcher.disable_compile()
    return dispatcher


def _pickled(compiled: CompileResult) -> bytes:
    """Serialise a kernel as Numba does, but without its LLVM code.

    Numba keeps that for linking into other functions, and parsing it takes most of a load. It also
    looks there for the name of the entry point, so an empty function of that name is left.
    """
    (library, kind, (machine_code, _)), *rest = compiled._reduce()
    name = compiled.fndesc.llvm_cpython_wrapper_name
    stub = binding.parse_assembly(f'define void @"{name}"() {{ ret void }}').as_bitcode()
    return serialize.dumps(((library, kind, (machine_code, stub)), *rest))  # type: ignore[no-any-return]


def _hints(annotated: Any) -> list[Any]:
    """Return the types of a function's arguments, or of a NamedTuple's fields."""
    hints = typing.get_type_hints(annotated, include_extras=True)
    return [hint for name, hint in hints.items() if name != "return"]


def _numba_type(hint: Any, written: bool = False) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if typing.get_origin(hint) is typing.Annotated:
        return _numba_type(typing.get_args(hint)[0], written=True)
    if hasattr(hint, "_fields"):
        fields = [_numba_type(field, written) for field in _hints(hint)]
        return numba.types.BaseTuple.from_types(fields, hint)
    if not typing.get_args(hint) or typing.get_origin(hint) not in _ARRAYS:
        # Others, such as a Generator, need parts of Numba that a run from the cache never loads.
        raise TypeError(f"a kernel cannot take {hint}")
    dtype = typing.get_args(hint)[-1]
    (scalar,) = typing.get_args(dtype) or (dtype,)
    return numba.types.Array(numba.from_dtype(scalar), 1, "C", readonly=not written)


def _layout(kind: Any) -> object:
    """Describe a type in full: a NamedTuple's name alone leaves out its fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class, list(map(_layout, kind))
    return str(kind)


def _admit_tuples(dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    """Teach Numba to accept the NamedTuples among some arguments. Tell whether there were any.

    Numba accepts a writable array where a read-only one is declared, but inside a NamedTuple it
    does so only once that conversion has been registered.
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
