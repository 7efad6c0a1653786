"""Write numbers into a buffer in compiled code, as Python's `%d`, `%.6f` and `%.6g` do."""

import math

import numpy as np

from tallygram.runtime.arrays import U8
from tallygram.runtime.kernels import inline

LONGEST = 27
"""The most bytes that a number takes: a sign, 19 digits, a point and six places."""
_ZERO, _MINUS, _PLUS, _POINT, _EXPONENT, _SPACE = b"0-+.e "
_INFINITY, _NOT_A_NUMBER = tuple(b"inf"), tuple(b"nan")


@inline
def put_whole(out: U8, at: int, number: int, least_digits: int) -> int:
    """Write a number of 0 or more at out[at], padded with zeros. Return where it ends."""
    ten, rest = np.uint64(10), np.uint64(number)  # Unsigned numbers are quicker to divide.
    stop, limit = at + 1, ten
    while rest >= limit:
        stop, limit = stop + 1, limit * ten
    stop = max(stop, at + least_digits)
    for place in range(stop - 1, at - 1, -1):
        out[np.uint64(place)], rest = np.uint64(_ZERO) + rest % ten, rest // ten
    return stop


@inline
def put_fixed(out: U8, at: int, value: float, decimals: int) -> int:
    """Write up to six significant decimals, and return where they end. 2^63 counts as infinite."""
    if value != value:
        out[at], out[at + 1], out[at + 2] = _NOT_A_NUMBER
        return at + 3
    out[at] = _MINUS
    at += math.copysign(1.0, value) < 0
    if abs(value) >= 2.0**63:
        out[at], out[at + 1], out[at + 2] = _INFINITY
        return at + 3
    whole, scale = int(abs(value)), 10**decimals
    # Split in two, the fraction is scaled without any error, so even a near tie rounds rightly.
    fraction = abs(value) - whole
    high = float(np.float64(np.float32(fraction)))
    places = int(high * scale)
    past_half = high * scale - places - 0.5 + (fraction - high) * scale
    places += past_half > 0 or (past_half == 0 and places % 2 == 1)
    at = put_whole(out, at, whole + (places == scale), 1)
    out[at] = _POINT
    return put_whole(out, at + 1, places * (places < scale), decimals)


@inline
def put_six_digits(out: U8, at: int, value: float) -> int:
    """Write a number of 0 or more to six significant digits, and return where it ends."""
    if not 1e-300 < value < np.inf:
        return put_whole(out, at, 0, 1) if value < 1 else put_fixed(out, at, value, 0)
    power = math.floor(math.log10(value * (1 + 5e-7)))  # 0.9999996 is written as 1.
    is_plain = -4 <= power < 5
    at = put_fixed(
        out, at, value if is_plain else value / 10.0 ** float(power), 5 - power * is_plain
    )
    stop = at
    while out[at - 1] == _ZERO:
        at -= 1
    at -= out[at - 1] == _POINT
    out[at:stop] = _SPACE  # In place of the zeros that are not wanted.
    if is_plain:
        return int(at)
    out[at], out[at + 1] = _EXPONENT, _MINUS if power < 0 else _PLUS
    return put_whole(out, at + 2, abs(power), 2)
