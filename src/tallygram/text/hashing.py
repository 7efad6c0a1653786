"""Fixed 64-bit hashes of tokens and sequences. Model files store them, so they must not change."""

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Bool, Out
from tallygram.runtime.intrinsics import eight_bytes, local
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import Spans, first_bytes, head

_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_SEQUENCE_SEED = 0x54616C6C79  # A sequence's hash starts from this, and mixes in each token's.
SHORT_BITS = range(24, 48)
"""A *short hash* is this many top bits of a hash, then a 1, then zeros. It stands for every hash
that begins with those bits. A compact model keeps no more of its training sequences."""
WINDOW = 512
"""The most tokens that are hashed, and then looked up, together."""
_UNKEPT = 64 - SHORT_BITS[0]
_LOWEST_MARK = 1 << 63 - SHORT_BITS[-1]


@inline
def mix(state: int, value: int) -> int:
    """Fold a value into a hash."""
    word = np.uint64(state ^ value) * _ODD
    word = (word ^ word >> _HALF) * _ODD
    return np.int64(word ^ word >> _HALF)  # type: ignore[return-value]


@inline
def hash_token(data: U8, start: int, length: int) -> int:
    """Hash data[start:][:length]."""
    return _with_tail(_hash_head(eight_bytes(data, start), length), data, start, length)


@inline
def _hash_head(word: int, length: int) -> int:
    """Hash a token's length and its first eight bytes, given the eight bytes at its start."""
    return mix(length << 56, first_bytes(word, length))


@inline
def _with_tail(state: int, data: U8, start: int, length: int) -> int:
    """Fold a token's other bytes into the hash of its head."""
    done = 8
    while done < length:
        state = mix(state, head(data, start + done, length - done))
        done += 8
    return state


@inline
def hash_window(data: U8, starts: I32, lengths: I32, hashes: I64) -> None:
    """Fill up to WINDOW hashes, of the first tokens of a Spans. Boundaries get 0.

    The first eight bytes of all are hashed, and then the rest of the long ones, to avoid branches.
    """
    if len(hashes) < 32:  # For one short line, one loop is quicker than three.
        for i in range(len(hashes)):
            hashes[i] = hash_token(data, starts[i], max(lengths[i], 0))
        return
    long, count = local(WINDOW, np.uint32), 0
    for i in range(len(hashes)):
        hashes[i], long[np.uint32(count)] = eight_bytes(data, starts[i]), i
        count += lengths[i] > 8
    for i in range(len(hashes)):
        hashes[i] = _hash_head(hashes[i], max(lengths[i], 0))
    for other in range(count):
        i = long[other]
        hashes[i] = _with_tail(hashes[i], data, starts[i], lengths[i])


def hash_lines(spans: Spans) -> I64:
    """Hash each line from its tokens, START and END left out, as `sequence_hashes` have them."""
    hashes = np.empty(len(spans.lines) - 1, np.int64)
    _hash_lines(*spans, hashes)
    return hashes


def are_among(hashes: I64, ordered: I64 | None) -> Bool:
    """Tell which hashes are in a sorted array, or match a short hash in it."""
    found = np.zeros(len(hashes), np.bool_)
    if ordered is not None:
        _match(hashes, ordered, np.searchsorted(ordered, hashes >> _UNKEPT << _UNKEPT), found)
    return found


def has_short_hashes(hashes: I64) -> bool:
    """Tell whether far more hashes end in a short hash's zeros than chance would explain."""
    ending_in_zeros = np.count_nonzero(hashes & _LOWEST_MARK - 1 == 0)
    return bool(ending_in_zeros >= min(len(hashes), 3 + len(hashes) // 4096) > 0)


def bits_kept(hashes: I64) -> int:
    """Return the bits of the shortest hash, or the most that a short hash has if that is fewer."""
    marks = hashes & -hashes
    is_short = (marks > 0) & (marks >> _UNKEPT == 0)
    return 64 - int(marks.max(initial=_LOWEST_MARK, where=is_short)).bit_length()


@kernel
def _match(hashes: I64, ordered: I64, starts: I64, found: Out[Bool]) -> None:
    """Compare each hash with the few, from its start on, whose first bits are the same."""
    for i in range(len(hashes)):
        at = starts[i]
        while at < len(ordered) and (ordered[at] ^ hashes[i]) >> _UNKEPT == 0:
            mark, differing = ordered[at] & -ordered[at], ordered[at] ^ hashes[i]
            is_short = _LOWEST_MARK <= mark < 1 << _UNKEPT
            found[i] |= differing < (2 * mark if is_short else 1)
            at += 1


@kernel
def _hash_lines(data: U8, starts: I32, lengths: I32, lines: I32, hashes: Out[I64]) -> None:
    for line in range(len(hashes)):
        state = _SEQUENCE_SEED
        for token in range(lines[line] + 1, lines[line + 1] - 1):
            i = np.uint32(token)
            state = mix(state, hash_token(data, max(starts[i], 0), max(lengths[i], 0)))
        hashes[line] = state
