"""The backward pass: from each state and stage, the probability of going on to obey the rules.

    v(DONE, h) = 1
    v(s, h) = sum over w of q(w|h) v(move(s, w), the state after hw)

Drawing each token in proportion to its term is drawing from the model conditioned on the rules.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, I32, Out
from tallygram.runtime.intrinsics import prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.sampling.guided.graph import Graph
from tallygram.sampling.guided.stages import DONE, Stages
from tallygram.sampling.request import check_tables
from tallygram.sampling.rules.automata import DEAD
from tallygram.text.spans import START

_CANCELLED = 1e-6  # A sum this far below its terms has lost too many digits.
_SETTLED = 1e-8
_STEADY = 0.002
_NO_SCALE = -1e300
_AHEAD = 24  # Edges or states between a prefetch and its use.
_REMEDY = "lower --min-length and --max-length, drop a rule, or use a lower order"


class Lookahead(NamedTuple):
    """The kernel arguments that give v. Tables of two dimensions are flat."""

    classes: I32
    moves: I32
    factors: F64
    """By stage and class: what to multiply the next stage's values by. Zero for a dead move."""
    ceilings: F64
    """By stage: what takes its values to the scale of its terms. Zero where v is exact."""
    numbers: I32
    values: F64
    """By stage and state, each stage scaled so that long sequences do not underflow."""
    start: int
    width: int
    states: int

    @staticmethod
    def blind(size: int) -> "Lookahead":
        """Weigh all of `size` ids alike."""
        zeros = np.zeros(size, np.int32)
        return Lookahead(
            zeros, zeros[:1], np.ones(1), np.zeros(1), zeros[:0], np.ones(1), DONE, 1, 0
        )


def look_ahead(graph: Graph, stages: Stages, sweeps: int, gain: float = 1) -> Lookahead | None:
    """Fill the tables. Return None if stages in a cycle have not settled after so many sweeps.

    With a `gain` above 1, each step is multiplied by it. That bounds v from above for any rows
    whose probabilities are at most `gain` times the graph's.
    """
    check_tables(
        graph.nbytes + 8 * graph.states * (len(stages.moves) + 2 * max(map(len, stages.groups))),
        len(stages.moves) * len(graph.tokens),
        _REMEDY,
    )
    backward = _Backward(graph, stages, gain)
    with progress.task("Looking ahead", len(stages.groups)) as advance:
        for group in stages.groups:
            if len(group) == 1 and group[0] not in stages.moves[group[0]]:
                backward.update(group[0])
            elif not backward.settle(group, sweeps):
                return None
            advance(1)
    factors = np.concatenate([backward.factors(stage)[0] for stage in range(len(stages.moves))])
    moves = np.maximum(stages.moves, DONE)
    return Lookahead(
        stages.classes, moves.ravel(), factors, backward.ceilings * (gain > 1), graph.numbers,
        backward.values.ravel(), stages.start, moves.shape[1], graph.states,
    )  # fmt: skip


