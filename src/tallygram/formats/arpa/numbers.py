"""Between natural logarithms and the base-10 decimals of an ARPA file, eight digits at a time."""

import math

import numpy as np

from tallygram.runtime.arrays import U8
from tallygram.runtime.intrinsics import eight_bytes, swap_bytes, trailing_zeros
from tallygram.runtime.kernels import inline

LN_10 = math.log(10)
ZERO = -99
"""The base-10 logarithm that stands for zero. So does any below it."""
NUMBER_BYTES = 12
"""The most that `write_log` writes: a sign, two digits, a point and eight decimals."""

_EACH_BYTE = 0x0101010101010101  # Multiplying a byte by this repeats it in all eight bytes.
_MINUS, _PLUS, _POINT, _DIGIT, _EXPONENT = b"-+.0e"
_DECIMALS = 10**8
_FRACTIONS = 0.1 ** np.arange(9)
_INF, _INITY = (int.from_bytes(part, "little") for part in (b"inf", b"inity"))


@inline
def read_number(data: U8, at: int) -> tuple[float, int]:
    """Return the number at data[at] and where it stops; NaN if there is none."""
    sign = -1.0 if data[at] == _MINUS else 1.0
    at += (data[at] == _MINUS) | (data[at] == _PLUS)
    first, value = at, 0.0
    while _DIGIT <= data[at] <= _DIGIT + 9:
        value = 10 * value + (data[at] - _DIGIT)
        at += 1
    digits = at - first
    if data[at] == _POINT:
        at += 1
        scale = 1.0
        while _DIGIT <= data[at] <= _DIGIT + 9:
            group, size = _read_digits(data, at)
            scale *= _FRACTIONS[size]
            value += group * scale
            at += size
            digits += size
    if digits == 0:
        return _read_infinity(data, first, sign)
    if data[at] | 0x20 == _EXPONENT:
        negative = data[at + 1] == _MINUS
        at += 1 + (negative | (data[at + 1] == _PLUS))
        power, size = _read_digits(data, at)
        value *= 10.0 ** float(-power if negative else power) if size else np.nan
        at += size
    return sign * value, at


@inline
def _read_digits(data: U8, at: int) -> tuple[int, int]:
    """Return the value and the length of a run of up to eight digits."""
    word = eight_bytes(data, at) ^ _DIGIT * _EACH_BYTE
    # A digit's byte now holds 0 to 9. Flag the other bytes, and count those before the first flag.
    size = trailing_zeros((word + 6 * _EACH_BYTE | word) & ~(0x0F * _EACH_BYTE)) >> 3
    # Shift out all but the digits, then join them into pairs, fours and one number.
    word = word << 32 - 4 * size << 32 - 4 * size
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return (word * 10000 + (word >> 32)) & 0xFFFFFFFF, size


@inline
def _read_infinity(data: U8, at: int, sign: float) -> tuple[float, int]:
    word = eight_bytes(data, at) | 0x20 * _EACH_BYTE
    if word & 0xFFFFFF != _INF:
        return np.nan, at
    return sign * np.inf, at + (8 if word >> 24 == _INITY else 3)


@inline
def write_log(out: U8, at: int, log: float) -> int:
    """Write a natural logarithm in base 10, to eight decimals less trailing zeros; return the end.

    That tells apart any two float32 values below -0.25. Only minus infinity is written as ZERO.
    """
    most = -ZERO * _DECIMALS
    scaled = int(min(abs(log) * (_DECIMALS / LN_10) + 0.5, most - (log != -np.inf)))
    whole = scaled // _DECIMALS
    tens = whole // 10
    out[at] = _MINUS
    at += (log < 0) & (scaled != 0)
    out[at] = _DIGIT + tens
    at += tens > 0
    out[at], out[at + 1] = _DIGIT + whole - 10 * tens, _POINT
    digits = _spread_digits(scaled - whole * _DECIMALS)
    put_eight(out, at + 2, digits | _DIGIT * _EACH_BYTE)
    zeros: int = trailing_zeros(swap_bytes(digits)) >> 3
    return at + 10 - zeros - (zeros == 8)


@inline
def _spread_digits(value: int) -> int:
    """Put each of a number's eight decimal digits in a byte, the first digit in the lowest.

    Each multiplication and shift is a fast division: by 10,000, then by 100, then by 10.
    """
    high = value * 109951163 >> 40
    word = high | value - high * 10000 << 32
    high = word * 10486 >> 20 & 0x0000007F0000007F
    word = high | word - high * 100 << 16
    high = word * 103 >> 10 & 0x000F000F000F000F
    return high | word - high * 10 << 8


@inline
def put_eight(out: U8, at: int, word: int) -> None:
    """Store a little-endian integer. With unsigned indexes, this compiles to one instruction."""
    for byte in range(8):
        out[np.uint64(at) + np.uint64(byte)] = word >> 8 * byte
