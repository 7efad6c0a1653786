"""Draw with a look-ahead, and without what has been ruled out.

Sequences that are ruled out form a trie. Each node knows the share of its probability that is left:

    left(node) = sum over w of P(w|node) left(node w),    0 if ruled out, 1 outside the trie

It is summed afresh, never subtracted from, so it is exactly zero when nothing is left.

A look-ahead may promise too much: it may ignore the longest length, or be only a bound. A walk then
fails with the probability that was wrongly promised, and starts again, which keeps the draw exact.
"""

import math

import numpy as np

from tallygram.runtime.arrays import F64, I32, I64, Out
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.batches import ENDED, STUCK, TRUNCATED
from tallygram.sampling.distribution import Rows, contexts_after, fill_row, row_of
from tallygram.sampling.guided.lookahead import Lookahead
from tallygram.sampling.randomness import Chance, uniform
from tallygram.sampling.request import check_tables
from tallygram.sampling.rules.combined import Rules
from tallygram.text.spans import END

_OUTSIDE, _ROOT = 0, 1
_ANY = -1
# A node has four links and three logs. _OTHERS and _OWN are of the latest walk through it.
_TOKEN, _PARENT, _CHILD, _SIBLING = range(4)
_LEFT, _OTHERS, _OWN = range(3)
_NODE_BYTES = 40
_LOOKS = 1 << 24  # Tokens looked at in one call, so that Ctrl-C is noticed.
_MOST_FAILURES = 500


class GuidedSampler:
    """Draws batches of samples that obey the rules."""

    def __init__(self, rows: Rows, rules: Rules, lookahead: Lookahead, chance: Chance) -> None:
        self._rows, self._rules, self._lookahead, self._chance = rows, rules, lookahead, chance
        self._links, self._logs, self._nodes = np.zeros(8, np.int32), np.zeros(6), _ROOT + 1
        self._children = np.zeros(rows.size, np.int32)
        self.gave_up = False
        """Whether so many walks failed in a row that a better look-ahead is needed."""

    @property
    def is_spent(self) -> bool:
        """Whether nothing is left to draw."""
        return bool(self._logs[3 * _ROOT + _LEFT] == -np.inf)

    def draw(self, count: int, *, once: bool) -> I32:
        """Return up to `count` samples. With `once`, each is ruled out as it is drawn."""
        batch = np.empty(min(16 * count, 1 << 18) + self._rules.longest + 1, np.int32)
        return batch[: self._walk(batch, count, rule_out=once, replay=False)]

    def rule_out(self, batch: I32) -> None:
        """Never draw these samples again."""
        while len(batch) and not self.is_spent:
            batch = batch[self._walk(batch, len(batch), rule_out=True, replay=True) :]

    def _walk(self, batch: I32, count: int, *, rule_out: bool, replay: bool) -> int:
        rules = self._rules
        room = self._nodes + rules.longest + 2
        if rule_out and 4 * room > len(self._links):
            check_tables(2 * room * _NODE_BYTES, 0, "ask for fewer samples, or shorter ones")
            links, logs = np.zeros(8 * room, np.int32), np.zeros(6 * room)
            links[: len(self._links)], logs[: len(self._logs)] = self._links, self._logs
            self._links, self._logs = links, logs
        given = (
            *self._rows, *self._lookahead, self._links, self._logs, self._children, self._nodes,
            self._chance.addresses, rules.history, rules.longest, rule_out, replay, count, batch,
        )  # fmt: skip
        with self._chance.lock:
            used, self._nodes, self.gave_up = _walk(*given)
        return used