class _Backward:
    """v(s, h) = values[s, h] exp(scales[s])."""

    def __init__(self, graph: Graph, stages: Stages, gain: float) -> None:
        self._graph, self._stages, self._gain, self._visits = graph, stages, gain, 0
        count, width = stages.moves.shape
        self.values, self.ceilings = np.zeros((count, graph.states)), np.zeros(count)
        self._scales = np.full(count + 1, -np.inf)  # The last stands for DEAD.
        self.values[DONE], self._scales[DONE] = 1, 0
        self._sums, self._bounds = np.empty((2, graph.states))
        self._terms, self._marks = np.empty(len(graph.tokens)), np.zeros_like(stages.classes)
        self._normalisers = np.ones(graph.states)
        if len(graph.shorter):
            totals = self._add_up(np.full(width, DONE, np.int32), np.ones(width))
            np.divide(1, totals, out=self._normalisers, where=totals > 1e-300)

    def factors(self, stage: int) -> tuple[F64, float]:
        """Return the scale of each next stage relative to the largest, and the log of that."""
        scales = self._scales[self._stages.moves[stage]]
        largest = float(scales.max())
        return np.exp(scales - (largest if largest > -np.inf else 0)), largest

    def update(self, stage: int) -> None:
        """Work out one stage from those that follow it."""
        factors, scale = self.factors(stage)
        moves, values = self._stages.moves[stage], self.values[stage]
        sums = self._add_up(np.where(moves == DEAD, np.int32(DONE), moves), factors)
        largest = float(np.multiply(sums, self._normalisers, out=values).max())
        if largest > 0:
            values /= largest
        self.ceilings[stage] = largest * self._gain
        self._scales[stage] = scale + math.log(largest * self._gain) if largest > 0 else -np.inf

    def settle(self, group: list[int], sweeps: int) -> bool:
        """Update stages that lead to one another until no value moves. Tell whether none does.

        The changes soon shrink by a steady ratio, and the rest of that series is added at once.
        """
        moved = ratio = math.nan
        for _ in range(sweeps):
            changes, before = self.values[group], self._scales[group]
            for stage in group:
                self.update(stage)
            scales = np.maximum(self._scales[group], _NO_SCALE)
            shrinks, settled = np.exp(np.minimum(before - scales, 100)), True
            for change, shrink, stage in zip(changes, shrinks, group, strict=True):
                change *= -shrink
                change += self.values[stage]
                settled = settled and bool((np.abs(change) <= _SETTLED * self.values[stage]).all())
            if settled:
                return True
            moved_before, ratio_before, top = moved, ratio, scales.argmax()
            moved = float(changes[top].sum())
            ratio = moved / float(moved_before * shrinks[top] or math.nan)
            if ratio > 1 and self._gain > 1 and abs(ratio - ratio_before) < _STEADY:
                break
            if ratio > 0 and abs(ratio - ratio_before) < _STEADY * (1 - ratio):
                for change, stage in zip(changes, group, strict=True):
                    values = self.values[stage]
                    np.maximum(values + change * (ratio / (1 - ratio)), values / 2, out=values)
                moved = math.nan
        return False

    def _add_up(self, moves: I32, factors: F64) -> F64:
        self._visits += len(self._terms)
        check_tables(0, self._visits, _REMEDY)
        _add_up(
            *self._graph[:-1], self._stages.classes, moves, factors, self.values.ravel(),
            self._terms, self._bounds, self._marks, self._sums,
        )  # fmt: skip
        return self._sums


@kernel
def _add_up(
    offsets: I32, tokens: I32, targets: I32, weights: F64, shorter: I32, fallbacks: F64,
    classes: I32, moves: I32, factors: F64, values: F64, terms: Out[F64], bounds: Out[F64],
    marks: Out[I32], sums: Out[F64],
) -> None:  # fmt: skip
    """sum(h) = its own terms + fallback(h) (sum(h') - the terms of h' that it overrides)

    `bounds` has the largest quantity that went into each sum, to which its rounding is relative.
    """
    for edge in range(len(tokens)):
        ahead = min(edge + _AHEAD, len(tokens) - 1)
        prefetch(values, moves[classes[tokens[ahead]]] * len(sums) + targets[ahead])
        kind = classes[tokens[edge]]
        terms[edge] = (
            weights[edge] * factors[kind] * values[moves[kind] * len(sums) + targets[edge]]
        )
    for state in range(len(sums)):
        total = overridden = 0.0
        falls_back = fallbacks[state] > 0
        for edge in range(offsets[state], offsets[state + 1]):
            total += terms[edge]
            if falls_back:
                prefetch(terms, shorter[min(edge + _AHEAD, len(tokens) - 1)])
                overridden += terms[shorter[edge]]
        bound = total
        if falls_back:
            ahead = shorter[min(state + _AHEAD, len(tokens) - 1)] + 1
            prefetch(sums, ahead)
            prefetch(bounds, ahead)
            fallback = shorter[state - 1] + 1
            total += fallbacks[state] * (sums[fallback] - overridden)
            bound = max(total, fallbacks[state] * bounds[fallback])
            if total < _CANCELLED * bound:
                total = bound = _term_by_term(
                    offsets, tokens, shorter, fallbacks, terms, marks, state
                )
        sums[state], bounds[state] = total, bound


@inline
def _term_by_term(
    offsets: I32, tokens: I32, shorter: I32, fallbacks: F64, terms: F64, marks: I32, state: int
) -> float:
    """Add up a row with no subtraction, so that what is impossible comes to exactly zero."""
    marks[START] += 1  # No edge weighs anything on START, so its place holds the current mark.
    total, weight = 0.0, 1.0
    while weight > 0:
        for edge in range(offsets[state], offsets[state + 1]):
            if marks[tokens[edge]] != marks[START]:
                marks[tokens[edge]] = marks[START]
                total += weight * terms[edge]
        weight *= fallbacks[state]
        state = shorter[max(state - 1, 0)] + 1
    return total
