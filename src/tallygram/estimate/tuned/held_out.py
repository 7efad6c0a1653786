"""Gather, once, all that the probabilities of held-out tokens read from a count table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallygram.backoff.search import MISSING, find_children
from tallygram.counts.table import CountTable
from tallygram.counts.trie import owners
from tallygram.estimate.discounting import AdjustedCounts, discount
from tallygram.estimate.interpolation import Masses, Rows
from tallygram.estimate.tuned.features import Features, Pair
from tallygram.runtime.arrays import F64, I32, Array, Bool, group_blocks, offsets_of
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import START

_DRAWS = 8  # N-grams of a long row that stand for the rest, for each visit to the row.


class Visits(NamedTuple):
    """The held-out positions whose context of one length was seen, and the rows they lead to."""

    positions: I32
    contexts: I32
    """For each position, its row."""
    ngrams: I32
    """For each position, its n-gram among those of the rows, or MISSING."""
    rows: Rows
    masses: Masses
    """In closed form."""
    features: Pair


def visit(table: CountTable, ids: I32, resources: Resources) -> Iterator[Visits]:
    """Yield each level's visits, until there are none. Each START visits only the first level."""
    adjusted = AdjustedCounts(table, resources)
    features = Features(table, adjusted, resources)
    parents = np.zeros(len(ids), np.int32)
    for level in range(table.order):
        offsets = table.trie.rows(level)
        nodes = find_children(table.trie, level, parents, ids)
        seen = (parents != MISSING) & (offsets[1:][parents] > offsets[:-1][parents])
        positions = np.flatnonzero(seen).astype(np.int32)
        if not len(positions):
            return
        gatherer = _Gatherer(table, adjusted, features, level, parents[seen], nodes[seen])
        yield gatherer.gather(positions, resources)
        parents = np.where(ids == START, np.int32(MISSING), np.roll(nodes, 1))


class _Gatherer:
    """One level's visited rows, taken in blocks and thinned."""

    def __init__(
        self,
        table: CountTable,
        adjusted: AdjustedCounts,
        features: Features,
        level: int,
        parents: I32,
        nodes: I32,
    ) -> None:
        self._adjusted, self._features, self._level, self._nodes = adjusted, features, level, nodes
        self._contexts, self._row_of, self._visits = np.unique(
            parents, return_inverse=True, return_counts=True
        )
        offsets = table.trie.rows(level)
        self._starts = offsets[self._contexts]
        self._offsets = offsets_of(offsets[self._contexts + 1] - self._starts).astype(np.int32)
        self._hits = np.sort(nodes)

    def gather(self, positions: I32, resources: Resources) -> Visits:
        blocks = each(self._block, group_blocks(self._offsets), self._adjusted.threads)
        nodes, groups, kept, escape, x, f = (
            _joined(parts, resources) for parts in zip(*blocks, strict=True)
        )
        ngrams = np.where(self._nodes == MISSING, MISSING, np.searchsorted(nodes, self._nodes))
        return Visits(
            positions,
            self._row_of.astype(np.int32),
            ngrams.astype(np.int32),
            self._rows(groups, len(escape)),
            Masses(kept, escape),
            Pair(x, f),
        )

    def _block(self, block: tuple[int, int]) -> tuple[Array, ...]:
        part, bounds = slice(*block), self._offsets[block[0] : block[1] + 1]
        groups = owners(bounds)
        nodes = (self._starts[part] - bounds[:-1])[groups] + np.arange(bounds[0], bounds[-1])
        rows = self._rows(groups, len(bounds) - 1)
        discounts = self._adjusted.discounts[self._level]
        kept, escape = discount(rows, self._adjusted.of(self._level, nodes), discounts)
        x, f = self._features.of(self._level, self._contexts[part], nodes, groups)

        draws = _DRAWS * self._visits[part]
        exact = (np.diff(bounds) <= draws)[groups]
        low, high = np.searchsorted(self._hits, np.array([nodes[0], nodes[-1] + 1], np.int32))
        exact[np.searchsorted(nodes, self._hits[low:high])] = True
        kept = _thinned(rows, kept, exact, draws)
        left = np.flatnonzero(exact | (kept > 0))
        return nodes[left], groups[left] + block[0], kept[left], escape, x.take(left, axis=1), f

    def _rows(self, groups: I32, size: int) -> Rows:
        """Rows with nothing below them: interpolating gives each n-gram's own share."""
        zeros = np.zeros(len(groups))
        extent = slice(0, size), slice(0, len(groups))
        return Rows(self._level, *extent, groups, zeros.view(np.int64), zeros)


def _thinned(rows: Rows, kept: F64, exact: Bool, draws: Array) -> F64:
    """Move the mass of each row's inexact n-grams onto a systematic sample of them.

    A row's total is unchanged, and stays nearly right under any weights, for far less work.
    """
    rest = np.where(exact, 0.0, kept)
    steps = (rows.sum(rest) / draws)[rows.owners]
    marks = np.cumsum(np.divide(rest, steps, out=rest, where=steps > 0))
    return np.where(exact, kept, np.diff(np.rint(marks), prepend=0) * steps)


def _joined(parts: tuple[Array, ...], resources: Resources) -> Array:
    joined = resources.empty(sum(part.size for part in parts), parts[0].dtype)
    return np.concatenate(parts, axis=-1, out=joined.reshape(*parts[0].shape[:-1], -1))
