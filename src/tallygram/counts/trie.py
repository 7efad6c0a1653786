"""The set of n-grams that counts and probabilities are attached to."""

from dataclasses import dataclass

import numpy as np

from tallygram.runtime.arrays import F64, I32, Out
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import START

_STRIDE = 8  # Items that `owners` writes at once.


@dataclass(frozen=True, eq=False)
class Trie:
    """N-grams in flat arrays. Level n holds the (n + 1)-grams, sorted by their tokens' ids.

    A node is an index into a level. Level 0 has one for every id, so there the node is the token.
    Every n-gram's prefix and suffix are present. The n-grams that share a context are its "row".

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

    def rows(self, level: int) -> I32:
        """Return the offsets that group a level by context. Level 0 has one, the empty context."""
        return self.children[level - 1] if level else np.array([0, self.sizes[0]], np.int32)

    def anchored(self, level: int) -> int:
        """Count the n-grams that begin with START. They come first in their level."""
        stop = START + 1
        for children in self.children[:level]:
            stop = int(children[stop])
        return stop

    def truncated(self, order: int) -> "Trie":
        """Keep the n-grams of up to `order` tokens."""
        return Trie(self.tokens[:order], self.children[: order - 1])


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
