"""Rows made ready to draw from, as they are first met. Nothing passes over the whole model.

A record is a header cell and then a cell for each token. A cell takes 16 bytes, seen both as two
float64 and as four int32, so that one cache line serves most steps:

    header:  ln of its mass, in a layer    number of tokens    the shorter layer
    token:   cumulative probability        id                  the next record, once known

A *list* holds a whole row. A *layer* holds only a context's stored tokens, and leaves the rest of
its probability to the layer of the shorter context, so that a large vocabulary costs nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.chain import contexts_of, ngrams_of
from tallygram.runtime.arrays import F32, F64, I32, I64
from tallygram.runtime.intrinsics import choose
from tallygram.runtime.kernels import inline
from tallygram.sampling.distribution import POWER, Rows, can_draw, fill_row, row_of
from tallygram.text.hashing import mix

NONE, OPENING = 0, 1
"""Cells of no record. The first leads nowhere, and the second to the record after the prefix."""
_USED, _RECORDS, WORK = range(3)
_TALLIES = 4
_MOST_CELLS = 1 << 24
_SCANNED = 7
_STEPS_A_RECORD = 16
_TOKENS_A_STEP = 4  # Listing this many tokens takes about as long as drawing one.


class Cache(NamedTuple):
    """The records, and the table that finds them."""

    sums: F64
    links: I32
    table: I64
    """The cells used, the records made and the work done; then (key, record) slots."""

    @staticmethod
    def of(rows: Rows, order: int, samples: int) -> "Cache":
        """Make an empty cache, of a size to suit the number of samples."""
        spare = min(samples * max(1 << 12, 4 * rows.size), _MOST_CELLS)
        cells = spare + 2 * (order + 1) * (rows.size + 1)
        slots = 1 << min(max(samples * 64, 1024), 1 << 19).bit_length()
        sums, table = np.empty(2 * cells), np.zeros(_TALLIES + 2 * slots, np.int64)
        sums[: 2 * (OPENING + 1)], table[_USED] = 0, OPENING + 1
        return Cache(sums, sums.view(np.int32), table)


@inline
def token_at(links: I32, cell: int) -> int:
    """Return a cell's id, or a header's number of tokens."""
    return links[4 * cell + 2]  # type: ignore[no-any-return]


@inline
def link_at(links: I32, cell: int) -> int:
    """Return the record that follows a cell, or a header's shorter layer."""
    return links[4 * cell + 3]  # type: ignore[no-any-return]


@inline
def set_link(links: I32, cell: int, record: int) -> None:
    """Remember the record that follows a cell."""
    links[4 * cell + 3] = record


@inline
def pick(sums: F64, links: I32, record: int, chance: float) -> int:
    """Return the first cell whose cumulative probability is above `chance`, or NONE."""
    cell, stop = record + 1, record + 1 + token_at(links, record)
    if stop - cell > _SCANNED and chance < sums[2 * (record + _SCANNED)]:
        for i in range(1, _SCANNED):  # Likely tokens come first, and counting cannot mispredict.
            cell += sums[2 * (record + i)] <= chance
        return cell
    width = stop - cell
    while width:
        half = width >> 1
        cell += choose(sums[2 * (cell + half)] <= chance, width - half, 0)
        width = half
    return cell if cell < stop else NONE


@inline
def holds(links: I32, layer: int, token: int) -> bool:
    """Tell whether a layer stores a token."""
    cell, width = layer + 1, token_at(links, layer)
    while width > 1:
        half = width >> 1
        cell += choose(token_at(links, cell + half) <= token, half, 0)
        width -= half
    return width == 1 and token_at(links, cell) == token


@inline
def make_room(sums: F64, links: I32, table: I64, records: int, size: int) -> bool:
    """Forget all if so many more records of `size` tokens might not fit. Tell whether it did."""
    cells = table[_USED] + records * (size + 1)
    full = 2 * cells > len(sums) or 4 * (table[_RECORDS] + records) > len(table)
    if full:
        for i in range(_TALLIES, len(table)):
            table[i] = 0
        table[_USED], table[_RECORDS] = OPENING + 1, 0
        set_link(links, OPENING, NONE)
    return bool(full)


