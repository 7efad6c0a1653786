"""Estimate Kneser-Ney over one view of the history.

A context here is any list of symbols, the most telling first. To count each word after the words 1,
3 and 4 places back, "the cat sat on it" gives `it` the contexts (on), (on, cat) and (on, cat, the).
The contexts form a trie of their own, and each has the tokens that follow it as children.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend.views import TOKENS, View
from tallygram.counts.levels import Block, Level, Occurrences, index_bits, make_level, pack, unpack
from tallygram.counts.table import CountTable, Trie, owners
from tallygram.estimate.interpolation import estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.runtime.arrays import F32, I32, I64, Array, Bool, Out, offsets_of
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.vocabulary import SPECIALS, Vocabulary

_PRUNED_FROM = 3  # Contexts of this length or more are kept only if they recur.
_LEAST_COUNT = 0.5  # Stands for the count of a token that `--vocab` lists and the text lacks.


class ContextChildren(Trie):
    """The tokens after each context. `children[n]` is indexed by a trie of contexts' nodes."""

    def anchored(self, level: int) -> int:
        """Return 0. A context that reaches the start is padded, so none is cut short by it."""
        return 0


def _count_after(
    columns: Iterable[I32],
    symbols: int,
    tokens: I32,
    types: int,
    weights: I64,
    resources: Resources,
) -> tuple[Trie, ContextChildren, tuple[I64, ...], tuple[I32, ...]]:
    """Count tokens[i], weights[i] times, after the context made of entry i of each column.

    The columns hold values below `symbols`, and the tokens are below `types`. Return the trie of
    contexts, and the trie, counts and suffixes of a `CountTable` for the tokens after them.
    """
    unigrams = np.zeros(types, np.int64)
    np.add.at(unigrams, tokens, weights)
    levels = [Level(np.arange(types, dtype=np.int32), unigrams, np.zeros(types, np.int32))]
    context_tokens, context_children, bounds = [np.arange(symbols, dtype=np.int32)], [], []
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
        bounds.append(children)
        levels.append(level._replace(tokens=level.tokens.copy()))  # The copy has no spare room.
    last_tokens, counts, suffixes = zip(*levels, strict=True)
    contexts = Trie(tuple(context_tokens), tuple(context_children))
    return contexts, ContextChildren(last_tokens, tuple(bounds)), counts, suffixes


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


class Coding(NamedTuple):
    """A division of the ids into classes."""

    classes: I32
    shares: F32
    """For each id, p(id | its class)."""

    @staticmethod
    def of(classes: I32, counts: I64) -> "Coding":
        """Share out each class by the counts of its ids."""
        masses = np.maximum(counts, _LEAST_COUNT)
        return Coding(classes, (masses / np.bincount(classes, masses)[classes]).astype(np.float32))

    @property
    def size(self) -> int:
        """The number of classes, with the three special ones."""
        return int(self.classes.max()) + 1


class Part(NamedTuple):
    """One model of a blend."""

    view: View
    contexts: Trie | None
    """The contexts that were seen. None for the ordinary model, where n-grams are the contexts."""
    tables: BackoffModel
    """Its child offsets and back-off weights are indexed by the nodes of `contexts`."""

    @staticmethod
    def ordinary(model: BackoffModel) -> "Part":
        """Make a part of a plain model."""
        return Part(View.of(tuple(range(1, model.order))), None, model)


def vocabulary_of(view: View, codings: Mapping[int, Coding], tokens: Vocabulary) -> Vocabulary:
    """Return what a view predicts: the tokens, or a name for each class."""
    if view.classes == TOKENS:
        return tokens
    return Vocabulary.of(map(str, range(SPECIALS, codings[view.classes].size)))


def symbol_count(view: View, codings: Mapping[int, Coding], types: int, order: int) -> int:
    """Return a bound on the symbols in a view's contexts: tokens, classes and positions."""
    return max(order, *(codings[n].size if n else types for _, n in view.context))


def estimate_part(
    view: View,
    codings: Mapping[int, Coding],
    table: CountTable,
    counted: tuple[I32, I64],
    resources: Resources,
) -> Part:
    """Recode the windows that `counted_windows` gave for a table, count them, and smooth them."""
    windows, weights = counted
    vocabulary = vocabulary_of(view, codings, table.vocabulary)
    tokens, *columns = (
        windows[distance] if classes == TOKENS else codings[classes].classes[windows[distance]]
        for distance, classes in ((0, view.classes), *view.context)
    )
    symbols = symbol_count(view, codings, len(table.vocabulary), table.order)
    contexts, trie, counts, suffixes = _count_after(
        columns, symbols, tokens, len(vocabulary), weights, resources
    )
    recoded = CountTable(
        table.preparation, vocabulary, trie, counts, suffixes, np.empty(0, np.int64)
    )
    return _pruned(view, contexts, estimate(recoded, KneserNey(), resources), counts)


def _pruned(view: View, contexts: Trie, tables: BackoffModel, counts: tuple[I64, ...]) -> Part:
    """Drop the long contexts that occurred once. They are half of a part, and add little.

    What is left still sums to 1, as a context that is not stored passes everything down.
    """
    symbols, children = list(contexts.tokens), list(contexts.children)
    tokens, bounds = list(tables.trie.tokens), list(tables.trie.children)
    log_probs, backoffs = list(tables.log_probs), list(tables.backoffs)
    parents: slice | Bool = slice(None)  # Which contexts of the level above were kept.
    for n in range(_PRUNED_FROM - 1, len(symbols)):
        widths = np.diff(bounds[n])
        kept = (widths > 1) | (counts[n + 1][bounds[n][:-1]] > 1)
        stored = np.repeat(kept, widths)
        kept_children = np.diff(offsets_of(kept)[children[n - 1]])[parents]
        children[n - 1] = offsets_of(kept_children).astype(np.int32)
        bounds[n] = offsets_of(widths[kept]).astype(np.int32)
        symbols[n], backoffs[n], parents = symbols[n][kept], backoffs[n][kept], kept
        tokens[n + 1], log_probs[n + 1] = tokens[n + 1][stored], log_probs[n + 1][stored]
    trie = ContextChildren(tuple(tokens), tuple(bounds))
    tables = replace(tables, trie=trie, log_probs=tuple(log_probs), backoffs=tuple(backoffs))
    return Part(view, Trie(tuple(symbols), tuple(children)), tables)
