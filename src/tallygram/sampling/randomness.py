"""Let kernels draw from a NumPy generator, so that one stream runs from sample to sample."""

import ctypes
from numbers import Integral
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tallygram.runtime.errors import UsageError
from tallygram.runtime.limits import shown


class RandomStream:
    """A NumPy generator in a form that kernels can call: `uniform(stream.addresses)`.

    `addresses` holds those of its C function and of its state. Hold `lock` while a kernel uses it.
    """

    def __init__(self, seed: int | np.random.Generator | None) -> None:
        whole = isinstance(seed, Integral) and int(seed) >= 0
        if not (whole or seed is None or isinstance(seed, np.random.Generator)):
            raise UsageError(
                f"--seed must be a whole number of 0 or more, or a NumPy Generator, "
                f"not {shown(seed)}",
                code="seed",
            )
        self.generator = np.random.default_rng(seed)
        self._bits = self.generator.bit_generator
        interface = self._bits.ctypes
        function = ctypes.cast(interface.next_double, ctypes.c_void_p).value
        self.addresses = np.array([function, interface.state_address], np.int64)
        self.lock = self._bits.lock


def _uniform(_: Any, addresses: Any) -> Any:
    """Return the generator's next number from [0, 1)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        function, state = (builder.load(builder.gep(data, [ir.IntType(64)(i)])) for i in (0, 1))
        pointer = ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.DoubleType(), [pointer]).as_pointer()
        return builder.call(builder.inttoptr(function, shape), [builder.inttoptr(state, pointer)])

    return types.float64(addresses), emit


uniform = intrinsic(_uniform)
