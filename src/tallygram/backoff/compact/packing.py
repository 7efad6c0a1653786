"""Turn the plain tables into a compact model: quantise the logarithms, and pack every column.

Quantising replaces logarithms by short codes, each of which stands for a few that lie close
together. The number line is cut into fine cells, and neighbouring cells are grouped under one code.
Groups are narrow where scoring reads most often, and a code stands for the mean of what is read
from it, so that the errors cancel over a text. Probability zero and the weight 1 have codes of
their own.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import suffix_nodes
from tallygram.backoff.compact import columns
from tallygram.backoff.compact.model import CompactModel, PackedHashes
from tallygram.backoff.compact.storage import (
    BACKOFFS,
    CHILDREN,
    FIELDS,
    KINDS,
    LOG_PROBS,
    RANKS,
    CompactStorage,
)
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.normalising import QUANTISING, context_sums, defects, quantising_errors
from tallygram.counts.table import Trie
from tallygram.runtime.arrays import F32, F64, I32, I64, U8, Bool, Out
from tallygram.runtime.errors import DataError
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.threads import each
from tallygram.text.spans import END, START

_ALWAYS_EXACT = 256  # Distinct values.
_CELLS_A_UNIT = 1024
_LIMIT = 256.0  # Logarithms beyond this share a cell.
_OWN_CELLS = 2  # The first cells are for minus infinity and for 0.
_EVEN_SHARE = 0.3  # Of the codes that follow use, this many again are spread evenly.
_MOST_CODES = {LOG_PROBS: 256, BACKOFFS: 64}
_MOST_UNIGRAM_CODES = 4096
_FLATTENING = 0.7  # New text reads rare n-grams more often than their probabilities suggest.
_LEAST_USE = 1e-15
_Key = tuple[int, int]
"""A level and a kind of column."""


class _Codes(NamedTuple):
    """values[codes[i]] stands for logarithm i. The commoner a value is, the lower is its code."""

    codes: I32
    values: F32
    total_error: float
    largest_error: float


def quantise(logs: F32, uses: F32, most: int) -> _Codes:
    """Code logarithms in about `most` values, or exactly if few are distinct.

    Scoring reads logs[i] in proportion to uses[i], which is above 0.
    """
    exact_up_to = max(most, _ALWAYS_EXACT)
    # A sample rules out most tables, without a sort of the whole.
    is_varied = len(np.unique(logs[:: len(logs) // (8 * exact_up_to) + 1])) > exact_up_to
    if not is_varied and len(distinct := np.unique(logs)) <= exact_up_to:
        places = distinct.searchsorted(logs)
        codes, values = _by_frequency(distinct, np.bincount(places))
        return _Codes(codes[places], values, 0.0, 0.0)

    ends = np.clip(
        [logs.min(initial=0, where=logs > -np.inf), logs.max(initial=0)], -_LIMIT, _LIMIT
    )
    lowest, highest = ends.tolist()
    size = int((highest - lowest) * _CELLS_A_UNIT) + _OWN_CELLS + 1
    cell_counts, cell_uses, _ = cells = np.zeros((3, size))
    _fill_cells(logs, uses, lowest, *cells)
    filled = np.flatnonzero(cell_counts)
    groups = _group(filled, cell_uses[filled], most)
    counts, total_uses, sums = (np.bincount(groups, totals[filled]) for totals in cells)
    group_codes, values = _by_frequency(sums / total_uses, counts)
    cell_codes, codes = np.zeros(size, np.int32), np.empty(len(logs), np.int32)
    cell_codes[filled] = group_codes[groups]
    return _Codes(codes, values, *_assign(logs, lowest, cell_codes, values, codes))


def _by_frequency(values: F32 | F64, counts: I64 | F64) -> tuple[I32, F32]:
    """Return a code for each value, 0 for the commonest, and the values in order of code."""
    order = np.argsort(-counts, kind="stable")
    return np.argsort(order).astype(np.int32), values[order].astype(np.float32)


def _group(cells: I64, uses: F64, most: int) -> I64:
    """Return the group of each filled cell, numbered from 0, in at most `most` groups.

    The mean error is least when the density of groups follows the square root of the use. The even
    share keeps the error of a rarely read value small too.
    """
    shares, gaps = np.sqrt(uses), np.diff(cells, prepend=cells[0]).clip(1, _CELLS_A_UNIT)
    places = np.cumsum(shares / shares.sum() + _EVEN_SHARE * gaps / gaps.sum())

    def breaks(density: float) -> Bool:
        is_crossed: Bool = np.diff(np.floor(places * density)) > 0
        return is_crossed | (cells[:-1] < _OWN_CELLS)

    low, high = most / 2, most * 8.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if np.count_nonzero(breaks(middle)) < most else (low, middle)
    return np.cumsum(np.r_[0, breaks(low)], dtype=np.int64)


@inline
def _cell(log: float, lowest: float, size: int) -> int:
    if log == -np.inf:
        return 0
    cell = _OWN_CELLS + int((min(max(log, -_LIMIT), _LIMIT) - lowest) * _CELLS_A_UNIT)
    return min(cell, size - 1) if log != 0 else 1


@kernel
def _fill_cells(
    logs: F32, uses: F32, lowest: float, counts: Out[F64], total_uses: Out[F64], sums: Out[F64]
) -> None:
    """For each cell, add up its number of logarithms, their use, and their sum weighted by use."""
    for i in range(len(logs)):
        cell = np.uint64(_cell(logs[i], lowest, len(counts)))
        counts[cell] += 1
        total_uses[cell] += uses[i]
        sums[cell] += np.float64(uses[i]) * logs[i]


@kernel
def _assign(
    logs: F32, lowest: float, cell_codes: I32, values: F32, codes: Out[I32]
) -> tuple[float, float]:
    """Give each logarithm its cell's code. Return the sum of the errors, and the largest."""
    total = largest = 0.0
    for i in range(len(logs)):
        codes[i] = cell_codes[np.uint64(_cell(logs[i], lowest, len(cell_codes)))]
        value = values[np.uint32(codes[i])]
        error = abs(value - logs[i]) if value != logs[i] else 0.0
        total, largest = total + error, max(largest, error)
    return total, largest


