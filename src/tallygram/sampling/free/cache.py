"""Distributions that are ready to draw from. Each is made when its context is first met.

Each is kept as a *record*: a header cell, then a cell for each token. There are two kinds.

- A *list* holds all of it. It serves small vocabularies, and a top-k or top-p that keeps few.
- A *layer* holds only the tokens that the model stores for the context. The rest of its
  probability goes to the layer of the context's suffix, so a large vocabulary costs nothing.
  Under top-k or top-p, the cells of `ranking` follow it.

A cell takes 16 bytes, so that one line of the processor's cache serves most steps:

               float64                         int32               int32
    header     ln of its mass, in a layer      number of tokens    the suffix's layer
    token      cumulative probability          id                  the next record, once known

A record is named by the number of its header cell.
"""

from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import F64, I32, I64, Out
from tallygram.runtime.intrinsics import choose
from tallygram.runtime.kernels import inline
from tallygram.text.hashing import mix

NONE, OPENING = 0, 1
"""Two reserved cells. NONE means "no cell", and OPENING leads to the record after the prefix."""
_USED, _RECORDS, WORK = range(3)
_TALLIES = 4  # The entries of `Cache.table` that come before its slots.
LIST, LAYER = 1, 2
_MOST_CELLS = 1 << 24
_RANKED_CELLS = 3  # A layer and its two rankings take this many cells for each token.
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
    keys: Out[I64]
    """Room to sort one layer, or none if layers are not ranked."""

    @staticmethod
    def of(size: int, order: int, samples: int, *, is_ranked: bool) -> "Cache":
        """Make an empty cache, to suit a vocabulary of `size` ids and the number of samples."""
        spare = min(samples * max(1 << 12, 4 * size), _MOST_CELLS)
        cells = spare + 2 * (order + 1) * (size + 1) * (_RANKED_CELLS if is_ranked else 1)
        slots = 1 << min(max(samples * 64, 1024), 1 << 19).bit_length()
        sums, table = np.empty(2 * cells), np.zeros(_TALLIES + 2 * slots, np.int64)
        sums[: 2 * (OPENING + 1)], table[_USED] = 0, OPENING + 1
        return Cache(sums, sums.view(np.int32), table, np.empty(2 * size * is_ranked, np.int64))

    def forget_opening(self) -> None:
        """Prepare for another prefix."""
        self.fields[4 * OPENING + 3] = NONE


@inline
def has_rankings(cache: Cache) -> bool:
    """Tell whether each layer is followed by its rankings."""
    return len(cache.keys) > 0


@inline
def reserve(cache: Cache, cells: int) -> None:
    """Lengthen the latest record by some cells, and count the work of filling them."""
    cache.table[_USED] += cells
    cache.table[WORK] += cells // _TOKENS_A_STEP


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
    cells = table[_USED] + records * (size + 1) * (_RANKED_CELLS if has_rankings(cache) else 1)
    full = 2 * cells > len(cache.sums) or 4 * (table[_RECORDS] + records) > len(table)
    if full:
        for i in range(_TALLIES, len(table)):
            table[i] = 0
        table[_USED], table[_RECORDS] = OPENING + 1, 0
        set_link(cache, OPENING, NONE)
    return bool(full)


@inline
def slot_of(table: I64, nodes: I32, depth: int, kind: int) -> int:
    """Return where `table` holds the record of a context, claiming a place if it has none."""
    key = ((nodes[depth - 1] if depth else 0) << 7 | depth) << 2 | kind
    mask = (len(table) - _TALLIES) // 2 - 1
    place = mix(0, key) & mask
    while table[_TALLIES + 2 * place] != key and table[_TALLIES + 2 * place] != 0:
        place = (place + 1) & mask
    table[_TALLIES + 2 * place] = key
    return _TALLIES + 2 * place + 1


@inline
def add_record(cache: Cache, slot: int, size: int, suffix: int, reads: int) -> int:
    """Begin a record of `size` tokens, and count the work of making it."""
    table = cache.table
    record = table[slot] = table[_USED]
    cache.fields[4 * record + 2], cache.fields[4 * record + 3] = size, suffix
    table[_USED] += 1 + size
    table[_RECORDS] += 1
    table[WORK] += _STEPS_A_RECORD + reads // _TOKENS_A_STEP
    return record  # type: ignore[no-any-return]


@inline
def set_cell(cache: Cache, cell: int, number: float, token: int, link: int) -> None:
    """Write the three fields of a cell."""
    cache.sums[2 * cell], cache.fields[4 * cell + 2] = number, token
    set_link(cache, cell, link)
