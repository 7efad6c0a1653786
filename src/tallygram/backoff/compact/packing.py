"""Turn the plain tables into a compact model."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tallygram.backoff.check import QUANTISING, defects, quantising_errors
from tallygram.backoff.compact import columns
from tallygram.backoff.compact.deflating import PackedHashes
from tallygram.backoff.compact.model import CompactModel
from tallygram.backoff.compact.quantising import Codes, quantise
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
from tallygram.backoff.search import suffix_nodes
from tallygram.backoff.sums import context_sums
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import F32, I32, U8
from tallygram.runtime.errors import DataError
from tallygram.runtime.threads import each
from tallygram.text.spans import END, START

_MOST_CODES = {LOG_PROBS: 256, BACKOFFS: 64}
_MOST_UNIGRAM_CODES = 4096
_FLATTENING = 0.7  # New text reads rare n-grams more often than their probabilities suggest.
_LEAST_USE = 1e-15

_Key = tuple[int, int]
"""A level and a kind of column."""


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


def _quantised(model: BackoffModel, threads: int) -> dict[_Key, Codes]:
    """Code every table, judging an n-gram's use by the probability of all its tokens."""
    uses: list[F32] = []
    for level, log_probs in enumerate(model.log_probs):
        use = np.exp(log_probs.clip(np.log(np.float32(_LEAST_USE)), 0) * np.float32(_FLATTENING))
        if level:
            use *= uses[-1].repeat(np.diff(model.trie.rows(level)))
        else:
            use[START] = use[END]  # It is never predicted, but begins as many sequences as end.
        uses.append(use.clip(_LEAST_USE, out=use))
    logs = {(level, LOG_PROBS): table for level, table in enumerate(model.log_probs)}
    logs |= {(level, BACKOFFS): table for level, table in enumerate(model.backoffs)}

    def work(key: _Key) -> Codes:
        level, kind = key
        return quantise(logs[key], uses[level], _MOST_CODES[kind] if level else _MOST_UNIGRAM_CODES)

    return dict(zip(logs, each(work, list(logs), threads), strict=True))


def _errors(
    model: BackoffModel, tables: dict[_Key, Codes], suffixes: Sequence[I32], threads: int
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
    trie: Trie, suffixes: Sequence[I32], tables: dict[_Key, Codes], threads: int
) -> CompactStorage:
    """Pack every column, and lay them end to end."""

    def work(key: _Key) -> tuple[columns.Column, U8, int]:
        level, kind = key
        numbers, slope = np.empty(0, np.int32), 0
        if key in tables:
            numbers = tables[key].codes
        elif kind == RANKS and level:
            numbers = _ranks(trie, suffixes, level)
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


def _ranks(trie: Trie, suffixes: Sequence[I32], level: int) -> I32:
    """Return the place of each n-gram's suffix in its own row."""
    suffix_rows = trie.rows(level - 1).take(suffixes[level - 1])
    return suffixes[level] - suffix_rows.repeat(np.diff(trie.rows(level)))
