"""Lay out the model and the rules as the two graphs that the look-ahead works on.

The model's contexts are states, and its n-grams are edges between them. In a trigram model, "a b c"
is an edge from the state "a b" to the state "b c". A token that has no edge from "a b" is looked up
in the state of its suffix, "b".

The rules' graph is their automaton, with the bounds on length folded in. A *stage* is how far a
sample has come in obeying the rules: a state of the automaton, together with the length so far
where that matters. Under "ends with a, at most 3 tokens", one stage is "two tokens drawn, and the
last was not a". From there only "a" and then the end are allowed.
"""

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import suffix_nodes
from tallygram.backoff.model import BackoffModel
from tallygram.counts.table import owners
from tallygram.runtime import resources
from tallygram.runtime.arrays import F64, I32, Bool, Out, offsets_of
from tallygram.runtime.errors import OPTION
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.resources import thread_count
from tallygram.sampling.automata import DEAD, check_size
from tallygram.sampling.distribution import DistributionMaker, contexts_after, fill_distribution
from tallygram.sampling.request import check_tables
from tallygram.sampling.rules import Rules
from tallygram.text.spans import END, START, UNKNOWN

DONE = 0
"""The stage after the end."""
_UNMET = -1
_STEEPEST = 50  # Above this power, a state's edges can underflow beside those that they override.
_EDGE_BYTES, _STATE_BYTES = 28, 56  # The scratch arrays of a backward pass included.
_SMALL_GRAPH = 1 << 24  # Bytes.
_READS = 1 << 24  # N-grams read between checks on the limits.
_LIKELY = 0.02  # The least probability of an edge that is followed.
# A state is sticky if the next so many tokens all take likely edges, with at least this chance.
_STICKY_LENGTH, _STICKY_CHANCE = 3, 0.03
_MOST_STICKY = 0.1  # As a share of the states.
_LEAK = 1e-6  # Keeps the system solvable when a loop has no way out.
_LEAST_SCALE = -600  # A natural log that does not underflow.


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

    def moves_of(states: I32, following: I32, length: int) -> list[list[int]]:
        """Return the moves of `states`, where `following` is each state's stage a token later."""
        ends = np.where(automaton.accepts[states] & (length >= rules.shortest), DONE, DEAD)
        return list(np.column_stack([following[automaton.moves[states]], ends]).tolist())

    moves, groups = [[DEAD] * (width + 1)], []
    stage_of = np.full(size + 1, DEAD, np.int32)  # The last stands for DEAD itself.
    if not counted:  # Past the shortest length, each state is one stage whatever the length.
        states = np.arange(size, dtype=np.int32)
        stage_of[:size] = states + 1
        moves += moves_of(states, stage_of, rules.shortest)
        groups = [(group + 1).tolist() for group in _cycles(automaton.moves, distances)]
        reached.pop()
    numbers = {tuple(moves[DONE]): DEAD}
    for length, states in reversed(list(enumerate(reached))):
        following, stage_of = stage_of, np.full(size + 1, DEAD, np.int32)
        for state, targets in zip(states, moves_of(states, following, length), strict=True):
            stage_of[state] = numbers.setdefault(tuple(targets), len(moves))
            if stage_of[state] == len(moves):
                groups.append([len(moves)])
                moves.append(targets)
    classes = automaton.classes.copy()
    classes[END] = width
    table, entrances = np.array(moves, np.int32), np.zeros((len(moves) + 1, width + 1), np.bool_)
    entrances[table, np.arange(width + 1)] = True  # The last entry stands for DEAD.
    return Stages(classes, table, int(stage_of[0]), groups, entrances)


def _cycles(moves: I32, distances: I32) -> list[I32]:
    """Return the strongly connected components, each after those that it leads to.

    Within one, the states nearest to acceptance come first.
    """
    if len(moves) == 1:
        return [np.zeros(1, np.int32)]
    resources.make_room_for_scipy()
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


class _Edges(NamedTuple):
    """One entry for each edge, in the order of the states that they leave."""

    tokens: Out[I32]
    targets: Out[I32]
    """The state that it leads to."""
    weights: Out[F64]
    """In proportion to q(w|h) among the tokens of one state."""


class Graph(NamedTuple):
    """A state's distribution is its own edges, and its suffix's for every other token.

    A state comes after its suffix.
    """

    offsets: I32
    """The edges of state s are those from offsets[s] up to offsets[s + 1]."""
    edges: _Edges
    suffixes: I32
    """For each edge, such as "a b c", the edge of its suffix, "b c". Empty if no state backs off.

    State s is the n-gram of edge s - 1, so its suffix is the state suffixes[s - 1] + 1.
    """
    backoffs: F64
    """For each state, the factor on its suffix's edges. Zero if it does not back off."""
    state_numbers: I32
    """For each context, as `TokenList.states` numbers them, its state in this graph."""

    @property
    def nbytes(self) -> int:
        """The memory that it takes to work on this graph."""
        return _bytes(len(self.backoffs), len(self.edges.tokens))

    @property
    def is_large(self) -> bool:
        """Whether a pass over it takes more than a millisecond or two."""
        return self.nbytes > _SMALL_GRAPH


