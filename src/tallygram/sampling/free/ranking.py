"""Apply top-k and top-p: by listing every token or, in a large vocabulary, by ranking.

Under ranking, a token is drawn from the uncut distribution, and kept if the tokens that rank before
it are fewer than k, or hold less than a share p of the mass. To count those quickly, two *rankings*
follow each layer. Both hold the layer's tokens, likeliest first, with running sums of their shares
of its mass:

- the *own* ranking goes by the probabilities that the context stores for them;
- the *overridden* ranking goes by the probabilities that its suffix stores for them.

What ranks before a token is then the sum, over the layers, of what does so in the own ranking,
less what does so in the overridden one. That takes two binary searches for each layer.

                         float64                       int32                int32
    own header           the context's log back-off    its first n-gram     their level
    overridden header    the live share of the mass
    token                running sum                   id                   log probability, as bits

A layer's mass counts the overridden probabilities too. The *live* share is the rest of it.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.backoff.children import MISSING, find_child
from tallygram.backoff.plain_tables import ngrams_of, stored_after
from tallygram.runtime.arrays import I32, I64
from tallygram.runtime.intrinsics import choose, local
from tallygram.runtime.kernels import compiled_methods, inline
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.distribution import (
    SMALL_VOCABULARY,
    DistributionMaker,
    can_draw,
    fill_distribution,
    renormalise,
    top_p_share,
)
from tallygram.sampling.free.cache import NONE, Cache, holds, link_at, reserve, set_cell, token_at

# Past either of these, rounding would spoil the sums, so every token is listed.
_HIGHEST_POWER, _LEAST_SHARE = 1e4, 1e-6
_SHORT_SORT = 48  # Up to this many keys are sorted by insertion.
_LOW_HALF = (1 << 32) - 1
_SHORT_LIST = 8  # To list so few tokens is quicker than to draw and reject.


@inline
def _fill_ranking(cache: Cache, layer: int, header: int, offset: float, power: float) -> None:
    """Write the sorted `cache.keys` as the cells of a ranking, after back-offs of `offset`."""
    total, previous, share, log_mass = 0.0, -np.inf, 0.0, cache.sums[2 * layer]
    for i in range(token_at(cache, layer)):
        cell, key = header + 1 + i, cache.keys[i]
        set_cell(cache, cell, 0.0, key & _LOW_HALF, _bits_of(key))
        value = offset + _log_prob_at(cache, cell)
        if value != previous:  # Ties are common.
            previous = value
            share = math.exp(power * value - log_mass) if value > -np.inf else 0.0
        total += share
        cache.sums[2 * cell] = total


@inline
def _own(cache: Cache, layer: int) -> int:
    return layer + token_at(cache, layer) + 1


@inline
def _overridden(cache: Cache, layer: int) -> int:
    return layer + 2 * (token_at(cache, layer) + 1)


@inline
def _live_share(cache: Cache, layer: int) -> float:
    return cache.sums[2 * _overridden(cache, layer)]  # type: ignore[no-any-return]


@inline
def _inherited(cache: Cache, layer: int) -> float:
    """Return the share of a layer's mass that goes to its suffix's layer."""
    size = token_at(cache, layer)
    return 1 - cache.sums[2 * (layer + size)] if size else 1.0


@inline
def _log_prob_at(cache: Cache, cell: int) -> float:
    return np.int32(link_at(cache, cell)).view(np.float32)  # type: ignore[return-value]


@inline
def _precedes(cache: Cache, cell: int, offset: float, log_prob: float, token: int) -> bool:
    """Tell whether a cell, after back-offs of `offset`, is likelier or ties with a lower id."""
    value = offset + _log_prob_at(cache, cell)
    return (value > log_prob) | ((value == log_prob) & (token_at(cache, cell) < token))


@inline
def _before(
    cache: Cache, header: int, size: int, offset: float, log_prob: float, token: int
) -> tuple[int, float]:
    """Return how many cells of a ranking precede a token, and the sum of their shares."""
    count, step = 0, 1
    # Likely tokens are drawn most, so the search widens from the top.
    while count + step <= size and _precedes(cache, header + count + step, offset, log_prob, token):
        count, step = count + step, 2 * step
    width = min(step - 1, size - count)
    while width:
        half = width >> 1
        is_before = _precedes(cache, header + 1 + count + half, offset, log_prob, token)
        count, width = count + choose(is_before, width - half, 0), half
    return count, cache.sums[2 * (header + count)] if count else 0.0


@inline
def _key(log_prob: float, token: int) -> int:
    """Pack a float32 and an id into one integer, which is lower for the token that ranks first."""
    bits = np.int64(np.float32(log_prob + 0.0).view(np.int32))  # Adding turns -0 into 0.
    return (~bits if bits >= 0 else bits + (1 << 31)) << 32 | token  # type: ignore[return-value]


@inline
def _bits_of(key: int) -> int:
    """Return the bits of the float32 that `_key` packed."""
    return ~(key >> 32) if key < 0 else (key >> 32) - (1 << 31)


@inline
def _sort(keys: I64, size: int) -> None:
    """Sort keys[:size], whose low halves are in order already. keys[size : 2 * size] is scratch."""
    if size <= _SHORT_SORT:
        for i in range(1, size):
            key, at = keys[i], i
            while at and keys[at - 1] > key:
                keys[at] = keys[at - 1]
                at -= 1
            keys[at] = key
        return
    places, source, target = local(256, np.uint32), keys[:size], keys[size : 2 * size]
    for shift in range(32, 64, 8):  # A radix sort, by each byte of the high half.
        sign = 128 * (shift == 56)
        for byte in range(256):
            places[byte] = 0
        for key in source:
            places[(key >> shift & 255) ^ sign] += 1
        place = 0
        for byte in range(256):
            places[byte], place = place, place + places[byte]
        for key in source:
            byte = (key >> shift & 255) ^ sign
            target[places[byte]] = key
            places[byte] += 1
        source, target = target, source


@compiled_methods
class TopFilter(Protocol):
    """A way to apply top-k and top-p. The sampler is compiled once for each.

    Each also has the field `is_listed`.
    """

    def finish_layer(
        self, cache: Cache, maker: DistributionMaker, layer: int, nodes: I32, level: int
    ) -> None:
        """Add what is needed to a new layer, whose context is nodes[:level]."""

    def keeps_cell(
        self, cache: Cache, maker: DistributionMaker, top: int, source: int, cell: int
    ) -> bool:
        """Tell whether a draw from the layer `top` may keep a cell of the layer `source`."""

    def list_tokens(
        self, cache: Cache, maker: DistributionMaker, layer: int, nodes: I32, depth: int
    ) -> tuple[int, int]:
        """Like `fill_distribution`. If the cache has rankings, `layer` is the contexts' layer."""


