"""Modified Kneser-Ney smoothing, as Chen and Goodman define it and KenLM computes it.

That is the closed form. Tuned Kneser-Ney also puts a factor on each of its masses:

    kept(hw) *= exp(u . x(hw))        escape(h) *= exp(v . f(h))

Each order has its own weights u and v, and zeros give the closed form. The features x and f read
only the training counts, so the result is an ordinary back-off model.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallygram.counts.table import CountTable, Run, each_run, sum_by, tally
from tallygram.estimate.interpolation import Estimator, Masses, Smoother
from tallygram.runtime.arrays import F32, F64, I32, I64, Array, Out, spans
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import UNKNOWN

_Nodes: TypeAlias = slice | Array
"""Some nodes of a level, in rising order."""
_FIXED_DISCOUNTS = (0.5, 1.0, 1.5)
_LARGEST_EXPONENT = 8  # Keeps every mass finite and above zero, however odd its features.
_CHUNK = 2048  # Sums that stay in the nearest cache while each feature is added.


def discount(run: Run, adjusted: I64, discounts: F64) -> Masses:
    """Move discounts[a] from each n-gram of adjusted count a to its context's escape.

    Counts past the end of `discounts` use its last entry.
    """
    masses = Masses(np.empty(len(adjusted)), np.zeros(run.size))
    _discount(run.owners, adjusted, discounts, masses)
    return masses


class AdjustedCounts:
    """Kneser-Ney's adjusted count a(g): the number of distinct tokens seen before the n-gram g.

    If "francisco" occurs 100 times, always after "san", its adjusted count is 1. At the top order,
    and for n-grams that begin at the start, a(g) is the raw count.
    """

    def __init__(self, table: CountTable, resources: Resources) -> None:
        self._table = table
        sizes = table.trie.sizes
        self.threads = resources.threads if sum(sizes) > 1 << 18 else 1
        self.distinct = [resources.zeros(size, np.int32) for size in sizes[:-1]]
        """For each level but the top, the number of distinct tokens seen before each n-gram."""
        levels = range(table.order - 1, 0, -1)
        each(lambda n: tally(table.suffixes[n], self.distinct[n - 1]), levels, self.threads)
        found = each(self._closed_form, range(table.order), self.threads)
        self.discounts = [np.array([0, *(level or _FIXED_DISCOUNTS)]) for level in found]
        """For each level, the discounts of the adjusted counts 0, 1, 2, and 3 or more."""
        self.fixed_orders = [n for n, level in enumerate(found, 1) if level is None]

    def of(self, level: int, nodes: _Nodes) -> I64:
        """Return the adjusted counts of some nodes."""
        if level == self._table.order - 1:
            return self._table.counts_of(level, nodes)
        adjusted = self.distinct[level][nodes].astype(np.int64)
        stop = self._table.trie.anchored(level)  # The n-grams that begin with START come first.
        if isinstance(nodes, slice):
            anchored = max(stop - nodes.start, 0)
        else:
            anchored = nodes.searchsorted(stop)
        adjusted[:anchored] = self._table.counts[level][nodes][:anchored]
        return adjusted

    def _closed_form(self, level: int) -> tuple[float, ...] | None:
        """Return D(1), D(2) and D(3); or None where the counts are too few to give them.

        D(k) = k - (k + 1) Y t(k + 1) / t(k) and Y = t(1) / (t(1) + 2 t(2)), where t(k) is the
        number of n-grams with a = k.
        """
        t = np.zeros(5, np.int64)
        for nodes in spans(self._table.trie.sizes[level], 1 << 17):
            adjusted = self.of(level, nodes)
            t[1:] += [np.count_nonzero(adjusted == k) for k in (1, 2, 3, 4)]
        if not t[1:4].all():
            return None
        y = t[1] / (t[1] + 2 * t[2])
        found = tuple(float(k - (k + 1) * y * t[k + 1] / t[k]) for k in (1, 2, 3))
        return found if min(found) > 0 else None


@kernel
def _discount(contexts: I32, adjusted: I64, discounts: F64, masses: Masses) -> None:
    for i in range(len(adjusted)):
        taken = discounts[min(adjusted[i], len(discounts) - 1)]
        masses.kept[i] = adjusted[i] - taken
        masses.escape[contexts[i]] += taken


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
        self._totals = [self._sum_children(level, resources) for level in range(table.order - 1)]
        if table.order > 1:
            self._frequency = _log(table.counts[0])
            self._variety = _log(np.diff(table.trie.offsets(1)))
        # For each level, where the n-grams that begin with each token begin.
        self._by_first = [np.arange(len(table.vocabulary) + 1, dtype=np.int32)]
        for children in table.trie.children[:-1]:
            self._by_first.append(children[self._by_first[-1]])

    def _sum_children(self, level: int, resources: Resources) -> F32:
        """Return S(h) for every context of a level."""
        trie = self._table.trie
        totals = resources.empty(len(trie.offsets(level)) - 1, np.float32)

        def work(run: Run) -> None:
            totals[run.contexts] = run.sum(self.adjusted.of(level, run.nodes).astype(np.float64))

        each_run(work, trie, level, self.adjusted.threads)
        return totals

    def of(self, level: int, contexts: _Nodes, nodes: _Nodes, groups: I32) -> PerMass:
        """Return the features x of some contexts' n-grams, and the features f of those contexts.

        `nodes` are all the n-grams that extend `contexts`, and groups[i] is the index in `contexts`
        of the context of nodes[i]. Stored weights follow the order of the two lists below.
        """
        table, trie = self._table, self._table.trie
        types = trie.offsets(level)[1:][contexts] - trie.offsets(level)[:-1][contexts]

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
        siblings = trie.offsets(level - 1)
        numbers = np.r_[contexts].astype(np.int32)
        first = self._by_first[level - 1].searchsorted(numbers, "right") - 1
        last = trie.tokens[level - 1][contexts]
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
            numbers < trie.anchored(level - 1),
            _log(siblings[1:].take(shorter_contexts) - siblings.take(shorter_contexts)),
            _log(table.counts[level - 2].take(shorter_contexts)) if level > 1 else 0,
            summed(suffix_a) / shorter_mass,
            (summed(log_suffix_a), per_type),
            summed(a * frequency) / mass,
            (total, total),
            (total, shorter_total),
        ]
        return PerMass(_stacked(x, len(a)), _stacked(f, len(types)))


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


@dataclass(frozen=True)
class KneserNey(Smoother):
    """p(w|h) = (a(hw) - D(a(hw))) / S(h) + gamma(h) p(w|shorter h), over adjusted counts a.

    S(h) is the sum of a(hw), and gamma(h) the sum of D(a(hw)) over S(h). Given validation text,
    `tg.train` and `tg.tune` scale each of these masses by a fitted factor.
    """

    fit: Fit | None = field(default=None, repr=False, kw_only=True)

    name = "kneser-ney"
    always_open = True

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Find each order's discounts in closed form, and apply the fit if there is one."""
        adjusted = AdjustedCounts(table, resources)
        settings: dict[str, Any] = {
            "discounts": [level[1:].tolist() for level in adjusted.discounts],
            "fixed_discount_orders": adjusted.fixed_orders,
        }

        def closed_form(run: Run) -> Masses:
            counts = adjusted.of(run.level, run.nodes)
            return discount(run, counts, adjusted.discounts[run.level])

        if (fit := self.fit) is None:
            return Estimator(closed_form, settings)
        features = Features(table, adjusted, resources)

        def tuned(run: Run) -> Masses:
            values = features.of(run.level, run.contexts, run.nodes, run.owners)
            masses = reweigh(closed_form(run), values, fit.of(run.level))
            if run.level == 0:
                masses.kept[UNKNOWN] += fit.unknown_boost * masses.escape[0] / vocabulary_size
            return masses

        settings["tuned"] = True
        settings["kept_weights"] = list(map(list, fit.kept_weights))
        settings["escape_weights"] = list(map(list, fit.escape_weights))
        settings["unknown_boost"] = fit.unknown_boost
        return Estimator(tuned, settings)
