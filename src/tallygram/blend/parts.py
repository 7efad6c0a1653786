"""Estimate Kneser-Ney over one view of the history."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend.views import TOKENS, View
from tallygram.counts.contexts import ContextRows, count_after
from tallygram.counts.table import CountTable
from tallygram.counts.trie import Trie
from tallygram.estimate.interpolation import estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.runtime.arrays import F32, I32, I64, Bool, offsets_of
from tallygram.runtime.resources import Resources
from tallygram.text.vocabulary import SPECIALS, Vocabulary

_PRUNED_FROM = 3  # Contexts of this length or more are kept only if they recur.
_LEAST_COUNT = 0.5  # Stands for the count of a token that `--vocab` lists and the text lacks.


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

    @staticmethod
    def identity(size: int) -> "Coding":
        """Make each id a class of its own."""
        return Coding(np.arange(size, dtype=np.int32), np.ones(size, np.float32))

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
    """Its rows and back-off weights are indexed by the nodes of `contexts`."""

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
    contexts, rows, counts, suffixes = count_after(
        columns, symbols, tokens, len(vocabulary), weights, resources
    )
    recoded = CountTable(
        table.preparation, vocabulary, rows, counts, suffixes, np.empty(0, np.int64)
    )
    return _pruned(view, contexts, estimate(recoded, KneserNey(), resources), counts)


def _pruned(view: View, contexts: Trie, tables: BackoffModel, counts: tuple[I64, ...]) -> Part:
    """Drop the long contexts that occurred once. They are half of a part, and add little.

    What is left still sums to 1, as a context that is not stored passes everything down.
    """
    symbols, children = list(contexts.tokens), list(contexts.children)
    tokens, rows = list(tables.trie.tokens), list(tables.trie.children)
    log_probs, backoffs = list(tables.log_probs), list(tables.backoffs)
    parents: slice | Bool = slice(None)  # Which contexts of the level above were kept.
    for n in range(_PRUNED_FROM - 1, len(symbols)):
        widths = np.diff(rows[n])
        kept = (widths > 1) | (counts[n + 1][rows[n][:-1]] > 1)
        stored = np.repeat(kept, widths)
        kept_children = np.diff(offsets_of(kept)[children[n - 1]])[parents]
        children[n - 1] = offsets_of(kept_children).astype(np.int32)
        rows[n] = offsets_of(widths[kept]).astype(np.int32)
        symbols[n], backoffs[n], parents = symbols[n][kept], backoffs[n][kept], kept
        tokens[n + 1], log_probs[n + 1] = tokens[n + 1][stored], log_probs[n + 1][stored]
    trie = ContextRows(tuple(tokens), tuple(rows))
    tables = replace(tables, trie=trie, log_probs=tuple(log_probs), backoffs=tuple(backoffs))
    return Part(view, Trie(tuple(symbols), tuple(children)), tables)
