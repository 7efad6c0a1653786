"""Count the n-grams of text that fits in memory."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tallygram.counts import levels
from tallygram.counts.levels import Block, Level, Occurrences, index_bits, pack, type_for, unpack
from tallygram.counts.table import CountTable, owners, tally
from tallygram.runtime.arrays import I32, I64, Array, Out, offsets_of, spans
from tallygram.runtime.intrinsics import ahead, choose, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import check_count
from tallygram.runtime.resources import Resources, return_freed_memory
from tallygram.runtime.threads import each
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START
from tallygram.text.vocabulary import union


class Encoded(NamedTuple):
    """Sequences as ids in a lexicon, each framed by START and END."""

    lexicon: Lexicon
    ids: I32
    weights: I64 | None
    """One for each id, all above zero; None where all are 1."""
    sequence_hashes: I64
    style: Mapping[int, int] = {}


def count(
    preparation: Preparation, texts: list[Encoded], order: int, resources: Resources
) -> CountTable:
    """Count fewer than 2**31 ids. `texts` is emptied, to free them early."""
    lexicons = list({id(text.lexicon): text.lexicon for text in texts}.values()) or [Lexicon()]
    vocabulary, renamings = union(lexicons)
    hashes = [text.sequence_hashes for text in texts]
    preparation = preparation.with_styles(text.style for text in texts)
    renamed = [renamings[lexicons.index(text.lexicon)] for text in texts]
    positions = _Positions(texts, renamed, len(vocabulary), resources)
    del lexicons, renamings, renamed
    texts.clear()

    counted = levels.grow("Counting", positions.unigram_counts, order, positions, resources)
    del positions
    return CountTable(preparation, vocabulary, *counted, levels.sorted_distinct(hashes, resources))


class _Positions(Occurrences):
    """The text, as the occurrences from which each level is made.

    _cells[p] is the node of the newest level's n-gram that ends at position p, negated if it ends
    in END. In "a b c", once bigrams are counted, the cell of "c" holds the node of "b c": the
    suffix of "a b c". Under one parent, suffixes are in the order of their last tokens. So they
    stand in for the tokens while a level is sorted, and `finish` looks up the real ones.

    _next[offsets[node] : offsets[node + 1]] lists the positions that follow that node's n-gram.
    """

    def __init__(
        self, texts: list[Encoded], renamings: list[I32], types: int, resources: Resources
    ) -> None:
        self._resources = resources
        starts = offsets_of(np.array([len(text.ids) for text in texts], np.int64))
        size = int(starts[-1])
        self._cells = resources.empty(size, np.int32)
        self.has_counts = any(text.weights is not None for text in texts)
        self._weights = resources.empty(size * self.has_counts, np.int64)

        for renaming in renamings:
            renaming[END] = -END

        def lay_out(index: int) -> None:
            start, stop = starts[index : index + 2]
            text = texts[index]
            _look_up(renamings[index], text.ids, self._cells[start:stop])
            self._weights[start:stop] = 1 if text.weights is None else text.weights

        each(lay_out, range(len(texts)), resources.threads)
        check_count(self._weights.sum(dtype=np.float64))
        self._group_by_token(size, types)
        self._tokens = np.arange(types, dtype=np.int32)

    def _group_by_token(self, size: int, types: int) -> None:
        """Group the positions by the token before them: a counting sort, shared among threads."""
        threads = min(self._resources.threads, size // (8 * types + (1 << 16)) + 1)
        stretches = spans(size, size // threads + 1)
        tallies = np.zeros((len(stretches), types), np.int32)
        tasks = list(zip(stretches, tallies, strict=True))
        each(lambda task: tally(self._cells[task[0]], task[1]), tasks, threads)
        self.unigram_counts = tallies.sum(axis=0, dtype=np.int64)
        if len(self._weights):
            self.unigram_counts[:] = 0
            np.add.at(self.unigram_counts, np.abs(self._cells), self._weights)
        self.unigram_counts[START] = 0

        tallies[:, END] = 0
        self.offsets: Array = offsets_of(tallies.sum(axis=0)).astype(np.int32)
        tallies[:] = tallies.cumsum(axis=0) - tallies + self.offsets[:-1]
        self._next = self._resources.empty(self.offsets[-1], np.int32)
        each(lambda t: _place(self._cells, t[0].start, t[0].stop, t[1], self._next), tasks, threads)

    def start(self, level: int, parents: int, is_last: bool) -> None:
        self._is_last = is_last
        self._ends = self._resources.empty(1 if is_last else self.offsets[-1] + 1, np.int32)
        self._ends[0] = 0

    def allocate(self, room: int, resources: Resources) -> tuple[I32, Level]:
        # A block is gathered before it is written, so results can replace what only `gather` reads.
        suffixes = self._next if self._is_last else resources.empty(room, np.int32)
        # No n-gram occurs more often than its last token.
        counts = resources.empty(room, type_for(self.unigram_counts.max()))
        return self.offsets, Level(np.empty(0, np.int32), counts, suffixes)

    def finish(self, level: Level) -> Level:
        resources, below, suffixes = self._resources, self._tokens, level.suffixes
        size = len(suffixes)
        self.offsets = self._ends[: size + 1]
        if self._is_last:  # Memory is at its peak, so free the text before making the tokens.
            del self._cells, self._next
            suffixes = resources.empty(size, np.int32)
            suffixes[:] = level.suffixes  # The copy has no spare room.
        self._tokens = tokens = resources.empty(size, np.int32)
        parts = spans(size, 1 << 17)
        # An n-gram's last token is that of its suffix, in the level below.
        each(lambda part: _look_up(below, suffixes[part], tokens[part]), parts, resources.threads)
        if size > 1 << 19:
            return_freed_memory()
        return Level(tokens, level.counts, suffixes)

    def gather(self, first: int, stop: int, block: Block) -> None:
        positions = self._next[self.offsets[first] : self.offsets[stop]]
        parents = owners(self.offsets[first : stop + 1]) if stop > first + 1 else positions[:0]
        _gather(self._cells, self._weights, positions, parents, block)

    def record_nodes(self, first: int, stop: int, block: Block, unfinished: int) -> None:
        # In place: this writes no further than the block's own positions, and all the blocks
        # before it have been gathered.
        if not self._is_last:
            _advance(block, unfinished, self._cells, self._next, self._ends)


@kernel
def _place(cells: I32, start: int, stop: int, cursors: Out[I32], following: Out[I32]) -> None:
    """Write the position after each token at following[cursors[token]], and move that cursor."""
    for position in range(start, stop):
        prefetch(following, cursors[abs(ahead(cells, position))])
        token = cells[position]
        if token != -END:
            following[cursors[token]] = position + 1
            cursors[token] += 1


@kernel
def _look_up(table: I32, indexes: I32, found: Out[I32]) -> None:
    """Write each table[indexes[i]] to found[i]."""
    for i in range(len(indexes)):
        prefetch(table, ahead(indexes, i))
        found[i] = table[np.uint32(indexes[i])]


@kernel
def _gather(cells: I32, weights: I64, positions: I32, parents: I32, block: Block) -> None:
    """Fill a block with the occurrence at each position, whose context is parents[i].

    `parents` is empty if the block has only one, as every large block does.
    """
    keys, counts, suffixes, origins, _ = block
    bits = index_bits(keys)
    for i in range(len(positions)):
        prefetch(cells, ahead(positions, i))
        position = positions[i]
        cell = cells[np.uint32(position)]
        parent = parents[i] if len(parents) else 0
        keys[i] = pack(parent, choose(cell < 0, END, END + 1 + cell), i, bits)
        suffixes[i], origins[i] = abs(cell), position
    for i in range(len(counts)):
        prefetch(weights, ahead(positions, i))
        counts[i] = weights[np.uint32(positions[i])]


@kernel
def _advance(
    block: Block, size: int, cells: Out[I32], following: Out[I32], offsets: Out[I32]
) -> None:
    """Store each occurrence's node in its cell, and list the positions for the next level.

    The position after each occurrence, unless it is an END, is added to `following`, which has
    `size` entries so far. offsets[node + 1] becomes the end of that node's entries.
    """
    keys, _, _, origins, nodes = block
    bits = index_bits(keys)
    for i in range(len(keys)):
        prefetch(cells, ahead(origins, i))
        position = np.uint32(origins[i])
        cells[position] = choose(cells[position] < 0, -nodes[i], nodes[i])
    for i in range(len(keys)):
        _, token, index = unpack(keys[i], bits)
        if token != END:
            following[np.uint32(size)] = origins[np.uint32(index)] + 1
            size += 1
        offsets[np.uint32(nodes[np.uint32(index)] + 1)] = size
