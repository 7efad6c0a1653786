"""Make room ahead on the stack of Python frames, for work that makes very many calls.

CPython gets that stack from the system 16 KB at a time, and gives a part back as soon as it is
empty. A loop that happens to sit at the edge of a part then makes two system calls for each
function that it calls, which can add a quarter to the import of Numba.
"""

from collections.abc import Callable
from typing import TypeVar

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


def call_with_room(function: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
    """Call a function from a frame of just over 128 KB, for which CPython gets twice as much."""
    return function(argument)


call_with_room.__code__ = call_with_room.__code__.replace(co_stacksize=1 << 14)
