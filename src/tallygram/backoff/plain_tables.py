"""Read the plain tables in compiled code: for scoring, and for listing what follows a history.

After `a b c`, an order-4 model has the chain of contexts `a b c`, `b c`, `c` and the empty one. A
token takes its probability from the longest that stores it, times the weights of those before.

`addresses` is always `BackoffModel.addresses`.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import (
    LANES,
    MISSING,
    begin_search,
    find_child,
    finish_search,
    narrow_searches,
)
from tallygram.backoff.rule import Lanes
from tallygram.runtime.arrays import F32, F64, I32, I64, Out
from tallygram.runtime.intrinsics import array_at, choose, local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER

_ARRAYS_A_LEVEL = 5


@inline
def order_of(addresses: I64) -> int:
    """Return the model's order."""
    return len(addresses) // (2 * _ARRAYS_A_LEVEL)


@inline
def ngrams_of(addresses: I64, level: int) -> tuple[I32, F32]:
    """Return the last token and the log probability of each n-gram of a level."""
    first = _ARRAYS_A_LEVEL * level
    return array_at(addresses, first, np.int32), array_at(addresses, first + 1, np.float32)


@inline
def contexts_of(addresses: I64, level: int) -> tuple[I32, F32]:
    """Return the child offsets and log back-off weights of a level. The top level has none."""
    first = _ARRAYS_A_LEVEL * level
    return array_at(addresses, first + 2, np.int32), array_at(addresses, first + 3, np.float32)


@inline
def child_index_of(addresses: I64, level: int) -> tuple[I32, int]:
    """Return a level's index of children, which may be empty, and the number of ids."""
    child_index = array_at(addresses, _ARRAYS_A_LEVEL * level + 4, np.int32)
    return child_index, len(ngrams_of(addresses, 0)[0])


@inline
def find_contexts(addresses: I64, history: I32, nodes: I32) -> int:
    """Find the stored contexts that end `history`, and return the length of the longest.

    After `a b c`, nodes[0] becomes the node of `c`, nodes[1] that of `b c`, and so on.
    """
    longest = min(len(history), order_of(addresses) - 1)
    for length in range(1, longest + 1):
        node = history[len(history) - length]
        for level in range(1, length):
            children, _ = contexts_of(addresses, level - 1)
            tokens, _ = ngrams_of(addresses, level)
            token = history[len(history) - length + level]
            node = find_child(tokens, children[node], children[node + 1], token)
            if node == MISSING:
                return length - 1
        nodes[length - 1] = node
    return longest


@inline
def stored_after(addresses: I64, nodes: I32, length: int) -> tuple[int, int, float]:
    """Return the first and the stop of the n-grams that extend a context, and its log back-off.

    The context is the one of `length` ids that `find_contexts` put in `nodes`, and the n-grams are
    in level `length`. The empty context stores every unigram, and has nothing to back off to.
    """
    if length == 0:
        return 0, len(ngrams_of(addresses, 0)[0]), -np.inf
    children, backoffs = contexts_of(addresses, length - 1)
    node = nodes[length - 1]
    return children[node], children[node + 1], backoffs[node]


@inline
def chain_weights(addresses: I64, nodes: I32, depth: int, log_weights: F64) -> None:
    """Set log_weights[n] to the sum of the log back-offs of the contexts longer than n ids.

    So a token whose longest stored context has n ids gets log_weights[n] + its stored value.
    """
    log_weights[depth] = 0.0
    for length in range(depth, 0, -1):
        log_weights[length - 1] = log_weights[length] + stored_after(addresses, nodes, length)[2]


@kernel
def fill_probs(addresses: I64, history: I32, unigram_probs: F64, probs: Out[F64]) -> None:
    """Set the probability of every id after `history`.

    It starts from the unigrams, and each longer context overwrites the tokens that it stores.
    """
    nodes, log_weights = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.float64)
    depth = find_contexts(addresses, history, nodes)
    chain_weights(addresses, nodes, depth, log_weights)
    scale = math.exp(log_weights[0])
    for token in range(len(probs)):
        probs[token] = scale * unigram_probs[token]
    for length in range(1, depth + 1):
        tokens, log_probs = ngrams_of(addresses, length)
        first, stop, _ = stored_after(addresses, nodes, length)
        for child in range(first, stop):
            probs[tokens[child]] = math.exp(log_weights[length] + log_probs[child])


class TrieStorage(NamedTuple):
    """A `Storage` in which a node is an index into the arrays of its level."""

    addresses: I64

    def count_levels(self) -> int:
        """Return the number of levels."""
        return order_of(self.addresses)

    def find_longer(self, level: int, ids: I32, lanes: Lanes, count: int) -> None:
        """Look for each lane's token among the children of its context.

        Each loop prefetches for a later one as it goes, so memory and processor work at once.
        """
        addresses, (positions, contexts, suffixes, nodes, _) = self.addresses, lanes
        children, backoffs = contexts_of(addresses, level - 1)
        tokens, _ = ngrams_of(addresses, level)
        targets, widths = local(LANES, np.int32), local(LANES, np.int32)
        queue, queued = local(LANES, np.uint32), 0
        for i in range(count if level == 1 else 0):  # At other levels, the last call did this.
            prefetch(children, contexts[i])
        for i in range(count):
            position, context = positions[i], contexts[i]
            start, stop = children[context], children[context + np.uint32(1)]
            # An n-gram is stored only if its suffix is.
            width = choose(suffixes[position] != MISSING, stop - start, 0)
            start = choose(width != 0, start, 0)  # An empty search need not wait for memory.
            targets[i], nodes[i], widths[i] = ids[position], start, width
            queued = begin_search(tokens, start, width, i, queue, queued)
        child_index, types = child_index_of(addresses, level)
        next_children, _ = contexts_of(addresses, level)
        narrow_searches(tokens, child_index, types, targets, nodes, widths, queue[:queued])
        for i in range(count):
            nodes[i] = node = finish_search(tokens, nodes[i], widths[i], targets[i])
            prefetch(next_children, choose(len(next_children) > 0, node, 0))
            prefetch(backoffs, choose(node == MISSING, contexts[i], 0))

    def prefetch_log_prob(self, level: int, node: int) -> None:
        """Start to load an n-gram's log probability."""
        prefetch(ngrams_of(self.addresses, level)[1], node)

    def read_log_prob(self, level: int, node: int) -> float:
        """Return an n-gram's log probability."""
        return ngrams_of(self.addresses, level)[1][np.uint32(node)]  # type: ignore[no-any-return]

    def read_backoff(self, level: int, node: int) -> float:
        """Return an n-gram's log back-off weight."""
        return contexts_of(self.addresses, level)[1][np.uint32(node)]  # type: ignore[no-any-return]

    def has_children(self, level: int, node: int) -> bool:
        """Tell whether a longer n-gram begins with this one."""
        children, _ = contexts_of(self.addresses, level)
        return bool(children[node] < children[node + 1])
