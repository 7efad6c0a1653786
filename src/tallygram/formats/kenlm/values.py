"""Read numbers from a file's bytes in kernels, and translate between our ids and KenLM's."""

from typing import Any

import numpy as np

from tallygram.formats.arpa.numbers import LN_10
from tallygram.runtime.arrays import I64, U8
from tallygram.runtime.intrinsics import array_at, choose, eight_bytes
from tallygram.runtime.kernels import inline
from tallygram.text.spans import END, START, UNKNOWN

SIGN = 1 << 31
"""The sign bit of a 32-bit float."""
LOW_32 = (1 << 32) - 1
MOST_PROBES = 1 << 16
"""Steps along a table after which a search gives up. Only a damaged file comes near it."""
_ABSENT = 1 << 40
_RULE = 4  # Entries of a numbering that has no tables.
_LARGEST_BACKOFF = 99.0

FILE, NUMBERING, SHAPE = range(3)
"""Kernels take the addresses of three arrays: the file's bytes, its `numbering`, and the fields
that say where a table lies."""


def numbering(start: int, end: int) -> I64:
    """Describe a file in which `<s>` and `</s>` have these numbers; 0 for one that it lacks.

    KenLM numbers `<unk>` 0, and the boundaries like any other words. Our ids keep its order, but
    move the boundaries to the front: its `<unk> a </s> b <s>` is our `<s> </s> <unk> a b`.

    If a word is listed twice, two tables are appended: each id's number, then each number's id,
    from the last number to the first.
    """
    return np.array([start, end, *sorted([start or _ABSENT, end or _ABSENT])], np.int64)


@inline
def word_of(addresses: I64, token: Any) -> int:
    """Return KenLM's number for one of our ids."""
    numbers = array_at(addresses, NUMBERING, np.int64)
    if len(numbers) > _RULE:
        return numbers[_RULE + token]  # type: ignore[no-any-return]
    word = np.int64(token) - UNKNOWN
    word += word >= numbers[2]
    word += word >= numbers[3]
    return choose(token > END, word, numbers[token & 1])  # type: ignore[no-any-return]


@inline
def id_of(addresses: I64, word: int) -> int:
    """Return our id for one of KenLM's numbers."""
    numbers = array_at(addresses, NUMBERING, np.int64)
    if len(numbers) > _RULE:
        return numbers[max(len(numbers) - 1 - word, 0)]  # type: ignore[no-any-return]
    token = word + UNKNOWN - (word > numbers[2]) - (word > numbers[3])
    token = choose(word == numbers[START], START, choose(word == numbers[END], END, token))
    return choose(word == 0, UNKNOWN, token)  # type: ignore[no-any-return]


@inline
def levels_of(addresses: I64, fields: int) -> int:
    """Return the number of levels of a layout that describes each with `fields` numbers."""
    return len(array_at(addresses, SHAPE, np.int64)) // fields


@inline
def bits_at(data: U8, bit: int, width: int) -> int:
    """Return `width` bits, at most 57, from a position that is counted in bits."""
    return eight_bytes(data, bit >> 3) >> (bit & 7) & (1 << width) - 1


@inline
def log_prob_of(bits: int) -> float:
    """Turn a stored log10 probability into a natural log. Its sign bit is a flag, or left out."""
    value = np.uint32(bits | SIGN).view(np.float32)
    return value * LN_10 if value <= 0 else -np.inf  # type: ignore[return-value]


@inline
def backoff_of(bits: int) -> float:
    """Turn a stored log10 back-off weight into a natural log. Damage must not make it NaN."""
    value = np.uint32(bits).view(np.float32)
    return value * LN_10 if value <= _LARGEST_BACKOFF else 0.0  # type: ignore[return-value]


@inline
def is_extended(backoff_bits: int) -> bool:
    """Tell whether an n-gram matters as a context. One that does not has the back-off -0.0."""
    return backoff_bits & LOW_32 != SIGN


@inline
def bucket_of(hashed: int, buckets: int) -> int:
    """Return the first bucket to try for a hash."""
    return np.int64(np.uint64(hashed) % np.uint64(buckets))  # type: ignore[return-value]


@inline
def probe(data: U8, start: int, stride: int, buckets: int, bucket: int, key: int) -> int:
    """Go on from `bucket` to the one that begins with `key`. Return -1 at an empty one."""
    for _ in range(MOST_PROBES):
        held = eight_bytes(data, start + stride * bucket)
        if held == key or held == 0:
            return choose(held == 0, -1, bucket)  # type: ignore[no-any-return]
        bucket = choose(bucket + 1 == buckets, 0, bucket + 1)
    return -1
