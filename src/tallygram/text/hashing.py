"""Fixed 64-bit hashes of tokens and sequences. Model files store them, so they must not change."""

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Bool, Out
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import Allocate, Spans, head

_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
SEQUENCE_SEED = 0x54616C6C79
"""A sequence's hash starts from this, and `mix` adds the hash of each token in turn."""
SHORT_BITS = range(24, 48)
"""A *short hash* is this many top bits of a hash, then a 1, then zeros. It stands for every hash
that begins with those bits. A compact model keeps no more of its training sequences."""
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
    state = mix(length << 56, head(data, start, length))
    done = 8
    while done < length:
        state = mix(state, head(data, start + done, length - done))
        done += 8
    return state


def hash_tokens(spans: Spans, empty: Allocate = np.empty) -> I64:
    """Hash every token. Boundaries get 0."""
    hashes: I64 = empty(len(spans.starts), np.int64)
    _hash_tokens(spans.data, spans.starts, spans.lengths, hashes)
    return hashes


def hash_sequences(token_hashes: I64, lines: I32) -> I64:
    """Hash each line from the hashes of its framed tokens, boundaries left out."""
    hashes = np.empty(len(lines) - 1, np.int64)
    _hash_sequences(token_hashes, lines, hashes)
    return hashes


def hash_lines(spans: Spans) -> I64:
    """Hash each line, as a model's `sequence_hashes` do."""
    return hash_sequences(hash_tokens(spans), spans.lines)


def are_among(hashes: I64, ordered: I64 | None) -> Bool:
    """Tell which hashes are in a sorted array, or match a short hash in it."""
    found = np.zeros(len(hashes), np.bool_)
    if ordered is not None:
        _match(hashes, ordered, np.searchsorted(ordered, hashes >> _UNKEPT << _UNKEPT), found)
    return found


def short_hashes(tops: I64, bits: int) -> I64:
    """Return the short hashes whose top `bits` are `tops`."""
    return tops << 64 - bits | 1 << 63 - bits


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
def _hash_tokens(data: U8, starts: I32, lengths: I32, hashes: Out[I64]) -> None:
    for i in range(len(starts)):
        hashes[i] = hash_token(data, starts[i], max(lengths[i], 0))


@kernel
def _hash_sequences(token_hashes: I64, lines: I32, hashes: Out[I64]) -> None:
    for line in range(len(hashes)):
        state = SEQUENCE_SEED
        for i in range(lines[line] + 1, lines[line + 1] - 1):
            state = mix(state, token_hashes[i])
        hashes[line] = state
