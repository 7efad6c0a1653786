"""Train a blend: find classes, estimate the parts, fit the gate, and drop parts that add little.

A class holds tokens that occur between the same neighbours, such as the days of the week. Classes
come from the exchange algorithm (Kneser and Ney, 1993). Each token in turn moves to the class that
makes the text likeliest under a bigram model of classes. With f(n) = n ln n, that maximises

    the sum of f(count of c d) over pairs of classes  -  2 * the sum of f(count of c) over classes
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend.gate import Evidence, fit_gate
from tallygram.blend.lookup import Lookup
from tallygram.blend.model import COMPONENTS, Blend, Weighing, found_in
from tallygram.blend.parts import Coding, Part, estimate_part
from tallygram.blend.views import View, counted_windows, views_for
from tallygram.counts.table import CountTable, owners
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, I32, I64, Bool, Out, offsets_of, spans
from tallygram.runtime.errors import OPTION, warn
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import SPECIALS

_MOST_CLASSES = 1024
_PASSES = 3
_TOKENS_AT_ONCE = 512  # Ctrl-C is noticed only between kernels.
_TABULATED = 1 << 16  # Counts below this have n ln n in a table.
_LEAST_GAIN = 0.001  # Nats a token. A part that adds less is not worth its time and space.
_CACHE_PRIOR = 0.03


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
    first, second, counts = owners(table.trie.offsets(1)), table.trie.tokens[1], table.counts_of(1)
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


class Validation(NamedTuple):
    """The text that a gate is fitted to."""

    ids: I32
    weights: F64
    """How many times each id counts."""
    records: I32 | None = None
    """Where each document begins, for a gate that weighs the cache."""


class GateFitter:
    """Fits gates over some parts, on the known tokens of validation text."""

    def __init__(
        self,
        parts: Sequence[Part],
        codings: Mapping[int, Coding],
        valid: Validation,
        table: CountTable,
    ) -> None:
        ids, has_cache = valid.ids, valid.records is not None
        self.known: Bool = (ids != START) & ((ids != UNKNOWN) | table.has_unknown)
        chunks = found_in(Lookup(parts, codings), ids, valid.records, has_cache=has_cache)
        kept = [found.evidence.take(self.known[part]) for part, found in chunks]
        self._evidence = Evidence._make(np.hstack(rows) for rows in zip(*kept, strict=True))
        self._counts = valid.weights[self.known]
        # The ordinary model starts with half of the weight. It also has the row of the unigrams.
        sizes = [table.order, *(len(part.view.context) for part in parts[1:])]
        priors = [0.5, *(0.5 / (len(parts) - 1) for _ in parts[1:])]
        if has_cache:
            sizes, priors = [*sizes, COMPONENTS], [*priors, _CACHE_PRIOR]
        self._prior, self._rows = np.repeat(priors, sizes), offsets_of(np.array(sizes))

    def fit(self) -> Weighing:
        """Fit a gate to all of the text."""
        gate = fit_gate(self._evidence, self._counts, self._prior)
        masses = np.add.reduceat(
            gate.factors(self._evidence.features) * self._evidence.masses, self._rows[:-1]
        )
        means = np.average(masses / masses.sum(axis=0), axis=1, weights=self._counts)
        return Weighing(gate, means.round(4).tolist())

    def parts_that_pay(self, weighing: Weighing) -> list[int]:
        """Try leaving out each part, the lightest first. Return those that lower the loss."""
        factors = weighing.gate.factors(self._evidence.features)
        shares, masses = (
            np.add.reduceat(factors * rows, self._rows[:-1]) for rows in self._evidence[1:]
        )

        def loss(kept: list[int]) -> float:
            probs = shares[kept].sum(axis=0) / masses[kept].sum(axis=0)
            return -float(np.average(np.log(probs), weights=self._counts))

        kept = list(range(len(shares)))
        for index in sorted(kept[1:], key=weighing.mean_weights.__getitem__):
            others = [other for other in kept if other != index]
            kept = others if loss(others) < loss(kept) + _LEAST_GAIN else kept
        return kept

    def optimism(self, weighing: Weighing, threads: int) -> F64:
        """Return how far each known token's ln p falls under a gate fitted to the other half."""
        middle = len(self._counts) // 2

        def score(halves: tuple[slice, slice]) -> F64:
            fitted, scored = map(self._evidence.take, halves)
            gate = fit_gate(fitted, self._counts[halves[0]], self._prior)
            return np.log(scored.probs(gate.factors(scored.features)))

        early, late = slice(middle), slice(middle, None)
        unseen = np.concatenate(each(score, [(late, early), (early, late)], threads))
        seen = self._evidence.probs(weighing.gate.factors(self._evidence.features))
        optimism: F64 = np.log(seen) - unseen
        return optimism


def train_blend(
    table: CountTable,
    base: BackoffModel,
    valid: Validation,
    documents: Validation | None,
    resources: Resources,
) -> Blend:
    """Blend a table's ordinary model with other views of it. With `documents`, add a cache."""
    if resources.memory is not None:
        warn(
            f"{OPTION.memory} bounds the counting but not the blend, which needs about 200 bytes "
            f"for each word of text; if that is too much, leave out {OPTION.blend}"
        )
    parts, codings = _estimate_parts(table, base, views_for(table), resources)
    with progress.task("Weighing", None):
        fitter = GateFitter(parts, codings, valid, table)
        plain = fitter.fit()
        if len(kept := fitter.parts_that_pay(plain)) < len(parts):
            parts = tuple(parts[index] for index in kept)
            plain = GateFitter(parts, codings, valid, table).fit()
        cached = None if documents is None else GateFitter(parts, codings, documents, table).fit()
    used = {count for part in parts for count in part.view.class_counts}
    return Blend(parts, {count: codings[count] for count in sorted(used)}, plain, cached)


def retrained(blend: Blend, table: CountTable, base: BackoffModel, resources: Resources) -> Blend:
    """Return a blend with the same views and gates, estimated from other counts."""
    views = [part.view for part in blend.parts[1:]]
    parts, codings = _estimate_parts(table, base, views, resources)
    return dataclasses.replace(blend, parts=parts, codings=codings)


def _estimate_parts(
    table: CountTable, base: BackoffModel, views: Sequence[View], resources: Resources
) -> tuple[tuple[Part, ...], dict[int, Coding]]:
    """Return the ordinary model and a part for each view, with the classes that they use."""
    counts = sorted({count for view in views for count in view.class_counts}, reverse=True)
    with progress.task("Finding classes", None):
        found = each(lambda count: find_classes(table, count), counts, resources.threads)
    codings = {n: Coding.of(c, table.counts[0]) for n, c in zip(counts, found, strict=True)}
    parts, counted = [Part.ordinary(base)], counted_windows(table)
    with progress.task("Blending", len(views)) as advance, progress.reported_to(None):
        for view in views:
            parts.append(estimate_part(view, codings, table, counted, resources))
            advance(1)
    return tuple(parts), codings