def compact(model: BackoffModel, threads: int) -> CompactModel:
    """Quantise and pack a model. Its settings gain the errors that this adds."""
    suffixes = suffix_nodes(model.trie, threads)
    if problems := defects(model, suffixes):
        raise DataError(f"the model cannot be made compact: {problems[0]}; make it again")
    tables = _quantised(model, threads)
    errors = _errors(model, tables, suffixes, threads)
    return CompactModel(
        model.preparation,
        model.vocabulary,
        _packed(model.trie, suffixes, tables, threads),
        model.is_open,
        {**model.settings, QUANTISING: errors},
        None if model.sequence_hashes is None else PackedHashes.of(model.sequence_hashes),
    )


def _quantised(model: BackoffModel, threads: int) -> dict[_Key, _Codes]:
    """Code every table, judging an n-gram's use by the probability of all its tokens."""
    uses: list[F32] = []
    for level, log_probs in enumerate(model.log_probs):
        use = np.exp(log_probs.clip(np.log(np.float32(_LEAST_USE)), 0) * np.float32(_FLATTENING))
        if level:
            use *= uses[-1].repeat(np.diff(model.trie.offsets(level)))
        else:
            use[START] = use[END]  # It is never predicted, but begins as many sequences as end.
        uses.append(use.clip(_LEAST_USE, out=use))
    logs = {(level, LOG_PROBS): table for level, table in enumerate(model.log_probs)}
    logs |= {(level, BACKOFFS): table for level, table in enumerate(model.backoffs)}

    def work(key: _Key) -> _Codes:
        level, kind = key
        return quantise(logs[key], uses[level], _MOST_CODES[kind] if level else _MOST_UNIGRAM_CODES)

    return dict(zip(logs, each(work, list(logs), threads), strict=True))


def _errors(
    model: BackoffModel, tables: dict[_Key, _Codes], suffixes: Sequence[I32], threads: int
) -> dict[str, float]:
    """Measure how far the logarithms and the contexts' sums moved, on top of any earlier move."""
    log_probs, backoffs = (
        tuple(table.values.take(table.codes) for key, table in tables.items() if key[1] == kind)
        for kind in (LOG_PROBS, BACKOFFS)
    )
    rounded = dataclasses.replace(model, log_probs=log_probs, backoffs=backoffs)
    before, after = (context_sums(one, suffixes, threads) for one in (model, rounded))
    with np.errstate(invalid="ignore"):
        moves = (np.abs(new - old) for old, new in zip(before, after, strict=True))
        sum_error = max(move.max(initial=0, where=move < np.inf) for move in moves)
    stored = sum(len(table.codes) for table in tables.values())
    added = {
        "mean_error": sum(table.total_error for table in tables.values()) / stored,
        "largest_error": max(table.largest_error for table in tables.values()),
        "sum_error": float(sum_error),
    }
    earlier = quantising_errors(model)
    return {name: error + earlier.get(name, 0) for name, error in added.items()}


def _packed(
    trie: Trie, suffixes: Sequence[I32], tables: dict[_Key, _Codes], threads: int
) -> CompactStorage:
    """Pack every column, and lay them end to end."""

    def work(key: _Key) -> tuple[columns.Column, U8, int]:
        level, kind = key
        numbers, slope = np.empty(0, np.int32), 0
        if key in tables:
            numbers = tables[key].codes
        elif kind == RANKS and level:
            # A rank is the place of an n-gram's suffix among its siblings.
            first_siblings = trie.offsets(level - 1).take(suffixes[level - 1])
            numbers = suffixes[level] - first_siblings.repeat(np.diff(trie.offsets(level)))
        elif kind == CHILDREN and level < trie.order - 1:
            numbers = trie.children[level]
            slope = round(trie.sizes[level + 1] / len(numbers))
        return *columns.pack(numbers, slope=slope, is_even=kind == LOG_PROBS), len(numbers)

    keys = [(level, kind) for level in range(trie.order) for kind in KINDS]
    layout = np.empty((len(keys), FIELDS), np.int64)
    parts: list[U8] = []
    values: list[F32] = []
    for row, key, (column, data, size) in zip(layout, keys, each(work, keys, threads), strict=True):
        bit = 8 * sum(map(len, parts))
        placed = column._replace(directory=bit, blocks=bit + column.blocks)
        row[:] = *placed, size, sum(map(len, values))
        parts.append(data)
        values += [tables[key].values] if key in tables else []
    parts.append(np.zeros(columns.PADDING, np.uint8))
    return CompactStorage(layout.ravel(), np.concatenate(parts), np.concatenate(values))
