"""Machine operations that Numba does not offer. Only compiled code can call them.

Each imports Numba and llvmlite for itself, since an installed wheel has neither.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallygram.runtime.arrays import I64, U8, Array
from tallygram.runtime.kernels import inline, intrinsic

_AHEAD = 160  # Steps of a short loop that last as long as a read from main memory.


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of array[index], given as the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into the cache. Any index is safe."""
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        given = [pointer, *map(cgutils.int32_t, (0, 3, 1))]  # To read, into every cache, data.
        shape = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, given)

    return types.void(array, types.int64), emit


@inline
def ahead(values: Any, index: int) -> Any:
    """Return the value some places after `index`, so that a loop can prefetch what it leads to."""
    return values[np.uint64(min(index + _AHEAD, len(values) - 1))]


@inline
def halfway_ahead(values: Any, index: int) -> Any:
    """Return a nearer value than `ahead` does, for the second read in a chain of two."""
    return ahead(values, index - _AHEAD // 2)


@intrinsic
def _load_eight(_: Any, data: Any, index: Any) -> Any:
    from numba import types
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, cgutils.intp_t.as_pointer()), align=1)

    return types.int64(data, types.int64), emit


@inline
def eight_bytes(data: Any, start: int) -> int:
    """Return data[start : start + 8] as a little-endian integer, with zeros past the end."""
    word = 0
    if start + 8 <= len(data):
        word = _load_eight(data, start)
    else:
        at = len(data)
        while at > start:
            at -= 1
            word = (word << 8) | data[at]
    return word


@inline
def eight_bytes_within(data: Any, start: int) -> int:
    """Like `eight_bytes`, with no branch: any start out of range reads the last eight bytes.

    `data` must have at least eight.
    """
    return _load_eight(data, np.int64(min(np.uint64(start), np.uint64(len(data) - 8))))  # type: ignore[no-any-return]


@inline
def copy_bytes(data: U8, start: int, stop: int, out: U8, to: int) -> int:
    """Copy data[start:stop] to out[to:], and return where the copy ends."""
    for i in range(stop - start):  # With unsigned indexes, the compiler copies many bytes at once.
        out[np.uint64(to + i)] = data[np.uint64(start + i)]
    return to + stop - start


@intrinsic
def equal_among_sixteen(_: Any, values: Any, index: Any, value: Any) -> Any:
    """Compare 32-bit values[index : index + 16] at once. Bit i is set where item i is equal."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), 16)
        pointer = _address(context, builder, signature, arguments)
        loaded = builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)
        first = builder.insert_element(vector(None), arguments[2], vector.element(0))
        equal = builder.icmp_signed(
            "==", loaded, builder.shuffle_vector(first, first, vector(None))
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(16)), ir.IntType(64))

    return types.int64(values, types.int64, types.int32), emit


@intrinsic
def bytes_in_ranges(_: Any, data: Any, index: Any, ranges: Any) -> Any:
    """Compare data[index : index + 64] at once. Return a mask for each range, (lowest, highest).

    For b"a b", the range (32, 32) gives 0b010. Bytes past the end count as zeros.
    """
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, int32, int64 = map(ir.IntType, (8, 32, 64))
        vector = ir.VectorType(byte, 64)

        def repeated(value: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(value, byte), int32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(int32, 64)(None))

        address = _address(context, builder, signature, arguments)
        pointer = builder.bitcast(address, vector.as_pointer())
        size = context.make_array(data)(context, builder, arguments[0]).nitems
        left, loaded = builder.sub(size, arguments[1]), cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", left, int64(64))) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=1), loaded)
            with part:
                is_inside = builder.icmp_signed("<", vector(list(range(64))), repeated(left))
                given = [pointer, int32(1), is_inside, vector(None)]
                shape = ir.FunctionType(vector, [each.type for each in given])
                name = "llvm.masked.load.v64i8.p0"
                load = cgutils.get_or_insert_function(builder.module, shape, name)
                builder.store(builder.call(load, given), loaded)
        masks = []
        for pair in cgutils.unpack_tuple(builder, arguments[2]):
            lowest, highest = cgutils.unpack_tuple(builder, pair)
            above = builder.sub(builder.load(loaded), repeated(lowest))
            is_in = builder.icmp_unsigned("<=", above, repeated(builder.sub(highest, lowest)))
            masks.append(builder.bitcast(is_in, int64))
        return context.make_tuple(builder, signature.return_type, masks)

    pairs = types.UniTuple(types.UniTuple(types.int64, 2), len(ranges))
    return types.UniTuple(types.int64, len(ranges))(data, types.int64, pairs), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """Count the zero bits below the lowest one bit; 64 for zero."""
    from numba import types
    from numba.core import cgutils

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    """Reverse the bytes of a 64-bit integer."""
    from numba import types

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bswap(arguments[0])

    return types.int64(types.int64), emit


@intrinsic
def choose(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Pick one of two integers with no branch, for a condition that cannot be predicted."""
    from numba import types

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        picked = builder.select(*arguments)
        picked.set_metadata("unpredictable", builder.module.add_metadata([]))
        return picked

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def local(_: Any, size: Any, dtype: Any) -> Any:
    """Return an uninitialised array of constant size on the stack. Never return it."""
    from numba import types
    from numba.core import cgutils

    from tallygram.runtime.jit.entry_points import flat_array

    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(dtype.dtype), size.literal_value)
        return flat_array(context, builder, array_type, data, cgutils.intp_t(size.literal_value))

    return array_type(size, dtype), emit


def addresses_of(arrays: Sequence[Array]) -> I64:
    """List the address and length of each contiguous array, so one argument can pass any number.

    In a kernel, `array_at(addresses_of([a, b]), 1, np.int32)` is `b`. The arrays are kept alive as
    long as the result is, but not by a copy of it, so never copy or pickle it.
    """
    addresses = np.array([n for array in arrays for n in (array.ctypes.data, len(array))], np.int64)
    weakref.finalize(addresses, list.clear, list(arrays)).atexit = False
    return addresses


@intrinsic
def array_at(_: Any, addresses: Any, index: Any, dtype: Any) -> Any:
    """Return the array that `addresses_of` listed at `index`, read-only."""
    from numba import types
    from numba.core import cgutils

    from tallygram.runtime.jit.entry_points import flat_array

    array_type = types.Array(dtype.dtype, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = builder.mul(arguments[1], cgutils.intp_t(2))
        entry = _address(context, builder, signature, [arguments[0], row])
        data = builder.inttoptr(builder.load(entry), cgutils.voidptr_t)
        size = builder.load(builder.gep(entry, [cgutils.intp_t(1)]))
        return flat_array(context, builder, array_type, data, size)

    return array_type(addresses, types.int64, dtype), emit
