"""Draw from the model as it is, and drop the samples that break a rule."""

import numpy as np

from tallygram.backoff.model import order_of
from tallygram.generate.automata import DEAD
from tallygram.generate.cache import (
    NONE,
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
from tallygram.generate.chance import Chance, uniform
from tallygram.generate.rows import Rows, contexts_after, is_listed
from tallygram.generate.rules import Rules
from tallygram.generate.spelling import ENDED, STUCK, TRUNCATED
from tallygram.runtime.arrays import F64, I32, I64, Bool, Out
from tallygram.runtime.intrinsics import local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.text.spans import END

_ATTEMPTS = 100


class FreeSampler:
    """Draws batches of samples. Its `work` is the time spent, counted in steps."""

    def __init__(self, rows: Rows, order: int, rules: Rules, chance: Chance, samples: int) -> None:
        self._rows, self._rules, self._chance = rows, rules, chance
        self._cache = Cache.of(rows, order, samples)

    @property
    def work(self) -> int:
        """The steps taken so far, with the making of rows counted as steps too."""
        return int(self._cache.index[WORK])

    def draw(self, count: int, work: int) -> I32:
        """Return `count` samples, or fewer if they take more than `work`."""
        rules = self._rules
        batch = np.empty(work + rules.longest + 1, np.int32)
        with self._chance.lock:
            used = _draw(
                *self._rows, *self._cache, self._chance.addresses, rules.history,
                *rules.automaton.flat, rules.shortest, rules.longest, rules.look_ahead,
                count, self.work + work, batch,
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
    links: Out[I32], index: Out[I64], chance: I64, history: I32, classes: I32, moves: I32,
    accepts: Bool, shortest: int, longest: int, look_ahead: bool, count: int, work: int,
    batch: Out[I32],
) -> int:  # fmt: skip
    nodes = local(MAX_ORDER, np.int32)
    listed, width = is_listed(shape), len(moves) // len(accepts)
    most_records = order_of(shelf) + 1
    most_cells = most_records * (len(classes) + 1)
    used, opening = 0, NONE
    while count and index[WORK] < work:
        at, state, record, previous, stop = used, 0, opening, NONE, STUCK
        while True:
            cell = NONE
            if record != NONE:
                if listed:
                    cell = pick(sums, links, record, uniform(chance))
                else:
                    cell = _through_layers(sums, links, record, chance)
            if cell == NONE:
                if make_room(sums, index, most_cells, most_records):
                    opening = previous = NONE
                depth = contexts_after(shelf, history, batch[used:at], nodes)
                if record == NONE and not listed:
                    record = layer_of(shelf, shape, sums, links, index, nodes, depth)
                    whole = NONE
                else:
                    whole = list_of(
                        shelf, shape, ranked, ints, reals, sums, links, index, nodes, depth
                    )
                if listed or whole == NONE:
                    record = whole if listed else record
                    if previous != NONE:
                        set_link(links, previous, record)
                    opening = record if at == used else opening
                if whole == NONE:
                    continue
                cell = pick(sums, links, whole, uniform(chance))
                if cell == NONE:
                    break
            token = token_at(links, cell)
            if token == END or at - used == longest:
                stop = ENDED if token == END else TRUNCATED
                break
            state = moves[state * width + classes[token]]
            if state == DEAD:
                break
            batch[at] = token
            at += 1
            record, previous = link_at(links, cell), cell
            prefetch(sums, 2 * record + 8)  # The record's second cache line.
        index[WORK] += at - used + 1
        if not look_ahead or (stop == ENDED and accepts[state] and at - used >= shortest):
            batch[at] = stop
            used = at + 1
            count -= 1
    return used
