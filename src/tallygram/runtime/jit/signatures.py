"""Read a kernel's annotations."""

import typing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ARRAYS = (np.ndarray, NDArray)  # What NDArray[...] reports as its origin varies with NumPy.


class Argument(NamedTuple):
    """An argument of a kernel, or a field of one."""

    name: str
    kind: type
    """`int`, `float`, `bool` or `bytes`; an array's type of item; or a NamedTuple's class."""
    is_written: bool = False
    fields: tuple[Any, ...] = ()
    """For a NamedTuple, an Argument for each field."""


def arguments_of(function: Any, first_class: type | None) -> list[Argument]:
    """Describe a kernel's arguments. A `first_class` takes the place of the first annotation."""
    (first, hint), *others = _hints_of(function).items()
    return [_argument_of(*each) for each in [(first, first_class or hint), *others]]


def _hints_of(annotated: Any) -> dict[str, Any]:
    """Return the annotations of a function's arguments, or of a NamedTuple's fields."""
    hints = typing.get_type_hints(annotated, include_extras=True)
    return {name: hint for name, hint in hints.items() if name != "return"}


def _argument_of(name: str, hint: Any, is_written: bool = False) -> Argument:
    if hint in (int, float, bool, bytes):
        return Argument(name, hint)
    if typing.get_origin(hint) is typing.Annotated:
        return _argument_of(name, typing.get_args(hint)[0], is_written=True)
    if hasattr(hint, "_fields"):
        fields = _hints_of(hint).items()
        parts = (_argument_of(f"{name}.{field}", kind, is_written) for field, kind in fields)
        return Argument(name, hint, fields=tuple(parts))
    if not typing.get_args(hint) or typing.get_origin(hint) not in _ARRAYS:
        raise TypeError(f"a kernel cannot take {hint}")
    dtype = typing.get_args(hint)[-1]
    (item,) = typing.get_args(dtype) or (dtype,)
    return Argument(name, item, is_written)
