"""Work out how likely a half-drawn sample is to go on and obey the rules.

Suppose that a name must end in "q", and the model gives "a" 0.6 and "i" 0.4 as the next letter.
If 1% of names go on to end in "q" after "a", and 6% after "i", then the two are drawn in the
ratio 0.6 * 0.01 to 0.4 * 0.06. That is exactly the model conditioned on the rule.

The 1% and 6% are *values*. A value v(s, h) depends on the stage s that the rules are in and on the
model's state h (see `graph.py` for both). Values are worked out backwards from the end:

    v(DONE, h) = 1
    v(s, h) = sum over tokens w of q(w|h) v(the stage after w, the state after w)

Each product in that sum is called a *term*.

`Planner` tries up to three look-aheads, from the cheapest to the surest:

1. Under top-p with a large vocabulary: an upper bound, worked out from the uncut distributions.
2. If many lengths are allowed: one that ignores the longest length, and so needs few stages. In a
   large model its values settle only roughly, and the sampler makes up for that.
3. One that counts every length. It is exact, so no attempt at a sample fails.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, I32, Bool, Out
from tallygram.runtime.errors import OPTION, LimitError
from tallygram.runtime.intrinsics import prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.sampling.distribution import ROUNDING, DistributionMaker
from tallygram.sampling.guided.graph import (
    DONE,
    Graph,
    Stages,
    StickyStates,
    backed_off,
    explored,
    is_steep,
    stages_of,
)
from tallygram.sampling.request import check_tables
from tallygram.sampling.rules import Rules
from tallygram.text.spans import START

_CANCELLED = 1e-6  # A difference this far below what was subtracted has lost too many digits.
_SETTLED = 1e-8  # A value has settled once a sweep changes it by less than this share.
_WASTE = 0.1  # About this share of walks may fail, so that a large model takes fewer sweeps.
_STEADY = 0.002  # Two ratios this close count as the same.
_NO_SCALE = -1e300  # Stands for ln 0 where minus infinity would give NaN.
_AHEAD = 24  # Edges or states between a prefetch and its use.
_REMEDY = (
    f"lower {OPTION.min_length}, {OPTION.max_length} and {OPTION.max_chars}, drop a rule, or use a "
    "lower order"
)
_NEAR = 32  # So few lengths to choose from are quicker to count than to leave open.
_LARGE_VOCABULARY = 128  # Ids. Above this, to list what every context keeps is the last resort.
_LEAST_YIELD = 0.01  # The share of attempts that a bound should let succeed.


class Lookahead(NamedTuple):
    """The values, as the sampler reads them. Tables of two dimensions are stored flat.

    The values of long sequences would underflow, so each stage's are divided by their largest.
    `factors` puts the stages that can come next back on one scale.
    """

    classes: I32
    """The class of each id."""
    moves: I32
    """[stage, class]: the next stage."""
    factors: F64
    """[stage, class]: what to multiply the next stage's values by. Zero if a rule forbids it."""
    ceilings: F64
    """[stage]: times a value, the most that its terms can sum to. Zero if the values are exact."""
    slack: float
    """The share of a value by which its terms may exceed it. The ceilings allow for this."""
    state_numbers: I32
    """As in `Graph`."""
    values: F64
    """[stage, state]: the scaled value."""
    start: int
    """The stage after the prefix."""
    class_count: int
    state_count: int
    """Zero if there are no rules, and so no values."""


