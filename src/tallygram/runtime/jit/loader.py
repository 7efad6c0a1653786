"""Link a kernel's object files into the process with llvmlite, as Numba would."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding

from tallygram.runtime.errors import LimitError

CONSTANTS = (np.ndarray, TypeError, IndexError, None)
"""The objects that an entry point uses. They begin the tuple that it gets as `self`."""
_FASTCALL = 0x80
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))

binding.initialize_native_target()
binding.initialize_native_asmprinter()
if sys.platform == "win32":  # It may have several C libraries loaded. Use Python's, as Numba does.
    for _name in "exp", "expf", "log", "logf", "log1p", "pow":
        _function = getattr(ctypes.cdll.ucrtbase, _name)
        binding.add_symbol(_name, ctypes.cast(_function, ctypes.c_void_p).value)


class _MethodDef(ctypes.Structure):
    """Python's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def check_allowed() -> None:
    """Refuse a process that the system would kill for running a kernel."""
    try:
        binding.check_jit_execution()
    except OSError as error:
        raise LimitError(
            f"this process may not run code that it compiles ({os.strerror(error.errno or 0)}); "
            "lift the rule that forbids it, such as systemd's MemoryDenyWriteExecute or SELinux's"
        ) from error


def load(objects: Sequence[bytes], name: str) -> Callable[..., Any]:
    """Return the entry point `name` as a built-in function, which keeps its code alive.

    Each kernel has an engine of its own, so the names inside two versions of it cannot clash.
    """
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    for code in objects:
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
    # The definition is kept as bytes, since the collector could free a Structure too early.
    encoded = name.encode()
    method = bytes(_MethodDef(encoded, engine.get_function_address(name), _FASTCALL))
    return _new_function(method, (*CONSTANTS, method, encoded, engine), None)  # type: ignore[no-any-return]
