"""Write numbers into a buffer in compiled code, as Python's `%d` and `%.6f` do."""

import math

import numpy as np

from tallygram.runtime.arrays import U8
from tallygram.runtime.kernels import inline

LONGEST = 27
"""The most bytes that a number takes: a sign, 19 digits, a point and six places."""
_ZERO, _MINUS, _POINT = b"0-."
_INFINITY, _NOT_A_NUMBER = tuple(b"inf"), tuple(b"nan")
_MILLION = 1_000_000


@inline
def put_whole(out: U8, at: int, number: int, least_digits: int) -> int:
    """Write a number of 0 or more at out[at], padded with zeros. Return where it ends."""
    stop, rest = at + 1, number // 10
    while rest or stop - at < least_digits:
        stop, rest = stop + 1, rest // 10
    for place in range(stop - 1, at - 1, -1):
        out[place], number = _ZERO + number % 10, number // 10
    return stop


@inline
def put_six_places(out: U8, at: int, value: float) -> int:
    """Write a number at out[at], and return where it ends. From 2^63 up, it counts as infinite."""
    if value != value:
        out[at], out[at + 1], out[at + 2] = _NOT_A_NUMBER
        return at + 3
    out[at] = _MINUS
    at += math.copysign(1.0, value) < 0
    if abs(value) >= 2.0**63:
        out[at], out[at + 1], out[at + 2] = _INFINITY
        return at + 3
    whole = int(abs(value))
    # Split in two, the fraction is scaled without any error, so even a near tie rounds rightly.
    fraction = abs(value) - whole
    high = float(np.float64(np.float32(fraction)))
    places = int(high * _MILLION)
    past_half = high * _MILLION - places - 0.5 + (fraction - high) * _MILLION
    places += past_half > 0 or (past_half == 0 and places % 2 == 1)
    at = put_whole(out, at, whole + places // _MILLION, 1)
    out[at] = _POINT
    return put_whole(out, at + 1, places % _MILLION, 6)
