"""Draw from the model as it is, and drop the samples that break a rule."""

import numpy as np

from tallygram.backoff.chain import order_of
from tallygram.runtime.arrays import F64, I32, I64, Bool, Out
from tallygram.runtime.intrinsics import local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.batches import ENDED, STUCK, TRUNCATED
from tallygram.sampling.distribution import Rows, contexts_after, is_listed
from tallygram.sampling.free.cache import (
    NONE,
    OPENING,
    WORK,
    Cache,
    holds,
    layer_of,
    link_at,
    list_of,
    make_room,
    pick,
    set_link,
    token_at,
)
from tallygram.sampling.randomness import Chance, uniform
from tallygram.sampling.rules.automata import DEAD
from tallygram.sampling.rules.combined import Rules
from tallygram.text.vocabulary import SPECIALS

_ATTEMPTS = 100
_LANES = 64  # Samples that step together, so that their waits on memory overlap.
_FEW = 1000  # So few are drawn one by one: asking for more then only adds to the list.
_SCRATCH = 1 << 20


class FreeSampler:
    """Draws batches of samples. Its `work` is the time spent, counted in steps."""

    def __init__(self, rows: Rows, order: int, rules: Rules, chance: Chance, samples: int) -> None:
        self._rows, self._rules, self._chance = rows, rules, chance
        self._cache = Cache.of(rows, order, samples)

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
        with self._chance.lock:
            used = _draw(
                *self._rows, *self._cache, self._chance.addresses, rules.history,
                *rules.automaton.flat, rules.shortest, rules.longest, rules.look_ahead,
                count, self.work + work, drawn, batch,
            )  # fmt: skip
        return batch[:used]


@inline
def _through_layers(sums: F64, links: I32, top: int, chance: I64) -> int:
    """Draw a cell, or give up and return NONE.

    A shorter context offers every token, those that a longer one stores included. Drawing again
    on those leaves exactly the backed-off distribution.
    """
    for _ in range(_ATTEMPTS):
        layer, cell = top, NONE
        while layer != NONE:
            cell = pick(sums, links, layer, uniform(chance))
            if cell != NONE:
                break
            layer = link_at(links, layer)
        if cell == NONE:
            break
        longer = top
        while longer != layer and not holds(links, longer, token_at(links, cell)):
            longer = link_at(links, longer)
        if longer == layer:
            return cell
    return NONE


@kernel
def _draw(
    shelf: I64, shape: F64, ranked: I32, ints: Out[I32], reals: Out[F64], sums: Out[F64],
    links: Out[I32], table: Out[I64], chance: I64, history: I32, classes: I32, moves: I32,
    accepts: Bool, shortest: int, longest: int, look_ahead: bool, count: int, work: int,
    drawn: Out[I32], batch: Out[I32],
) -> int:  # fmt: skip
    """Draw groups of samples, each in its own lane of `drawn`. Return how much of `batch` is used.

    A group is kept in lane order, since keeping the first to finish would favour short samples.
    """
    nodes, running = local(MAX_ORDER, np.int32), local(_LANES, np.int32)
    # For each lane: its last cell, its automaton's state, and its length once it has stopped.
    cells, states, lengths = (
        local(_LANES, np.int32),
        local(_LANES, np.int32),
        local(_LANES, np.int32),
    )
    listed, width, stride = is_listed(shape), len(moves) // len(accepts), longest + 1
    most_records = order_of(shelf) + 1
    used = 0
    while count and table[WORK] < work:
        alive = lanes = min(count, len(drawn) // stride)
        for lane in range(lanes):
            running[lane], cells[lane], states[lane] = lane, OPENING, 0
        for length in range(stride):
            stepping, alive = alive, 0
            for lane in running[:stepping]:
                at, record, cell = lane * stride + length, link_at(links, cells[lane]), NONE
                for is_retry in (False, True):
                    if record == NONE or is_retry:
                        if make_room(sums, links, table, most_records, len(classes)):
                            for other in range(lanes):
                                cells[other] = NONE
                        depth = contexts_after(shelf, history, drawn[at - length : at], nodes)
                        if listed or is_retry:
                            record = list_of(
                                shelf, shape, ranked, ints, reals, sums, links, table, nodes, depth
                            )
                        else:
                            record = layer_of(shelf, shape, sums, links, table, nodes, depth)
                        if cells[lane] != NONE and not is_retry:
                            set_link(links, cells[lane], record)
                    if listed or is_retry:
                        cell = pick(sums, links, record, uniform(chance))
                    else:
                        cell = _through_layers(sums, links, record, chance)
                    if cell != NONE:
                        break
                token = STUCK if cell == NONE else token_at(links, cell)
                if token >= SPECIALS:
                    states[lane] = moves[states[lane] * width + classes[token]]
                    token = TRUNCATED if length == longest or states[lane] == DEAD else token
                drawn[at], cells[lane], lengths[lane], running[alive] = token, cell, length, lane
                alive += token >= SPECIALS
                prefetch(sums, 2 * link_at(links, cell))
                prefetch(sums, 2 * link_at(links, cell) + 8)
                prefetch(sums, 2 * link_at(links, cell) + 14)
            table[WORK] += stepping
            if not alive:
                break
        for lane in range(lanes):
            sample = drawn[lane * stride : lane * stride + lengths[lane] + 1]
            is_whole = sample[-1] == ENDED and lengths[lane] >= shortest
            if not look_ahead or (is_whole and accepts[states[lane]]):
                for token in sample:
                    batch[used] = token
                    used += 1
                count -= 1
    return used
