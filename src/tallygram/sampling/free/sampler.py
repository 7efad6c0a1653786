"""Draw from the model as it is, and drop the samples that break a rule."""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.plain_tables import ngrams_of, order_of, stored_after
from tallygram.runtime.arrays import F32, I32, Bool, Out
from tallygram.runtime.intrinsics import local, prefetch
from tallygram.runtime.kernels import direct, inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.automata import DEAD
from tallygram.sampling.distribution import DistributionMaker, can_draw, contexts_after
from tallygram.sampling.free import cache as records
from tallygram.sampling.free.cache import NONE, OPENING, WORK, Cache, link_at, set_cell, token_at
from tallygram.sampling.free.ranking import ByRanking, TopFilter, top_filter_for
from tallygram.sampling.randomness import RandomStream, uniform
from tallygram.sampling.rules import Rules
from tallygram.sampling.samples import ENDED, STUCK, TRUNCATED
from tallygram.text.vocabulary import SPECIALS

# A draw through layers gives up, and its distribution is listed instead, after so many tries in
# all, or after so many whose token was cut.
_ATTEMPTS, _MOST_CUT = 100, 12
ONE_BY_ONE = 1000
"""Up to this many samples are drawn one by one, so that asking for more only adds to them."""
_LANES = 64  # Samples that step together, so that their waits on memory overlap.
_SCRATCH = 1 << 20  # The most tokens that the lanes hold together.


@inline
def _list_of(
    top_filter: TopFilter,
    cache: Cache,
    maker: DistributionMaker,
    nodes: I32,
    depth: int,
    layer: int,
) -> int:
    """Return the list for the contexts nodes[:depth], making it if it is new.

    `layer` is theirs, if the cache has rankings.
    """
    slot = records.slot_of(cache.table, nodes, depth, records.LIST)
    if cache.table[slot] == NONE:
        size, reads = top_filter.list_tokens(cache, maker, layer, nodes, depth)
        record, total = records.add_record(cache, slot, size, NONE, reads), 0.0
        for i in range(size):
            total += maker.latest.weights[i]
            cumulative = total if i < size - 1 else 1.0
            set_cell(cache, record + 1 + i, cumulative, maker.latest.tokens[i], NONE)
    return cache.table[slot]  # type: ignore[no-any-return]


@inline
def _layer_of(
    top_filter: TopFilter, cache: Cache, maker: DistributionMaker, nodes: I32, depth: int
) -> int:
    """Return the layer of the longest of the contexts nodes[:depth], making the shorter ones too.

    mass(h) = sum of p(w|h)^(1/T) over stored w + backoff(h)^(1/T) mass(h without its first token)
    """
    layer, power, addresses, table = NONE, maker.power, maker.addresses, cache.table
    size = len(ngrams_of(addresses, 0)[0])
    for level in range(depth + 1):
        slot = records.slot_of(table, nodes, level, records.LAYER)
        if table[slot] == NONE:
            tokens, log_probs = ngrams_of(addresses, level)
            first, stop, log_backoff = stored_after(addresses, nodes, level)
            inherited = power * log_backoff + cache.sums[2 * layer]
            stop = min(stop, first + size)  # Only a damaged file has more.
            record = records.add_record(cache, slot, stop - first, layer, stop - first)
            _fill_layer(cache, record, tokens[first:stop], log_probs[first:stop], power, inherited)
            top_filter.finish_layer(cache, maker, record, nodes, level)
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
def _through_layers(
    top_filter: TopFilter, cache: Cache, maker: DistributionMaker, top: int, stream: int
) -> int:
    """Draw a cell from the layer `top` or those of its suffixes, or give up and return NONE.

    Suppose that the context "a b" stores "c", and the draw backs off to "b", which also offers "c".
    That would count "c" twice, so the draw starts again. What is left is the model's distribution.
    The draw also starts again if top-k or top-p cuts its token.
    """
    cut = 0
    for _ in range(_ATTEMPTS):
        layer, cell = top, NONE
        while layer != NONE:
            cell = records.pick(cache, layer, uniform(stream))
            if cell != NONE:
                break
            layer = link_at(cache, layer)
        if cell == NONE:
            break
        longer = top
        while longer != layer and not records.holds(cache, longer, token_at(cache, cell)):
            longer = link_at(cache, longer)
        if longer == layer:
            if top_filter.keeps_cell(cache, maker, top, layer, cell):
                return cell
            cut += 1
            if cut == _MOST_CUT:
                break
    return NONE


class _KernelRules(NamedTuple):
    """`Rules` and their automaton, in the form that a kernel takes."""

    history: I32
    classes: I32
    moves: I32
    """Flat: the next state is moves[state * the number of classes + class]."""
    accepts: Bool
    shortest: int
    longest: int
    can_reject: bool


