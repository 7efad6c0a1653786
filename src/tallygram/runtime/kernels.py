"""Mark the functions that Numba compiles. Numba itself is imported only if one is not cached.

`@kernel` marks a function that Python calls. Its annotations are its one signature, so it compiles
once, on first use, for mapped and ordinary arrays alike. `@inline` marks a function that only
compiled code calls. Neither holds the GIL, checks an index or allocates: callers pass in the
outputs, and `intrinsics.local` gives small scratch arrays. NUMBA_BOUNDSCHECK=1 checks indexes.

A kernel takes `int`, `float`, `bool`, `bytes`, the arrays that `arrays.py` names, and NamedTuples
of any of these, nested or not. `Out[...]` around a NamedTuple lets it write to all the arrays.
It returns nothing, a number, or a tuple of numbers.

If the first argument is annotated with a `@compiled_methods` protocol, it may be any NamedTuple
that has those methods. The kernel is then compiled, and cached, once for each such class.
"""

import functools
import inspect
import marshal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from tallygram.runtime import forking, resources
from tallygram.runtime.jit import cache, loader
from tallygram.runtime.jit.signatures import argument_of, hints_of
from tallygram.runtime.jit.stamps import stamp
from tallygram.runtime.threads import stop_if_unwanted

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)
_PROTOCOLS: set[type] = set()
_KERNELS: list[Callable[..., Any]] = []


class _Deferred:
    """A function that is handed to Numba only when Numba meets it in a kernel."""

    def __init__(self, function: Callable[..., Any], is_intrinsic: bool) -> None:
        self.__wrapped__, self._is_intrinsic = function, is_intrinsic

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from tallygram.runtime.jit import compiler

        declare = compiler.intrinsic_type if self._is_intrinsic else compiler.inline_type
        return declare(self.__wrapped__)


def inline(function: _Function) -> _Function:
    """Compile `function` into the kernels that call it."""
    return cast("_Function", _Deferred(function, is_intrinsic=False))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Stand for Numba's `@intrinsic`. The function imports what it needs of Numba for itself."""
    return cast("Callable[..., Any]", _Deferred(function, is_intrinsic=True))


def compiled_methods(protocol: _Class) -> _Class:
    """Let compiled code call a protocol's methods on any NamedTuple whose class defines them.

    Name the methods with verbs: each hides a field of the same name in every other NamedTuple.
    """
    _PROTOCOLS.add(protocol)
    return protocol


def kernel(function: _Function) -> _Function:
    """Compile `function` on its first call, or load it from the cache."""
    _KERNELS.append(function)
    is_generic = _protocol_of(function) is not None
    loaded: dict[type | None, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        stop_if_unwanted()
        first_class: Any = type(arguments[0]) if is_generic else None
        if (compiled := loaded.get(first_class)) is None:
            compiled = loaded[first_class] = compile_for(function, first_class)
        return compiled(*arguments)

    return cast("_Function", call)


def direct(wrapped: _Function, first: object = None) -> _Function:
    """Load a kernel now and return its machine code, which saves 0.1 µs a call.

    If the kernel's first argument is a protocol, give the value that will be passed as `first`.
    """
    first_class: Any = None if first is None else type(first)
    return cast("_Function", compile_for(inspect.unwrap(wrapped), first_class))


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


def compile_for(function: Callable[..., Any], first_class: type | None) -> Callable[..., Any]:
    """Return a kernel's machine code, having compiled it or loaded it from the cache."""
    with forking.compiling:
        return _compile(function, first_class)


def _protocol_of(function: Callable[..., Any]) -> type | None:
    first = next(iter(function.__annotations__.values()))
    return first if first in _PROTOCOLS else None


def _methods(protocol: type) -> dict[str, Callable[..., Any]]:
    return {name: member for name, member in vars(protocol).items() if not name.startswith("_")}


@functools.cache
def _compile(function: Callable[..., Any], first_class: Any) -> Callable[..., Any]:
    loader.check_allowed()
    arguments = [
        argument_of(name, first_class if hint in _PROTOCOLS else hint)
        for name, hint in hints_of(function).items()
    ]
    name = f"{function.__name__}-{stamp(function, arguments)}"
    if (code := cache.load(name)) is None:
        resources.make_room_for_scipy()  # The compiler imports it.
        cache.announce_compiling()
        from tallygram.runtime.jit import compiler

        for protocol in _PROTOCOLS:
            for method in _methods(protocol).values():
                compiler.declare_method(method)
        cache.save(name, code := marshal.dumps(compiler.objects_of(function, arguments, name)))
    return loader.load(marshal.loads(code), name)
