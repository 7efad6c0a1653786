"""Compute a kernel's *stamp*: the digest under which its machine code is cached.

The stamp covers the kernel and every object that it refers to, directly or not. So editing a
function that it calls, or a constant in another module, gives a new stamp and a fresh compilation.
Editing anything else, or moving the kernel within its file, does not. An import inside a function
is not followed, so an intrinsic imports only libraries and `entry_points.py` that way.
"""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numpy as np
import xxhash
from llvmlite import binding

_LIBRARIES = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}  # Known by their versions.
_SETTINGS = "BOUNDSCHECK", "OPT", "DEBUGINFO", "ENABLE_AVX", "CPU_NAME", "CPU_FEATURES"
_PLAIN = (str, bytes, int, float, type(None))


def stamp(function: Callable[..., Any], arguments: object) -> str:
    """Return a digest of a kernel, its arguments, the compiler and the processor."""
    versions = sys.version, llvmlite.__version__, np.__version__, _compiler()
    settings = {name: os.environ.get(f"NUMBA_{name}") for name in _SETTINGS}
    with contextlib.suppress(OSError):  # Numba also takes settings from this file.
        settings["file"] = Path(".numba_config.yaml").read_text("latin-1")
    processor = _processor(settings["CPU_NAME"], settings["CPU_FEATURES"])
    return _digest((versions, repr(settings), processor, arguments, function))


def _digest(value: object) -> str:
    description = _Description()
    description.add(value)
    return xxhash.xxh3_128_hexdigest("\n".join(description.lines).encode())


@functools.cache
def _compiler() -> str:
    """Return a digest of Numba's version and of our code around it, without importing either."""
    names = [
        f"tallygram.runtime.{name}" for name in ("jit.compiler", "jit.entry_points", "library")
    ]
    specs: list[Any] = list(map(importlib.util.find_spec, names))
    numba: Any = importlib.util.find_spec("numba")
    specs.append(PathFinder.find_spec("numba._version", numba.submodule_search_locations))
    return _digest([spec.loader.get_code(spec.name) for spec in specs])


@functools.cache
def _processor(name: str | None, features: str | None) -> tuple[object, ...]:
    """Describe what Numba compiles for: this processor, unless its settings name another."""
    if features is None and (name or "").lower() != "generic":
        with contextlib.suppress(RuntimeError):  # Not every system tells.
            features = binding.get_host_cpu_features().flatten()
    return binding.get_process_triple(), name or binding.get_host_cpu_name(), features


class _Description:
    """Lines of text that differ whenever the values that were added do."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._seen: dict[int, tuple[int, object]] = {}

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
        parts = list(self._parts(value))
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
            yield from (str(value.dtype), value.shape, xxhash.xxh3_128_digest(value.tobytes()))
        elif isinstance(value, CodeType):  # All but its place in the file.
            yield from (value.co_qualname, value.co_code, value.co_exceptiontable, value.co_consts)
            yield " ".join((*value.co_names, *value.co_varnames, str(value.co_argcount)))
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif hasattr(value, "__wrapped__") and not isinstance(value, FunctionType | type):
            yield value.__wrapped__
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
        codes = _nested(function.__code__)
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        found = [cell.cell_contents for cell in function.__closure__ or ()]
        found += [function.__globals__[name] for name in names if name in function.__globals__]
        modules = set()
        for value in found:  # The list grows, to reach the likes of `package.module.CONSTANT`.
            if isinstance(value, ModuleType) and not _from_library(value) and value not in modules:
                modules.add(value)
                found += [vars(value)[name] for name in names if name in vars(value)]
        yield from found


def _nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _from_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(module).partition(".")[0] in _LIBRARIES
