"""Draw each token by its probability, times the look-ahead's value, times what is not excluded.

One attempt at a sample is a *walk*. A look-ahead may promise too much, because it ignores the
longest length or is only an upper bound. If it promised 0.5 where the next tokens add up to 0.4,
the walk fails there one time in five and starts again. That keeps the draw exact.

Values that have not quite settled are made bounds by promising a little more, their *slack*, at
each step. That alone would favour short samples, so a walk that ends risks the same slack for each
step by which it falls short of the longest length.

The samples that `unique` and `novel` forbid to draw again are kept in a trie of their tokens.
Suppose that after "a" come "b" with 0.7 and "c" with 0.3, and that every sample beginning "a b" is
excluded. Then 0.3 of the node "a" is *left*, and "a" is drawn with 0.3 times its usual weight:

    left(node) = sum over w of P(w|node) left(node w),    0 if excluded, 1 outside the trie

It is summed afresh, never subtracted from, so it is exactly zero when nothing is left.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import F64, I32, Out
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.distribution import DistributionMaker, contexts_after, fill_distribution
from tallygram.sampling.guided.graph import DONE
from tallygram.sampling.guided.lookahead import Lookahead
from tallygram.sampling.randomness import RandomStream, uniform
from tallygram.sampling.request import check_tables
from tallygram.sampling.rules import Rules
from tallygram.sampling.samples import ENDED, STUCK, TRUNCATED
from tallygram.text.spans import END

_OUTSIDE, _ROOT = 0, 1
"""The node that stands for everything outside the trie, and the node of the empty sample."""
_NODE_BYTES = 40
_ANY = -1  # No token in particular.
_READS = 1 << 24  # N-grams read in one call, so that Ctrl-C is noticed.
_MOST_FAILURES = 500


class _Excluded(NamedTuple):
    """Each array has an entry for each node. The last two are of the latest walk through it."""

    tokens: Out[I32]
    parents: Out[I32]
    first_children: Out[I32]
    next_siblings: Out[I32]
    log_left: Out[F64]
    """ln left(node)."""
    log_probs: Out[F64]
    """ln P(the node's token | its parent)."""
    log_others: Out[F64]
    """ln of what the parent's other tokens add to left(parent)."""

    def with_room(self, nodes: int) -> "_Excluded":
        """Return this trie, or a larger copy if it cannot hold so many nodes."""
        if nodes <= len(self.tokens):
            return self
        check_tables(2 * nodes * _NODE_BYTES, 0, "ask for fewer samples, or shorter ones")
        more = 2 * nodes - len(self.tokens)
        return _Excluded._make(np.concatenate([old, np.zeros(more, old.dtype)]) for old in self)


@inline
def _discount(trie: _Excluded, node: int, tokens: I32, weights: F64, child_by_token: I32) -> float:
    """Multiply the weight of each token after `node` by what is left of its child.

    The results are divided by their largest, lest they underflow; return ln of that divisor.
    `child_by_token` is scratch, with _OUTSIDE for every id before and after.
    """
    child = trie.first_children[node]
    if child == _OUTSIDE:
        return 0.0
    while child != _OUTSIDE:
        child_by_token[trie.tokens[child]] = child
        child = trie.next_siblings[child]
    outside, scale = 0.0, -np.inf  # The largest weight outside the trie, and ln of that inside.
    for i in range(len(tokens)):
        if child_by_token[tokens[i]] == _OUTSIDE:
            outside = max(outside, weights[i])
        else:
            weights[i] = math.log(weights[i]) + trie.log_left[child_by_token[tokens[i]]]
            scale = max(scale, weights[i])
    scale = max(scale, math.log(outside))
    scale = scale if scale > -np.inf else 0.0
    shrink = math.exp(math.log(outside) - scale)
    for i in range(len(tokens)):
        if child_by_token[tokens[i]] == _OUTSIDE:
            weights[i] = weights[i] / outside * shrink if outside > 0 else 0.0
        else:
            weights[i] = math.exp(weights[i] - scale)
            child_by_token[tokens[i]] = _OUTSIDE
    return scale


@inline
def _child_of(trie: _Excluded, node: int, token: int) -> int:
    """Return the node that a token leads to, or _OUTSIDE."""
    child = trie.first_children[node]
    while child != _OUTSIDE and trie.tokens[child] != token:
        child = trie.next_siblings[child]
    return child  # type: ignore[no-any-return]


@inline
def _exclude_path(trie: _Excluded, node: int) -> None:
    """Leave nothing of the node at which the latest walk stopped, and sum its ancestors again."""
    left = trie.log_left[node] = -np.inf
    while node != _ROOT:
        left = np.logaddexp(trie.log_others[node], trie.log_probs[node] + left)
        node = trie.parents[node]
        trie.log_left[node] = left


class GuidedSampler:
    """Draws batches of samples that obey the rules."""

    def __init__(
        self, maker: DistributionMaker, rules: Rules, lookahead: Lookahead, stream: RandomStream
    ) -> None:
        self._rules, self._lookahead, self._stream, self._nodes = (
            rules,
            lookahead,
            stream,
            _ROOT + 1,
        )
        self._maker = maker._replace(is_sorted=maker.is_cut)  # Sort only in order to cut.
        self._excluded = _Excluded(*np.zeros((4, _ROOT + 1), np.int32), *np.zeros((3, _ROOT + 1)))
        self._child_by_token = np.zeros(maker.vocabulary_size, np.int32)
        self.gave_up = False
        """Whether so many walks failed in a row that a better look-ahead is needed."""

    @property
    def is_exhausted(self) -> bool:
        """Whether nothing is left to draw."""
        return bool(self._excluded.log_left[_ROOT] == -np.inf)

    def draw(self, count: int, *, once: bool) -> I32:
        """Return up to `count` samples. With `once`, each is excluded as it is drawn."""
        batch = np.empty(min(16 * count, 1 << 18) + self._rules.longest + 1, np.int32)
        return batch[: self._walk(batch, count, exclude=bool(once), replay=False)]

    def exclude(self, batch: I32) -> None:
        """Never draw these samples again."""
        while len(batch) and not self.is_exhausted:
            batch = batch[self._walk(batch, len(batch), exclude=True, replay=True) :]

    def _walk(self, batch: I32, count: int, *, exclude: bool, replay: bool) -> int:
        history, longest = self._rules.history, self._rules.longest
        if exclude:
            self._excluded = self._excluded.with_room(self._nodes + longest + 2)
        with self._stream.lock:
            used, self._nodes, self.gave_up = _walk(
                history, longest, count, exclude, replay, self._maker, self._lookahead,
                self._excluded, self._nodes, self._child_by_token, self._stream.address, batch,
            )  # fmt: skip
        return used


@kernel
def _walk(
    history: I32, longest: int, count: int, exclude: bool, replay: bool, maker: DistributionMaker,
    lookahead: Lookahead, trie: _Excluded, nodes: int, child_by_token: Out[I32], stream: int,
    batch: Out[I32],
) -> tuple[int, int, bool]:  # fmt: skip
    """Draw `count` samples into `batch` or, with `replay`, follow those that are in it already.

    With `exclude`, each is excluded from later walks. `nodes` of the trie are in use.
    Return how much of the batch was used, the nodes now in use, and whether too many walks failed.
    """
    classes, moves, factors, ceilings, slack, numbers, values, start, width, states = lookahead
    contexts, has_rules = local(MAX_ORDER, np.int32), states > 0
    (tokens, targets, weights), is_bound = maker.latest, ceilings[DONE] > 0
    used = reads = failures = 0
    while count and trie.log_left[_ROOT] > -np.inf and (reads < _READS or not used):
        no_room = exclude and nodes + longest + 2 > len(trie.tokens)
        if no_room or used + (0 if replay else longest) >= len(batch) or failures == _MOST_FAILURES:
            break
        at, stage, node, stop, first_new, promised = used, start, _ROOT, STUCK, nodes, 0.0
        # The walk fails once its chance of being kept falls below the threshold.
        chance, threshold = 1.0, uniform(stream) if is_bound and not replay else 0.0
        while True:
            depth = contexts_after(maker.addresses, history, batch[used:at], contexts)
            size, new_reads = fill_distribution(maker, contexts, depth)
            reads += new_reads
            whole = 0.0
            for i in range(size):
                move = stage * width + classes[tokens[i]]
                weights[i] *= factors[move]
                if has_rules and tokens[i] != END and weights[i] > 0:
                    weights[i] *= values[moves[move] * states + numbers[targets[i]]]
                whole += weights[i]
            if not whole > 0:
                break
            scale = _discount(trie, node, tokens[:size], weights, child_by_token)
            scale -= math.log(whole)  # Now weight * exp(scale) is a probability.
            wanted, point = (batch[at], 0.0) if replay else (_ANY, uniform(stream))
            chosen, others = _choose(tokens[:size], weights, wanted, point)
            if chosen == _ANY:
                break
            token = tokens[chosen]
            chance *= whole / promised if promised > 0 else 1.0
            chance /= (1 + slack) ** (longest - (at - used)) if token == END else 1.0
            if chance < threshold:
                stop = TRUNCATED
                break
            if token == END or at - used == longest:
                stop = ENDED if token == END else TRUNCATED
            if at - used == longest and not has_rules:
                break  # Ended or truncated, the text is the same: one outcome.
            parent, node = node, _child_of(trie, node, token)
            if exclude:
                if node == _OUTSIDE:  # Add it to the trie, as its parent's first child.
                    node, nodes = nodes, nodes + 1
                    trie.tokens[node], trie.parents[node], trie.log_left[node] = token, parent, 0.0
                    trie.next_siblings[node] = trie.first_children[parent]
                    trie.first_children[parent], trie.first_children[node] = node, _OUTSIDE
                left = trie.log_left[node]
                log_prob = math.log(weights[chosen]) + scale - left  # This undoes `_discount`.
                trie.log_probs[node] = log_prob if left > -np.inf else -np.inf
                trie.log_others[node] = math.log(others) + scale
            if stop != STUCK:
                break
            stage = moves[stage * width + classes[token]]
            if threshold > 0:
                promised = ceilings[stage] * values[stage * states + numbers[targets[chosen]]]
            batch[at] = token
            at += 1
        if has_rules and stop != ENDED:
            failures += 1
            if at == used and stop == STUCK:
                _exclude_path(trie, _ROOT)
            if nodes > first_new:  # Forget the nodes of this walk.
                trie.first_children[trie.parents[first_new]] = trie.next_siblings[first_new]
                nodes = first_new
            continue
        if exclude:
            _exclude_path(trie, node)
        batch[at] = batch[at] if replay else stop
        used, count, failures = at + 1, count - 1, 0
    return used, nodes, failures == _MOST_FAILURES


@inline
def _choose(tokens: I32, weights: F64, wanted: int, point: float) -> tuple[int, float]:
    """Return the place of the token `wanted`, or _ANY if it has none, and the weight of all else.

    If _ANY is wanted, draw by `point`, from [0, 1).
    """
    total = 0.0
    for i in range(len(tokens)):
        total += weights[i]
    chosen, others, passed = _ANY, 0.0, 0.0
    for i in range(len(tokens)):
        if weights[i] > 0 and passed <= point * total if wanted == _ANY else tokens[i] == wanted:
            chosen, others = i, passed
        passed += weights[i]
    for i in range(chosen + 1, len(tokens)):
        others += weights[i]
    return chosen, others
