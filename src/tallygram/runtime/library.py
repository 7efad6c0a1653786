"""Find kernels in the library of machine code that is made when a wheel is built.

A checkout has no library, and nor has a wheel for a platform on which `jit/` compiles instead.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FILE = Path(__file__).with_name("kernels.compiled." + ("pyd" if sys.platform == "win32" else "so"))
CONSTANTS = (np.ndarray, TypeError, IndexError, None)
"""The objects that an entry point uses. They begin the tuple that it gets as `self`."""
_FASTCALL = 0x80
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _MethodDef(ctypes.Structure):
    """Python's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def name_of(*parts: Any) -> str:
    """Name a kernel by its function, and by the class of its first argument if that can vary."""
    return "-".join(f"{part.__module__}.{part.__qualname__}" for part in parts if part)


def find(name: str) -> Callable[..., Any] | None:
    """Return the fastest form of a kernel that this processor can run, if the library has it."""
    if FILE.exists() and (entry := getattr(_library(), f"{level()}.{name}", None)):
        return as_function(ctypes.cast(entry, ctypes.c_void_p).value, name)
    return None


@functools.cache
def level() -> str:
    """Ask the library which of its levels of processor to use here, such as `x86-64-v3`."""
    return str(ctypes.CFUNCTYPE(ctypes.c_char_p)(("best_level", _library()))().decode())


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(FILE))


def as_function(address: int | None, name: str, owner: object = None) -> Callable[..., Any]:
    """Return an entry point as a built-in function, which keeps the owner of its code alive."""
    # The definition is kept as bytes, since the collector could free a Structure too early.
    encoded = name.encode()
    method = bytes(_MethodDef(encoded, address, _FASTCALL))
    return _new_function(method, (*CONSTANTS, method, encoded, owner), None)  # type: ignore[no-any-return]
