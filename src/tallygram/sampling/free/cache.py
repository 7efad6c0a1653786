"""Rows that are ready to draw from. Each is made when its context is first met.

A row is kept as a *record*: a header cell, then a cell for each token. There are two kinds.

- A *list* holds the whole row. It serves small vocabularies, and rows cut by top-k or top-p.
- A *layer* holds only the tokens that the model stores for the context. The rest of its
  probability goes to the layer of the context's suffix, so a large vocabulary costs nothing.

A cell takes 16 bytes, so that one line of the processor's cache serves most steps:

               float64                         int32               int32
    header     ln of its mass, in a layer      number of tokens    the suffix's layer
    token      cumulative probability          id                  the next record, once known

A record is named by the number of its header cell.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.chain import ngrams_of, stored_after
from tallygram.runtime.arrays import F32, F64, I32, I64, Out
from tallygram.runtime.intrinsics import choose
from tallygram.runtime.kernels import inline
from tallygram.sampling.distribution import RowMaker, can_draw, fill_row
from tallygram.text.hashing import mix

NONE, OPENING = 0, 1
"""Two reserved cells. NONE means "no cell", and OPENING leads to the record after the prefix."""
_USED, _RECORDS, WORK = range(3)
_TALLIES = 4  # The entries of `Cache.table` that come before its slots.
_LIST, _LAYER = 1, 2
_MOST_CELLS = 1 << 24
_SCANNED = 7  # So many cells are scanned before a binary search is tried.
_STEPS_A_RECORD = 16  # Making a record takes about as long as drawing this many tokens.
_TOKENS_A_STEP = 4  # Listing this many tokens takes about as long as drawing one.


class Cache(NamedTuple):
    """The records, and the table that finds them."""

    sums: Out[F64]
    """The cells, seen as float64: that of cell c is sums[2 * c]."""
    fields: Out[I32]
    """The same memory, seen as int32. `token_at` and `link_at` read it."""
    table: Out[I64]
    """The cells used, the records made and the work done; then a hash table of (key, record)."""

    @staticmethod
    def of(size: int, order: int, samples: int) -> "Cache":
        """Make an empty cache, to suit a vocabulary of `size` ids and the number of samples."""
        spare = min(samples * max(1 << 12, 4 * size), _MOST_CELLS)
        cells = spare + 2 * (order + 1) * (size + 1)
        slots = 1 << min(max(samples * 64, 1024), 1 << 19).bit_length()
        sums, table = np.empty(2 * cells), np.zeros(_TALLIES + 2 * slots, np.int64)
        sums[: 2 * (OPENING + 1)], table[_USED] = 0, OPENING + 1
        return Cache(sums, sums.view(np.int32), table)


@inline
def token_at(cache: Cache, cell: int) -> int:
    """Return a cell's id, or a header's number of tokens."""
    return cache.fields[4 * cell + 2]  # type: ignore[no-any-return]


@inline
def link_at(cache: Cache, cell: int) -> int:
    """Return the record that follows a cell, or for a header the layer of its context's suffix."""
    return cache.fields[4 * cell + 3]  # type: ignore[no-any-return]


@inline
def set_link(cache: Cache, cell: int, record: int) -> None:
    """Remember the record that follows a cell."""
    cache.fields[4 * cell + 3] = record


@inline
def pick(cache: Cache, record: int, point: float) -> int:
    """Return the first cell whose cumulative probability is above `point`, or NONE."""
    cell, stop = record + 1, record + 1 + token_at(cache, record)
    if stop - cell > _SCANNED and point < cache.sums[2 * (record + _SCANNED)]:
        for i in range(1, _SCANNED):  # Likely tokens come first, and counting cannot mispredict.
            cell += cache.sums[2 * (record + i)] <= point
        return cell
    width = stop - cell
    while width:
        half = width >> 1
        cell += choose(cache.sums[2 * (cell + half)] <= point, width - half, 0)
        width = half
    return cell if cell < stop else NONE


