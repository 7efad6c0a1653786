"""Make a table from rows of counts, and refuse one with gaps.

In whole counts, `the` occurs as often as all of `the x` together, and as all of `x the`. Smoothing
relies on that, and above all on the rare n-grams, which are the first to be cut from a file.
"""

from collections.abc import Iterable

import numpy as np

from tallygram.backoff.search import MISSING
from tallygram.counts.lookup import ids_at
from tallygram.counts.table import UNLISTED_SEQUENCES, CountTable
from tallygram.counts.trie import Trie, owners, sum_by
from tallygram.formats.arpa.escaping import vocabulary_of_written
from tallygram.formats.arpa.tables import find_ngrams, parent_keys
from tallygram.formats.text_counts.reading import CountRows
from tallygram.runtime.arrays import I32, I64, Bool, offsets_of
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import check_count, check_ngrams, shown
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import SPECIALS, Vocabulary, collect, spans_of

_COUNT_AGAIN = "count the text again, keeping every n-gram of every order"


def table_of(rows: CountRows, preparation: Preparation) -> CountTable:
    """Return the counts. The rows of one n-gram are added up, as in files that were joined."""
    vocabulary, renaming = _vocabulary(rows, preparation)
    for order, counts in enumerate(rows.counts, 1):
        check_count(counts.sum(dtype=np.float64))
        if not len(counts):
            raise DataError(
                f"{rows.name} holds {len(rows.counts)}-grams but no {order}-grams; {_COUNT_AGAIN}"
            )
    unigrams = _totals(renaming[rows.ngrams[0][0]], rows.counts[0], len(vocabulary))
    if not unigrams[END]:
        raise DataError(
            f"{rows.name} has no row for </s>, so no sequence in it ends; {_COUNT_AGAIN}. "
            "For a list of words with their frequencies, use --field 1 --weight-field 2"
        )
    unigrams[START] = unigrams[END]
    builder = _Builder(rows.name, vocabulary, unigrams)
    for ngrams, counts in zip(rows.ngrams[1:], rows.counts[1:], strict=True):
        builder.add_level(renaming[ngrams], counts)
    unigrams[START] = 0
    levels = tuple(builder.counts), tuple(builder.suffixes)
    return CountTable(preparation, vocabulary, builder.trie, *levels, UNLISTED_SEQUENCES)


def _vocabulary(rows: CountRows, preparation: Preparation) -> tuple[Vocabulary, I32]:
    """Return the vocabulary, and the id in it of each token as it is written."""
    has_unk = any(UNKNOWN in ids for ids in rows.ngrams[:1])
    vocabulary, ids = vocabulary_of_written(rows.written, preparation, rows.name, has_unk=has_unk)
    if preparation.lowercase and preparation.unit != "subword":
        lowered = [str(label).lower() for label in vocabulary.labels[SPECIALS:]]
        vocabulary, lowered_ids = collect(spans_of(lowered))
        ids = np.r_[np.arange(SPECIALS, dtype=np.int32), lowered_ids][ids]
    return vocabulary, ids


def _totals(groups: I32, counts: I64, size: int) -> I64:
    return sum_by(groups, counts.astype(np.float64), size).astype(np.int64)


class _Builder:
    """The levels so far."""

    def __init__(self, name: str, vocabulary: Vocabulary, unigrams: I64) -> None:
        self._name, self._vocabulary = name, vocabulary
        self.trie = Trie((np.arange(len(vocabulary), dtype=np.int32),), ())
        self.counts, self.suffixes = [unigrams], [np.zeros(len(vocabulary), np.int32)]

    def add_level(self, ngrams: I32, counts: I64) -> None:
        """Add the n-grams that are one token longer, and check them against the level below."""
        below, level = self.counts[-1], self.trie.order
        parents, suffixes = self._nodes(ngrams[:-1]), self._nodes(ngrams[1:])
        is_misplaced = (ngrams[-2] == END) | (ngrams[-1] == START)
        for row in np.flatnonzero(is_misplaced)[:1]:
            raise DataError(
                f"{self._name}: {self._shown(ngrams[:, row])} has a boundary inside it; "
                "count each sequence apart, with one <s> before it and one </s> after it"
            )
        keys, first, nodes = np.unique(parent_keys(parents, ngrams[-1]), True, True)
        check_ngrams(len(keys), level + 1)
        counts = _totals(nodes.astype(np.int32), counts, len(keys))
        offsets = offsets_of(np.bincount(parents[first], minlength=len(below))).astype(np.int32)

        ends = self.trie.tokens[-1] == END
        starts = np.arange(len(below)) < self.trie.anchored(level - 1)
        self._require_sums(_totals(owners(offsets), counts, len(below)), ends, "begin")
        self._require_sums(_totals(suffixes[first], counts, len(below)), starts, "end")
        self.trie = Trie((*self.trie.tokens, ngrams[-1][first]), (*self.trie.children, offsets))
        self.counts.append(counts)
        self.suffixes.append(suffixes[first])

    def _nodes(self, ngrams: I32) -> I32:
        nodes = find_ngrams(self.trie, ngrams)
        for row in np.flatnonzero(nodes == MISSING)[:1]:
            raise DataError(
                f"{self._name} has no row for {self._shown(ngrams[:, row])}, though a longer "
                f"n-gram holds it; {_COUNT_AGAIN}"
            )
        return nodes

    def _require_sums(self, sums: I64, is_exempt: Bool, side: str) -> None:
        """Refuse unless each n-gram of the top level so far is counted as often as `sums` says."""
        counts, order = self.counts[-1], self.trie.order
        if len(wrong := np.flatnonzero((sums != counts) & ~is_exempt)[:1]):
            ngram = self._shown(np.concatenate(ids_at(self.trie, order, wrong)))
            raise DataError(
                f"{self._name} counts {ngram} {counts[wrong[0]]:,} times, but the "
                f"{order + 1}-grams that {side} with it add up to {sums[wrong[0]]:,}. It may have "
                f"been cut short, or cut at a minimum count; {_COUNT_AGAIN}"
            )

    def _shown(self, ids: Iterable[int]) -> str:
        return shown(self._vocabulary.phrase(ids))
