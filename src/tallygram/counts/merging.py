"""Add count tables together, or move one to a fixed vocabulary."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.counts.levels import Block, Levels, Occurrences, index_bits, pack
from tallygram.counts.table import CountTable, Trie, owners
from tallygram.runtime import progress
from tallygram.runtime.arrays import I32, I64, Array, Out, spans
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import check_count
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.vocabulary import Vocabulary, union


def merge(tables: Sequence[CountTable], resources: Resources) -> CountTable:
    """Return the counts of all the tables' text. They share an order and a preparation."""
    vocabulary, renamings = union([table.vocabulary for table in tables])
    return _combine(tables, vocabulary, renamings, resources)


def restrict(table: CountTable, vocabulary: Vocabulary, resources: Resources) -> CountTable:
    """Return the counts over exactly `vocabulary`, with all other tokens as the unknown class."""
    return _combine([table], vocabulary, [vocabulary.find(table.vocabulary.spans())], resources)


def unite(tables: Sequence[CountTable], resources: Resources) -> CountTable:
    """Merge tables of any orders. Each adds nothing to the orders above its own."""
    order = max(table.order for table in tables)
    return (
        merge([_padded(table, order) for table in tables], resources) if tables[1:] else tables[0]
    )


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


def _combine(
    tables: Sequence[CountTable],
    vocabulary: Vocabulary,
    renamings: Sequence[I32],
    resources: Resources,
) -> CountTable:
    check_count(sum(table.predictions for table in tables))
    unigram_counts = resources.zeros(len(vocabulary), np.int64)
    for table, renaming in zip(tables, renamings, strict=True):
        np.add.at(unigram_counts, renaming, table.counts[0])
    levels = Levels(unigram_counts, resources)
    parts = [_Part(table, renaming) for table, renaming in zip(tables, renamings, strict=True)]
    order = tables[0].order
    with progress.task("Merging", order - 1) as advance:
        for level in range(1, order):
            for part in parts:
                part.start_level(level, resources)
            levels.grow(_Children(parts, levels.size, resources), advance)
    hashes = [table.sequence_hashes for table in tables]
    preparation = tables[0].preparation.with_styles(table.preparation.style for table in tables)
    return levels.table(preparation, vocabulary, hashes)


class _Ngrams(NamedTuple):
    """Some n-grams of one table, in its own numbering. Each array has an entry for each."""

    groups: I32
    """The index of the n-gram's context in `_Renamings.parents`."""
    tokens: I32
    counts: I64
    suffixes: I32


class _Renamings(NamedTuple):
    """What one table's contexts, tokens and suffixes are numbered in the merged table."""

    parents: I32
    tokens: I32
    suffixes: I32


class _Part:
    """One of the tables being merged, read a level at a time.

    `parents` lists the merged nodes of its contexts, in rising order, and the n-grams under
    parents[i] are offsets[i] to offsets[i + 1]. Those are the table's own nodes or, if renaming has
    changed their order, places in `nodes`.
    """

    def __init__(self, table: CountTable, renaming: I32) -> None:
        self._table, self._renaming = table, renaming
        self._keeps_order = bool((renaming[1:] > renaming[:-1]).all())
        self.merged = renaming
        """The merged node of each of this table's nodes in the level."""

    def start_level(self, level: int, resources: Resources) -> None:
        table = self._table
        self._below = self.parents = self.merged
        self.offsets = table.trie.children[level - 1]
        self.nodes: I32 | None = None
        self._level = level
        is_last = level == table.order - 1
        self.merged = resources.empty(0 if is_last else len(table.counts[level]), np.int32)
        if not self._keeps_order:
            self._regroup()

    def _regroup(self) -> None:
        """List the n-grams by merged parent, where renaming has put them out of that order."""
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
        table, level = self._table, self._level
        tokens, suffixes = table.trie.tokens[level][nodes], table.suffixes[level][nodes]
        ngrams = _Ngrams(owners(offsets), tokens, table.counts_of(level, nodes), suffixes)
        _gather(ngrams, _Renamings(parents, self._renaming, self._below), first, filled, block)
        return filled + int(end - start)

    def record_nodes(self, first: int, stop: int, block: Block, filled: int) -> int:
        """Note what the n-grams that `gather` added became."""
        start, end = self.under(first, stop)[1][[0, -1]]
        if len(self.merged):
            nodes = slice(start, end) if self.nodes is None else self.nodes[start:end]
            self.merged[nodes] = block.nodes[filled : filled + end - start]
        return filled + int(end - start)


class _Children(Occurrences):
    """The n-grams of all the parts' current level, grouped by merged parent."""

    def __init__(self, parts: Sequence[_Part], parents: int, resources: Resources) -> None:
        self._parts = parts
        self.offsets: Array = resources.zeros(parents + 1, np.int64)

        def tally(stretch: slice) -> None:
            for part in parts:
                _tally(*part.under(stretch.start, stretch.stop), self.offsets)

        each(tally, spans(parents, 1 << 17), resources.threads)
        np.cumsum(self.offsets, out=self.offsets)

    def gather(self, first: int, stop: int, block: Block) -> None:
        filled = 0
        for part in self._parts:
            filled = part.gather(first, stop, block, filled)

    def record_nodes(self, first: int, stop: int, block: Block, unfinished: int) -> None:
        filled = 0
        for part in self._parts:
            filled = part.record_nodes(first, stop, block, filled)


@kernel
def _tally(parents: I32, offsets: I32, sizes: Out[I64]) -> None:
    for i in range(len(parents)):
        sizes[parents[i] + 1] += offsets[i + 1] - offsets[i]


@kernel
def _gather(ngrams: _Ngrams, merged: _Renamings, first: int, filled: int, block: Block) -> None:
    """Write renamed n-grams to a block, from index `filled`. Its first parent is `first`."""
    groups, tokens, counts, suffixes = ngrams
    bits = index_bits(block.keys)
    for i in range(len(tokens)):
        prefetch(merged.suffixes, ahead(suffixes, i))
        at, parent = filled + i, merged.parents[groups[i]] - first
        block.keys[at] = pack(parent, merged.tokens[tokens[i]], at, bits)
        block.counts[at], block.suffixes[at] = counts[i], merged.suffixes[suffixes[i]]