def _bytes(states: float, edges: float) -> int:
    return int(states * _STATE_BYTES + edges * _EDGE_BYTES)


def is_steep(maker: DistributionMaker) -> bool:
    """Tell whether the temperature is too low for `backed_off`."""
    return maker.power > _STEEPEST


def backed_off(model: BackoffModel, maker: DistributionMaker) -> Graph:
    """Make the graph of the whole trie, with the temperature but without top-k and top-p.

    Each distribution is divided by a bound on its largest weight, so that a low temperature does
    not make all of it underflow.
    """
    sizes, power = model.trie.sizes, maker.power
    remedy = "ask for something more common, or use a lower order or a pruned model"
    check_tables(_bytes(sum(sizes[:-1]), sum(sizes)), 0, remedy)
    trie, level_suffixes = model.trie, suffix_nodes(model.trie, thread_count(None))
    firsts = offsets_of(np.array(sizes)).tolist()
    offsets, suffixes, weights, backoffs = [], [], [], []
    largest = np.zeros(1)
    for level in range(model.order):
        log_probs, bounds = model.log_probs[level].astype(np.float64), trie.offsets(level)
        log_probs[(trie.tokens[level] == START) | (trie.tokens[level] == UNKNOWN)] = -np.inf
        inherited = np.full(1, -np.inf)
        if level:
            inherited = model.backoffs[level - 1] + largest[level_suffixes[level - 1]]
        largest, contexts = inherited.copy(), owners(bounds)
        np.maximum.at(largest, contexts, log_probs)
        scale = np.where(largest > -np.inf, largest, 0)
        weights.append(np.exp(power * (log_probs - scale[contexts])))
        backoffs.append(np.exp(power * (inherited - scale)))
        offsets.append(bounds[:-1] + firsts[level])
        suffixes.append(level_suffixes[level] + (firsts[level - 1] if level else -1))
    # An n-gram leads to itself as a context or, if it is too long for that, to its suffix.
    numbers = np.arange(1 + firsts[-2], dtype=np.int32)
    targets = np.concatenate([numbers[1:], suffixes[-1] + 1])
    return Graph(
        np.concatenate([*offsets, [firsts[-1]]], dtype=np.int32),
        _Edges(np.concatenate(trie.tokens), targets, np.concatenate(weights)),
        np.concatenate(suffixes),
        np.concatenate(backoffs),
        numbers,
    )


class _Search(NamedTuple):
    """A breadth-first search from state 0, the one after the prefix."""

    state_numbers: Out[I32]
    """As in `Graph`, with _UNMET for a context that has not been reached."""
    offsets: Out[I32]
    """As in `Graph`."""
    parents: Out[I32]
    """For each state, the state from which it was first reached."""
    last_tokens: Out[I32]
    """For each state, the token by which it was first reached."""
    depths: Out[I32]
    """For each state, the number of tokens from state 0."""


