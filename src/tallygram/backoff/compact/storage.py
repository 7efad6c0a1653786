"""The compact layout, as the scoring kernels search it and as prediction lists it.

Nodes are those of the plain trie, and each level has four packed columns. The *rank* of `a b c`
stands in for its last token: it is the place of `b c` among the children of `b`. That is a far
smaller number than the id of `c`, and a search for `a b c` has just found it. A bigram's rank is
its last token's id. The other columns are the child offsets, and codes for the two logarithms.

Whatever is read from a column is clipped before it is used as an index, so a damaged file can
give wrong answers but cannot lead a kernel out of its arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.backoff.compact.columns import (
    Column,
    bits_at,
    find_together,
    locate_even,
    prefetch_entry,
    read,
    read_children,
)
from tallygram.backoff.rule import Lanes, score_window
from tallygram.runtime.arrays import F32, F64, I32, I64, U8, Out
from tallygram.runtime.intrinsics import local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER

RANKS, LOG_PROBS, CHILDREN, BACKOFFS = KINDS = range(4)
SIZE, FIRST_VALUE = len(Column._fields), len(Column._fields) + 1
FIELDS = FIRST_VALUE + 1
"""`layout` describes a column by a `Column`, its SIZE, and the FIRST_VALUE that its codes name."""
_LEVEL = len(KINDS) * FIELDS


class CompactStorage(NamedTuple):
    """A `Storage` of packed columns."""

    layout: I64
    """FIELDS numbers for each kind of column in each level."""
    data: U8
    """All the columns, end to end."""
    values: F32
    """The logarithms that the codes stand for: a table for each column of codes, end to end."""

    def count_levels(self) -> int:
        """Return the number of levels."""
        return len(self.layout) // _LEVEL

    def find_longer(self, level: int, ids: I32, lanes: Lanes, count: int) -> None:
        """Look for the rank of each lane's suffix among the children of its context."""
        positions, contexts, nodes = lanes.positions, lanes.contexts, lanes.nodes
        searched, ranks = local(LANES, np.uint32), local(LANES, np.int32)
        starts, stops, searches = local(LANES, np.int32), local(LANES, np.int32), 0
        for lane in range(count):
            position, free = positions[lane], np.uint32(searches)
            ranks[free] = ids[position] if level == 1 else lanes.notes[position]
            searched[free], starts[free], nodes[lane] = lane, contexts[lane], MISSING
            searches += lanes.suffixes[position] != MISSING  # Else the n-gram is not stored either.
        data, found = self.data, local(LANES, np.int32)
        children, size = _column(self, level - 1, CHILDREN), _field(self, level, RANKS, SIZE)
        read_children(data, children, size, starts, stops, searches)
        find_together(data, _column(self, level, RANKS), ranks, starts, stops, found, searches)
        next_children = _column(self, level, CHILDREN)
        for i in range(searches):
            nodes[searched[i]] = found[i]
            lanes.notes[positions[searched[i]]] = found[i] - starts[i]  # The next level's rank.
            prefetch_entry(data, next_children, found[i])

    def prefetch_log_prob(self, level: int, node: int) -> None:
        """Start to load the code of an n-gram's log probability."""
        prefetch(self.data, locate_even(self.data, _column(self, level, LOG_PROBS), node)[0] >> 3)

    def read_log_prob(self, level: int, node: int) -> float:
        """Return an n-gram's log probability."""
        bit, width = locate_even(self.data, _column(self, level, LOG_PROBS), node)
        return _decode(self, level, LOG_PROBS, bits_at(self.data, bit, width))

    def read_backoff(self, level: int, node: int) -> float:
        """Return an n-gram's log back-off weight."""
        return _decode(self, level, BACKOFFS, read(self.data, _column(self, level, BACKOFFS), node))

    def has_children(self, level: int, node: int) -> bool:
        """Tell whether a longer n-gram begins with this one."""
        start, stop = _children_in(self, level + 1, node)
        return start < stop


@inline
def _field(storage: CompactStorage, level: int, kind: int, field: int) -> int:
    return storage.layout[np.uint64(level * _LEVEL + kind * FIELDS + field)]  # type: ignore[no-any-return]


@inline
def _column(storage: CompactStorage, level: int, kind: int) -> Column:
    at = storage.layout[np.uint64(level * _LEVEL + kind * FIELDS) :]
    return Column(at[0], at[1], at[2], at[3], at[4], at[5], at[6])


@inline
def _decode(storage: CompactStorage, level: int, kind: int, code: int) -> float:
    index = np.uint64(_field(storage, level, kind, FIRST_VALUE) + code)
    return storage.values[min(index, np.uint64(len(storage.values) - 1))]  # type: ignore[no-any-return]


@inline
def _children_in(storage: CompactStorage, level: int, context: int) -> tuple[int, int]:
    """Return the start and the stop of a context's children, which are in `level`."""
    start, stop = local(1, np.int32), local(1, np.int32)
    start[0], size = context, _field(storage, level, RANKS, SIZE)
    read_children(storage.data, _column(storage, level - 1, CHILDREN), size, start, stop, 1)
    return start[0], stop[0]


@kernel
def fill_probs(
    storage: CompactStorage, history: I32, unigram_probs: F64, tokens: Out[I32], probs: Out[F64]
) -> None:
    """Set the probability of every id after `history`. `tokens` is scratch, as long as `probs`.

    It starts from the unigrams, and each longer context overwrites the tokens that it stores. The
    ranks of a context's children pick their tokens from the children of the next shorter context.
    """
    nodes, log_weights = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.float64)
    context, depth = history[max(len(history) - storage.count_levels() + 1, 0) :], 0
    if len(context):  # Scoring it finds the node of each stored context, the shortest first.
        matched = local(MAX_ORDER, np.uint8)
        score_window(storage, context, local(MAX_ORDER, np.float64), matched, nodes)
        depth = matched[len(context) - 1] + 1
    log_weights[depth] = 0.0
    for level in range(depth - 1, -1, -1):
        log_weights[level] = log_weights[level + 1] + storage.read_backoff(level, nodes[level])
    scale = math.exp(log_weights[0])
    for token in range(len(probs)):
        probs[token] = scale * unigram_probs[token]
    choices = len(probs)
    for level in range(1, depth + 1):
        first, stop = _children_in(storage, level, nodes[level - 1])
        ranks, width = _column(storage, level, RANKS), min(stop - first, choices)
        for i in range(width):
            rank = min(max(read(storage.data, ranks, first + i), 0), choices - 1)
            tokens[i] = rank if level == 1 else tokens[rank]  # Ranks rise, so rank >= i.
            log_prob = storage.read_log_prob(level, first + i)
            probs[tokens[i]] = math.exp(log_weights[level] + log_prob)
        choices = width