class _ByListing(NamedTuple):
    """Distributions are either not cut, or listed in full and then cut."""

    is_listed: bool
    """Whether every token is drawn from a list, and none through layers."""

    def finish_layer(
        self, cache: Cache, maker: DistributionMaker, layer: int, nodes: I32, level: int
    ) -> None:
        """Add nothing."""

    def keeps_cell(
        self, cache: Cache, maker: DistributionMaker, top: int, source: int, cell: int
    ) -> bool:
        """Keep every cell, since layers are drawn through only if nothing is cut."""
        return True

    def list_tokens(
        self, cache: Cache, maker: DistributionMaker, layer: int, nodes: I32, depth: int
    ) -> tuple[int, int]:
        """List the whole distribution, and cut it."""
        return fill_distribution(maker, nodes, depth)


class ByRanking(NamedTuple):
    """Long distributions are cut through the rankings of their layers."""

    is_listed: bool

    def finish_layer(
        self, cache: Cache, maker: DistributionMaker, layer: int, nodes: I32, level: int
    ) -> None:
        """Write the rankings of the latest layer, whose context is nodes[:level]."""
        addresses, size, suffix = maker.addresses, token_at(cache, layer), link_at(cache, layer)
        tokens, log_probs = ngrams_of(addresses, level)
        first, _, log_backoff = stored_after(addresses, nodes, level)
        shorter_tokens, shorter_log_probs = ngrams_of(addresses, max(level - 1, 0))
        low, high, _ = stored_after(addresses, nodes, max(level - 1, 0))
        own, overridden = _own(cache, layer), _overridden(cache, layer)
        reserve(
            cache, 2 * (size + 1) if level else size + 2
        )  # The empty context overrides nothing.
        for header in range(own, overridden + (level > 0), size + 1):
            for i in range(size):
                token, log_prob = tokens[first + i], log_probs[first + i]
                if header == overridden:
                    child = find_child(shorter_tokens, low, high, token) if level > 1 else token
                    log_prob = shorter_log_probs[child] if child != MISSING else -np.inf
                cache.keys[i] = _key(log_prob if can_draw(token, log_prob) else -np.inf, token)
            _sort(cache.keys, size)
            _fill_ranking(
                cache, layer, header, log_backoff if header == overridden else 0.0, maker.power
            )
        lost = 0.0
        if level:
            lost = cache.sums[2 * (overridden + size)] if size else 0.0
            lost += _inherited(cache, layer) * (1 - _live_share(cache, suffix))
        set_cell(cache, own, log_backoff, first, level)
        set_cell(cache, overridden, 1 - lost, 0, NONE)

    def keeps_cell(
        self, cache: Cache, maker: DistributionMaker, top: int, source: int, cell: int
    ) -> bool:
        """Count what ranks before the cell's token, in each layer."""
        layer, offset = top, 0.0
        while layer != source:
            offset += cache.sums[2 * _own(cache, layer)]
            layer = link_at(cache, layer)
        own, token = _own(cache, source), token_at(cache, cell)
        _, log_probs = ngrams_of(maker.addresses, link_at(cache, own))
        log_prob = offset + log_probs[token_at(cache, own) + cell - source - 1]
        layer, offset, scale, count, mass = top, 0.0, 1.0, 0, 0.0
        while layer != NONE:
            own, size = _own(cache, layer), token_at(cache, layer)
            more, share = _before(cache, own, size, offset, log_prob, token)
            count, mass = count + more, mass + scale * share
            if link_at(cache, layer) != NONE:
                offset += cache.sums[2 * own]
                fewer, share = _before(
                    cache, _overridden(cache, layer), size, offset, log_prob, token
                )
                count, mass = count - fewer, mass - scale * share
            scale *= _inherited(cache, layer)
            layer = link_at(cache, layer)
        return count < maker.top_k and (
            count == 0 or mass < top_p_share(maker) * _live_share(cache, top)
        )

    def list_tokens(
        self, cache: Cache, maker: DistributionMaker, layer: int, nodes: I32, depth: int
    ) -> tuple[int, int]:
        """Merge the own rankings, only as far as the cut. The tokens get no states."""
        if not _live_share(cache, layer) >= _LEAST_SHARE:  # The sums are not precise enough.
            return fill_distribution(maker, nodes, depth)
        layers, cells = local(MAX_ORDER, np.int64), local(MAX_ORDER, np.int64)
        offsets = local(MAX_ORDER, np.float64)
        top, offset, depth = layer, 0.0, 0
        while layer != NONE:
            layers[depth], cells[depth], offsets[depth] = layer, _own(cache, layer) + 1, offset
            offset += cache.sums[2 * _own(cache, layer)]
            layer, depth = link_at(cache, layer), depth + 1
        has_top_k = maker.top_k < len(maker.heap)
        enough = np.inf if has_top_k else top_p_share(maker) * _live_share(cache, top)
        kept, reads, mass = 0, 0, 0.0
        while kept < maker.top_k and mass < enough:
            best, log_prob, token = -1, -np.inf, 0
            for i in range(depth):
                cell = cells[i]
                if cell < _overridden(cache, layers[i]) and _precedes(
                    cache, cell, offsets[i], log_prob, token
                ):
                    best, token = i, token_at(cache, cell)
                    log_prob = offsets[i] + _log_prob_at(cache, cell)
            if best < 0:
                break
            cells[best] += 1
            reads += depth
            if best == 0 or not holds(cache, layers[best - 1], token):
                weight = math.exp(maker.power * log_prob - cache.sums[2 * top])
                if weight == 0:
                    break
                maker.latest.tokens[kept], maker.latest.weights[kept] = token, weight
                kept, mass = kept + 1, mass + weight
        return renormalise(maker, kept, mass), reads


def top_filter_for(maker: DistributionMaker) -> _ByListing | ByRanking:
    """Choose the quicker way for a maker's distributions."""
    size = maker.vocabulary_size
    if not maker.is_cut or size <= SMALL_VOCABULARY or maker.power > _HIGHEST_POWER:
        return _ByListing(maker.is_sorted)
    # With both cuts, top-p needs the mass of the top k, which takes a list.
    return ByRanking(maker.top_k <= _SHORT_LIST or (maker.top_k < size and maker.top_p < 1))
