"""Modified Kneser-Ney smoothing, as Chen and Goodman define it and KenLM computes it."""

from dataclasses import dataclass

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Estimator, Masses, Rows, Smoother
from tallygram.runtime.arrays import F64, I32, I64, Out, spans
from tallygram.runtime.intrinsics import prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each

FIXED_DISCOUNTS = (0.5, 1.0, 1.5)
_AHEAD = 32  # N-grams between a prefetch and its use.


@dataclass(frozen=True)
class KneserNey(Smoother):
    """p(w|h) = (a(hw) - D(a(hw))) / S(h) + gamma(h) p(w|shorter h), over adjusted counts a.

    S(h) is the sum of a(hw), and gamma(h) the sum of D(a(hw)) over S(h).
    """

    name = "kneser-ney"
    always_open = True

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Find each order's discounts in closed form."""
        adjusted = AdjustedCounts(table, resources)
        found = each(adjusted.discounts, range(table.order), adjusted.threads)
        discounts = [np.array([0, *(level or FIXED_DISCOUNTS)]) for level in found]

        def masses(rows: Rows) -> Masses:
            return discount(rows, adjusted.of(rows.level, rows.nodes), discounts[rows.level])

        settings = {
            "discounts": [level[1:].tolist() for level in discounts],
            "fixed_discount_orders": [n for n, level in enumerate(found, 1) if level is None],
        }
        return Estimator(masses, settings)


def discount(rows: Rows, adjusted: I64, discounts: F64) -> Masses:
    """Move discounts[a] from each n-gram to its context's escape. Larger a take the last one."""
    masses = Masses(np.empty(len(adjusted)), np.zeros(rows.size))
    _discount(rows.owners, adjusted, discounts, *masses)
    return masses


class AdjustedCounts:
    """a(g): the number of distinct tokens seen before g.

    At the top order, and for n-grams that begin at the start, it is the raw count.
    """

    def __init__(self, table: CountTable, resources: Resources) -> None:
        self._table = table
        sizes = table.trie.sizes
        self.threads = resources.threads if sum(sizes) > 1 << 18 else 1
        self._distinct = [resources.zeros(size, np.int32) for size in sizes[:-1]]
        levels = range(table.order - 1, 0, -1)
        each(lambda n: _tally(table.suffixes[n], self._distinct[n - 1]), levels, self.threads)

    def of(self, level: int, nodes: slice) -> I64:
        """Return a for consecutive nodes."""
        raw = self._table.counts[level][nodes]
        if level == self._table.order - 1:
            return raw
        adjusted = self._distinct[level][nodes].astype(np.int64)
        anchored = max(self._table.trie.anchored(level) - nodes.start, 0)
        adjusted[:anchored] = raw[:anchored]
        return adjusted

    def discounts(self, level: int) -> tuple[float, ...] | None:
        """Return D(1), D(2) and D(3); or None where the counts are too few to give them.

        D(k) = k - (k + 1) Y t(k + 1) / t(k) and Y = t(1) / (t(1) + 2 t(2)), where t(k) is the
        number of n-grams with a = k.
        """
        t = np.zeros(5, np.int64)
        for nodes in spans(self._table.trie.sizes[level], 1 << 17):
            _count_small(self.of(level, nodes), t)
        if not t[1:4].all():
            return None
        y = t[1] / (t[1] + 2 * t[2])
        found = tuple(float(k - (k + 1) * y * t[k + 1] / t[k]) for k in (1, 2, 3))
        return found if min(found) > 0 else None


@kernel
def _tally(suffixes: I32, tallies: Out[I32]) -> None:
    for i in range(len(suffixes)):
        prefetch(tallies, suffixes[min(i + _AHEAD, len(suffixes) - 1)])
        tallies[suffixes[i]] += 1


@kernel
def _count_small(values: I64, tallies: Out[I64]) -> None:
    for k in range(1, len(tallies)):
        equal = 0
        for i in range(len(values)):
            equal += values[i] == k
        tallies[k] += equal


@kernel
def _discount(
    contexts: I32, adjusted: I64, discounts: F64, kept: Out[F64], escape: Out[F64]
) -> None:
    for i in range(len(adjusted)):
        taken = discounts[min(adjusted[i], len(discounts) - 1)]
        kept[i] = adjusted[i] - taken
        escape[contexts[i]] += taken