@inline
def list_of(
    shelf: I64, shape: F64, ranked: I32, ints: I32, reals: F64, sums: F64, links: I32, table: I64,
    nodes: I32, depth: int,
) -> int:  # fmt: skip
    """Return the list for the contexts nodes[:depth]."""
    slot = _slot(table, nodes, depth, 1)
    if table[slot] == NONE:
        size, looked_at = fill_row(shelf, shape, ranked, ints, reals, nodes, depth)
        record = _add(links, table, slot, size, NONE, looked_at)
        tokens, _, probs = row_of(ints, reals)
        total = 0.0
        for i in range(size):
            total += probs[i]
            _set(sums, links, record + 1 + i, total if i < size - 1 else 1.0, tokens[i])
    return table[slot]  # type: ignore[no-any-return]


@inline
def layer_of(
    shelf: I64, shape: F64, sums: F64, links: I32, table: I64, nodes: I32, depth: int
) -> int:
    """Return the layer of the longest of the contexts nodes[:depth], making the shorter ones too.

    mass(h) = sum of p(w|h)^(1/T) over stored w + backoff(h)^(1/T) mass(h without its first token)
    """
    layer, power = NONE, shape[POWER]
    for level in range(depth + 1):
        slot = _slot(table, nodes, level, 2)
        if table[slot] == NONE:
            tokens, log_probs = ngrams_of(shelf, level)
            first, stop, passed = 0, len(tokens), -np.inf
            if level:
                children, backoffs = contexts_of(shelf, level - 1)
                first, stop = children[nodes[level - 1]], children[nodes[level - 1] + 1]
                passed = power * backoffs[nodes[level - 1]] + sums[2 * layer]
            stop = min(stop, first + len(ngrams_of(shelf, 0)[0]))  # Only a damaged file has more.
            record = _add(links, table, slot, stop - first, layer, stop - first)
            _fill_layer(
                sums, links, record, tokens[first:stop], log_probs[first:stop], power, passed
            )
        layer = table[slot]
    return layer


@inline
def _fill_layer(
    sums: F64, links: I32, record: int, tokens: I32, log_probs: F32, power: float, passed: float
) -> None:
    largest = passed
    for i in range(len(tokens)):
        if can_draw(tokens[i], log_probs[i]):
            largest = max(largest, power * log_probs[i])
    total = 0.0
    for i in range(len(tokens)):
        if can_draw(tokens[i], log_probs[i]):
            total += math.exp(power * log_probs[i] - largest)
        _set(sums, links, record + 1 + i, total, tokens[i])
    total += math.exp(passed - largest) if passed > -np.inf else 0.0
    sums[2 * record] = largest + math.log(total)
    for cell in range(record + 1, record + 1 + len(tokens)):
        sums[2 * cell] /= total if total > 0 else 1.0


@inline
def _slot(table: I64, nodes: I32, depth: int, kind: int) -> int:
    """Return where `table` holds the record of a context, claiming a place if it has none."""
    key = ((nodes[depth - 1] if depth else 0) << 7 | depth) << 2 | kind
    mask = (len(table) - _TALLIES) // 2 - 1
    place = mix(0, key) & mask
    while table[_TALLIES + 2 * place] != key and table[_TALLIES + 2 * place] != 0:
        place = (place + 1) & mask
    table[_TALLIES + 2 * place] = key
    return _TALLIES + 2 * place + 1


@inline
def _add(links: I32, table: I64, slot: int, size: int, shorter: int, looked_at: int) -> int:
    record = table[slot] = table[_USED]
    links[4 * record + 2], links[4 * record + 3] = size, shorter
    table[_USED] += 1 + size
    table[_RECORDS] += 1
    table[WORK] += _STEPS_A_RECORD + looked_at // _TOKENS_A_STEP
    return record  # type: ignore[no-any-return]


@inline
def _set(sums: F64, links: I32, cell: int, cumulative: float, token: int) -> None:
    sums[2 * cell], links[4 * cell + 2], links[4 * cell + 3] = cumulative, token, NONE
