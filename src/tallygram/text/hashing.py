"""Fixed 64-bit hashes of tokens and sequences. Model files store them, so they must not change."""

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Bool, Out
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import Allocate, Spans, head

_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
SEQUENCE_SEED = 0x54616C6C79
"""A sequence's hash starts from this, and `mix` adds the hash of each token in turn."""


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


def are_among(hashes: I64, ordered: I64 | None) -> Bool:
    """Tell which hashes are in a sorted array."""
    if ordered is None or not len(ordered):
        return np.zeros(len(hashes), np.bool_)
    return np.equal(ordered.take(np.searchsorted(ordered, hashes), mode="clip"), hashes)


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
