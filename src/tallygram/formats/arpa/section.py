"""Sort n-grams, which come in any order, into the levels of a model, and add any left out."""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING, find_children, suffix_nodes
from tallygram.backoff.model import BackoffModel
from tallygram.counts.table import Trie, ngram_ids, owners
from tallygram.formats.arpa.numbers import LN_10, ZERO
from tallygram.runtime.arrays import F32, I32, I64, Array, Out, group_blocks, spans
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Vocabulary

_INDEX = (1 << 32) - 1  # The low half of a key.
_LINE = np.dtype((np.void, 16))
"""A line's last token, log probability, back-off weight and line number, in 32 bits each. They lie
together, as the sort reads lines in random order."""


class Tables:
    """The levels read so far. N-grams are passed as ids, with the shape (order, n-grams)."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.tokens: list[I32] = []
        self.children: list[I32] = []
        """Unlike a trie's, these begin with the offsets of level 0."""
        self.log_probs: list[F32] = []
        self.backoffs: list[F32] = []

    @property
    def trie(self) -> Trie:
        """The n-grams."""
        return Trie(tuple(self.tokens), tuple(self.children[1:]))

    def model(self, preparation: Preparation, tokens: Vocabulary, is_open: bool) -> BackoffModel:
        """Return the finished model."""
        logs = tuple(self.log_probs), tuple(self.backoffs[:-1])
        settings = {"smoothing": "imported"}
        return BackoffModel(preparation, tokens, self.trie, *logs, is_open, settings, None)

    def find(self, ngrams: I32) -> I32:
        """Return each n-gram's node, or MISSING."""
        return find_ngrams(self.trie, ngrams)

    def insert(self, ngrams: I32) -> I64:
        """Add the n-grams that are absent, with their prefixes and suffixes.

        Each gets the probability that backing off gave it, so that no score changes:

            ln p(w|h) = backoff(h) + ln p(w|h without its first token);   backoff(hw) = 0

        Return the places in their level where they went, in the old numbering, as for `np.insert`.
        """
        ngrams = np.ascontiguousarray(ngrams)
        absent = ngrams.compress(self.find(ngrams) == MISSING, axis=1)
        if not absent.size:
            return np.empty(0, np.int64)
        self.insert(np.hstack([absent[:-1], absent[1:]]))
        level = len(ngrams) - 1
        keys, first = np.unique(parent_keys(self.find(absent[:-1]), absent[-1]), return_index=True)
        absent = absent.take(first, axis=1)
        parents, suffixes = keys >> 32, self.find(absent[1:])
        places = parent_keys(owners(self.children[level]), self.tokens[level]).searchsorted(keys)
        backed_off = self.backoffs[level - 1][parents] + self.log_probs[level - 1][suffixes]
        np.minimum(backed_off, -ZERO * LN_10, out=backed_off)  # Absurd weights must not add up.
        self.tokens[level] = self._inserted(self.tokens[level], places, absent[-1])
        self.log_probs[level] = self._inserted(self.log_probs[level], places, backed_off)
        self.backoffs[level] = self._inserted(self.backoffs[level], places, 0)
        gained = np.bincount(parents + 1, minlength=len(self.children[level]))
        self.children[level] += np.cumsum(gained, dtype=np.int32)
        for longer in self.children[level + 1 : level + 2]:
            self.children[level + 1] = self._inserted(longer, places, longer[places])
        return places

    def add_suffixes(self) -> None:
        """Insert every suffix that is absent, as pruning by other toolkits leaves many."""
        trie, absent = self.trie, []
        for level, suffixes in enumerate(suffix_nodes(trie, self.resources.threads)):
            if suffixes.min(initial=0) == MISSING:
                parts = [
                    ngram_ids(trie, level, part)[1:].compress(suffixes[part] == MISSING, axis=1)
                    for part in spans(len(suffixes))
                ]
                absent.append(np.hstack(parts))
        for ngrams in absent:
            self.insert(ngrams)

    def _inserted(self, array: Array, places: I64, values: Array | int) -> Array:
        """Do as `np.insert` for sorted places, within the memory budget."""
        grown = self.resources.empty(len(array) + len(places), array.dtype)
        is_new = self.resources.zeros(len(grown), np.bool_)
        is_new[places + np.arange(len(places))] = True
        grown[is_new], grown[~is_new] = values, array
        return grown


def find_ngrams(trie: Trie, ngrams: I32) -> I32:
    """Return each n-gram's node, or MISSING. The ids have the shape (order, n-grams)."""
    nodes = ngrams[0]
    for level in range(1, len(ngrams)):
        nodes = find_children(trie, level, nodes, ngrams[level])
    return np.ascontiguousarray(nodes)


def parent_keys(parents: I32, values: Array) -> I64:
    """Make keys that sort by parent, then by a 32-bit value."""
    keys: I64 = parents.astype(np.int64) << 32 | values
    return keys


def with_room(array: Array, used: int, size: int, resources: Resources) -> Array:
    """Return an array of at least `size` items that begins with the `used` items of this one."""
    if size <= len(array):
        return array
    grown = resources.empty(2 * size, array.dtype)
    grown[:used] = array[:used]
    return grown


