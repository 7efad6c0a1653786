"""A bigram model or bigram counts as the textbook's square table."""

import numpy as np
from numpy.typing import ArrayLike

from tallygram.backoff.check import TOLERANCE
from tallygram.backoff.predict import distribution
from tallygram.backoff.protocol import LanguageModel
from tallygram.counts.from_matrix import as_array
from tallygram.counts.table import CountTable
from tallygram.runtime.arrays import F64, I32, I64
from tallygram.runtime.errors import OPTION, DataError, LimitError, UsageError
from tallygram.runtime.limits import MAX_MATRIX
from tallygram.text.spans import END, START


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
    table = as_array(matrix).astype(np.float64, copy=False)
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
