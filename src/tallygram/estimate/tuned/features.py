"""What tuned Kneser-Ney adds to the closed form: a factor on each of its masses.

    kept(hw) *= exp(u . x(hw))        escape(h) *= exp(v . f(h))

Each order has its own weights u and v, and zeros give the closed form. The features x and f read
only the training counts, so the result is an ordinary back-off model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.counts.runs import Run, each_run
from tallygram.counts.table import CountTable
from tallygram.counts.trie import owners, sum_by
from tallygram.estimate.discounting import AdjustedCounts, Nodes, count_below
from tallygram.estimate.interpolation import Masses
from tallygram.runtime.arrays import F32, F64, I32, Array, Out
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources

_LARGEST_EXPONENT = 8  # Keeps every mass finite and above zero, however odd its features.
_CHUNK = 2048  # Sums that stay in the nearest cache while each feature is added.


class PerMass(NamedTuple):
    """An array for each of the two masses: either its features, or the weights of those.

    Features have the shape (features, n-grams) for `kept`, and (features, contexts) for `escape`.
    Weights have one entry for each feature.
    """

    kept: Array
    escape: Array


@dataclass(frozen=True)
class Fit:
    """The fitted parameters, as plain numbers."""

    kept_weights: tuple[tuple[float, ...], ...]
    escape_weights: tuple[tuple[float, ...], ...]
    unknown_boost: float
    """Extra probability for the unknown class, as a multiple of what the floor gives it."""

    def of(self, level: int) -> PerMass:
        """Return one level's weights."""
        return PerMass(np.array(self.kept_weights[level]), np.array(self.escape_weights[level]))

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters as JSON values."""
        return {
            "tuned": True,
            "kept_weights": list(map(list, self.kept_weights)),
            "escape_weights": list(map(list, self.escape_weights)),
            "unknown_boost": self.unknown_boost,
        }


def reweigh(masses: Masses, features: PerMass, weights: PerMass) -> Masses:
    """Multiply each mass by exp(weights . its features)."""
    return Masses(*map(_scaled, masses, features, weights))


def _scaled(masses: F64, features: F32, weights: F64) -> F64:
    exponents = np.zeros(len(masses), np.float32)
    _combine(features.ravel(), weights, exponents)
    return masses * np.exp(exponents, out=exponents)


class Features:
    """The features of a table's n-grams and contexts. Every count enters as its logarithm.

    With c for raw and a for adjusted counts, h' is h less its first token, S(h) the sum of a(hw)
    and T(h) the number of distinct tokens after h.
    """

    def __init__(self, table: CountTable, adjusted: AdjustedCounts, resources: Resources) -> None:
        self._table, self.adjusted = table, adjusted
        self._totals = [self._sum_rows(level, resources) for level in range(table.order - 1)]
        if table.order > 1:
            self._frequency = _log(table.counts[0])
            self._variety = _log(np.diff(table.trie.rows(1)))
        # For each level, where the n-grams that begin with each token begin.
        self._by_first = [np.arange(len(table.vocabulary) + 1, dtype=np.int32)]
        for children in table.trie.children[:-1]:
            self._by_first.append(children[self._by_first[-1]])

    def _sum_rows(self, level: int, resources: Resources) -> F32:
        """Return S(h) for every context of a level."""
        trie = self._table.trie
        totals = resources.empty(len(trie.rows(level)) - 1, np.float32)

        def work(run: Run) -> None:
            totals[run.contexts] = run.sum(self.adjusted.of(level, run.nodes).astype(np.float64))

        each_run(work, trie, level, self.adjusted.threads)
        return totals

    def of(self, level: int, contexts: Nodes, nodes: Nodes, groups: I32) -> PerMass:
        """Return the features x of some contexts' n-grams, and the features f of those contexts.

        `nodes` are all the n-grams that extend `contexts`, and groups[i] is the index in `contexts`
        of the context of nodes[i]. Stored weights follow the order of the two lists below.
        """
        table, trie = self._table, self._table.trie
        types = trie.rows(level)[1:][contexts] - trie.rows(level)[:-1][contexts]

        def summed(values: Array) -> F32:
            return sum_by(groups, values.astype(np.float64), len(types)).astype(np.float32)

        a = np.maximum(self.adjusted.of(level, nodes), 1).astype(np.float32)
        c = table.counts[level][nodes]
        log_a, rarity = np.log(a), 1 / a
        repeats = _log(c) - log_a
        # Weights on the first three features act as changes to the discounts. A pair of features
        # stands for their product.
        x: list[Any] = [a == 1, a == 2, rarity, 1, log_a, repeats]
        if level == 0:
            x += [(rarity, repeats), (log_a, repeats), (log_a, log_a)]
            return PerMass(_stacked(x, len(a)), _stacked([1], 1))

        suffixes = table.suffixes[level][nodes]
        suffix_a = self.adjusted.distinct[level - 1].take(suffixes).astype(np.float32)
        log_suffix_a = np.log(suffix_a)  # ln a(h'w)
        suffix_repeats = _log(table.counts[level - 1].take(suffixes)) - log_suffix_a
        frequency = self._frequency.take(trie.tokens[level][nodes])

        mass, per_type = np.maximum(summed(a), 1), 1 / np.maximum(types, 1).astype(np.float32)
        total = np.log(mass)
        shorter_contexts = table.suffixes[level - 1][contexts]
        shorter_mass = np.maximum(self._totals[level - 1].take(shorter_contexts), 1)
        shorter_total = np.log(shorter_mass)
        shorter_rows = trie.rows(level - 1)
        first, last = self._first_tokens(level - 1, contexts), trie.tokens[level - 1][contexts]
        singletons = summed(a == 1)
        of_context = [
            total,
            shorter_total,
            singletons * per_type,
            summed(a * log_suffix_a) / mass,
            _log(table.counts[level - 1][contexts]) - total,
            _log(self.adjusted.of(level - 1, contexts)),
            *(of.take(token) for token in (first, last) for of in (self._frequency, self._variety)),
        ]
        by_ngram = [values.take(groups) for values in of_context]

        x += [log_suffix_a, suffix_a == 1, suffix_repeats, frequency]
        x += [(rarity, values) for values in (log_suffix_a, suffix_repeats, frequency, *by_ngram)]
        log_total = by_ngram[0]
        squares = [log_suffix_a * log_suffix_a, log_suffix_a * log_total, log_total * log_total]
        x += [(repeats, log_total), *squares[:2], *((rarity, values) for values in squares)]
        f = [
            1,
            per_type,  # Acts much like adding a constant to the escape.
            *of_context,
            _log(types),
            np.log(1 + singletons),
            np.arange(len(types)) < count_below(contexts, trie.anchored(level - 1)),
            _log(shorter_rows[1:].take(shorter_contexts) - shorter_rows.take(shorter_contexts)),
            _log(table.counts[level - 2].take(shorter_contexts)) if level > 1 else 0,
            summed(suffix_a) / shorter_mass,
            (summed(log_suffix_a), per_type),
            summed(a * frequency) / mass,
            (total, total),
            (total, shorter_total),
        ]
        return PerMass(_stacked(x, len(a)), _stacked(f, len(types)))

    def _first_tokens(self, level: int, nodes: Nodes) -> Array:
        """Return the first token of each of some n-grams."""
        starts = self._by_first[level]
        if not isinstance(nodes, slice):
            return np.subtract(starts.searchsorted(nodes.astype(np.int32), "right"), 1)
        ends = np.array([nodes.start, nodes.stop - 1], np.int32)
        low, high = starts.searchsorted(ends, "right") - 1
        return int(low) + owners(starts[low : high + 2].clip(nodes.start, nodes.stop))


def _log(counts: Array) -> F32:
    values = counts.astype(np.float32)
    return np.log(np.maximum(values, 1, out=values), out=values)


def _stacked(features: list[Any], size: int) -> F32:
    """Make a row of each feature. A pair stands for its product."""
    rows = np.empty((len(features), size), np.float32)
    for row, feature in zip(rows, features, strict=True):
        if isinstance(feature, tuple):
            np.multiply(feature[0], feature[1], out=row)
        else:
            row[:] = feature
    return rows


@kernel
def _combine(features: F32, weights: F64, sums: Out[F32]) -> None:
    """Add weights @ features to sums, and clip. Unlike BLAS, it rounds alike on any threads."""
    largest = np.float32(_LARGEST_EXPONENT)
    for start in range(0, len(sums), _CHUNK):
        part = sums[start : start + _CHUNK]
        for feature in range(len(weights)):
            row, weight = features[feature * len(sums) + start :], np.float32(weights[feature])
            for i in range(len(part)):
                part[i] += weight * row[i]
        for i in range(len(part)):
            part[i] = min(max(part[i], -largest), largest)
