"""Make a table from rows of counts, and refuse one with gaps.

In whole counts, `the` occurs as often as all of `the x` together, and as all of `x the`. Smoothing
relies on that, and above all on the rare n-grams, which are the first to be cut from a file.
"""

from collections.abc import Iterable

import numpy as np

from tallygram.backoff.search import MISSING
from tallygram.counts.levels import sorted_distinct
from tallygram.counts.lookup import ids_at
from tallygram.counts.table import UNLISTED_SEQUENCES, CountTable
from tallygram.counts.trie import Trie
from tallygram.formats.arpa.escaping import vocabulary_of_written
from tallygram.formats.arpa.tables import find_ngrams, find_offsets, parent_keys
from tallygram.formats.text_counts.reading import CountRows
from tallygram.runtime.arrays import I32, I64, Array, spans
from tallygram.runtime.errors import OPTION, DataError
from tallygram.runtime.limits import check_count, check_ngrams, shown
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import SPECIALS, Vocabulary, collect, spans_of

_COUNT_AGAIN = "count the text again, keeping every n-gram of every order"


def table_of(rows: CountRows, preparation: Preparation) -> CountTable:
    """Return the counts. The rows of one n-gram are added up, as in files that were joined.

    The rows are used up, to make room for the table.
    """
    vocabulary, renaming = _vocabulary(rows, preparation)
    for order, some in enumerate(rows.by_order, 1):
        check_count(some["count"].sum(dtype=np.float64))
        if not len(some):
            raise DataError(
                f"{rows.name} holds {len(rows.by_order)}-grams but no {order}-grams; {_COUNT_AGAIN}"
            )
    unigrams = np.zeros(len(vocabulary), np.int64)
    np.add.at(unigrams, renaming[rows.by_order[0]["tokens"][:, 0]], rows.by_order[0]["count"])
    if not unigrams[END]:
        raise DataError(
            f"{rows.name} has no row for </s>, so no sequence in it ends; {_COUNT_AGAIN}. For a "
            f"list of words with their frequencies, use {OPTION.field(1)} {OPTION.weight_field(2)}"
        )
    unigrams[START] = unigrams[END]
    builder = _Builder(rows.name, vocabulary, unigrams, rows.resources)
    while len(rows.by_order) > 1:
        builder.add_level(rows.by_order.pop(1), renaming)
    unigrams[START] = 0
    levels = tuple(builder.counts), tuple(builder.suffixes)
    return CountTable(preparation, vocabulary, builder.trie, *levels, UNLISTED_SEQUENCES)


def _vocabulary(rows: CountRows, preparation: Preparation) -> tuple[Vocabulary, I32]:
    """Return the vocabulary, and the id in it of each token of the rows."""
    has_unk = UNKNOWN in rows.by_order[0]["tokens"]
    vocabulary, ids = vocabulary_of_written(rows.written, preparation, rows.name, has_unk=has_unk)
    if preparation.lowercase and preparation.unit != "subword":
        lowered = [str(label).lower() for label in vocabulary.labels[SPECIALS:]]
        vocabulary, lowered_ids = collect(spans_of(lowered))
        ids = np.r_[np.arange(SPECIALS, dtype=np.int32), lowered_ids][ids]
    return vocabulary, ids[rows.renaming]


class _Builder:
    """The levels so far."""

    def __init__(
        self, name: str, vocabulary: Vocabulary, unigrams: I64, resources: Resources
    ) -> None:
        self._name, self._vocabulary, self._resources = name, vocabulary, resources
        self.trie = Trie((np.arange(len(vocabulary), dtype=np.int32),), ())
        self.counts, self.suffixes = [unigrams], [np.zeros(len(vocabulary), np.int32)]

    def add_level(self, rows: Array, renaming: I32) -> None:
        """Add the n-grams that are one token longer, and check them against the level below."""
        below, level, resources = self.counts[-1], self.trie.order, self._resources
        keys, row_suffixes = (
            resources.empty(len(rows), np.int64),
            resources.empty(len(rows), np.int32),
        )
        for part in spans(len(rows)):
            ngrams = renaming.take(rows["tokens"][part].T)
            keys[part] = parent_keys(self._nodes(ngrams[:-1]), ngrams[-1])
            row_suffixes[part] = self._nodes(ngrams[1:])
            for row in np.flatnonzero((ngrams[-2] == END) | (ngrams[-1] == START))[:1]:
                raise DataError(
                    f"{self._name}: {self._shown(ngrams[:, row])} has a boundary inside it; "
                    "count each sequence apart, with one <s> before it and one </s> after it"
                )
        distinct = sorted_distinct([keys], resources)
        check_ngrams(len(distinct), level + 1)
        tokens, suffixes = (resources.empty(len(distinct), np.int32) for _ in range(2))
        counts, begun, ended = (resources.zeros(len(n), np.int64) for n in (distinct, below, below))
        for part in spans(len(rows)):
            nodes, given = np.arange(part.start, part.stop), rows["count"][part].copy()
            if not np.array_equal(distinct[part], keys[part]):  # Our own files need no search.
                nodes = distinct.searchsorted(keys[part])
            tokens[nodes], suffixes[nodes] = keys[part], row_suffixes[part]
            np.add.at(counts, nodes, given)
            np.add.at(begun, keys[part] >> 32, given)
            np.add.at(ended, row_suffixes[part], given)
        # Nothing follows an n-gram that ends a sequence, and nothing precedes one that starts it.
        np.copyto(begun, below, where=self.trie.tokens[-1] == END)
        ended[: self.trie.anchored(level - 1)] = below[: self.trie.anchored(level - 1)]
        self._require_sums(begun, "begin")
        self._require_sums(ended, "end")
        find_offsets(distinct, offsets := resources.zeros(len(below) + 1, np.int32))
        self.trie = Trie((*self.trie.tokens, tokens), (*self.trie.children, offsets))
        self.counts.append(counts)
        self.suffixes.append(suffixes)

    def _nodes(self, ngrams: I32) -> I32:
        nodes = find_ngrams(self.trie, ngrams)
        for row in np.flatnonzero(nodes == MISSING)[:1]:
            raise DataError(
                f"{self._name} has no row for {self._shown(ngrams[:, row])}, though a longer "
                f"n-gram holds it; {_COUNT_AGAIN}"
            )
        return nodes

    def _require_sums(self, sums: I64, side: str) -> None:
        """Refuse unless each n-gram of the top level so far is counted as often as `sums` says."""
        counts, order = self.counts[-1], self.trie.order
        if len(wrong := np.flatnonzero(sums != counts)[:1]):
            ngram = self._shown(np.concatenate(ids_at(self.trie, order, wrong)))
            raise DataError(
                f"{self._name} counts {ngram} {counts[wrong[0]]:,} times, but the "
                f"{order + 1}-grams that {side} with it add up to {sums[wrong[0]]:,}. It may have "
                f"been cut short, cut at a minimum count, or changed by a spreadsheet; "
                + _COUNT_AGAIN
            )

    def _shown(self, ids: Iterable[int]) -> str:
        return shown(self._vocabulary.phrase(ids))
