"""Help the values of a large model to settle where the model is in a rut.

After "- - - -", a model of manuals may give "-" a probability of 0.99. A sweep carries a change in
the values back by one token, so that state takes over a thousand sweeps to settle, and a notice
that the corpus repeats takes one for each of its words. Such states are few. So after each sweep,
a small linear system gives what all later sweeps would carry along their edges. This only hastens
the values: a whole sweep still decides whether they have settled.
"""

import numpy as np

from tallygram.counts.trie import owners
from tallygram.runtime import host
from tallygram.runtime.arrays import F64
from tallygram.sampling.guided.graph import Graph
from tallygram.sampling.guided.stages import Stages

_LIKELY = 0.02  # The least probability of an edge that is followed.
# A state is in a rut if the next so many tokens all take likely edges, with at least this chance.
_RUT_LENGTH, _RUT_CHANCE = 8, 0.03
_MOST_RUTS = 0.05  # As a share of the states.
_LEAK = 1e-6  # Keeps the system solvable when a loop has no way out.
_LEAST_SCALE = -600  # A natural log that does not underflow.


class Ruts:
    """The likely edges between states that are in a rut, for the stages of one cycle."""

    def __init__(self, graph: Graph, normalisers: F64, stages: Stages, group: list[int]) -> None:
        host.make_room_for_scipy()
        from scipy.sparse import csc_array, csr_array, identity
        from scipy.sparse.linalg import spilu

        sources, (tokens, targets, weights) = owners(graph.offsets), graph.edges
        probs = weights * normalisers[sources]
        edges = np.flatnonzero(probs > _LIKELY)
        chances = np.ones(len(normalisers))
        likely = csr_array((probs[edges], (sources[edges], targets[edges])), (len(chances),) * 2)
        for _ in range(_RUT_LENGTH):
            chances = likely @ chances
        in_rut = chances > max(_RUT_CHANCE, np.quantile(chances, 1 - _MOST_RUTS))
        edges = edges[in_rut[sources[edges]] & in_rut[targets[edges]]]
        self._states, places = np.flatnonzero(in_rut), in_rut.cumsum() - 1
        self._cells = np.ix_(np.array(group), self._states)

        # The system has an unknown for each pair of a stage in `group` and a state in a rut.
        size = len(group) * len(self._states)
        firsts = np.full(len(stages.moves) + 1, -1)  # The last stands for DEAD.
        firsts[group] = np.arange(len(group)) * len(self._states)
        after = firsts[stages.moves[group]][:, stages.classes[tokens[edges]]]
        members, staying = np.nonzero(after >= 0)
        before, after, edges = firsts[group][members], after[members, staying], edges[staying]
        cells = before + places[sources[edges]], after + places[targets[edges]]
        system = identity(size) * (1 + _LEAK) - csr_array((probs[edges], cells), (size, size))
        self._solve = spilu(csc_array(system), 1e-6, fill_factor=5, diag_pivot_thresh=0).solve
        # A sweep has already passed each stage's changes on to the stages later in `group`.
        self._not_passed_on = csr_array((probs[edges] * (after >= before), cells), (size, size))

    def carry(self, values: F64, changes: F64, scales: F64) -> None:
        """Add to `values`, and to a sweep's `changes`, what later sweeps would bring along ruts.

        `changes` and `scales` have an entry for each stage of the cycle.
        """
        units = np.exp(np.maximum(scales - scales.max(), _LEAST_SCALE))[:, None]
        carried = self._solve(self._not_passed_on @ (changes[:, self._states] * units).ravel())
        old = values[self._cells]
        # A positive value must stay positive, and a zero must stay zero.
        added = np.maximum(carried.reshape(old.shape) / units, -old / 2) * (old > 0)
        values[self._cells] += added
        changes[:, self._states] += added
