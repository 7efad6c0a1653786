"""The model as a graph: its contexts are states, and its n-grams are edges between them.

In a trigram model, "a b c" is an edge from the state "a b" to the state "b c". A token that has
no edge from "a b" is looked up in the state of its suffix, "b".
"""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.search import suffix_nodes
from tallygram.counts.trie import owners
from tallygram.runtime.arrays import F64, I32, Out, offsets_of
from tallygram.runtime.errors import OPTION
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.threads import thread_count
from tallygram.sampling.distribution import RowMaker, contexts_after, fill_row
from tallygram.sampling.request import check_tables
from tallygram.text.spans import END, START, UNKNOWN

_UNMET = -1
_STEEPEST = 50  # Above this power, a whole row can underflow beside the tokens that it overrides.
_EDGE_BYTES, _STATE_BYTES = 28, 56  # The scratch arrays of a backward pass included.
_SMALL_GRAPH = 1 << 24  # Bytes.
_READS = 1 << 24  # N-grams read between checks on the limits.


class Edges(NamedTuple):
    """One entry for each edge, in the order of the states that they leave."""

    tokens: Out[I32]
    targets: Out[I32]
    """The state that it leads to."""
    weights: Out[F64]
    """In proportion to q(w|h) among the tokens of one state."""


class Graph(NamedTuple):
    """A state's row is its own edges, and its suffix's row for every other token.

    A state comes after its suffix.
    """

    offsets: I32
    """The edges of state s are those from offsets[s] up to offsets[s + 1]."""
    edges: Edges
    suffixes: I32
    """For each edge, such as "a b c", the edge of its suffix, "b c". Empty if rows are whole.

    State s is the n-gram of edge s - 1, so its suffix is the state suffixes[s - 1] + 1.
    """
    backoffs: F64
    """For each state, what its suffix's row is multiplied by. Zero if it does not back off."""
    state_numbers: I32
    """For each context, as `Row.states` numbers them, its state in this graph."""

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


def is_steep(maker: RowMaker) -> bool:
    """Tell whether the temperature is too low for `backed_off`."""
    return maker.power > _STEEPEST


def backed_off(model: BackoffModel, maker: RowMaker) -> Graph:
    """Make the graph of the whole trie, with the temperature but without top-k and top-p.

    Each row is divided by a bound on its largest weight, so that a low temperature does not make
    all of it underflow.
    """
    sizes, power = model.trie.sizes, maker.power
    remedy = "ask for something more common, or use a lower order or a pruned model"
    check_tables(_bytes(sum(sizes[:-1]), sum(sizes)), 0, remedy)
    trie, level_suffixes = model.trie, suffix_nodes(model.trie, thread_count(None))
    firsts = offsets_of(np.array(sizes)).tolist()
    offsets, suffixes, weights, backoffs = [], [], [], []
    largest = np.zeros(1)
    for level in range(model.order):
        log_probs, bounds = model.log_probs[level].astype(np.float64), trie.rows(level)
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
        Edges(np.concatenate(trie.tokens), targets, np.concatenate(weights)),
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


def explored(model: BackoffModel, maker: RowMaker, history: I32, depth: int) -> Graph:
    """Make the graph of the states within `depth` tokens of `history`, with whole, cut rows."""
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
        edges = Edges(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
        done, met, reads = _explore(maker, search, edges, history, depth, done, met)
        parts.append([array[: offsets[done] - first].copy() for array in edges])
        # The states that wait will be much like those done, so a refusal need not wait for them.
        ahead = np.count_nonzero(search.depths[:met] < depth) / done
        all_reads += reads
        check_tables(_bytes(met, offsets[done] * max(ahead, 1)), all_reads * met / done, remedy)
    edges = Edges(*map(np.concatenate, zip(*parts, strict=True)))
    return Graph(offsets[: met + 1], edges, np.empty(0, np.int32), np.zeros(met), numbers)


@kernel
def _explore(
    maker: RowMaker, search: _Search, edges: Edges, history: I32, depth: int, done: int, met: int
) -> tuple[int, int, int]:
    """List the edges of more states, until `edges` is full.

    Of the `met` states that have been reached, the first `done` have had their edges listed.
    Return both numbers as they are afterwards, and the number of n-grams read.
    """
    nodes, drawn = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.int32)
    numbers, offsets, parents, last_tokens, depths = search
    used = reads = 0
    while done < met and used + len(maker.row.tokens) <= len(edges.tokens) and reads < _READS:
        length, state = min(depths[done], MAX_ORDER), done
        for i in range(length - 1, -1, -1):
            state, drawn[i] = parents[state], last_tokens[state]
        contexts = contexts_after(maker.addresses, history, drawn[:length], nodes)
        size, row_reads = fill_row(maker, nodes, contexts)
        reads += row_reads
        first = used
        for i in range(size):
            token, context, target = maker.row.tokens[i], maker.row.states[i], 0
            if token != END:
                if depths[done] >= depth:
                    continue
                if numbers[context] == _UNMET:
                    numbers[context], parents[met], last_tokens[met] = met, done, token
                    depths[met] = depths[done] + 1
                    met += 1
                target = numbers[context]
            edges.tokens[used], edges.targets[used] = token, target
            edges.weights[used] = maker.row.weights[i]
            used += 1
        offsets[done + 1] = offsets[done] + used - first
        done += 1
    return done, met, reads
