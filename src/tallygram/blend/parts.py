"""Estimate Kneser-Ney over one view of the history."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend.views import TOKENS, View
from tallygram.counts.contexts import count_after
from tallygram.counts.table import CountTable
from tallygram.counts.trie import Trie
from tallygram.estimate.interpolation import estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.runtime.arrays import F32, I32, I64
from tallygram.runtime.resources import Resources
from tallygram.text.vocabulary import SPECIALS, Vocabulary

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
    return Part(view, contexts, estimate(recoded, KneserNey(), resources))