@kernel
def find_offsets(keys: I64, children: Out[I32]) -> None:
    """Write where each parent's sorted keys start. `children` is all zeros before the call."""
    for i in range(len(keys)):
        children[(keys[i] >> 32) + 1] = i + 1
    latest = 0
    for parent in range(len(children)):
        latest = max(latest, children[parent])
        children[parent] = latest


class PlacedLines(NamedTuple):
    """Some lines, each with the node of its context."""

    parents: I32
    """Each line's context, or MISSING if the file has not listed it."""
    lines: Array
    missing_contexts: I32
    """The ids of the MISSING contexts, with the shape (order - 1, such lines)."""


class Section:
    """Gathers the lines of the level that is to be added to some tables."""

    def __init__(self, tables: Tables, room: int) -> None:
        self._tables, self._size = tables, 0
        self._keys = tables.resources.empty(room, np.int64)  # Each line's parent << 32 | its index.
        self._lines = tables.resources.empty(room, _LINE)
        self._missing_contexts: list[I32] = []

    def place(self, ngrams: I32, log_probs: F32, backoffs: F32, numbers: I32) -> PlacedLines:
        """Look up the contexts of some lines, on any thread. `numbers` are their line numbers."""
        parents = self._tables.find(ngrams[:-1]) if len(ngrams) > 1 else np.zeros_like(numbers)
        fields = np.stack([ngrams[-1], log_probs.view("i4"), backoffs.view("i4"), numbers], axis=1)
        missing_contexts = ngrams[:-1].take(np.flatnonzero(parents == MISSING), axis=1)
        return PlacedLines(parents, fields.ravel().view(_LINE), missing_contexts)

    def add(self, placed: PlacedLines) -> None:
        """Take the next lines."""
        start, stop = self._size, self._size + len(placed.lines)
        self._keys = with_room(self._keys, start, stop, self._tables.resources)
        self._lines = with_room(self._lines, start, stop, self._tables.resources)
        self._keys[start:stop] = parent_keys(placed.parents, np.arange(start, stop))
        self._lines[start:stop], self._size = placed.lines, stop
        if placed.missing_contexts.size:
            self._missing_contexts.append(placed.missing_contexts)

    def finish(self) -> list[list[int]]:
        """Sort the lines by parent, and then by token a block at a time. Add them as a level.

        Of lines with the same n-gram, the first is kept. Return the line numbers of some pairs of
        them whose values differ.
        """
        keys, tables, resources = self._keys[: self._size], self._tables, self._tables.resources
        if self._missing_contexts:
            self._insert_contexts(keys, tables)
        keys.sort()
        children = resources.zeros(len(tables.tokens[-1]) + 1 if tables.tokens else 2, np.int32)
        find_offsets(keys, children)
        columns = [resources.empty(len(keys), np.int32) for _ in range(3)]
        contradictions: list[list[int]] = []

        def sort_block(block: tuple[int, int]) -> Array:
            """Fill in the children of a range of parents, and return the nodes that are repeats."""
            nodes = slice(children[block[0]], children[block[1]])
            lines = self._lines.take(keys[nodes] & _INDEX).view(np.int32).reshape(-1, 4)
            bits = len(lines).bit_length()  # The keys fit, since a large block has only one parent.
            ngrams = (keys[nodes] >> 32) - block[0] << 31 | lines[:, 0]
            order = np.sort(ngrams << bits | np.arange(len(lines)))
            lines, ngrams = lines.take(order & (1 << bits) - 1, axis=0), order >> bits
            columns[0][nodes], columns[1][nodes], columns[2][nodes], numbers = lines.T
            repeats = np.flatnonzero(ngrams[1:] == ngrams[:-1]) + 1
            values = lines[:, 1:3].view(np.float32)
            for i in repeats[(values[repeats - 1] != values[repeats]).any(axis=1)][:1]:
                contradictions.append(numbers[i - 1 : i + 1].tolist())
            return repeats + int(nodes.start)

        blocks = group_blocks(children) or [(0, 0)]
        if len(repeats := np.concatenate(each(sort_block, blocks, resources.threads))):
            children -= np.searchsorted(repeats, children).astype(np.int32)
            columns = [np.delete(column, repeats) for column in columns]
        tables.children.append(children)
        tables.tokens.append(columns[0])
        tables.log_probs.append(columns[1].view(np.float32))
        tables.backoffs.append(columns[2].view(np.float32))
        return sorted(contradictions)

    def _insert_contexts(self, keys: I64, tables: Tables) -> None:
        """Insert the contexts that the file leaves out, which renumbers those after them."""
        contexts, orphans = np.hstack(self._missing_contexts), np.flatnonzero(keys < 0)
        size = len(tables.tokens[-1])
        shifts = np.bincount(tables.insert(contexts), minlength=size + 1).cumsum()
        for part in spans(len(keys)):
            keys[part] += shifts.take(keys[part] >> 32) << 32
        keys[orphans] = parent_keys(tables.find(contexts), orphans)
