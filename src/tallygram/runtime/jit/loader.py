"""Link a kernel's object file into the process with llvmlite, as Numba would."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import binding

from tallygram.runtime.errors import LimitError
from tallygram.runtime.library import as_function

binding.initialize_native_target()
binding.initialize_native_asmprinter()
if sys.platform == "win32":  # It may have several C libraries loaded. Use Python's, as Numba does.
    for _name in "exp", "expf", "log", "logf", "log1p", "pow":
        _function = getattr(ctypes.cdll.ucrtbase, _name)
        binding.add_symbol(_name, ctypes.cast(_function, ctypes.c_void_p).value)


def check_allowed() -> None:
    """Refuse a process that the system would kill for running a kernel."""
    try:
        binding.check_jit_execution()
    except OSError as error:
        raise LimitError(
            f"this process may not run code that it compiles ({os.strerror(error.errno or 0)}); "
            "lift the rule that forbids it, such as systemd's MemoryDenyWriteExecute or SELinux's"
        ) from error


def load(code: bytes, name: str) -> Callable[..., Any]:
    """Return the entry point `name` as a built-in function, which keeps its code alive.

    Each kernel has an engine of its own, so the names inside two versions of it cannot clash.
    """
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    return as_function(engine.get_function_address(name), name, owner=engine)
