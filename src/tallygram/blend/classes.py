"""Group tokens that occur between the same neighbours, such as the days of the week.

This is the exchange algorithm (Kneser and Ney, 1993). Each token in turn moves to the class that
makes the text likeliest under a bigram model of classes. With f(n) = n ln n, that maximises

    the sum of f(count of c d) over pairs of classes  -  2 * the sum of f(count of c) over classes
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.counts.trie import owners
from tallygram.runtime.arrays import F64, I32, I64, Out, offsets_of, spans
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.vocabulary import SPECIALS

_MOST_CLASSES = 1024
_PASSES = 3
_TOKENS_AT_ONCE = 512  # Ctrl-C is noticed only between kernels.
_TABULATED = 1 << 16  # Counts below this have n ln n in a table.


class _Side(NamedTuple):
    """The neighbours on one side. Token t has those from offsets[t] to offsets[t + 1]."""

    offsets: I64
    neighbours: I32
    counts: I64
    pairs: Out[I64]
    """A square: pairs[d, c] counts the tokens of class c that have a neighbour of class d."""


def find_classes(table: CountTable, wanted: int) -> I32:
    """Return each id's class. A special id is its own class, and at most `wanted` others follow."""
    types, size = len(table.vocabulary), wanted + SPECIALS
    first, second, counts = owners(table.trie.rows(1)), table.trie.tokens[1], table.counts_of(1)
    by_frequency = np.argsort(-table.counts[0][SPECIALS:], kind="stable") + SPECIALS
    classes = np.arange(types, dtype=np.int32)
    classes[by_frequency] = np.arange(types - SPECIALS) % wanted + SPECIALS

    def side(tokens: I32, neighbours: I32) -> _Side:
        pairs, order = np.zeros(size * size, np.int64), np.argsort(tokens, kind="stable")
        np.add.at(pairs, classes[neighbours] * size + classes[tokens], counts)
        offsets = offsets_of(np.bincount(tokens, minlength=types))
        return _Side(offsets, neighbours[order], counts[order], pairs)

    after, before = side(first, second), side(second, first)
    totals = after.pairs.reshape(size, size).sum(axis=0)
    n_log_n = np.arange(_TABULATED) * np.log(np.arange(_TABULATED).clip(1))
    for part in [*spans(len(by_frequency), _TOKENS_AT_ONCE)] * _PASSES:
        _exchange(by_frequency[part], after, before, n_log_n, totals, classes)
    return np.unique(classes, return_inverse=True)[1].astype(np.int32)  # Drops any empty class.


@inline
def _f(n_log_n: F64, n: int) -> float:
    return n_log_n[np.uint64(n)] if n < _TABULATED else n * math.log(n)


@inline
def _tally(side: _Side, token: int, classes: I32, tallies: I64) -> int:
    """Count a token's neighbours by class.

    The token itself is left out, as in "very very". Return the count of such pairs.
    """
    repeats = 0
    for c in range(len(tallies)):
        tallies[c] = 0
    for i in range(side.offsets[token], side.offsets[token + 1]):
        if side.neighbours[i] == token:
            repeats = side.counts[i]
        else:
            tallies[classes[side.neighbours[i]]] += side.counts[i]
    return repeats


@inline
def _add(side: _Side, other: _Side, tallies: I64, c: int, sign: int) -> None:
    """Add a token's neighbours on one side to class c, or take them away, in both squares."""
    size = len(tallies)
    for d in range(size):
        if tallies[d]:
            side.pairs[d * size + c] += sign * tallies[d]
            other.pairs[c * size + d] += sign * tallies[d]


@inline
def _add_gains(side: _Side, tallies: I64, n_log_n: F64, gains: F64) -> None:
    """Add to each gains[c] what the pairs on one side would gain if the token joined class c."""
    size = len(tallies)
    for d in range(size):
        more = tallies[d]
        if more:
            row = side.pairs[d * size : (d + 1) * size]
            for c in range(size):
                gains[c] += _f(n_log_n, row[c] + more) - _f(n_log_n, row[c])


@kernel
def _exchange(
    tokens: I64, after: _Side, before: _Side, n_log_n: F64, totals: Out[I64], classes: Out[I32]
) -> None:
    """Move each of `tokens` to its best class, and keep the counts of the classes up to date."""
    size, gains = len(totals), local(_MOST_CLASSES, np.float64)
    right, left = local(_MOST_CLASSES, np.int64)[:size], local(_MOST_CLASSES, np.int64)[:size]
    for token in tokens:
        count = repeats = _tally(after, token, classes, right)
        _tally(before, token, classes, left)
        for c in range(size):
            count += right[c]
        best = classes[token]
        for sign in (-1, 1):  # Take the token out of its class, then put it in the best one.
            if sign > 0:
                for c in range(size):
                    # The pair (c, c) gains from both sides at once, and not from each in turn.
                    own = after.pairs[c * size + c]
                    both = _f(n_log_n, own + right[c] + left[c] + repeats) + _f(n_log_n, own)
                    both -= _f(n_log_n, own + right[c]) + _f(n_log_n, own + left[c])
                    gains[c] = both - 2 * (_f(n_log_n, totals[c] + count) - _f(n_log_n, totals[c]))
                _add_gains(after, right, n_log_n, gains)
                _add_gains(before, left, n_log_n, gains)
                for c in range(SPECIALS, size):
                    best = c if gains[c] > gains[best] else best
            _add(after, before, right, best, sign)
            _add(before, after, left, best, sign)
            after.pairs[best * size + best] += sign * repeats
            before.pairs[best * size + best] += sign * repeats
            totals[best] += sign * count
        classes[token] = best