@kernel
def _walk(
    shelf: I64, shape: F64, ranked: I32, ints: Out[I32], reals: Out[F64], classes: I32, moves: I32,
    factors: F64, ceilings: F64, numbers: I32, values: F64, start: int, width: int, states: int,
    links: Out[I32], logs: Out[F64], children: Out[I32], nodes: int, chance: I64, history: I32,
    longest: int, rule_out: bool, replay: bool, count: int, batch: Out[I32],
) -> tuple[int, int, bool]:  # fmt: skip
    """Draw samples into `batch`, or `replay` those in it.

    Return how much of it was used, the number of nodes, and whether too many walks failed.
    """
    contexts = local(MAX_ORDER, np.int32)
    tokens, targets, weights = row_of(ints, reals)
    used = looks = failures = 0
    while count and logs[3 * _ROOT + _LEFT] > -np.inf and (looks < _LOOKS or not used):
        no_room = rule_out and 4 * (nodes + longest + 2) > len(links)
        if no_room or used + (0 if replay else longest) >= len(batch) or failures == _MOST_FAILURES:
            break
        at, stage, node, stop, first_new, promised = used, start, _ROOT, STUCK, nodes, 0.0
        while True:
            depth = contexts_after(shelf, history, batch[used:at], contexts)
            size, looked_at = fill_row(shelf, shape, ranked, ints, reals, contexts, depth)
            looks += looked_at
            whole = 0.0
            for i in range(size):
                move = stage * width + classes[tokens[i]]
                weights[i] *= factors[move]
                if states and tokens[i] != END and weights[i] > 0:
                    weights[i] *= values[moves[move] * states + numbers[targets[i]]]
                whole += weights[i]
            if not whole > 0:
                break
            scale = _discount(links, logs, children, node, tokens[:size], weights)
            excess = (promised - whole) * math.exp(-scale) if promised > whole else 0.0
            scale -= math.log(max(promised, whole))
            wanted, point = (batch[at], 0.0) if replay else (_ANY, uniform(chance))
            chosen, others = _choose(tokens[:size], weights, excess, wanted, point)
            if chosen == _ANY:
                break
            token = tokens[chosen]
            if token == END or at - used == longest:
                stop = ENDED if token == END else TRUNCATED
            if at - used == longest and not states:
                break  # Ended or truncated, the text is the same: one outcome.
            parent, node = node, _child(links, node, token)
            if rule_out:
                if node == _OUTSIDE:
                    node, nodes = nodes, nodes + 1
                    _attach(links, logs, parent, node, token)
                own = _probability(weights[chosen], logs[3 * node + _LEFT], scale)
                logs[3 * node + _OTHERS], logs[3 * node + _OWN] = math.log(others) + scale, own
            if stop != STUCK:
                break
            stage = moves[stage * width + classes[token]]
            if ceilings[stage] > 0:
                promised = ceilings[stage] * values[stage * states + numbers[targets[chosen]]]
            batch[at] = token
            at += 1
        if states and stop != ENDED:
            failures += 1
            if at == used and stop == STUCK:
                _empty(links, logs, _ROOT)
            if nodes > first_new:  # Forget the nodes of this walk.
                links[4 * links[4 * first_new + _PARENT] + _CHILD] = links[4 * first_new + _SIBLING]
                nodes = first_new
            continue
        if rule_out:
            _empty(links, logs, node)
        batch[at] = batch[at] if replay else stop
        used, count, failures = at + 1, count - 1, 0
    return used, nodes, failures == _MOST_FAILURES


@inline
def _discount(links: I32, logs: F64, children: I32, node: int, tokens: I32, weights: F64) -> float:
    """Multiply each weight by what is left after its token, and return the log of their scale."""
    child = links[4 * node + _CHILD]
    if child == _OUTSIDE:
        return 0.0
    while child != _OUTSIDE:
        children[links[4 * child + _TOKEN]] = child
        child = links[4 * child + _SIBLING]
    free, scale = 0.0, -np.inf
    for i in range(len(tokens)):
        if children[tokens[i]] == _OUTSIDE:
            free = max(free, weights[i])
        else:
            weights[i] = math.log(weights[i]) + logs[3 * children[tokens[i]] + _LEFT]
            scale = max(scale, weights[i])
    scale = max(scale, math.log(free))
    scale = scale if scale > -np.inf else 0.0
    shrink = math.exp(math.log(free) - scale)
    for i in range(len(tokens)):
        if children[tokens[i]] == _OUTSIDE:
            weights[i] = weights[i] / free * shrink if free > 0 else 0.0
        else:
            weights[i] = math.exp(weights[i] - scale)
            children[tokens[i]] = _OUTSIDE
    return scale


@inline
def _choose(
    tokens: I32, weights: F64, excess: float, wanted: int, point: float
) -> tuple[int, float]:
    """Return the place of the token `wanted`, and the weight of all else, `excess` included.

    If _ANY is wanted, draw by `point`, from [0, 1). The place is _ANY if it falls in the excess.
    """
    total = excess
    for i in range(len(tokens)):
        total += weights[i]
    chosen, others, passed = _ANY, 0.0, excess
    for i in range(len(tokens)):
        if weights[i] > 0 and passed <= point * total if wanted == _ANY else tokens[i] == wanted:
            chosen, others = i, passed
        passed += weights[i]
    for i in range(chosen + 1, len(tokens)):
        others += weights[i]
    return chosen, others


@inline
def _probability(weight: float, left: float, scale: float) -> float:
    """Undo `_discount`, for the log of a token's probability."""
    return math.log(weight) + scale - left if left > -np.inf else -np.inf


@inline
def _child(links: I32, node: int, token: int) -> int:
    child = links[4 * node + _CHILD]
    while child != _OUTSIDE and links[4 * child + _TOKEN] != token:
        child = links[4 * child + _SIBLING]
    return child  # type: ignore[no-any-return]


@inline
def _attach(links: I32, logs: F64, parent: int, node: int, token: int) -> None:
    links[4 * node + _TOKEN], links[4 * node + _PARENT] = token, parent
    links[4 * node + _CHILD], links[4 * node + _SIBLING] = _OUTSIDE, links[4 * parent + _CHILD]
    links[4 * parent + _CHILD], logs[3 * node + _LEFT] = node, 0.0


@inline
def _empty(links: I32, logs: F64, node: int) -> None:
    """Leave nothing of the node at which the latest walk stopped, and sum its ancestors again."""
    left = logs[3 * node + _LEFT] = -np.inf
    while node != _ROOT:
        left = np.logaddexp(logs[3 * node + _OTHERS], logs[3 * node + _OWN] + left)
        node = links[4 * node + _PARENT]
        logs[3 * node + _LEFT] = left