def look_ahead(
    graph: Graph, stages: Stages, sweeps: int, slack: float = 0.0, gain: float = 1
) -> Lookahead | None:
    """Work out all values. Return None if those of a cycle have not settled after `sweeps` passes.

    With `slack`, values have settled once a sweep changes them by less than that share.

    Each step's probability is multiplied by `gain`. Top-p 0.9 raises no probability by more than
    1 / 0.9, so that gain over the uncut model gives an upper bound on the values under top-p.
    """
    count, states = len(stages.moves), len(graph.backoffs)
    nbytes = graph.nbytes + 8 * states * (count + 2 * max(map(len, stages.groups)))
    check_tables(nbytes, count * len(graph.edges.tokens), _REMEDY)
    backward = _Backward(graph, stages, gain)
    with progress.task("Looking ahead", len(stages.groups)) as advance:
        for group in stages.groups:
            if len(group) == 1 and group[0] not in stages.moves[group[0]]:
                backward.update(group[0])
            elif not backward.settle(group, sweeps, slack or _SETTLED):
                return None
            advance(1)
    factors, next_scales = zip(*map(backward.factors, range(count)), strict=True)
    ceilings = np.exp(backward.scales[:-1] - next_scales) * (1 + slack) * (slack > 0 or gain > 1)
    moves = np.maximum(stages.moves, DONE)
    return Lookahead(
        stages.classes, moves.ravel(), np.concatenate(factors), ceilings, slack,
        graph.state_numbers, backward.values.ravel(), stages.start, moves.shape[1], states,
    )  # fmt: skip


class _Sums(NamedTuple):
    """What `_add_up` writes for one stage."""

    terms: Out[F64]
    """For each edge: its weight times the value that it leads to."""
    totals: Out[F64]
    """For each state: the sum of the terms of all its tokens, backed-off ones included."""
    magnitudes: Out[F64]
    """For each state: the largest number that went into its total, which sets its rounding."""
    last_seen: Out[I32]
    """For each id: the latest call of `_term_by_term` that counted it."""


class _Backward:
    """The values while they are worked out: v(s, h) = values[s, h] * exp(scales[s])."""

    def __init__(self, graph: Graph, stages: Stages, gain: float) -> None:
        self._graph, self._stages, self._gain, self._reads = graph, stages, gain, 0
        (count, width), states = stages.moves.shape, len(graph.backoffs)
        self.values = np.zeros((count, states))
        self.scales = np.full(count + 1, -np.inf)  # The last stands for DEAD.
        self.values[DONE], self.scales[DONE] = 1, 0
        terms, (totals, magnitudes) = np.empty(len(graph.edges.tokens)), np.empty((2, states))
        self._sums = _Sums(terms, totals, magnitudes, np.zeros_like(stages.classes))
        self._normalisers = np.ones(states)  # What makes each state's weights sum to 1.
        if len(graph.suffixes):
            every = np.ones(width, np.bool_)
            totals = self._add_up(np.full(width, DONE, np.int32), np.ones(width), every)
            np.divide(1, totals, out=self._normalisers, where=totals > 1e-300)

    def factors(self, stage: int) -> tuple[F64, float]:
        """Return each next stage's scale over the largest of them, and ln of that largest."""
        scales = self.scales[self._stages.moves[stage]]
        largest = float(scales.max()) if scales.max() > -np.inf else 0.0
        return np.exp(scales - largest), largest

    def update(self, stage: int) -> None:
        """Work out one stage from those that follow it."""
        factors, scale = self.factors(stage)
        moves, values = self._stages.moves[stage], self.values[stage]
        enters = self._stages.entrances[stage]
        sums = self._add_up(np.maximum(moves, DONE), factors, enters)  # DEAD has the factor 0.
        largest = float(np.multiply(sums, self._normalisers, out=values).max())
        if largest > 0:
            values /= largest
        self.scales[stage] = scale + math.log(largest * self._gain) if largest > 0 else -np.inf

    def settle(self, group: list[int], sweeps: int, tolerance: float) -> bool:
        """Update the stages of a cycle over and over. Tell whether their values stopped changing.

        Each sweep soon changes the values by a steady ratio r of the change before. All the later
        changes then add up to r / (1 - r) times the latest, and are added at once.
        """
        moved = ratio = math.nan
        sticky, stages = None, self._stages
        if self._graph.is_large and self._gain == 1:
            if stages.allows_anything(group[0]):  # Only the longest length can still be broken.
                self.values[group], self.scales[group] = 1, 0
            else:
                sticky = StickyStates(self._graph, self._normalisers, stages, group)
        # The ratio is steadiest in the stage that the most tokens lead to.
        busiest = (stages.entrances[group] @ np.bincount(stages.classes)).argmax()
        changes = np.empty((len(group), self.values.shape[1]))
        for _ in range(sweeps):
            # `changes` starts as the old values, and becomes new less old, on the new scales.
            before = self.scales[group]
            for change, stage in zip(changes, group, strict=True):
                change[:] = self.values[stage]
                self.update(stage)
            scales = np.maximum(self.scales[group], _NO_SCALE)
            shrinks, settled = np.exp(np.minimum(before - scales, 100)), True
            for change, shrink, stage in zip(changes, shrinks, group, strict=True):
                settled &= _to_changes(change, shrink, self.values[stage], tolerance)
            if settled:
                return True
            if sticky:
                sticky.carry(self.values, changes, scales)
            moved_before, ratio_before = moved, ratio
            moved = float(changes[busiest].sum())
            ratio = moved / float(moved_before * shrinks[busiest] or math.nan)
            if ratio > 1 and self._gain > 1 and abs(ratio - ratio_before) < _STEADY:
                break  # The bound grows without end.
            if ratio > 0 and abs(ratio - ratio_before) < _STEADY * (1 - ratio):
                for change, stage in zip(changes, group, strict=True):
                    values = self.values[stage]
                    np.maximum(values + change * (ratio / (1 - ratio)), values / 2, out=values)
                moved = math.nan
        return False

    def _add_up(self, moves: I32, factors: F64, enters: Bool) -> F64:
        self._reads += len(self._sums.terms)
        check_tables(0, self._reads, _REMEDY)
        classes, values = self._stages.classes, self.values.ravel()
        _add_up(self._graph, classes, moves, factors, enters, values, self._sums)
        return self._sums.totals


