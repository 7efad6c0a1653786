"""Draw from the model as it is, and drop the samples that break a rule."""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.chain import order_of
from tallygram.runtime.arrays import I32, I64, Bool, Out
from tallygram.runtime.intrinsics import local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.batches import ENDED, STUCK, TRUNCATED
from tallygram.sampling.distribution import RowMaker, contexts_after
from tallygram.sampling.free import cache as records
from tallygram.sampling.free.cache import NONE, OPENING, WORK, Cache, link_at, pick, token_at
from tallygram.sampling.randomness import RandomStream, uniform
from tallygram.sampling.rules.automata import DEAD
from tallygram.sampling.rules.combined import Rules
from tallygram.text.vocabulary import SPECIALS

_ATTEMPTS = 100  # At drawing a token through layers, before its whole row is listed instead.
_LANES = 64  # Samples that step together, so that their waits on memory overlap.
_FEW = 1000  # Up to this many are drawn one by one, so that asking for more only adds to them.
_SCRATCH = 1 << 20  # The most tokens that the lanes hold together.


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

    def __init__(
        self, maker: RowMaker, order: int, rules: Rules, stream: RandomStream, samples: int
    ) -> None:
        self._maker, self._stream = maker, stream
        self._cache = Cache.of(maker.vocabulary_size, order, samples)
        classes, moves, accepts = rules.automaton
        bounds = rules.shortest, rules.longest, rules.can_reject
        self._rules = _KernelRules(rules.history, classes, moves.ravel(), accepts, *bounds)

    @property
    def work(self) -> int:
        """The steps taken so far, with the making of rows counted as steps too."""
        return int(self._cache.table[WORK])

    def draw(self, count: int, work: int) -> I32:
        """Return `count` samples, or fewer if they take more than `work`."""
        rules = self._rules
        lanes = 1 if count <= _FEW else min(_SCRATCH // (rules.longest + 1) + 1, _LANES)
        drawn = np.empty(lanes * (rules.longest + 1), np.int32)
        batch = np.empty(work + len(drawn), np.int32)
        stream, limit = self._stream.addresses, self.work + work
        with self._stream.lock:
            used = _draw(self._maker, self._cache, rules, stream, count, limit, drawn, batch)
        return batch[:used]


@inline
def _through_layers(cache: Cache, top: int, stream: I64) -> int:
    """Draw a cell from the layer `top` or those of its suffixes, or give up and return NONE.

    Suppose that the context "a b" stores "c", and the draw backs off to "b", which also offers "c".
    That would count "c" twice, so the draw starts again. What is left is the model's distribution.
    """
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
        while longer != layer and not records.holds(cache, longer, token_at(cache, cell)):
            longer = link_at(cache, longer)
        if longer == layer:
            return cell
    return NONE


@kernel
def _draw(
    maker: RowMaker, cache: Cache, rules: _KernelRules, stream: I64, count: int, work: int,
    drawn: Out[I32], batch: Out[I32],
) -> int:  # fmt: skip
    """Put `count` samples in `batch`, or stop once the cache's work reaches `work`.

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
    listed, width, stride = maker.is_sorted, len(moves) // len(accepts), longest + 1
    used = 0
    while count and cache.table[WORK] < work:
        alive = lanes = min(count, len(drawn) // stride)
        for lane in range(lanes):
            running[lane], cells[lane], states[lane] = lane, OPENING, 0
        for length in range(stride):
            stepping, alive = alive, 0
            for lane in running[:stepping]:
                at, record, cell = lane * stride + length, link_at(cache, cells[lane]), NONE
                # If the layers give up, the retry lists the whole row.
                for is_retry in (False, True):
                    if record == NONE or is_retry:
                        if records.make_room(cache, most_records, len(classes)):
                            for other in range(lanes):
                                cells[other] = NONE
                        depth = contexts_after(addresses, history, drawn[at - length : at], nodes)
                        if listed or is_retry:
                            record = records.list_of(cache, maker, nodes, depth)
                        else:
                            record = records.layer_of(cache, maker, nodes, depth)
                        if cells[lane] != NONE and not is_retry:
                            records.set_link(cache, cells[lane], record)
                    if listed or is_retry:
                        cell = pick(cache, record, uniform(stream))
                    else:
                        cell = _through_layers(cache, record, stream)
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
