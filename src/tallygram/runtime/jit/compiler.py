"""Have Numba compile a kernel into an object file that needs nothing of Numba to run."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload_method

from tallygram.runtime.jit.entry_points import add_entry_point
from tallygram.runtime.jit.signatures import Argument


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Holds a function's LLVM code. Numba's own class would also make machine code of each."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _Pipeline(Compiler):  # type: ignore[misc]
    """Numba's usual steps, which write to an `_Unoptimised`."""

    def __init__(self, typing: Any, target: Any, _library: None, *others: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "kernel"), *others)


_OPTIONS = {
    "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True,
    "pipeline_class": _Pipeline,
}  # fmt: skip
_INLINE = {**_OPTIONS, "forceinline": True}
_SCALARS = {
    int: numba.int64,
    float: numba.float64,
    bool: numba.boolean,
    bytes: numba.typeof(b""),
}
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
def module_of(function: Callable[..., Any], arguments: Sequence[Argument], name: str) -> Any:
    """Return an LLVM module with a kernel, all that it calls, and its entry point `name`."""
    signature = tuple(map(_numba_type, arguments))
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} holds an address; pass it as an argument")
    entry = compiled.target_context.create_module(name)
    add_entry_point(entry, name, compiled, arguments)
    module = binding.parse_assembly(str(entry))
    module.name = function.__name__
    module.link_in(compiled.library._final_module, preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"
    return module


@_guarded()
def object_of(module: Any, machine: Any = None) -> bytes:
    """Optimise a copy of a module for an LLVM target machine, by default this processor."""
    machine = machine or cpu_target.target_context.codegen()._tm
    name, module = module.name, module.clone()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    for function in module.functions:
        if function.name.startswith(("numba_", "NRT_", "__svml_")):
            raise TypeError(f"{name} calls {function.name}, which is loaded only with Numba")
    return machine.emit_object(module)  # type: ignore[no-any-return]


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
