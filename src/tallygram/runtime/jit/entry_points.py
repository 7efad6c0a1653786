"""Write the function through which Python calls a kernel.

It checks and unpacks the arguments, runs the kernel without the GIL, and packs the result. Numba's
own does the same by calling Numba's libraries. This one calls only Python's stable C interface.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tallygram.runtime.jit.signatures import Argument
from tallygram.runtime.library import CONSTANTS

_CHAR, _INT, _SIZE = ir.IntType(8), ir.IntType(32), cgutils.intp_t
_OBJECT = cgutils.voidptr_t
# Every Python object begins with a header, which ends with its type.
_HEADER = [ir.ArrayType(_CHAR, object.__basicsize__ - tuple.__itemsize__), _OBJECT]
# The leading fields of PyArray_Descr and of PyArrayObject, which are part of NumPy's C interface.
_DTYPE = ir.LiteralStructType([*_HEADER, _OBJECT, _CHAR, _CHAR, _CHAR, _CHAR, _INT])
_BYTE_ORDER, _TYPE_NUMBER = 5, 7
_ARRAY = ir.LiteralStructType(
    [*_HEADER, _OBJECT, _INT, _SIZE.as_pointer(), _OBJECT, _OBJECT, _DTYPE.as_pointer(), _INT]
)
_TYPE, _DATA, _DIMENSIONS, _SHAPE, _ARRAY_DTYPE, _FLAGS = 1, 2, 3, 4, 7, 8
_CONTIGUOUS, _WRITABLE = 0x1, 0x400


def add_entry_point(module: Any, name: str, compiled: Any, arguments: Sequence[Argument]) -> None:
    """Add to an LLVM module a function of Python's METH_FASTCALL kind, which calls `compiled`."""
    shape = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), _SIZE])
    function = ir.Function(module, shape, name)
    constants, given, count = function.args
    builder, context = ir.IRBuilder(function.append_basic_block()), compiled.target_context
    python, signature = context.get_python_api(builder), compiled.signature
    unpacker = _Unpacker(context, builder, constants, compiled.fndesc.qualname)

    unpacker.require(unpacker.equals(count, len(arguments)), f"takes {len(arguments)} arguments")
    values = [
        unpacker.unpack(builder.load(builder.gep(given, [_SIZE(i)])), argument, kind)
        for i, (argument, kind) in enumerate(zip(arguments, signature.args, strict=True))
    ]
    callee, thread = context.declare_function(module, compiled.fndesc), python.save_thread()
    status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )
    python.restore_thread(thread)
    fault = "used an index out of bounds, or a step of zero"
    unpacker.require(builder.not_(status.is_error), fault, IndexError)
    if signature.return_type == types.none:
        python.incref(none := unpacker.constant(None))
        builder.ret(none)
    else:
        builder.ret(python.from_native_value(signature.return_type, result))


class _Unpacker:
    """Writes code that turns Python objects into a kernel's values, or raises TypeError."""

    def __init__(self, context: Any, builder: Any, constants: Any, name: str) -> None:
        self._context, self._builder, self._constants = context, builder, constants
        self._python, self._name = context.get_python_api(builder), name
        self._ndarray = self.constant(np.ndarray)

    def constant(self, value: object) -> Any:
        """Return one of the CONSTANTS."""
        return self._python.tuple_getitem(self._constants, CONSTANTS.index(value))

    def equals(self, value: Any, number: int) -> Any:
        return self._builder.icmp_signed("==", value, value.type(number))

    def require(self, condition: Any, message: str, error: type = TypeError) -> None:
        """Raise an error unless a condition holds. It replaces any that has been set."""
        with self._builder.if_then(self._builder.not_(condition), likely=False):
            self._python.err_set_string(self.constant(error), f"{self._name} {message}")
            self._builder.ret(_OBJECT(None))

    def unpack(self, given: Any, argument: Argument, kind: Any) -> Any:
        """Return the value of Numba's type `kind` that a Python object holds."""
        builder, python = self._builder, self._python
        if argument.fields:
            has_size = self.equals(python.tuple_size(given), len(kind))
            self.require(has_size, f"needs a {argument.kind.__name__} as {argument.name}")
            fields = [
                self.unpack(python.tuple_getitem(given, i), field, kind[i])
                for i, field in enumerate(argument.fields)
            ]
            return self._context.make_tuple(builder, kind, fields)
        if issubclass(argument.kind, np.generic):
            return self._array(given, argument, kind)
        message = f"needs {argument.kind.__name__} as {argument.name}"
        if argument.kind is bytes:
            data, size = (cgutils.alloca_once(builder, each) for each in (_OBJECT, _SIZE))
            self.require(python.bytes_as_string_and_size(given, data, size), message)
            return self._flat(kind, builder.load(data), builder.load(size))
        if argument.kind is not bool:  # As in Python, any object can be a flag.
            self.require(self._asks("PyNumber_Check", given), message)
        number = python.to_native_value(kind, given)
        self.require(builder.not_(number.is_error), message)
        return number.value

    def _asks(self, name: str, *objects: Any) -> Any:
        """Call a function of Python's that answers yes or no."""
        shape = ir.FunctionType(_INT, [_OBJECT] * len(objects))
        function = cgutils.get_or_insert_function(self._builder.module, shape, name)
        return self.equals(self._builder.call(function, objects), 1)

    def _array(self, given: Any, argument: Argument, kind: Any) -> Any:
        builder, dtype = self._builder, np.dtype(argument.kind)
        adjectives = "flat, contiguous" + ", writable" * argument.is_written
        message = f"needs a {adjectives} array of {dtype} as {argument.name}"
        array = builder.bitcast(given, _ARRAY.as_pointer())

        def field(record: Any, index: int) -> Any:
            return builder.load(cgutils.gep_inbounds(builder, record, 0, index))

        self.require(self._asks("PyType_IsSubtype", field(array, _TYPE), self._ndarray), message)
        flags = _CONTIGUOUS | _WRITABLE * argument.is_written
        given_dtype = field(array, _ARRAY_DTYPE)
        # Two of C's types can be one dtype, as `long` and `long long` are on Linux.
        numbers = {np.dtype(code).num for code in "?bBhHiIlLqQfd" if np.dtype(code) == dtype}
        number = field(given_dtype, _TYPE_NUMBER)
        fits = builder.or_(self.equals(number, min(numbers)), self.equals(number, max(numbers)))
        for condition in (
            builder.not_(self.equals(field(given_dtype, _BYTE_ORDER), ord(">"))),
            self.equals(field(array, _DIMENSIONS), 1),
            self.equals(builder.and_(field(array, _FLAGS), _INT(flags)), flags),
        ):
            fits = builder.and_(fits, condition)
        self.require(fits, message)
        return self._flat(kind, field(array, _DATA), builder.load(field(array, _SHAPE)))

    def _flat(self, kind: Any, data: Any, size: Any) -> Any:
        return flat_array(self._context, self._builder, kind, data, size)


def flat_array(context: Any, builder: Any, kind: Any, data: Any, size: Any) -> Any:
    """Return Numba's value for a flat array of `size` items at the address `data`."""
    array = context.make_array(kind)(context, builder)
    width = _SIZE(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.bitcast(data, array.data.type)
    context.populate_array(
        array, data=data, shape=[size], strides=[width], itemsize=width, meminfo=None
    )
    return array._getvalue()