class FreeSampler:
    """Draws batches of samples. Its `work` is the time spent, counted in steps."""

    def __init__(self, maker: DistributionMaker, order: int, samples: int) -> None:
        self.maker, self._top_filter = maker, top_filter_for(maker)
        is_ranked = isinstance(self._top_filter, ByRanking)
        self._cache = Cache.of(maker.vocabulary_size, order, samples, is_ranked=is_ranked)
        self._draw = direct(_draw, self._top_filter)
        self._followed: Rules | None = None

    @property
    def work(self) -> int:
        """The steps taken so far, with the making of distributions counted as steps too."""
        return int(self._cache.table[WORK])

    def draw(self, rules: Rules, count: int, work: int, stream: RandomStream) -> I32:
        """Return `count` samples, or fewer if they take more than `work`."""
        if rules is not self._followed:  # The distributions that are cached serve any rules.
            self._followed, (classes, moves, accepts) = rules, rules.automaton
            bounds = rules.shortest, rules.longest, rules.can_reject
            self._rules = _KernelRules(rules.history, classes, moves.ravel(), accepts, *bounds)
            self._cache.forget_opening()
        lanes = 1 if count <= ONE_BY_ONE else min(_SCRATCH // (rules.longest + 1) + 1, _LANES)
        drawn = np.empty(lanes * (rules.longest + 1), np.int32)
        batch = np.empty(work + len(drawn), np.int32)
        with stream.lock:
            used = self._draw(
                self._top_filter, self.maker, self._cache, self._rules, stream.address, count,
                work, drawn, batch,
            )  # fmt: skip
        return batch[:used]


@kernel
def _draw(
    top_filter: TopFilter, maker: DistributionMaker, cache: Cache, rules: _KernelRules,
    stream: int, count: int, work: int, drawn: Out[I32], batch: Out[I32],
) -> int:  # fmt: skip
    """Put `count` samples in `batch`, or stop after `work` more steps.

    Samples grow side by side, each in its own lane: a stretch of `drawn`, longest + 1 ids long.
    They are kept in lane order, since keeping the first to finish would favour short samples.
    Return how much of `batch` is used.
    """
    history, classes, moves, accepts, shortest, longest, can_reject = rules
    addresses, most_records = maker.addresses, order_of(maker.addresses) + 1
    nodes, running = local(MAX_ORDER, np.int32), local(_LANES, np.int32)
    # For each lane: its last cell, its automaton's state, and its length once it has stopped.
    cells, states = local(_LANES, np.int32), local(_LANES, np.int32)
    lengths = local(_LANES, np.int32)
    listed = top_filter.is_listed  # type: ignore[attr-defined]
    width, stride = len(moves) // len(accepts), longest + 1
    used, limit = 0, cache.table[WORK] + work
    while count and cache.table[WORK] < limit:
        alive = lanes = min(count, len(drawn) // stride)
        for lane in range(lanes):
            running[lane], cells[lane], states[lane] = lane, OPENING, 0
        for length in range(stride):
            stepping, alive = alive, 0
            for lane in running[:stepping]:
                at, record, cell = lane * stride + length, link_at(cache, cells[lane]), NONE
                # If the layers give up, the retry lists the whole distribution.
                for is_retry in (False, True):
                    if record == NONE or is_retry:
                        if records.make_room(cache, most_records, len(classes)):
                            for other in range(lanes):
                                cells[other] = NONE
                        depth = contexts_after(addresses, history, drawn[at - length : at], nodes)
                        if records.has_rankings(cache) or not (listed or is_retry):
                            record = _layer_of(top_filter, cache, maker, nodes, depth)
                        if listed or is_retry:
                            record = _list_of(top_filter, cache, maker, nodes, depth, record)
                        if cells[lane] != NONE and not is_retry:
                            records.set_link(cache, cells[lane], record)
                    if listed or is_retry:
                        cell = records.pick(cache, record, uniform(stream))
                    else:
                        cell = _through_layers(top_filter, cache, maker, record, stream)
                    if cell != NONE:
                        break
                token = STUCK if cell == NONE else token_at(cache, cell)
                if token >= SPECIALS:
                    states[lane] = moves[states[lane] * width + classes[token]]
                    token = TRUNCATED if length == longest or states[lane] == DEAD else token
                drawn[at], cells[lane], lengths[lane], running[alive] = token, cell, length, lane
                alive += token >= SPECIALS
                prefetch(cache.sums, 2 * link_at(cache, cell))
                prefetch(cache.sums, 2 * link_at(cache, cell) + 8)
                prefetch(cache.sums, 2 * link_at(cache, cell) + 14)
            cache.table[WORK] += stepping
            if not alive:
                break
        for lane in range(lanes):
            sample = drawn[lane * stride : lane * stride + lengths[lane] + 1]
            is_whole = sample[-1] == ENDED and lengths[lane] >= shortest
            if not can_reject or (is_whole and accepts[states[lane]]):
                for token in sample:
                    batch[used] = token
                    used += 1
                count -= 1
    return used
