"""Find tokens among a trie node's children, which are sorted by id.

A search halves its range until 16 candidates are left, and then compares those all at once.
"""

import numpy as np

from tallygram.counts.table import Run, Trie, each_run
from tallygram.runtime.arrays import I32, Out
from tallygram.runtime.intrinsics import (
    choose,
    equal_among_sixteen,
    local,
    prefetch,
    trailing_zeros,
)
from tallygram.runtime.kernels import inline, kernel

LANES = 512
"""The most searches that run together. Their cost is waiting on memory, and the waits overlap."""
MISSING = -1
"""The node of an n-gram that is not stored."""
_SCAN = 16  # Children that one instruction compares.
_INDEX_SHIFT = 2  # The index of children has an entry for every four n-grams.


@inline
def _halve(tokens: I32, start: int, width: int, token: int) -> tuple[int, int]:
    """Return the start and width of the half of tokens[start:][:width] that may hold `token`."""
    half = width >> 1
    return start + choose(tokens[np.uint32(start + half)] <= token, half, 0), width - half


@inline
def finish_search(tokens: I32, start: int, width: int, token: int) -> int:
    """Return where `token` is among at most _SCAN candidates, or MISSING."""
    equal = 0
    if start + _SCAN <= len(tokens):
        equal = equal_among_sixteen(tokens, start, token) & (1 << width) - 1
    else:
        while width:
            width -= 1
            equal |= (tokens[start + width] == token) << width
    return choose(equal != 0, start + trailing_zeros(equal), MISSING)  # type: ignore[no-any-return]


@inline
def find_child(tokens: I32, start: int, stop: int, token: int) -> int:
    """Return where `token` is in the sorted tokens[start:stop], or MISSING."""
    width = stop - start
    while width > _SCAN:
        start, width = _halve(tokens, start, width, token)
    return finish_search(tokens, start, width, token)


@inline
def begin_search(tokens: I32, start: int, width: int, search: int, queue: I32, queued: int) -> int:
    """Prefetch tokens[start:][:width] if they are few, or else add `search` to queue[:queued].

    Return the new length of the queue.
    """
    first = choose(width > _SCAN, 0, start)
    prefetch(tokens, first)
    prefetch(tokens, first + _SCAN - 1)
    queue[np.uint32(queued)] = search
    return queued + (width > _SCAN)


@inline
def narrow_searches(
    tokens: I32, child_index: I32, types: int, targets: I32, starts: I32, widths: I32, queue: I32
) -> None:
    """Narrow tokens[starts[j]:][:widths[j]] to the few that may be targets[j], for j in `queue`.

    The searches take turns, so each one's next read has time to arrive. `child_index` is empty, or
    is what `index_children` gave for this level and a vocabulary of `types` ids.
    """
    queued = len(queue)
    if len(child_index) and queued:
        entries, scale = local(LANES, np.uint32), (1 << 32) // types
        for lane in range(queued):
            j = queue[lane]
            entries[lane] = _index_entry(starts[j], widths[j], targets[j], scale)
            prefetch(child_index, entries[lane])
        count, queued = queued, 0
        for lane in range(count):
            j, entry = queue[lane], entries[lane]
            start, stop = child_index[entry], child_index[entry + np.uint32(1)]
            starts[j], widths[j] = start, stop - start
            queued = begin_search(tokens, start, stop - start, j, queue, queued)
    while queued:
        count, queued = queued, 0
        for lane in range(count):
            prefetch(tokens, starts[queue[lane]] + (widths[queue[lane]] >> 1))
        for lane in range(count):
            j = queue[lane]
            starts[j], widths[j] = _halve(tokens, starts[j], widths[j], targets[j])
            queued = begin_search(tokens, starts[j], widths[j], j, queue, queued)


