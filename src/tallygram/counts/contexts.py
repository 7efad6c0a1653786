"""Count tokens after contexts that are not simply the tokens before them.

A context here is any list of symbols, the most telling first. To count each word after the words
1, 3 and 4 places back, "the cat sat on it" gives `it` the contexts (on), (on, cat) and
(on, cat, the). The contexts form a trie of their own, and each has a row of its tokens.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallygram.counts.levels import Block, Level, Occurrences, index_bits, make_level, pack, unpack
from tallygram.counts.trie import Trie, owners
from tallygram.runtime.arrays import I32, I64, Array, Out, offsets_of
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources


class ContextRows(Trie):
    """Rows of tokens, in which `children[n]` is indexed by the nodes of a trie of contexts."""

    def anchored(self, level: int) -> int:
        """Return 0. A context that reaches the start is padded, so none is cut short by it."""
        return 0


class ContextCounts(NamedTuple):
    """The trie of contexts, and the fields of a `CountTable` for the tokens after them."""

    contexts: Trie
    rows: ContextRows
    counts: tuple[I64, ...]
    suffixes: tuple[I32, ...]


def count_after(
    columns: Iterable[I32],
    symbols: int,
    tokens: I32,
    types: int,
    weights: I64,
    resources: Resources,
) -> ContextCounts:
    """Count tokens[i], weights[i] times, after the context made of entry i of each column.

    The columns hold values below `symbols`, and the tokens are below `types`.
    """
    unigrams = np.zeros(types, np.int64)
    np.add.at(unigrams, tokens, weights)
    levels = [Level(np.arange(types, dtype=np.int32), unigrams, np.zeros(types, np.int32))]
    context_tokens, context_children, rows = [np.arange(symbols, dtype=np.int32)], [], []
    # Both are laid out as `_gather` reads them: a token, then the node of its suffix.
    token_cells, symbol_cells = np.repeat(tokens, 2), np.zeros(2 * len(tokens), np.int32)
    members, offsets = np.empty(len(tokens), np.int32), np.empty(0, np.int64)
    for order, column in enumerate(columns, 2):
        if order == 2:
            offsets = offsets_of(np.bincount(column, minlength=symbols))
            _group(column, offsets.copy(), members)
        else:
            symbol_cells[::2] = column
            split = _Groups(members, offsets, symbol_cells, np.empty(0, np.int64))
            children, longer = make_level(split, symbols, order, resources, lambda _: None)
            context_tokens.append(longer.tokens.copy())
            context_children.append(children)
            offsets = offsets_of(longer.counts)
        counted = _Groups(members, offsets, token_cells, weights)
        children, level = make_level(counted, types, order, resources, lambda _: None)
        rows.append(children)
        levels.append(level._replace(tokens=level.tokens.copy()))  # The copy has no spare room.
    row_tokens, counts, suffixes = zip(*levels, strict=True)
    contexts = Trie(tuple(context_tokens), tuple(context_children))
    return ContextCounts(contexts, ContextRows(row_tokens, tuple(rows)), counts, suffixes)


class _Groups(Occurrences):
    """Occurrences grouped by context: members[offsets[c] : offsets[c + 1]] have context c.

    Making a level sorts each group in place by its tokens, and leaves each one's node in `cells`.
    """

    def __init__(self, members: I32, offsets: Array, cells: I32, weights: I64) -> None:
        self._members, self.offsets, self._cells, self._weights = members, offsets, cells, weights

    def gather(self, first: int, stop: int, block: Block) -> None:
        members = self._members[self.offsets[first] : self.offsets[stop]]
        parents = owners(self.offsets[first : stop + 1].astype(np.int32))
        _gather(self._cells, self._weights, members, parents, block)

    def record_nodes(self, first: int, stop: int, block: Block, unfinished: int) -> None:
        _record(block, self._cells, self._members[self.offsets[first] : self.offsets[stop]])


@kernel
def _group(column: I32, cursors: Out[I64], members: Out[I32]) -> None:
    for i in range(len(column)):
        members[cursors[column[i]]] = i
        cursors[column[i]] += 1


@kernel
def _gather(cells: I32, weights: I64, positions: I32, parents: I32, block: Block) -> None:
    """Fill a block with the occurrence at each position, whose context is parents[i]."""
    keys, counts, suffixes, origins, _ = block
    bits = index_bits(keys)
    for i in range(len(positions)):
        prefetch(cells, 2 * ahead(positions, i))
        position = positions[i]
        keys[i] = pack(parents[i], cells[2 * position], i, bits)
        counts[i] = weights[position] if len(weights) else 1
        suffixes[i], origins[i] = cells[2 * position + 1], position


@kernel
def _record(block: Block, cells: Out[I32], members: Out[I32]) -> None:
    keys, _, _, origins, nodes = block
    bits = index_bits(keys)
    for i in range(len(keys)):
        cells[2 * origins[i] + 1] = nodes[i]
        members[i] = origins[unpack(keys[i], bits)[2]]