@kernel
def _to_changes(old: Out[F64], shrink: float, new: F64, tolerance: float) -> bool:
    """Replace `old` by new - shrink * old. Tell whether every value has settled."""
    settled = True
    for i in range(len(new)):
        old[i] = new[i] - shrink * old[i]
        settled &= abs(old[i]) <= tolerance * (new[i] - old[i])
    return settled


@kernel
def _add_up(
    graph: Graph, classes: I32, moves: I32, factors: F64, enters: Bool, values: F64, sums: _Sums
) -> None:
    """Sum the terms of every state, for one stage, whose `moves` and `factors` are by class.

    A state shares most of its distribution with its suffix, so that sum is used again:

        total(h) = h's own terms + backoff(h) * (total(suffix) - the suffix's terms for h's tokens)

    `enters` tells which classes lead to this stage. Just after "q", a sample cannot be in a state
    that ends in another token, so such states are given 0.
    """
    offsets, (tokens, targets, weights), suffixes, backoffs, _ = graph
    terms, totals, magnitudes, _ = sums
    for state in range(len(totals)):
        if state and len(suffixes) and not enters[classes[np.uint32(tokens[state - 1])]]:
            totals[state] = 0
            continue
        total = overridden = 0.0
        backs_off = backoffs[state] > 0
        # Unsigned indexes need no check for a negative, which saves a quarter of the time.
        for edge in range(np.uint32(offsets[state]), np.uint32(offsets[state + 1])):
            ahead = np.uint32(min(edge + _AHEAD, len(tokens) - 1))
            kind = np.uint32(classes[np.uint32(tokens[edge])])
            first = moves[kind] * len(totals)
            prefetch(values, first + targets[ahead])  # Most tokens lead to the same stage.
            terms[edge] = weights[edge] * factors[kind] * values[np.uint64(first + targets[edge])]
            total += terms[edge]
            if backs_off:
                prefetch(terms, suffixes[ahead])
                overridden += terms[np.uint32(suffixes[edge])]
        magnitude = total
        if backs_off:
            later = suffixes[np.uint32(min(state + _AHEAD, len(tokens) - 1))] + 1
            prefetch(totals, later)
            prefetch(magnitudes, later)
            suffix = np.uint32(suffixes[state - 1] + 1)
            total += backoffs[state] * (totals[suffix] - overridden)
            magnitude = max(total, backoffs[state] * magnitudes[suffix])
            if total < _CANCELLED * magnitude:
                total = magnitude = _term_by_term(graph, sums, state)
        totals[state], magnitudes[state] = total, magnitude


