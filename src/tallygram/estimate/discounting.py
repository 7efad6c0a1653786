"""Kneser-Ney's adjusted counts and closed-form discounts."""

from typing import TypeAlias

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import CountedRun, Masses
from tallygram.runtime.arrays import F64, I32, I64, Array, Out, spans
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each

Nodes: TypeAlias = slice | Array
"""Some nodes of a level, in rising order."""
FIXED_DISCOUNTS = (0.5, 1.0, 1.5)


def discount(run: CountedRun, adjusted: I64, discounts: F64) -> Masses:
    """Move discounts[a] from each n-gram of adjusted count a to its context's escape.

    Counts past the end of `discounts` use its last entry.
    """
    masses = Masses(np.empty(len(adjusted)), np.zeros(run.size))
    _discount(run.owners, adjusted, discounts, masses)
    return masses


def count_below(nodes: Nodes, stop: int) -> int:
    """Return k such that nodes[:k] are those before node `stop`. It may exceed their number."""
    if isinstance(nodes, slice):
        return max(stop - int(nodes.start), 0)
    return int(np.searchsorted(nodes, stop))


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
        each(lambda n: _tally(table.suffixes[n], self.distinct[n - 1]), levels, self.threads)
        found = each(self._closed_form, range(table.order), self.threads)
        self.discounts = [np.array([0, *(level or FIXED_DISCOUNTS)]) for level in found]
        """For each level, the discounts of the adjusted counts 0, 1, 2, and 3 or more."""
        self.fixed_orders = [n for n, level in enumerate(found, 1) if level is None]

    def of(self, level: int, nodes: Nodes) -> I64:
        """Return the adjusted counts of some nodes."""
        if level == self._table.order - 1:
            return self._table.counts_of(level, nodes)
        adjusted = self.distinct[level][nodes].astype(np.int64)
        anchored = count_below(nodes, self._table.trie.anchored(level))
        adjusted[:anchored] = self._table.counts[level][nodes][:anchored]
        return adjusted

    def _closed_form(self, level: int) -> tuple[float, ...] | None:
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
        prefetch(tallies, ahead(suffixes, i))
        tallies[suffixes[i]] += 1


@kernel
def _count_small(values: I64, tallies: Out[I64]) -> None:
    """Add to each tallies[k], from k = 1, the number of values that equal k."""
    for k in range(1, len(tallies)):
        equal = 0
        for i in range(len(values)):
            equal += values[i] == k
        tallies[k] += equal


@kernel
def _discount(contexts: I32, adjusted: I64, discounts: F64, masses: Masses) -> None:
    for i in range(len(adjusted)):
        taken = discounts[min(adjusted[i], len(discounts) - 1)]
        masses.kept[i] = adjusted[i] - taken
        masses.escape[contexts[i]] += taken
