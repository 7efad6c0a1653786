"""The plain tables as a layout that the scoring kernels can search."""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.chain import contexts_of, ngrams_of, order_of, row_index_of
from tallygram.backoff.search import LANES, MISSING, begin_search, finish_search, narrow_searches
from tallygram.backoff.storage import Lanes
from tallygram.runtime.arrays import I32, I64
from tallygram.runtime.intrinsics import choose, local, prefetch

_FEW = 16  # So few searches leave the memory idle, so it can fetch for every candidate.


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
        tokens, log_probs = ngrams_of(addresses, level)
        targets, widths = local(LANES, np.int32), local(LANES, np.int32)
        queue, queued = local(LANES, np.uint32), 0
        for i in range(count if level == 1 else 0):  # At other levels, the last call did this.
            prefetch(children, contexts[i])
            prefetch(ngrams_of(addresses, 0)[1], choose(count <= _FEW, contexts[i], 0))
        for i in range(count):
            position, context = positions[i], contexts[i]
            start, stop = children[context], children[context + np.uint32(1)]
            # An n-gram is stored only if its suffix is.
            width = choose(suffixes[position] != MISSING, stop - start, 0)
            start = choose(width != 0, start, 0)  # An empty search need not wait for memory.
            targets[i], nodes[i], widths[i] = ids[position], start, width
            queued = begin_search(tokens, start, width, i, queue, queued)
        row_index, types = row_index_of(addresses, level)
        next_children, _ = contexts_of(addresses, level)
        for lane in range(queued if count <= _FEW else 0):
            i = queue[lane]  # Were the row's ids spread evenly, the token would be in the `middle`.
            middle = nodes[i] + np.int64(targets[i] / types * widths[i])
            for guess in middle - 24, middle - 8, middle + 8, middle + 24:
                prefetch(tokens, guess)
                prefetch(next_children, guess)
        narrow_searches(tokens, row_index, types, targets, nodes, widths, queue[:queued])
        for i in range(count if count <= _FEW else 0):
            for guess in np.int64(nodes[i]), nodes[i] + widths[i]:
                prefetch(log_probs, guess)
                prefetch(next_children, guess)
            prefetch(backoffs, contexts[i])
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
