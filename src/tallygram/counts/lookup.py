"""Read a table of counts: one n-gram, the commonest, or all of them."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import I32, I64, largest
from tallygram.text.spans import START


def nodes_after(trie: Trie, context: Sequence[int], order: int) -> range:
    """Return the nodes of the n-grams of `order` ids that begin with `context`.

    They lie side by side. If `context` itself has `order` ids, that is its own node or none.
    """
    first, stop = 0, len(trie.tokens[0])
    if context:  # A 1-gram's node is its id.
        first, stop = max(context[0], 0), context[0] + 1
    for level in range(1, order):
        children = trie.children[level - 1]
        first, stop = children.item(first), children.item(stop)
        if level < len(context):
            tokens = trie.tokens[level].data  # For one search, Python is quicker than NumPy.
            first = bisect_left(tokens, context[level], first, stop)
            stop = first + (first < stop and tokens[first] == context[level])
    return range(first, stop)


def count_of(table: CountTable, ngram: Sequence[int]) -> int:
    """Return how often some ids occur. START alone occurs once in each sequence."""
    if len(ngram) == 1 and ngram[0] == START:
        return table.sequences
    nodes = nodes_after(table.trie, ngram, len(ngram))
    return table.counts[len(ngram) - 1].item(nodes.start) if nodes else 0


def commonest(table: CountTable, context: Sequence[int], order: int, n: int | None) -> I64:
    """Return the nodes of the `n` commonest of `nodes_after`. Of equals, the first comes first."""
    nodes = nodes_after(table.trie, context, order)
    counts = table.counts[order - 1][nodes.start : nodes.stop]
    return largest(counts, n, above=0) + nodes.start


def ids_at(trie: Trie, order: int, nodes: I64) -> list[I32]:
    """Return the ids of some n-grams of one order: all their first ids, all their second, ..."""
    columns = [trie.tokens[order - 1][nodes]]
    for level in reversed(range(order - 1)):
        nodes = trie.children[level].searchsorted(nodes.astype(np.int32), side="right") - 1
        columns.insert(0, trie.tokens[level][nodes])
    return columns
