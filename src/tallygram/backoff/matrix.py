"""A bigram model or bigram counts as the textbook's square table."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from tallygram.backoff.model import LanguageModel
from tallygram.backoff.normalising import TOLERANCE
from tallygram.backoff.predict import distribution
from tallygram.counts.table import UNLISTED_SEQUENCES, CountTable, Trie
from tallygram.runtime.arrays import F64, I32, I64, Array, offsets_of
from tallygram.runtime.errors import OPTION, DataError, LimitError, UsageError
from tallygram.runtime.limits import MAX_MATRIX, check_count, shown
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START
from tallygram.text.vocabulary import Label, Special, Vocabulary


def counts_of_matrix(matrix: ArrayLike, tokens: Iterable[Label] | Mapping[int, str]) -> CountTable:
    """Return bigram counts. Row 0 of the table is the start, and column 0 is the end."""
    table = _whole_counts(matrix)
    labels = _labels_after_boundary(tokens, len(table))
    vocabulary = Vocabulary.of(labels)
    ids = np.r_[END, vocabulary.ids(labels)].astype(np.int32)
    # Sort the rows and columns by id. The boundary stays first, whether as START or as END.
    by_id = np.argsort(ids)
    table, ids = table[np.ix_(by_id, by_id)], ids[by_id]
    rows, columns = table.nonzero()
    unigrams, widths = np.zeros((2, len(vocabulary)), np.int64)
    unigrams[ids], widths[[START, *ids[1:]]] = table.sum(axis=0), np.count_nonzero(table, axis=1)
    everything = np.arange(len(vocabulary), dtype=np.int32)
    return CountTable(
        Preparation("char" if all(len(label) == 1 for label in labels) else "word"),
        vocabulary,
        Trie((everything, ids[columns]), (offsets_of(widths).astype(np.int32),)),
        (unigrams, table[rows, columns]),
        (np.zeros_like(everything), ids[columns]),
        UNLISTED_SEQUENCES,
    )


def _as_array(matrix: Any) -> Array:
    """Return a table as an array. NumPy alone refuses a tensor with gradients, or on a GPU."""
    return np.asarray(matrix.tolist() if hasattr(matrix, "requires_grad") else matrix)


def _whole_counts(matrix: ArrayLike) -> I64:
    try:
        table = _as_array(matrix).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(
            "give the counts as a square table of numbers, such as a NumPy array or a dense tensor"
        ) from error
    if table.ndim != 2 or table.shape[0] != table.shape[1] or len(table) < 2:
        raise DataError(
            f"the counts have the shape {table.shape}, but they must be a square table, "
            "with a row and a column for the boundary and for each token"
        )
    is_whole = np.isfinite(table) & (table >= 0) & (table == table.round())
    for row, column in np.argwhere(~is_whole)[:1]:
        raise DataError(
            f"row {row}, column {column} is {table[row, column]:g}, but a count is a whole number "
            "of 0 or more; give the counts N, not the probabilities P, and smooth with "
            f"{OPTION.alpha}"
        )
    if not table[:, 0].any():
        raise DataError("column 0 is all zeros, so no sequence ends; it must be the boundary's")
    check_count(table.sum())
    return table.astype(np.int64)


def _labels_after_boundary(tokens: Iterable[Label] | Mapping[int, str], rows: int) -> list[str]:
    """Return the tokens of rows 1, 2, ..., from a list that may or may not name row 0."""
    if isinstance(tokens, set | frozenset):
        raise DataError("a set has no order; give the tokens in the order of the table's rows")
    if isinstance(tokens, Mapping):  # The textbook's `itos`, or its `stoi`.
        by_row = dict((k, v) if isinstance(v, Label) else (v, k) for k, v in tokens.items())
        tokens = [cast("Label", by_row[row]) for row in sorted(by_row)]
    labels = list(tokens) if isinstance(tokens, Iterable) else []
    if len(labels) == rows and labels[0] in (".", Special.END):
        del labels[0]
    if len(labels) != rows - 1:
        raise DataError(
            f"a table of {rows} rows needs {rows - 1} tokens, as row 0 is the boundary, "
            f"but {len(labels)} were given"
        )
    prepared = [unicodedata.normalize("NFC", token) for token in labels if isinstance(token, str)]
    if len(set(prepared) - {"", "<unk>"}) < len(labels):
        raise DataError(f"the tokens must be different, non-empty strings, not {shown(labels)}")
    return prepared


def probability_matrix(model: LanguageModel, ids: I32) -> F64:
    """Return P(column | row) for the given tokens. As a row, END stands for the start."""
    if model.order > 2:
        raise UsageError(
            f"an order-{model.order} model has no single table; train with {OPTION.order(2)}, or "
            "ask for one row with predict"
        )
    matrix = np.empty(_shape(ids))
    row = np.empty(len(model.vocabulary))
    for index, context in enumerate(_contexts(ids)):
        matrix[index] = distribution(model, np.array([context], np.int32), row)[ids]
    return matrix


def count_matrix(table: CountTable, ids: I32) -> I64:
    """Return how often each column follows each row. As a row, END stands for the start."""
    if table.order < 2:
        raise UsageError(f"counts of order 1 hold no pairs; count with {OPTION.order(2)}")
    matrix = np.empty(_shape(ids), np.int64)
    for index, context in enumerate(_contexts(ids)):
        pairs = slice(*table.trie.children[0][context : context + 2])
        row = np.zeros(len(table.vocabulary), np.int64)
        row[table.trie.tokens[1][pairs]] = table.counts[1][pairs]
        matrix[index] = row[ids]
    return matrix


def check_matrix(matrix: ArrayLike) -> None:
    """Raise DataError unless every entry is finite and not negative, and every row sums to 1.

    Dividing a square table by a flat vector of its row totals divides the columns instead, with
    no error and the right shape. This catches it.
    """
    table = _as_array(matrix).astype(np.float64, copy=False)
    if table.ndim != 2:
        raise DataError(f"a table has rows and columns, but this has the shape {table.shape}")
    for row, column in np.argwhere(~np.isfinite(table) | (table < 0))[:1]:
        raise DataError(
            f"row {row}, column {column} is {table[row, column]}, not a probability; "
            "a row with no counts needs smoothing"
        )
    sums = table.sum(axis=1)
    for row in np.flatnonzero(np.abs(sums - 1) > TOLERANCE)[:1]:
        raise DataError(
            f"row {row} sums to {sums[row]:.6g}, not 1; "
            "divide each row by its own total: N / N.sum(axis=1, keepdims=True)"
        )


def _contexts(ids: I32) -> list[int]:
    return [START if token == END else token for token in ids.tolist()]


def _shape(ids: I32) -> tuple[int, int]:
    if len(ids) > MAX_MATRIX:
        raise LimitError(
            f"a table of {len(ids):,} rows is over the limit of {MAX_MATRIX:,}; "
            "pass the tokens that you want"
        )
    return len(ids), len(ids)
