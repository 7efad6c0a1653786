"""Gather one section's rows, which come in any order, and sort them into a level."""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING, find_children, suffix_nodes
from tallygram.counts.levels import index_bits, pack, unpack
from tallygram.counts.table import Trie, ngram_ids, owners
from tallygram.formats.arpa.numbers import LN_10, ZERO
from tallygram.formats.arpa.parsing import Layout
from tallygram.runtime.arrays import F32, I32, I64, Array, Out, group_blocks, spans
from tallygram.runtime.errors import warn
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each


class Tables:
    """The levels read so far. N-grams are passed as ids, with the shape (order, n-grams)."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.tokens: list[I32] = []
        self.children: list[I32] = []
        """Unlike a trie's, these begin with the offsets of level 0."""
        self.log_probs: list[F32] = []
        self.backoffs: list[F32] = []

    @property
    def trie(self) -> Trie:
        """The n-grams."""
        return Trie(tuple(self.tokens), tuple(self.children[1:]))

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
        for level, suffixes in enumerate(suffix_nodes(trie, self._resources.threads)):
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
        grown = self._resources.empty(len(array) + len(places), array.dtype)
        is_new = self._resources.zeros(len(grown), np.bool_)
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


_ROW = (1 << 32) - 1
_FIELDS = 4
_TOKEN, _LOG_PROB, _BACKOFF, _LINE = range(_FIELDS)
"""The 32-bit fields of a row. They lie together, as the sort reads rows in random order."""


class PlacedLines(NamedTuple):
    """Some rows, each with the node of its context."""

    parents: I32
    """Each row's context, or MISSING if the file has not listed it."""
    fields: I32
    """Each row's four fields in turn."""
    missing_contexts: I32
    """The ids of the MISSING contexts, with the shape (order - 1, such rows)."""

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.parents)

    @staticmethod
    def of(tables: Tables, ngrams: I32, log_probs: F32, backoffs: F32, lines: I32) -> "PlacedLines":
        """Look up the contexts of n-grams that are one longer than any in `tables`."""
        parents = tables.find(ngrams[:-1]) if tables.tokens else np.zeros(len(lines), np.int32)
        columns = ngrams[-1], log_probs.view(np.int32), backoffs.view(np.int32), lines
        missing_contexts = ngrams[:-1].take(np.flatnonzero(parents == MISSING), axis=1)
        return PlacedLines(parents, np.stack(columns, axis=1).ravel(), missing_contexts)


class _Nodes(NamedTuple):
    """Part of the new level, with an entry for each n-gram. Floats are copied as their bits."""

    tokens: Out[I32]
    log_probs: Out[I32]
    backoffs: Out[I32]


