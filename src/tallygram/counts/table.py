"""The trie of n-grams, the table that gives each of them a count, and lookups in both."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.arrays import F64, I32, I64, Array, Out, group_blocks
from tallygram.runtime.intrinsics import addresses_of, ahead, array_at, eight_bytes, prefetch
from tallygram.runtime.kernels import direct, kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

UNLISTED_SEQUENCES = np.array([-(1 << 63)])
"""Stands for the hashes of sequences that are not known, as when counts come with no text.

It is the lowest number, so it stays first when tables are merged.
"""
_STRIDE = 8  # Items that `owners` writes at once.


@dataclass(frozen=True, eq=False)
class Trie:
    """N-grams in flat arrays. Level n holds the (n + 1)-grams, sorted by their tokens' ids.

    A node is an index into a level. Level 0 has one for every id, so there the node is the token.
    Every n-gram's prefix and suffix are present. The "children" of `a b` are the n-grams `a b x`.

    With the ids a = 0, b = 1 and c = 2 (real ids begin with the special tokens), the bigrams
    ab, ac and cb are tokens[1] = [1, 2, 1] and children[0] = [0, 2, 2, 3].
    """

    tokens: tuple[I32, ...]
    """tokens[n][node] is the n-gram's last token."""
    children: tuple[I32, ...]
    """Nodes children[n][node] to children[n][node + 1] of level n + 1 extend it by one token."""

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.tokens)

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams in each level."""
        return [len(tokens) for tokens in self.tokens]

    def offsets(self, level: int) -> I32:
        """Return the offsets that group a level by context. Level 0 has one, the empty context."""
        return self.children[level - 1] if level else np.array([0, self.sizes[0]], np.int32)

    def anchored(self, level: int) -> int:
        """Count the n-grams that begin with START. They come first in their level."""
        stop = START + 1
        for children in self.children[:level]:
            stop = int(children[stop])
        return stop


def owners(offsets: I32) -> I32:
    """Return the group of each item, counted from 0: offsets [5, 7, 7, 8] give [0, 0, 2]."""
    groups = np.empty(offsets[-1] - offsets[0] + _STRIDE, np.int32)
    _owners(offsets, groups)
    return groups[:-_STRIDE]


def ngram_ids(trie: Trie, level: int, nodes: slice) -> I32:
    """Return the ids of some consecutive n-grams, a column for each."""
    ids = np.empty((level + 1, nodes.stop - nodes.start), np.int32)
    ids[level] = trie.tokens[level][nodes]
    ends, ancestors = np.array([nodes.start, nodes.stop - 1], np.int32), None
    for below in reversed(range(level)):
        parents = trie.children[below].searchsorted(ends, side="right").astype(np.int32) - 1
        offsets = trie.children[below][parents[0] : parents[1] + 2]
        groups = owners(offsets.clip(ends[0], ends[1] + 1))
        ancestors = groups if ancestors is None else groups.take(ancestors)
        trie.tokens[below][parents[0] :].take(ancestors, out=ids[below], mode="clip")
        ends = parents
    return ids


def sum_by(groups: I32, values: F64, size: int) -> F64:
    """Add up values by their group, for `size` groups. Unlike `np.bincount`, it frees the GIL."""
    sums = np.zeros(size)
    add_by(sums, groups, values)
    return sums


@kernel
def add_by(sums: Out[F64], groups: I32, values: F64) -> None:
    """Add each values[i] to sums[groups[i]]."""
    for i in range(len(groups)):
        prefetch(sums, ahead(groups, i))
        sums[groups[i]] += values[i]


@kernel
def tally(indexes: I32, tallies: Out[I32]) -> None:
    """Add 1 to tallies[index] for each index, whatever its sign."""
    for i in range(len(indexes)):
        prefetch(tallies, abs(ahead(indexes, i)))
        tallies[abs(indexes[i])] += 1


@kernel
def _owners(offsets: I32, groups: Out[I32]) -> None:
    # A group overwrites what the one before wrote past its end. Stopping exactly at each end would
    # be slower, as the processor would mispredict it.
    first = offsets[0]
    for group in range(len(offsets) - 1):
        at, stop = offsets[group] - first, offsets[group + 1] - first
        while True:
            for i in range(_STRIDE):
                groups[np.uint64(at + i)] = group
            at += _STRIDE
            if at >= stop:
                break


@dataclass(frozen=True)
class Run:
    """Consecutive contexts of one length, with all the n-grams that extend them.

    A run of the contexts a and b, with the n-grams ab, ac and ba, has the owners [0, 0, 1].
    """

    level: int
    """The n-grams' level, which is also the length of the contexts."""
    contexts: slice
    """The contexts' nodes in the level below."""
    nodes: slice
    owners: I32
    """Each n-gram's context, counted from the first of these."""

    @property
    def size(self) -> int:
        """The number of contexts."""
        return int(self.contexts.stop - self.contexts.start)

    def sum(self, values: F64) -> F64:
        """Add up a value of each n-gram by context."""
        return sum_by(self.owners, values, self.size)