@inline
def _term_by_term(graph: Graph, sums: _Sums, state: int) -> float:
    """Add up a state's terms with no subtraction, so that the impossible comes to exactly zero."""
    tokens, last_seen = graph.edges.tokens, sums.last_seen
    last_seen[START] += 1  # START is never drawn, so its place is free to count the calls.
    total, weight = 0.0, 1.0
    while weight > 0:
        for edge in range(graph.offsets[state], graph.offsets[state + 1]):
            if last_seen[tokens[edge]] != last_seen[START]:
                last_seen[tokens[edge]] = last_seen[START]
                total += weight * sums.terms[edge]
        weight *= graph.backoffs[state]
        state = graph.suffixes[max(state - 1, 0)] + 1
    return total


class Planner:
    """Makes look-aheads for a request's rules, or for fewer of them, over one graph."""

    def __init__(self, model: BackoffModel, maker: DistributionMaker, rules: Rules) -> None:
        self._model, self._maker, self._rules = model, maker, rules
        self._depth = rules.longest if is_near(rules) else np.iinfo(np.int32).max

    def is_cheap(self, rules: Rules) -> bool:
        """Tell whether other rules can be tried too, on the graph that is made already."""
        if "_graph" not in vars(self) or self._graph.is_large:
            return False
        return rules.longest <= self._depth

    def lookaheads(self, rules: Rules) -> Iterator[Lookahead]:
        """Yield look-aheads. Each draws exactly, but only the last never wastes an attempt."""
        return filter(None, self._attempts(rules))

    def _attempts(self, rules: Rules) -> Iterator[Lookahead | None]:
        maker = self._maker
        if not rules.can_reject:  # With no rules, all ids are weighed alike.
            zeros, one = np.zeros(maker.vocabulary_size, np.int32), np.ones(1)
            yield Lookahead(zeros, zeros[:1], one, np.zeros(1), 0.0, zeros[:0], one, DONE, 1, 0)
            return
        sweeps = rules.longest - rules.shortest
        # Top-p keeps too many tokens of a large vocabulary to list, but the uncut model is a bound.
        has_only_top_p = maker.top_p < 1 and maker.top_k == maker.vocabulary_size
        if has_only_top_p and maker.vocabulary_size > _LARGE_VOCABULARY and not is_steep(maker):
            kept_share = maker.top_p * ROUNDING  # The least share of the mass that is kept.
            counted = kept_share ** (rules.longest + 1) >= _LEAST_YIELD or is_near(rules)
            with contextlib.suppress(LimitError):
                stages, gain = stages_of(rules, counted=counted), 1 / kept_share
                yield look_ahead(backed_off(self._model, maker), stages, sweeps, 0.0, gain)
        if not is_near(rules):
            slack = _WASTE / (rules.longest + 1) if self._graph.is_large else 0.0
            yield look_ahead(self._graph, stages_of(rules, counted=False), sweeps, slack)
        yield look_ahead(self._graph, stages_of(rules, counted=True), 0)

    @functools.cached_property
    def _graph(self) -> Graph:
        if self._maker.is_cut or is_steep(self._maker):
            return explored(self._model, self._maker, self._rules.history, self._depth)
        return backed_off(self._model, self._maker)


def is_near(rules: Rules) -> bool:
    """Tell whether the bounds on length are close together."""
    return rules.longest - rules.shortest <= _NEAR