@inline
def find_together(
    tokens: I32, child_index: I32, types: int, targets: I32, starts: I32, widths: I32, size: int
) -> None:
    """Do up to LANES whole searches: starts[i] becomes the place of targets[i], or MISSING."""
    queue, queued = local(LANES, np.uint32), 0  # Numba tests a signed index for being negative.
    for i in range(size):
        queued = begin_search(tokens, starts[i], widths[i], i, queue, queued)
    narrow_searches(tokens, child_index, types, targets, starts, widths, queue[:queued])
    for i in range(size):
        starts[i] = finish_search(tokens, starts[i], widths[i], targets[i])


def index_children(trie: Trie) -> list[I32]:
    """Index the nodes that have many children, so that a search starts close to its answer.

    A node with 400 children gets about 100 entries. With 10,000 ids, its entry k points to the
    first child whose id is about 100 k or more, so a search has only two neighbouring entries to
    read and the few children between them. Level 0 needs no index.
    """
    ends = np.cumsum([0, *(size >> _INDEX_SHIFT for size in trie.sizes[1:])])
    built = np.split(np.empty(ends[-1], np.int32), ends[:-1])  # One array gets huge pages sooner.
    for level in range(1, trie.order):
        _fill_index(trie.offsets(level), trie.tokens[level], trie.sizes[0], built[level])
    return built


@inline
def _index_entry(start: int, width: int, token: int, scale: int) -> int:
    """Return a node's entry that covers `token`. `scale` is 2^32 over the number of ids."""
    first, stop = start >> _INDEX_SHIFT, start + width >> _INDEX_SHIFT
    return first + (token * scale * (stop - first - 1) >> 32)


@kernel
def _fill_index(offsets: I32, tokens: I32, types: int, child_index: Out[I32]) -> None:
    scale = (1 << 32) // types
    for parent in range(len(offsets) - 1):
        start, stop = offsets[parent], offsets[parent + 1]
        if stop - start > _SCAN:
            first, last = start >> _INDEX_SHIFT, (stop >> _INDEX_SHIFT) - 1
            for entry in range(first, last + 1):
                child_index[entry] = stop
            for child in range(stop - 1, start - 1, -1):
                child_index[_index_entry(start, stop - start, tokens[child], scale)] = child
            for entry in range(last, first, -1):
                child_index[entry - 1] = min(child_index[entry - 1], child_index[entry])


def find_children(trie: Trie, level: int, parents: I32, tokens: I32) -> I32:
    """Return the node in `level` that extends each parent by each token.

    It is MISSING where there is none, or where the parent is MISSING.
    """
    nodes = np.empty(len(parents), np.int32)
    _find_children(trie.offsets(level), trie.tokens[level], parents, tokens, nodes)
    return nodes


def suffix_nodes(trie: Trie, threads: int) -> list[I32]:
    """Return, for each level, the node of each n-gram's suffix: for `a b c`, the node of `b c`.

    The suffix of a unigram is the empty context, which is numbered 0.
    """
    suffixes = [np.zeros(trie.sizes[0], np.int32), *trie.tokens[1:2]]

    def find_suffixes(run: Run) -> None:
        parents = suffixes[-2][run.contexts].take(run.owners)
        tokens = trie.tokens[run.level][run.nodes]
        suffixes[-1][run.nodes] = find_children(trie, run.level - 1, parents, tokens)

    for level in range(2, trie.order):
        suffixes.append(np.empty(trie.sizes[level], np.int32))
        each_run(find_suffixes, trie, level, threads)
    return suffixes


@kernel
def _find_children(offsets: I32, tokens: I32, parents: I32, targets: I32, nodes: Out[I32]) -> None:
    widths = local(LANES, np.int32)
    for first in range(0, len(parents), LANES):
        size = min(LANES, len(parents) - first)
        for i in range(size):
            parent = parents[first + i]
            nodes[first + i] = offsets[max(parent, 0)]
            widths[i] = offsets[parent + 1] - nodes[first + i]
        find_together(tokens, tokens[:0], 0, targets[first:], nodes[first:], widths, size)
