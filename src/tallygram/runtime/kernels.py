"""Mark the functions that Numba compiles. A wheel has them compiled, and needs no Numba.

`@kernel` marks a function that Python calls. Its annotations are its one signature, so it compiles
once, for mapped and ordinary arrays alike. `@inline` marks a function that only compiled code
calls. Neither holds the GIL, checks an index or allocates: callers pass in the outputs, and
`intrinsics.local` gives small scratch arrays. In a checkout, NUMBA_BOUNDSCHECK=1 checks indexes.

A kernel takes `int`, `float`, `bool`, `bytes`, the arrays that `arrays.py` names, and NamedTuples
of any of these, nested or not. `Out[...]` around a NamedTuple lets it write to all the arrays.
It returns nothing, a number, or a tuple of numbers.

If the first argument is annotated with a `@compiled_methods` protocol, it may be any NamedTuple
that has those methods. The kernel is then compiled once for each such class.

Define kernels and those classes at the top level of a module that can be imported with no extra.
A constant that a kernel reads is fixed when it is compiled. So pass as an argument whatever depends
on the machine or on the version of Python, as Unicode's tables do.
"""

import functools
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tallygram.runtime import forking, library, resources
from tallygram.runtime.errors import UsageError
from tallygram.runtime.threads import stop_if_unwanted

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)
_PROTOCOLS: set[type] = set()
KERNELS: list[Callable[..., Any]] = []
"""The function of each kernel that has been imported."""
Variant = tuple[Callable[..., Any], type | None]
"""A kernel's function and, if its first argument is a protocol, the class of that argument."""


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
    """Run `function` as machine code, which is found or compiled on its first call."""
    KERNELS.append(function)
    is_generic = protocol_of(function) is not None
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


def compile_for(function: Callable[..., Any], first_class: type | None) -> Callable[..., Any]:
    """Return a kernel's machine code, from the library, the cache or the compiler."""
    with forking.compiling:
        return _load(function, first_class)


def protocol_of(function: Callable[..., Any]) -> type | None:
    """Return the protocol that a kernel takes as its first argument, if it takes one."""
    first = next(iter(function.__annotations__.values()))
    return first if first in _PROTOCOLS else None


def methods_of(protocol: type) -> dict[str, Callable[..., Any]]:
    """Return a protocol's methods by their names."""
    return {name: member for name, member in vars(protocol).items() if not name.startswith("_")}


def llvm_module(function: Callable[..., Any], first_class: type | None, name: str) -> Any:
    """Have Numba translate a kernel into an LLVM module, whose entry point is called `name`."""
    from tallygram.runtime.jit import compiler, signatures

    for protocol in _PROTOCOLS:
        for method in methods_of(protocol).values():
            compiler.declare_method(method)
    return compiler.module_of(function, signatures.arguments_of(function, first_class), name)


@functools.cache
def _load(function: Callable[..., Any], first_class: Any) -> Callable[..., Any]:
    if found := library.find(name := library.name_of(function, first_class)):
        return found
    if not importlib.util.find_spec("numba"):
        raise UsageError(f"{name} is not compiled; install Tallygram with pip, or install Numba")
    from tallygram.runtime.jit import cache, loader, signatures, stamps

    loader.check_allowed()
    arguments = signatures.arguments_of(function, first_class)
    name = f"{function.__name__}-{stamps.stamp(function, arguments)}"
    if (code := cache.load(name)) is None:
        resources.make_room_for_scipy()  # The compiler imports it.
        cache.announce_compiling()
        from tallygram.runtime.jit import compiler

        cache.save(name, code := compiler.object_of(llvm_module(function, first_class, name)))
    return loader.load(code, name)
