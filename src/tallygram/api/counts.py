"""The public counts."""

import functools
from collections.abc import Sequence

from tallygram.api.labels import table_ids, table_labels
from tallygram.backoff.matrix import count_matrix
from tallygram.counts.merging import merge
from tallygram.counts.table import CountTable
from tallygram.formats import native
from tallygram.runtime.arrays import I64
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.resources import Resources
from tallygram.text.vocabulary import Label


class Counts(Tabular):
    """How often each n-gram occurs.

    `tg.count` makes counts, `+` adds them up, and `tg.train` takes them as a corpus.
    """

    def __init__(self, table: CountTable) -> None:
        if not isinstance(table, CountTable):
            raise UsageError(
                f"Counts cannot be made from {type(table).__name__}; count text with tg.count"
            )
        self._counts = table

    def __reduce__(self) -> tuple[type, tuple[CountTable]]:
        return Counts, (self._counts,)

    def __repr__(self) -> str:
        return (
            f"<Counts: order {self.order}, {self._counts.preparation}, "
            f"{self.sequences:,} sequences, {sum(self.ngrams):,} n-grams>"
        )

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        caption = f"Counts: {self._counts.preparation}, {self.sequences:,} sequences"
        return caption, [("order", "distinct n-grams"), *enumerate(self.ngrams, 1)]

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        self._counts.preparation.require(other._counts.preparation, "the second of the counts")
        if self.order != other.order:
            raise DataError(
                f"counts of orders {self.order} and {other.order} cannot be added; "
                "count both at one order, or lower one with tg.count(counts, order=...)"
            )
        return Counts(merge([self._counts, other._counts], Resources()))

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self._counts.order

    @property
    def unit(self) -> str:
        """`char`, `word` or `subword`."""
        return self._counts.preparation.unit

    @property
    def sequences(self) -> int:
        """The number of sequences counted, repeats included."""
        return self._counts.sequences

    @property
    def predictions(self) -> int:
        """The number of tokens counted, plus one for the end of each sequence."""
        return self._counts.predictions

    @property
    def ngrams(self) -> list[int]:
        """The number of distinct n-grams of each order. The 1-grams include 3 special tokens."""
        return self._counts.trie.sizes

    @functools.cached_property
    def vocabulary(self) -> tuple[Label, ...]:
        """The labels of `matrix()`: `tg.END` for the boundary, then the tokens in order."""
        return table_labels(self._counts.vocabulary, is_open=self._counts.has_unknown)

    def totals(self) -> I64:
        """Return how often each entry of `vocabulary` occurs: the row totals of `matrix()`."""
        table = self._counts
        return table.counts[0][table.vocabulary.predictable(is_open=table.has_unknown)]

    def matrix(self, tokens: Sequence[Label] | None = None) -> I64:
        """Return N, where N[i, j] counts token j after token i.

        Rows and columns follow `vocabulary`, or `tokens` for a part of the table.
        """
        table = self._counts
        return count_matrix(table, table_ids(table.vocabulary, tokens, is_open=table.has_unknown))

    def save(self, path: PathLike) -> None:
        """Write a `.counts` file, which `tg.count` and `tg.train` take as a corpus."""
        native.write_counts(self._counts, path)
