"""Add count tables together, or move one to a fixed vocabulary."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tallygram.counts import levels
from tallygram.counts.levels import Block, Occurrences, index_bits, pack, type_for
from tallygram.counts.table import CountTable, Trie, owners
from tallygram.runtime.arrays import I32, I64, Out, spans
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import check_count
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.vocabulary import Vocabulary, union

_RELEASE_EVERY = 1 << 23  # N-grams read from spilled tables before their pages are given back.


def merge(tables: Sequence[CountTable], resources: Resources) -> CountTable:
    """Return the counts of all the tables' text. They share a preparation.

    Their orders may differ: each adds nothing to the orders above its own.
    """
    if len(tables) == 1:
        return tables[0]
    order = max(table.order for table in tables)
    tables = [table if table.order == order else _padded(table, order) for table in tables]
    vocabulary, renamings = union([table.vocabulary for table in tables])
    return combine(tables, vocabulary, renamings, resources)


def _padded(table: CountTable, order: int) -> CountTable:
    missing, trie = order - table.order, table.trie
    nothing = (np.empty(0, np.int32),) * missing
    childless = [np.zeros(size + 1, np.int32) for size in [trie.sizes[-1], *[0] * missing]]
    return dataclasses.replace(
        table,
        trie=Trie(trie.tokens + nothing, (*trie.children, *childless[:missing])),
        counts=table.counts + (np.empty(0, np.int64),) * missing,
        suffixes=table.suffixes + nothing,
    )


def combine(
    tables: Sequence[CountTable],
    vocabulary: Vocabulary,
    renamings: Sequence[I32],
    resources: Resources,
) -> CountTable:
    """Add up tables of one order. renamings[i] gives each id of table i its id in `vocabulary`."""
    check_count(sum(table.predictions for table in tables))
    unigram_counts = resources.zeros(len(vocabulary), np.int64)
    for table, renaming in zip(tables, renamings, strict=True):
        np.add.at(unigram_counts, renaming, table.counts[0])
    parts = _Children(list(map(_Part, tables, renamings)), resources)
    merged = levels.grow("Merging", unigram_counts, tables[0].order, parts, resources)
    hashes = levels.sorted_distinct([table.sequence_hashes for table in tables], resources)
    preparation = tables[0].preparation.with_styles(table.preparation.style for table in tables)
    return CountTable(preparation, vocabulary, *merged, hashes)


class _Part:
    """One of the tables being merged, read a level at a time.

    `parents` lists the merged nodes of its contexts, in rising order, and the n-grams under
    parents[i] are offsets[i] to offsets[i + 1]. Those are the table's own nodes or, if renaming has
    changed their order, places in `nodes`.
    """

    def __init__(self, table: CountTable, renaming: I32) -> None:
        self.table, self._renaming = table, renaming
        self._keeps_order = bool((renaming[1:] > renaming[:-1]).all())
        self.merged = renaming
        """The merged node of each of this table's nodes in the level."""

    def start(self, level: int, is_last: bool, resources: Resources) -> None:
        self._below = self.parents = self.merged
        self._level, self.offsets = level, self.table.trie.children[level - 1]
        self.nodes: I32 | None = None
        self.merged = resources.empty(0 if is_last else self.offsets[-1], np.int32)
        if not self._keeps_order:  # Group the n-grams again, by merged parent.
            parents = self._below[owners(self.offsets)]
            self.nodes = np.argsort(parents, kind="stable").astype(np.int32)
            self.parents, starts = np.unique(parents[self.nodes], return_index=True)
            self.offsets = np.r_[starts, len(parents)].astype(np.int32)

    def under(self, first: int, stop: int) -> tuple[I32, I32]:
        """Return this table's merged parents from `first` to `stop`, and their offsets."""
        low, high = self.parents.searchsorted(np.array([first, stop], np.int32))
        return self.parents[low:high], self.offsets[low : high + 1]

    def gather(self, first: int, stop: int, block: Block, filled: int) -> int:
        """Add this table's n-grams to a block that holds `filled`; return how many it then has."""
        parents, offsets = self.under(first, stop)
        start, end = offsets[0], offsets[-1]
        nodes = slice(start, end) if self.nodes is None else self.nodes[start:end]
        table, level, places = self.table, self._level, slice(filled, filled + int(end - start))
        tokens = self._renaming.take(table.trie.tokens[level][nodes])
        _pack_keys(parents - first, owners(offsets), tokens, filled, block.keys)
        block.counts[places] = table.counts[level][nodes]
        self._below.take(table.suffixes[level][nodes], out=block.suffixes[places], mode="clip")
        return places.stop

    def record_nodes(self, first: int, stop: int, block: Block, filled: int) -> int:
        """Note what the n-grams that `gather` added became."""
        start, end = self.under(first, stop)[1][[0, -1]]
        if len(self.merged):
            nodes = slice(start, end) if self.nodes is None else self.nodes[start:end]
            self.merged[nodes] = block.nodes[filled : filled + end - start]
        return filled + int(end - start)


class _Children(Occurrences):
    """The n-grams of all the parts' current level, grouped by merged parent."""

    def __init__(self, parts: Sequence[_Part], resources: Resources) -> None:
        self._parts, self._resources = parts, resources

    def start(self, level: int, parents: int, is_last: bool) -> None:
        parts, resources = self._parts, self._resources
        self.offsets = np.empty(0, np.int64)  # Free those of the level below first.
        for part in parts:
            part.start(level, is_last, resources)
        totals = (part.table.counts[level].sum(dtype=np.float64) for part in parts)
        self.count_type = type_for(sum(totals))
        resources.release_spilled()
        self.offsets = resources.zeros(parents + 1, np.int64)

        def tally(stretch: slice) -> None:
            for part in parts:
                _tally(*part.under(stretch.start, stretch.stop), self.offsets)

        each(tally, spans(parents, 1 << 17), resources.threads)
        np.cumsum(self.offsets, out=self.offsets)

    def gather(self, first: int, stop: int, block: Block) -> None:
        filled = 0
        for part in self._parts:
            filled = part.gather(first, stop, block, filled)
        if self.offsets[first] // _RELEASE_EVERY != self.offsets[stop] // _RELEASE_EVERY:
            self._resources.release_spilled()

    def record_nodes(self, first: int, stop: int, block: Block, unfinished: int) -> None:
        filled = 0
        for part in self._parts:
            filled = part.record_nodes(first, stop, block, filled)


@kernel
def _tally(parents: I32, offsets: I32, sizes: Out[I64]) -> None:
    for i in range(len(parents)):
        sizes[parents[i] + 1] += offsets[i + 1] - offsets[i]


@kernel
def _pack_keys(parents: I32, groups: I32, tokens: I32, filled: int, keys: Out[I64]) -> None:
    """Write a key for each token, from keys[filled] on. Token i is under parents[groups[i]]."""
    for i in range(len(tokens)):
        keys[filled + i] = pack(parents[groups[i]], tokens[i], filled + i, index_bits(keys))
