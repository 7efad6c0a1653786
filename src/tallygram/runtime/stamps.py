"""Compute a kernel's *stamp*: the digest under which its machine code is cached.

The stamp covers the kernel and every object that it refers to, directly or not. So editing a
function that it calls, or a constant in another module, gives a new stamp and a fresh compilation.
Editing anything else, or moving the kernel within its file, does not.
"""

import dis
import hashlib
import importlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

_LIBRARIES = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}  # Known by their versions.
_SETTINGS = (
    "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "USING_SVML", "DEBUGINFO_DEFAULT",
)  # fmt: skip
_IMPORT = dis.opmap["IMPORT_NAME"]
_PLAIN = (str, bytes, int, float, type(None))


def stamp(dispatcher: Any, hints: object) -> str:
    """Return a digest of a Numba function, its argument types, the compiler and the processor."""
    compiler = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    settings = [getattr(numba.config, name, None) for name in _SETTINGS]
    processor = dispatcher.targetctx.codegen().magic_tuple()
    description = _Description()
    description.add((compiler, settings, processor, hints, dispatcher))
    return hashlib.sha256("\n".join(description.lines).encode()).hexdigest()[:32]


class _Description:
    """Lines of text that differ whenever the values that were added do."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._seen: dict[int, tuple[int, object]] = {}
        # What @overload and @overload_method registered, by function and by attribute name.
        self._overloads: dict[object, list[object]] = {}
        for template in (*builtin_registry.functions, *builtin_registry.attributes):
            chooser = getattr(template, "_overload_func", None)
            if chooser and not _from_library(chooser):
                key = getattr(template, "_attr", None) or id(template.key)
                options = getattr(template, "_jit_options", None)
                self._overloads.setdefault(key, []).append((chooser, options))

    def add(self, value: Any) -> None:
        """Describe a value, and then each of its parts."""
        if type(value) in _PLAIN:
            self.lines.append(repr(value))
            return
        if callable(value):  # Functions and classes are shared, and may refer to themselves.
            if id(value) in self._seen:
                self.lines.append(f"as on line {self._seen[id(value)][0]}")
                return
            self._seen[id(value)] = len(self.lines), value
        parts = [*self._parts(value), *self._overloads.get(id(value), ())]
        self.lines.append(f"{type(value).__name__} of {len(parts)}")
        for part in parts:
            self.add(part)

    def _parts(self, value: Any) -> Iterator[object]:
        if not _from_library(type(value)):
            yield type(value)
        if isinstance(value, tuple | list):
            yield from value
        elif isinstance(value, dict):
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=repr)
        elif isinstance(value, np.ndarray | np.generic):
            yield from (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest())
        elif isinstance(value, CodeType):  # All but its place in the file.
            yield from (value.co_qualname, value.co_code, value.co_exceptiontable, value.co_consts)
            yield " ".join((*value.co_names, *value.co_varnames, str(value.co_argcount)))
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif hasattr(value, "__wrapped__") and not isinstance(value, FunctionType | type):
            yield from (value.__wrapped__, getattr(value, "targetoptions", None))
        elif isinstance(value, property):
            yield value.fget
        elif callable(value) and hasattr(value, "__qualname__"):
            yield f"{getattr(value, '__module__', '')}.{value.__qualname__}"
            if isinstance(value, FunctionType) and not _from_library(value):
                yield from self._function(value)
            elif isinstance(value, type) and not _from_library(value):
                yield from (value.__bases__, getattr(value, "_fields", None))
                yield getattr(value, "_field_defaults", None)
                for name, member in vars(value).items():
                    if isinstance(member, FunctionType) or not name.startswith("_"):
                        yield name, member
            else:
                yield repr(getattr(value, "__args__", None))  # As in NDArray[np.int32].
        elif hasattr(value, "__dict__") and not _from_library(type(value)):
            yield vars(value)
        else:
            yield repr(value)

    def _function(self, function: FunctionType) -> Iterator[object]:
        """Yield a function's code and defaults, and whatever the names in its code refer to."""
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        codes = list(_nested(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        found = [cell.cell_contents for cell in function.__closure__ or ()]
        found += [function.__globals__[name] for name in names if name in function.__globals__]
        found += [module for code in codes for module in _imported(code)]
        modules = set()
        for value in found:  # The list grows, to reach the likes of `package.module.CONSTANT`.
            if isinstance(value, ModuleType) and not _from_library(value) and value not in modules:
                modules.add(value)
                found += [vars(value)[name] for name in names if name in vars(value)]
        yield from found
        yield from (self._overloads[name] for name in names if name in self._overloads)


def _nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(code: CodeType) -> Iterator[ModuleType]:
    """Yield the modules that code imports as it runs, which that of an intrinsic may do."""
    if _IMPORT in code.co_code[::2]:  # Far quicker than taking every function apart.
        for instruction in dis.get_instructions(code):
            if instruction.opcode == _IMPORT:
                yield importlib.import_module(instruction.argval)


def _from_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(module).partition(".")[0] in _LIBRARIES
