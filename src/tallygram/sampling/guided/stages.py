"""Fold the bounds on length into the rules' automaton.

A *stage* is how far a sample has come in obeying the rules: a state of the automaton, together
with the length so far where that matters. Under "ends with a, at most 3 tokens", one stage is
"two tokens drawn, and the last was not a". From there only "a" and then the end are allowed.
"""

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from tallygram.runtime import host
from tallygram.runtime.arrays import I32, Bool
from tallygram.sampling.rules.automata import DEAD, check_size
from tallygram.sampling.rules.combined import Rules
from tallygram.text.spans import END

DONE = 0
"""The stage after the end."""


class Stages(NamedTuple):
    """An automaton whose states are stages. It also reads the end token."""

    classes: I32
    """The class of each id. The end has the last class to itself."""
    moves: I32
    """moves[stage, class] is the next stage, or DEAD."""
    start: int
    groups: list[list[int]]
    """Stages that form a cycle share a group. A group leads to itself, earlier ones or DONE."""
    entrances: Bool
    """entrances[stage, class] tells whether that class can lead to the stage."""

    def allows_anything(self, stage: int) -> bool:
        """Tell whether a sample in this stage may go on with any tokens, and end at any time."""
        return bool((self.moves[stage, :-1] == stage).all() and self.moves[stage, -1] == DONE)


def stages_of(rules: Rules, *, counted: bool) -> Stages:
    """Count lengths up to the longest allowed or, if not `counted`, only up to the shortest.

    Stages with the same moves are merged, and those that cannot end in time are left out.
    """
    automaton = rules.automaton
    size, width = automaton.moves.shape
    distances = automaton.distances()
    # reached[n] lists the states that n tokens can lead to, and that can still end in time.
    reached, total = [np.zeros(1, np.int32)], 0
    while len(reached) <= (rules.longest if counted else rules.shortest) and len(reached[-1]):
        states = np.setdiff1d(automaton.moves[reached[-1]], [DEAD])
        reached.append(states[distances[states] <= rules.longest - len(reached)])
        total += len(reached[-1])
        check_size(total, width)

    def rows(states: I32, following: I32, length: int) -> list[list[int]]:
        """Return the moves of `states`, where `following` is each state's stage a token later."""
        ends = np.where(automaton.accepts[states] & (length >= rules.shortest), DONE, DEAD)
        return list(np.column_stack([following[automaton.moves[states]], ends]).tolist())

    moves, groups = [[DEAD] * (width + 1)], []
    stage_of = np.full(size + 1, DEAD, np.int32)  # The last stands for DEAD itself.
    if not counted:  # Past the shortest length, each state is one stage whatever the length.
        states = np.arange(size, dtype=np.int32)
        stage_of[:size] = states + 1
        moves += rows(states, stage_of, rules.shortest)
        groups = [(group + 1).tolist() for group in _cycles(automaton.moves, distances)]
        reached.pop()
    numbers = {tuple(moves[DONE]): DEAD}
    for length, states in reversed(list(enumerate(reached))):
        following, stage_of = stage_of, np.full(size + 1, DEAD, np.int32)
        for state, row in zip(states, rows(states, following, length), strict=True):
            stage_of[state] = numbers.setdefault(tuple(row), len(moves))
            if stage_of[state] == len(moves):
                groups.append([len(moves)])
                moves.append(row)
    classes = automaton.classes.copy()
    classes[END] = width
    table, entrances = np.array(moves, np.int32), np.zeros((len(moves) + 1, width + 1), np.bool_)
    entrances[table, np.arange(width + 1)] = True  # The last row stands for DEAD.
    return Stages(classes, table, int(stage_of[0]), groups, entrances)


def _cycles(moves: I32, distances: I32) -> list[I32]:
    """Return the strongly connected components, each after those that it leads to.

    Within one, the states nearest to acceptance come first.
    """
    if len(moves) == 1:
        return [np.zeros(1, np.int32)]
    host.make_room_for_scipy()
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    sources, targets = np.nonzero(moves != DEAD)[0], moves[moves != DEAD]
    graph = csr_array((np.ones(len(sources)), (sources, targets)), shape=(len(moves),) * 2)
    count, labels = connected_components(graph, connection="strong")
    sorter = TopologicalSorter[int](dict.fromkeys(range(count), ()))
    for source, target in np.unique([labels[sources], labels[targets]], axis=1).T.tolist():
        if source != target:
            sorter.add(source, target)
    nearest = np.argsort(distances, kind="stable").astype(np.int32)
    return [nearest[labels[nearest] == label] for label in sorter.static_order()]
