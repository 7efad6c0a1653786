"""The samples that must not be drawn again, as a trie of their tokens.

Suppose that after "a" come "b" with 0.7 and "c" with 0.3, and that every sample beginning "a b" is
excluded. Then 0.3 of the node "a" is *left*, and "a" is drawn with 0.3 times its usual weight:

    left(node) = sum over w of P(w|node) left(node w),    0 if excluded, 1 outside the trie

It is summed afresh, never subtracted from, so it is exactly zero when nothing is left.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import F64, I32, Out
from tallygram.runtime.kernels import inline
from tallygram.sampling.request import check_tables

OUTSIDE, ROOT = 0, 1
"""The node that stands for everything outside the trie, and the node of the empty sample."""
_NODE_BYTES = 40


class Excluded(NamedTuple):
    """Each array has an entry for each node. The last two are of the latest walk through it."""

    tokens: Out[I32]
    parents: Out[I32]
    first_children: Out[I32]
    next_siblings: Out[I32]
    log_left: Out[F64]
    """ln left(node)."""
    log_probs: Out[F64]
    """ln P(the node's token | its parent)."""
    log_others: Out[F64]
    """ln of what the parent's other tokens add to left(parent)."""

    @staticmethod
    def empty() -> "Excluded":
        """Exclude nothing."""
        return Excluded(*np.zeros((4, ROOT + 1), np.int32), *np.zeros((3, ROOT + 1)))

    def with_room(self, nodes: int) -> "Excluded":
        """Return this trie, or a larger copy if it cannot hold so many nodes."""
        if nodes <= len(self.tokens):
            return self
        check_tables(2 * nodes * _NODE_BYTES, 0, "ask for fewer samples, or shorter ones")
        more = 2 * nodes - len(self.tokens)
        return Excluded._make(np.concatenate([old, np.zeros(more, old.dtype)]) for old in self)


@inline
def discount(trie: Excluded, node: int, tokens: I32, weights: F64, child_by_token: I32) -> float:
    """Multiply the weight of each token after `node` by what is left of its child.

    The results are divided by their largest, lest they underflow; return ln of that divisor.
    `child_by_token` is scratch, with OUTSIDE for every id before and after.
    """
    child = trie.first_children[node]
    if child == OUTSIDE:
        return 0.0
    while child != OUTSIDE:
        child_by_token[trie.tokens[child]] = child
        child = trie.next_siblings[child]
    outside, scale = 0.0, -np.inf  # The largest weight outside the trie, and ln of that inside.
    for i in range(len(tokens)):
        if child_by_token[tokens[i]] == OUTSIDE:
            outside = max(outside, weights[i])
        else:
            weights[i] = math.log(weights[i]) + trie.log_left[child_by_token[tokens[i]]]
            scale = max(scale, weights[i])
    scale = max(scale, math.log(outside))
    scale = scale if scale > -np.inf else 0.0
    shrink = math.exp(math.log(outside) - scale)
    for i in range(len(tokens)):
        if child_by_token[tokens[i]] == OUTSIDE:
            weights[i] = weights[i] / outside * shrink if outside > 0 else 0.0
        else:
            weights[i] = math.exp(weights[i] - scale)
            child_by_token[tokens[i]] = OUTSIDE
    return scale


@inline
def child_of(trie: Excluded, node: int, token: int) -> int:
    """Return the node that a token leads to, or OUTSIDE."""
    child = trie.first_children[node]
    while child != OUTSIDE and trie.tokens[child] != token:
        child = trie.next_siblings[child]
    return child  # type: ignore[no-any-return]


@inline
def attach(trie: Excluded, parent: int, node: int, token: int) -> None:
    """Make an unused node the first child of `parent`, with all of it left."""
    trie.tokens[node], trie.parents[node], trie.log_left[node] = token, parent, 0.0
    trie.first_children[node], trie.next_siblings[node] = OUTSIDE, trie.first_children[parent]
    trie.first_children[parent] = node


@inline
def exclude(trie: Excluded, node: int) -> None:
    """Leave nothing of the node at which the latest walk stopped, and sum its ancestors again."""
    left = trie.log_left[node] = -np.inf
    while node != ROOT:
        left = np.logaddexp(trie.log_others[node], trie.log_probs[node] + left)
        node = trie.parents[node]
        trie.log_left[node] = left