def each_run(work: Callable[[Run], None], trie: Trie, level: int, threads: int) -> None:
    """Call `work` on every run of a level. The runs do not depend on the thread count."""
    all_offsets = trie.offsets(level)

    def start(block: tuple[int, int]) -> None:
        offsets = all_offsets[block[0] : block[1] + 1]
        work(Run(level, slice(*block), slice(*offsets[[0, -1]].tolist()), owners(offsets)))

    each(start, group_blocks(all_offsets), threads)


@dataclass(frozen=True, eq=False)
class CountTable:
    """How often each n-gram of a trie occurs."""

    preparation: Preparation
    vocabulary: Vocabulary
    trie: Trie
    counts: tuple[Array, ...]
    """counts[n][node]. START is never predicted, so as a 1-gram it has the count 0.

    Above the 1-grams they may have 32 bits, to save memory. `counts_of` always gives 64."""
    suffixes: tuple[I32, ...]
    """suffixes[n][node] is the n-gram less its first token, in level n - 1. Level 0 has zeros."""
    sequence_hashes: I64
    """The hash of each distinct sequence, sorted."""

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self.trie.order

    @property
    def sequences(self) -> int:
        """The sequences counted, copies included."""
        return int(self.counts[0][END])

    @property
    def predictions(self) -> int:
        """The tokens and ends counted."""
        return int(self.counts[0][START + 1 :].sum())

    @property
    def has_unknown(self) -> bool:
        """Whether the unknown class itself was counted."""
        return bool(self.counts[0][UNKNOWN])

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(array.nbytes for group in self._arrays() for array in group)

    def counts_of(self, level: int, nodes: slice | Array = slice(None)) -> I64:
        """Return the counts of some nodes of a level, or of all."""
        return self.counts[level][nodes].astype(np.int64, copy=False)

    def truncated(self, order: int) -> "CountTable":
        """Return what counting at a lower order would have given."""
        return dataclasses.replace(
            self,
            trie=Trie(self.trie.tokens[:order], self.trie.children[: order - 1]),
            counts=self.counts[:order],
            suffixes=self.suffixes[:order],
        )

    def spilled(self, resources: Resources) -> "CountTable":
        """Return the same counts, mapped from scratch space."""
        groups = self._arrays()
        moved = iter(resources.spill([array for group in groups for array in group]))
        (text, offsets, hashes), tokens, children, counts, suffixes = (
            tuple(next(moved) for _ in group) for group in groups
        )
        vocabulary, trie = Vocabulary(text, offsets), Trie(tokens, children)
        return CountTable(self.preparation, vocabulary, trie, counts, suffixes, hashes)

    def _arrays(self) -> list[tuple[Array, ...]]:
        words = self.vocabulary.text, self.vocabulary.offsets, self.sequence_hashes
        return [words, self.trie.tokens, self.trie.children, self.counts, self.suffixes]


def node_finder(trie: Trie) -> Callable[[bytes, int], tuple[int, int]]:
    """Return a quick function from a context and an order to a range of nodes: `_nodes_after`."""
    return functools.partial(direct(_nodes_after), addresses_of([*trie.tokens, *trie.children]))


@kernel
def _nodes_after(trie: I64, context: bytes, order: int) -> tuple[int, int]:
    """Return the first and the stop of the nodes of `order` ids that begin with `context`.

    The context has four bytes for each id, and -1 for a token that was never counted. If it has
    `order` ids itself, the range is its own node or is empty.
    """
    levels, first, stop = (len(trie) // 2 + 1) // 2, 0, len(array_at(trie, 0, np.int32))
    for level in range(order):
        if level:
            children = array_at(trie, levels + level - 1, np.int32)
            first, stop = children[first], children[stop]
        if 4 * level < len(context):
            tokens = array_at(trie, level, np.int32)
            token = eight_bytes(context, 4 * level) << 32 >> 32
            if level == 0:  # A 1-gram's node is its id.
                first, stop = max(token, 0), token + 1
            while stop - first > 1:
                middle = (first + stop) // 2
                first, stop = (middle, stop) if tokens[middle] <= token else (first, middle)
            if first == stop or tokens[first] != token:
                return 0, 0
    return first, stop


def ids_at(trie: Trie, order: int, nodes: I64) -> list[I32]:
    """Return the ids of some n-grams of one order: all their first ids, all their second, ..."""
    columns = [trie.tokens[order - 1][nodes]]
    for level in reversed(range(order - 1)):
        nodes = trie.children[level].searchsorted(nodes.astype(np.int32), side="right") - 1
        columns.insert(0, trie.tokens[level][nodes])
    return columns
