"""Make the records of `cache`, and draw a token through a context's layers."""

import math

import numpy as np

from tallygram.backoff.chain import ngrams_of, stored_after
from tallygram.runtime.arrays import F32, I32, I64
from tallygram.runtime.kernels import inline
from tallygram.sampling.distribution import RowMaker, can_draw
from tallygram.sampling.free.cache import (
    LAYER,
    LIST,
    NONE,
    Cache,
    add_list,
    add_record,
    holds,
    link_at,
    pick,
    set_cell,
    slot_of,
    token_at,
)
from tallygram.sampling.free.cutters import Cutter
from tallygram.sampling.randomness import uniform

# A draw through layers gives up, and its row is listed instead, after so many tries in all, or
# after so many whose token was cut.
_ATTEMPTS, _MOST_CUT = 100, 12


@inline
def list_of(
    cutter: Cutter, cache: Cache, maker: RowMaker, nodes: I32, depth: int, layer: int
) -> int:
    """Return the list for the contexts nodes[:depth], making it if it is new.

    `layer` is theirs, if the cache has rankings.
    """
    slot = slot_of(cache.table, nodes, depth, LIST)
    if cache.table[slot] == NONE:
        size, reads = cutter.list_row(cache, maker, layer, nodes, depth)
        add_list(cache, slot, maker.row, size, reads)
    return cache.table[slot]  # type: ignore[no-any-return]


@inline
def layer_of(cutter: Cutter, cache: Cache, maker: RowMaker, nodes: I32, depth: int) -> int:
    """Return the layer of the longest of the contexts nodes[:depth], making the shorter ones too.

    mass(h) = sum of p(w|h)^(1/T) over stored w + backoff(h)^(1/T) mass(h without its first token)
    """
    layer, power, addresses, table = NONE, maker.power, maker.addresses, cache.table
    size = len(ngrams_of(addresses, 0)[0])
    for level in range(depth + 1):
        slot = slot_of(table, nodes, level, LAYER)
        if table[slot] == NONE:
            tokens, log_probs = ngrams_of(addresses, level)
            first, stop, log_backoff = stored_after(addresses, nodes, level)
            inherited = power * log_backoff + cache.sums[2 * layer]
            stop = min(stop, first + size)  # Only a damaged file has more.
            record = add_record(cache, slot, stop - first, layer, stop - first)
            _fill_layer(cache, record, tokens[first:stop], log_probs[first:stop], power, inherited)
            cutter.finish_layer(cache, maker, record, nodes, level)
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
        set_cell(cache, record + 1 + i, total, tokens[i], NONE)
    total += math.exp(inherited - largest) if inherited > -np.inf else 0.0
    cache.sums[2 * record] = largest + math.log(total)
    for cell in range(record + 1, record + 1 + len(tokens)):
        cache.sums[2 * cell] /= total if total > 0 else 1.0


@inline
def through_layers(cutter: Cutter, cache: Cache, maker: RowMaker, top: int, stream: I64) -> int:
    """Draw a cell from the layer `top` or those of its suffixes, or give up and return NONE.

    Suppose that the context "a b" stores "c", and the draw backs off to "b", which also offers "c".
    That would count "c" twice, so the draw starts again. What is left is the model's distribution.
    The draw also starts again if top-k or top-p cuts its token.
    """
    cut = 0
    for _ in range(_ATTEMPTS):
        layer, cell = top, NONE
        while layer != NONE:
            cell = pick(cache, layer, uniform(stream))
            if cell != NONE:
                break
            layer = link_at(cache, layer)
        if cell == NONE:
            break
        longer = top
        while longer != layer and not holds(cache, longer, token_at(cache, cell)):
            longer = link_at(cache, longer)
        if longer == layer:
            if cutter.keeps_cell(cache, maker, top, layer, cell):
                return cell
            cut += 1
            if cut == _MOST_CUT:
                break
    return NONE