@inline
def holds(cache: Cache, layer: int, token: int) -> bool:
    """Tell whether a layer stores a token."""
    cell, width = layer + 1, token_at(cache, layer)
    while width > 1:
        half = width >> 1
        cell += choose(token_at(cache, cell + half) <= token, half, 0)
        width -= half
    return width == 1 and token_at(cache, cell) == token


@inline
def make_room(cache: Cache, records: int, size: int) -> bool:
    """Empty the cache if `records` more of `size` tokens might not fit. Tell whether it did."""
    table = cache.table
    cells = table[_USED] + records * (size + 1)
    full = 2 * cells > len(cache.sums) or 4 * (table[_RECORDS] + records) > len(table)
    if full:
        for i in range(_TALLIES, len(table)):
            table[i] = 0
        table[_USED], table[_RECORDS] = OPENING + 1, 0
        set_link(cache, OPENING, NONE)
    return bool(full)


@inline
def list_of(cache: Cache, maker: RowMaker, nodes: I32, depth: int) -> int:
    """Return the list for the contexts nodes[:depth], making it if it is new."""
    slot = _slot(cache.table, nodes, depth, _LIST)
    if cache.table[slot] == NONE:
        size, reads = fill_row(maker, nodes, depth)
        record, total = _add(cache, slot, size, NONE, reads), 0.0
        for i in range(size):
            total += maker.row.weights[i]
            _set(cache, record + 1 + i, total if i < size - 1 else 1.0, maker.row.tokens[i])
    return cache.table[slot]  # type: ignore[no-any-return]


@inline
def layer_of(cache: Cache, maker: RowMaker, nodes: I32, depth: int) -> int:
    """Return the layer of the longest of the contexts nodes[:depth], making the shorter ones too.

    mass(h) = sum of p(w|h)^(1/T) over stored w + backoff(h)^(1/T) mass(h without its first token)
    """
    layer, power, addresses, table = NONE, maker.power, maker.addresses, cache.table
    size = len(ngrams_of(addresses, 0)[0])
    for level in range(depth + 1):
        slot = _slot(table, nodes, level, _LAYER)
        if table[slot] == NONE:
            tokens, log_probs = ngrams_of(addresses, level)
            first, stop, log_backoff = stored_after(addresses, nodes, level)
            inherited = power * log_backoff + cache.sums[2 * layer]
            stop = min(stop, first + size)  # Only a damaged file has more.
            record = _add(cache, slot, stop - first, layer, stop - first)
            _fill_layer(cache, record, tokens[first:stop], log_probs[first:stop], power, inherited)
        layer = table[slot]
    return layer


@inline
def _fill_layer(
    cache: Cache, record: int, tokens: I32, log_probs: F32, power: float, inherited: float
) -> None:
    """Write a layer's cells. `inherited` is ln of the mass that goes to the suffix's layer."""
    largest = inherited
    for i in range(len(tokens)):
        if can_draw(tokens[i], log_probs[i]):
            largest = max(largest, power * log_probs[i])
    total = 0.0
    for i in range(len(tokens)):
        if can_draw(tokens[i], log_probs[i]):
            total += math.exp(power * log_probs[i] - largest)
        _set(cache, record + 1 + i, total, tokens[i])
    total += math.exp(inherited - largest) if inherited > -np.inf else 0.0
    cache.sums[2 * record] = largest + math.log(total)
    for cell in range(record + 1, record + 1 + len(tokens)):
        cache.sums[2 * cell] /= total if total > 0 else 1.0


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
def _add(cache: Cache, slot: int, size: int, suffix: int, reads: int) -> int:
    """Begin a record of `size` tokens, and count the work of making it."""
    table = cache.table
    record = table[slot] = table[_USED]
    cache.fields[4 * record + 2], cache.fields[4 * record + 3] = size, suffix
    table[_USED] += 1 + size
    table[_RECORDS] += 1
    table[WORK] += _STEPS_A_RECORD + reads // _TOKENS_A_STEP
    return record  # type: ignore[no-any-return]


@inline
def _set(cache: Cache, cell: int, cumulative: float, token: int) -> None:
    cache.sums[2 * cell], cache.fields[4 * cell + 2] = cumulative, token
    set_link(cache, cell, NONE)
