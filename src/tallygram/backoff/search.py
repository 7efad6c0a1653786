"""Find tokens among a node's sorted children."""

import numpy as np

from tallygram.counts.trie import Trie, owners
from tallygram.runtime.arrays import I32, Out, group_blocks
from tallygram.runtime.intrinsics import choose, local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.threads import each

LANES = 512
"""Searches that step together. Waiting on memory is the whole cost, and their waits overlap."""
MISSING = -1


@inline
def find_child(tokens: I32, start: int, stop: int, token: int) -> int:
    """Return where `token` is in the sorted tokens[start:stop], or MISSING."""
    width = stop - start
    while width > 1:
        half = width >> 1
        start += choose(tokens[start + half] <= token, half, 0)
        width -= half
    return start if width == 1 and tokens[start] == token else MISSING


@inline
def find_together(tokens: I32, targets: I32, starts: I32, widths: I32, size: int) -> None:
    """Run up to LANES searches. starts[i] becomes the node of targets[i], or MISSING."""
    running = local(LANES, np.int32)
    remaining = 0
    for i in range(size):
        prefetch(tokens, starts[i] + (widths[i] >> 1))
        running[remaining] = i
        remaining += widths[i] > 1
    while remaining:
        count, remaining = remaining, 0
        for lane in range(count):
            i = running[lane]
            half = widths[i] >> 1
            start = starts[i] + choose(tokens[starts[i] + half] <= targets[i], half, 0)
            width = widths[i] - half
            prefetch(tokens, start + (width >> 1))
            starts[i], widths[i] = start, width
            running[remaining] = i
            remaining += width > 1
    last = len(tokens) - 1
    for i in range(size):
        found = last >= 0 and (widths[i] == 1) & (tokens[min(starts[i], last)] == targets[i])
        starts[i] = choose(found, starts[i], MISSING)


def find_children(trie: Trie, level: int, parents: I32, tokens: I32) -> I32:
    """Return the node in `level` that extends each parent by each token.

    It is MISSING where there is none, or where the parent is MISSING.
    """
    nodes = np.empty(len(parents), np.int32)
    _find_children(trie.rows(level), trie.tokens[level], parents, tokens, nodes)
    return nodes


def suffix_links(trie: Trie, threads: int) -> list[I32]:
    """Return, for each level, the node of each n-gram less its first token. Level 0 has zeros."""
    links = [np.zeros(trie.sizes[0], np.int32), *trie.tokens[1:2]]
    for level in range(2, trie.order):
        links.append(np.empty(trie.sizes[level], np.int32))

        def link(block: tuple[int, int], level: int = level) -> None:
            offsets = trie.rows(level)[block[0] : block[1] + 1]
            nodes = slice(offsets[0], offsets[-1])
            shorter = links[level - 1][block[0] : block[1]].take(owners(offsets))
            links[level][nodes] = find_children(trie, level - 1, shorter, trie.tokens[level][nodes])

        each(link, group_blocks(trie.rows(level)), threads)
    return links


@kernel
def _find_children(offsets: I32, tokens: I32, parents: I32, targets: I32, nodes: Out[I32]) -> None:
    widths = local(LANES, np.int32)
    for first in range(0, len(parents), LANES):
        size = min(LANES, len(parents) - first)
        for i in range(size):
            parent = parents[first + i]
            nodes[first + i] = offsets[max(parent, 0)]
            widths[i] = offsets[parent + 1] - nodes[first + i]
        find_together(tokens, targets[first:], nodes[first:], widths, size)