def explored(model: BackoffModel, maker: DistributionMaker, history: I32, depth: int) -> Graph:
    """Make the graph of the states within `depth` tokens of `history`, after top-k and top-p."""
    states = 1 + sum(model.trie.sizes[:-1])
    remedy = (
        f"set a low {OPTION.max_length}, or replace {OPTION.top_k} and {OPTION.top_p} by a "
        f"{OPTION.temperature} like 0.7"
    )
    check_tables(20 * states, 0, remedy)
    numbers, offsets = np.full(states, _UNMET, np.int32), np.zeros(states + 2, np.int32)
    search = _Search(numbers, offsets, *np.zeros((3, states + 1), np.int32))
    parts, done, met, all_reads = [], 0, 1, 0
    while done < met:
        room, first = maker.vocabulary_size + (1 << 20), offsets[done]
        edges = _Edges(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
        done, met, reads = _explore(maker, search, edges, history, depth, done, met)
        parts.append([array[: offsets[done] - first].copy() for array in edges])
        # The states that wait will be much like those done, so a refusal need not wait for them.
        ahead = np.count_nonzero(search.depths[:met] < depth) / done
        all_reads += reads
        check_tables(_bytes(met, offsets[done] * max(ahead, 1)), all_reads * met / done, remedy)
    edges = _Edges(*map(np.concatenate, zip(*parts, strict=True)))
    return Graph(offsets[: met + 1], edges, np.empty(0, np.int32), np.zeros(met), numbers)


@kernel
def _explore(
    maker: DistributionMaker,
    search: _Search,
    edges: _Edges,
    history: I32,
    depth: int,
    done: int,
    met: int,
) -> tuple[int, int, int]:
    """List the edges of more states, until `edges` is full.

    Of the `met` states that have been reached, the first `done` have had their edges listed.
    Return both numbers as they are afterwards, and the number of n-grams read.
    """
    nodes, drawn = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.int32)
    numbers, offsets, parents, last_tokens, depths = search
    used = reads = 0
    while done < met and used + len(maker.latest.tokens) <= len(edges.tokens) and reads < _READS:
        length, state = min(depths[done], MAX_ORDER), done
        for i in range(length - 1, -1, -1):
            state, drawn[i] = parents[state], last_tokens[state]
        contexts = contexts_after(maker.addresses, history, drawn[:length], nodes)
        size, new_reads = fill_distribution(maker, nodes, contexts)
        reads += new_reads
        first = used
        for i in range(size):
            token, context, target = maker.latest.tokens[i], maker.latest.states[i], 0
            if token != END:
                if depths[done] >= depth:
                    continue
                if numbers[context] == _UNMET:
                    numbers[context], parents[met], last_tokens[met] = met, done, token
                    depths[met] = depths[done] + 1
                    met += 1
                target = numbers[context]
            edges.tokens[used], edges.targets[used] = token, target
            edges.weights[used] = maker.latest.weights[i]
            used += 1
        offsets[done + 1] = offsets[done] + used - first
        done += 1
    return done, met, reads


class StickyStates:
    """Helps the values of a cycle of stages to settle, in states that a large model seldom leaves.

    After "- - - -", a model of manuals may give "-" a probability of 0.99. A sweep carries a change
    in the values back by one token, so that state takes over a thousand sweeps to settle, and a
    notice that the corpus repeats takes one for each of its words. Such states are few. So after
    each sweep, a small linear system gives what all later sweeps would carry along their edges.
    This only hastens the values: a whole sweep still decides whether they have settled.
    """

    def __init__(self, graph: Graph, normalisers: F64, stages: Stages, group: list[int]) -> None:
        resources.make_room_for_scipy()
        from scipy.sparse import csc_array, csr_array, identity
        from scipy.sparse.linalg import spilu

        sources, (tokens, targets, weights) = owners(graph.offsets), graph.edges
        probs = weights * normalisers[sources]
        edges = np.flatnonzero(probs > _LIKELY)
        chances = np.ones(len(normalisers))
        likely = csr_array((probs[edges], (sources[edges], targets[edges])), (len(chances),) * 2)
        for _ in range(_STICKY_LENGTH):
            chances = likely @ chances
        is_sticky = chances > max(_STICKY_CHANCE, np.quantile(chances, 1 - _MOST_STICKY))
        edges = edges[is_sticky[sources[edges]] & is_sticky[targets[edges]]]

        # A cell is a stage in `group` and a state. Each that these edges lead to is an unknown.
        members = np.full(len(stages.moves) + 1, -1)  # The last stands for DEAD.
        members[group] = np.arange(len(group))
        after = members[stages.moves[group]][:, stages.classes[tokens[edges]]]
        before, staying = np.nonzero(after >= 0)
        after, edges = after[before, staying], edges[staying]
        unknowns, columns = np.unique(after * len(chances) + targets[edges], return_inverse=True)
        self._members, self._states = np.divmod(unknowns, len(chances))
        self._stages, size = np.array(group)[self._members], len(unknowns)
        leaving = before * len(chances) + sources[edges]
        kept = np.isin(leaving, unknowns)
        cells, probs = (unknowns.searchsorted(leaving[kept]), columns[kept]), probs[edges[kept]]
        system = identity(size) * (1 + _LEAK) - csr_array((probs, cells), (size, size))
        self._solve = spilu(csc_array(system), 1e-6, fill_factor=5, diag_pivot_thresh=0).solve
        # A sweep has already passed each stage's changes on to the stages later in `group`.
        self._not_passed_on = csr_array((probs * (after >= before)[kept], cells), (size, size))

    def carry(self, values: F64, changes: F64, scales: F64) -> None:
        """Add to `values`, and to a sweep's `changes`, what later sweeps would bring.

        `changes` and `scales` have an entry for each stage of the cycle.
        """
        units = np.exp(np.maximum(scales - scales.max(), _LEAST_SCALE))[self._members]
        carried = self._solve(self._not_passed_on @ (changes[self._members, self._states] * units))
        old = values[self._stages, self._states]
        # A positive value must stay positive, and a zero must stay zero.
        added = np.maximum(carried / units, -old / 2) * (old > 0)
        values[self._stages, self._states] = old + added
        changes[self._members, self._states] += added