class Section:
    """The rows of the next level. Their lines are counted from the section's heading."""

    def __init__(self, layout: Layout, room: int, resources: Resources) -> None:
        self._layout, self._resources = layout, resources
        self._keys = resources.empty(room, np.int64)  # Each row's parent << 32 | its index.
        self._fields = resources.empty(room * _FIELDS, np.int32)
        self._missing_contexts: list[I32] = []
        self._size = 0
        self._contradictions: list[list[int]] = []  # The line of a row, and of one that repeats it.

    def add(self, rows: PlacedLines) -> None:
        """Take the next rows."""
        start, stop = self._size, self._size + rows.size
        self._keys = with_room(self._keys, start, stop, self._resources)
        self._fields = with_room(self._fields, start * _FIELDS, stop * _FIELDS, self._resources)
        self._keys[start:stop] = parent_keys(rows.parents, np.arange(start, stop))
        self._fields[start * _FIELDS : stop * _FIELDS] = rows.fields
        if rows.missing_contexts.size:
            self._missing_contexts.append(rows.missing_contexts)
        self._size = stop

    def extend(self, tables: Tables) -> None:
        """Sort the rows by parent, and then by token a block at a time. Add them as a level."""
        keys, resources = self._keys[: self._size], self._resources
        if self._missing_contexts:
            self._insert_contexts(keys, tables)
        keys.sort()
        children = resources.zeros(len(tables.tokens[-1]) + 1 if tables.tokens else 2, np.int32)
        find_offsets(keys, children)
        tokens, log_probs, backoffs = (resources.empty(len(keys), np.int32) for _ in range(3))

        def place(block: tuple[int, int]) -> I64:
            nodes = slice(children[block[0]], children[block[1]])
            order = np.empty_like(keys[nodes])
            _pack(keys[nodes], self._fields, block[0], order)
            order.sort()
            level = _Nodes(tokens[nodes], log_probs[nodes], backoffs[nodes])
            if not _place(keys[nodes], self._fields, order, level):
                return order[:0]
            return nodes.start + self._repeats(keys[nodes], order, tokens[nodes])  # type: ignore[no-any-return]

        repeats = np.concatenate(each(place, group_blocks(children) or [(0, 0)], resources.threads))
        for first, again in sorted(self._contradictions)[:1]:
            problem = f"the n-gram of line {self._layout.heading_line + first} again"
            rule = "with other numbers. Of any such rows the first is used, as in KenLM"
            warn(self._layout.section_error(again, f"{problem}, {rule}").unworded)
        if len(repeats):
            children -= np.searchsorted(repeats, children).astype(np.int32)
            tokens, log_probs, backoffs = (
                np.delete(array, repeats) for array in (tokens, log_probs, backoffs)
            )
        tables.children.append(children)
        tables.tokens.append(tokens)
        tables.log_probs.append(log_probs.view(np.float32))
        tables.backoffs.append(backoffs.view(np.float32))

    def _insert_contexts(self, keys: I64, tables: Tables) -> None:
        """Insert the contexts that the file leaves out, which renumbers those after them."""
        contexts, rows = np.hstack(self._missing_contexts), np.flatnonzero(keys < 0)
        size = len(tables.tokens[-1])
        shifts = np.bincount(tables.insert(contexts), minlength=size + 1).cumsum()
        for part in spans(len(keys)):
            keys[part] += shifts.take(keys[part] >> 32) << 32
        keys[rows] = parent_keys(tables.find(contexts), rows)

    def _repeats(self, keys: I64, rows: I64, tokens: I32) -> I64:
        """Return where sorted rows repeat the one before. Note one that contradicts it."""
        repeats = np.flatnonzero((np.diff(keys >> 32) == 0) & (np.diff(tokens) == 0)) + 1
        first, second = (self._fields.reshape(-1, _FIELDS)[rows[repeats - i]] for i in (1, 0))
        values = slice(_LOG_PROB, _BACKOFF + 1)
        differ = first[:, values].view(np.float32) != second[:, values].view(np.float32)
        for i in np.flatnonzero(differ.any(axis=1))[:1]:
            self._contradictions.append([int(first[i, _LINE]), int(second[i, _LINE])])
        return repeats


@kernel
def _pack(keys: I64, fields: I32, first: int, order: Out[I64]) -> None:
    """Make the keys that sort a block, whose parents begin at `first`, by token too."""
    bits = index_bits(keys)
    for i in range(len(keys)):
        prefetch(fields, (ahead(keys, i) & _ROW) * _FIELDS)
        token = fields[(keys[i] & _ROW) * _FIELDS + _TOKEN]
        order[i] = pack((keys[i] >> 32) - first, token, i, bits)


@kernel
def _place(keys: I64, fields: I32, order: Out[I64], nodes: _Nodes) -> bool:
    """Write a block's nodes, and tell whether any n-gram repeats.

    `order` holds the sorted keys of `_pack` before the call, and each node's row index after it.
    """
    tokens, log_probs, backoffs = nodes
    bits = index_bits(keys)
    previous, repeats = -1, False
    for i in range(len(keys)):
        _, tokens[i], index = unpack(order[i], bits)
        repeats |= order[i] >> bits == previous
        previous = order[i] >> bits
        order[i] = row = keys[index] & _ROW
        log_probs[i] = fields[row * _FIELDS + _LOG_PROB]
        backoffs[i] = fields[row * _FIELDS + _BACKOFF]
    return repeats
