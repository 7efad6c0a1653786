"""The set of n-grams that counts and probabilities are attached to."""

from dataclasses import dataclass

import numpy as np

from tallygram.runtime.arrays import F64, I32, Out, is_offsets, within
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import START


@dataclass(frozen=True, eq=False)
class Trie:
    """N-grams in flat arrays. Level n holds the (n + 1)-grams, sorted by their tokens' ids.

    A node is an index into a level. Level 0 has one for every id, so there the node is the token.
    Every n-gram's prefix and suffix are present.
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

    def is_safe(self, vocabulary_size: int) -> bool:
        """Tell whether kernels can follow every offset and token without leaving an array."""
        sizes = self.sizes
        return (
            np.array_equal(self.tokens[0], np.arange(vocabulary_size))
            and all(within(tokens, vocabulary_size) for tokens in self.tokens)
            and all(map(is_offsets, self.children, sizes, sizes[1:]))
        )


def owners(offsets: I32) -> I32:
    """Return the group, counted from 0, of each item from offsets[0] to offsets[-1]."""
    groups = np.empty(offsets[-1] - offsets[0] + 1, np.int32)
    _owners(offsets, groups)
    return groups[:-1]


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
    _sum_by(groups, values, sums)
    return sums


@kernel
def _sum_by(groups: I32, values: F64, sums: Out[F64]) -> None:
    for i in range(len(groups)):
        sums[groups[i]] += values[i]


@kernel
def _owners(offsets: I32, groups: Out[I32]) -> None:
    # Marks and a running maximum: a loop over each group would mispredict on every one.
    for i in range(len(groups)):
        groups[i] = 0
    for group in range(len(offsets) - 1):
        groups[offsets[group] - offsets[0]] = group
    latest = 0
    for i in range(len(groups)):
        latest = max(latest, groups[i])
        groups[i] = latest
