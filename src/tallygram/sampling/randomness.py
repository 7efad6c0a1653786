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


class RandomStream:
    """A NumPy generator in a form that kernels can call: `uniform(stream.addresses)`.

    `addresses` holds those of its C function and of its state. Hold `lock` while a kernel uses it.
    """

    def __init__(self, seed: int | np.random.Generator | None) -> None:
        whole = isinstance(seed, Integral) and int(seed) >= 0
        if not (whole or seed is None or isinstance(seed, np.random.Generator)):
            raise UsageError(
                f"{OPTION.seed} must be a whole number of 0 or more, or a NumPy Generator, not "
                f"{shown(seed)}",
                code="seed",
            )
        self.generator = np.random.default_rng(seed)
        interface = self.generator.bit_generator.ctypes
        function = ctypes.cast(interface.next_double, ctypes.c_void_p).value
        self.addresses = np.array([function, interface.state_address], np.int64)
        self.lock = self.generator.bit_generator.lock


class _Streams(threading.local):
    """A thread's latest streams. Making one takes longer than drawing several names."""

    unseeded: RandomStream | None = None
    given: tuple[np.random.Generator, RandomStream] | None = None


_streams = _Streams()
if hasattr(os, "register_at_fork"):  # A child process must not repeat its parent's samples.
    os.register_at_fork(after_in_child=lambda: setattr(_streams, "unseeded", None))


def stream_of(seed: int | np.random.Generator | None) -> RandomStream:
    """Return the stream for a seed. A number starts it afresh, and a generator carries on."""
    if seed is None:
        stream = _streams.unseeded = _streams.unseeded or RandomStream(None)
        return stream
    if not isinstance(seed, np.random.Generator):
        return RandomStream(seed)
    if (given := _streams.given) is None or given[0] is not seed:
        given = _streams.given = seed, RandomStream(seed)
    return given[1]


@intrinsic
def uniform(_: Any, addresses: Any) -> Any:
    """Return the generator's next number from [0, 1)."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        function, state = (builder.load(builder.gep(data, [ir.IntType(64)(i)])) for i in (0, 1))
        pointer = ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.DoubleType(), [pointer]).as_pointer()
        return builder.call(builder.inttoptr(function, shape), [builder.inttoptr(state, pointer)])

    return types.float64(addresses), emit
