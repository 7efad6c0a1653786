"""The public counts."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tallygram.api.labels import labeller, prepared_id, table_ids, table_labels
from tallygram.backoff.matrix import count_matrix, counts_of_matrix
from tallygram.counts.merging import merge
from tallygram.counts.table import CountTable, ids_at, node_finder
from tallygram.formats import kinds, native
from tallygram.runtime.arrays import I64, largest, offsets_of, spans
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import PathLike, check_path, require_unchanged
from tallygram.runtime.limits import shown, whole_number
from tallygram.runtime.resources import Resources, thread_count
from tallygram.text.spans import END, START
from tallygram.text.vocabulary import Label, Special

Ngram: TypeAlias = Label | Sequence[Label]
"""A tuple of tokens, or a string that is split into tokens as the text was."""
_ID = 4  # Bytes for each id of an n-gram.
_START, _END = (token.to_bytes(_ID, "little") for token in (START, END))
_REMEMBERED = 1 << 18  # Tokens whose ids are kept.


class Counts(Tabular):
    """How often each n-gram occurs.

    `tg.count` makes counts, `+` adds them up, and `tg.train` takes them as a corpus.

        counts["of", "the"]                # A tuple of tokens. It is 0 if they never occur.
        counts["of the"]                   # A string is prepared as the text was.
        counts[tg.START, "the"]            # The sequences that begin with a token.
        counts.most_common(10, order=2)    # [(("of", "the"), 713), ...]
    """

    def __init__(self, table: CountTable) -> None:
        if not isinstance(table, CountTable):
            raise UsageError(
                f"Counts cannot be made from {type(table).__name__}; count text with tg.count, "
                "or give a square table to tg.Counts.from_matrix"
            )
        self._counts = table

    @staticmethod
    def from_matrix(matrix: ArrayLike, tokens: Iterable[Label] | Mapping[int, str]) -> "Counts":
        """Make bigram counts from a table N, in which N[i, j] counts token j after token i.

        Args:
            matrix: A square table of whole numbers, such as a NumPy array or a PyTorch tensor.
                Row 0 and column 0 are the boundary: the start as a row, and the end as a column.
            tokens: The tokens of rows 1, 2, ...: a string such as "abcde", a list, or a dict from
                each row's number. It may begin with "." or `tg.END` for row 0.
        """
        return Counts(counts_of_matrix(matrix, tokens))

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
        total = merge([self._counts, other._counts], Resources())
        require_unchanged(self._counts.vocabulary.text, other._counts.vocabulary.text)
        return Counts(total)

    def __getitem__(self, ngram: Ngram) -> int:
        ids, counts = self._ids(ngram), self._counts.counts
        if not 1 <= (order := len(ids) // _ID) <= len(counts):
            raise UsageError(
                f"{shown(ngram)} has {order} tokens, but these counts hold n-grams of 1 to "
                f"{self.order}" + f"; count again with {OPTION.order(order)}" * (order > 0)
            )
        if ids == _START:  # It is never predicted, but occurs once in each sequence.
            return self.sequences
        node, stop = self._nodes_after(ids, order)
        return counts[order - 1].item(node) if node < stop else 0

    def __contains__(self, ngram: Ngram) -> bool:
        return self[ngram] > 0

    def __iter__(self) -> Iterator[tuple[Label, ...]]:
        return (ngram for ngram, _ in self.items())

    def items(self, order: int | None = None) -> Iterator[tuple[tuple[Label, ...], int]]:
        """Yield each n-gram with its count: those of one order, or of every order from 1 up."""
        for length in range(1, self.order + 1) if order is None else [self._checked(order)]:
            counts = self._counts.counts[length - 1]
            for part in spans(len(counts)):
                yield from self._listed(length, np.flatnonzero(counts[part]) + part.start)

    def most_common(
        self, n: int | None = None, *, order: int | None = None, after: Ngram = ()
    ) -> list[tuple[tuple[Label, ...], int]]:
        """Return the commonest n-grams with their counts. Equal ones are in sorted order.

        Args:
            n: How many. By default, all.
            order: Their length. By default the longest, or one token more than `after`.
            after: List only the n-grams that begin with this string or tuple of tokens.
        """
        context = self._ids(after, is_context=True)
        least = len(context) // _ID + 1
        if least > self.order:
            raise UsageError(
                f"{shown(after)} has {least - 1} tokens, so what follows it needs counts of "
                f"order {least}; count again with {OPTION.order(least)}"
            )
        default = least if context else self.order
        order = self._checked(default if order is None else order, least)
        n = None if n is None else whole_number("n", n, 0)
        first, stop = self._nodes_after(context, order)
        counts = self._counts.counts[order - 1][first:stop]
        return self._listed(order, largest(counts, n, above=0) + first)

    def _checked(self, order: object, least: int = 1) -> int:
        return whole_number(OPTION.order, order, least, self.order)

    def _ids(self, ngram: Ngram, is_context: bool = False) -> bytes:
        """Return the ids of an n-gram, as `_nodes_after` takes them."""
        if not isinstance(ngram, tuple):  # That is far quicker to check than the others.
            if isinstance(ngram, str):
                ngram = self._counts.preparation.tokens(ngram)
            elif isinstance(ngram, Special):
                ngram = [ngram]
            elif not isinstance(ngram, Sequence):
                raise _not_an_ngram(ngram)
        try:
            ids = b"".join(map(self._id, ngram))
        except TypeError:
            raise _not_an_ngram(ngram) from None
        if ids[:_ID] == _END and (is_context or len(ids) > _ID):
            return _START + ids[_ID:]  # As in a row of the matrix, this boundary is the start.
        return ids

    @functools.cached_property
    def _id(self) -> Callable[[Label], bytes]:
        vocabulary, preparation = self._counts.vocabulary, self._counts.preparation

        @functools.lru_cache(_REMEMBERED)
        def find(token: Label) -> bytes:
            if not isinstance(token, Label):
                raise TypeError
            found = prepared_id(vocabulary, preparation, token)
            return (-1 if found is None else found).to_bytes(_ID, "little", signed=True)

        return find

    @functools.cached_property
    def _nodes_after(self) -> Callable[[bytes, int], tuple[int, int]]:
        return node_finder(self._counts.trie)

    def _listed(self, order: int, nodes: I64) -> list[tuple[tuple[Label, ...], int]]:
        table = self._counts
        label = labeller(table.vocabulary, len(nodes))
        columns = (map(label, ids.tolist()) for ids in ids_at(table.trie, order, nodes))
        ngrams = zip(*columns, strict=True)
        return list(zip(ngrams, table.counts[order - 1][nodes].tolist(), strict=True))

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
        ids = table.vocabulary.predictable(is_open=table.has_unknown)
        if self.order == 1:
            return table.counts[0][ids]
        # In a table that the user made, a row's total may differ from its column's.
        rows = np.diff(offsets_of(table.counts[1])[table.trie.children[0]])
        return rows[np.where(ids == END, START, ids)]

    def matrix(self, tokens: Sequence[Label] | None = None) -> I64:
        """Return N, where N[i, j] counts token j after token i.

        Rows and columns follow `vocabulary`, or `tokens` for a part of the table.
        """
        table = self._counts
        return count_matrix(table, table_ids(table.vocabulary, tokens, is_open=table.has_unknown))

    def save(self, path: PathLike) -> None:
        """Write a file that `tg.count` and `tg.train` take as a corpus: text if it is a `.tsv`."""
        check_path(path)
        if kinds.names_text_counts(path):
            from tallygram.formats.text_counts import write_text_counts

            write_text_counts(self._counts, path, thread_count(None))
        else:
            native.write_counts(self._counts, path)


def _not_an_ngram(given: object) -> UsageError:
    return UsageError(f"give a string or a tuple of tokens, not {shown(given)}")
