"""Let kernels draw from a NumPy generator, so that one stream runs from sample to sample."""

import ctypes
import os
import threading
from numbers import Integral
from typing import Any

import numpy as np

from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.kernels import intrinsic
from tallygram.runtime.limits import shown

_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_STATE, _NEXT_DOUBLE = 0, 3  # Places among the pointers that make up NumPy's `bitgen_t`.


class RandomStream:
    """A NumPy generator in a form that kernels can call: `uniform(stream.address)`.

    `address` is that of its C structure, a `bitgen_t`. Hold `lock` while a kernel uses it.
    """

    def __init__(self, seed: int | np.random.Generator | None) -> None:
        if isinstance(seed, np.random.Generator):
            self.bits = seed.bit_generator
        elif seed is None or (isinstance(seed, int | Integral) and seed >= 0):
            self.bits = np.random.PCG64(seed)
        else:
            raise UsageError(
                f"{OPTION.seed} must be a whole number of 0 or more, or a NumPy Generator, not "
                f"{shown(seed)}",
                code="seed",
            )
        self.address, self.lock = _address_in(self.bits.capsule, b"BitGenerator"), self.bits.lock


_unseeded = threading.local()  # Seeding a stream takes longer than drawing several names.
if hasattr(os, "register_at_fork"):  # A child process must not repeat its parent's samples.
    os.register_at_fork(after_in_child=lambda: vars(_unseeded).clear())


def stream_of(seed: int | np.random.Generator | None) -> RandomStream:
    """Return the stream for a seed. A number starts it afresh, and a generator carries on."""
    if seed is not None:
        return RandomStream(seed)
    stream = _unseeded.stream = getattr(_unseeded, "stream", None) or RandomStream(None)
    return stream


@intrinsic
def uniform(_: Any, address: Any) -> Any:
    """Return the generator's next number from [0, 1)."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        fields = builder.inttoptr(arguments[0], pointer.as_pointer())
        state, function = (
            builder.load(builder.gep(fields, [ir.IntType(64)(i)])) for i in (_STATE, _NEXT_DOUBLE)
        )
        shape = ir.FunctionType(ir.DoubleType(), [pointer]).as_pointer()
        return builder.call(builder.bitcast(function, shape), [state])

    return types.float64(types.int64), emit
