"""The model as a graph: its contexts are states, and its n-grams are edges between them."""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.search import suffix_nodes
from tallygram.counts.trie import owners
from tallygram.runtime.arrays import F64, I32, I64, Out, offsets_of
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.threads import thread_count
from tallygram.sampling.distribution import POWER, Rows, contexts_after, fill_row, row_of
from tallygram.sampling.request import check_tables
from tallygram.text.spans import END, START, UNKNOWN

_UNMET = -1
_STEEPEST = 50  # Above this power, a whole row can underflow beside the tokens that it overrides.
_EDGE_BYTES, _STATE_BYTES = 28, 56  # The scratch arrays of a backward pass included.
_LOOKS = 1 << 24  # Tokens looked at between checks on the limits.


class Graph(NamedTuple):
    """A state's row is its own edges, and its fallback's row for every other token.

    Weights are in proportion to q(w|h) within a row. States come after their fallbacks.
    """

    offsets: I32
    """The edges of each state."""
    tokens: I32
    targets: I32
    weights: F64
    shorter: I32
    """The edge that each edge overrides. The fallback of state s has the edge shorter[s - 1]."""
    fallbacks: F64
    """The weight of each state's fallback row, which is zero if it has none."""
    numbers: I32
    """The state here of each state that `fill_row` names."""

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.fallbacks)

    @property
    def nbytes(self) -> int:
        """The memory that it takes to work on this graph."""
        return _bytes(self.states, len(self.tokens))


def _bytes(states: float, edges: float) -> int:
    return int(states * _STATE_BYTES + edges * _EDGE_BYTES)


def is_steep(rows: Rows) -> bool:
    """Tell whether the temperature is too low for `backed_off`."""
    return bool(rows.shape[POWER] > _STEEPEST)


def backed_off(model: BackoffModel, rows: Rows) -> Graph:
    """Take the trie as it is, with no row cut. Each is scaled by a bound on its largest weight."""
    sizes, power = model.trie.sizes, rows.shape[POWER]
    remedy = "ask for something more common, or use a lower order or a pruned model"
    check_tables(_bytes(sum(sizes[:-1]), sum(sizes)), 0, remedy)
    trie, links = model.trie, suffix_nodes(model.trie, thread_count(None))
    firsts = offsets_of(np.array(sizes)).tolist()
    offsets, shorter, weights, fallbacks = [], [], [], []
    largest = np.zeros(1)
    for level in range(model.order):
        log_probs, bounds = model.log_probs[level].astype(np.float64), trie.rows(level)
        log_probs[(trie.tokens[level] == START) | (trie.tokens[level] == UNKNOWN)] = -np.inf
        passed = np.full(1, -np.inf)
        if level:
            passed = model.backoffs[level - 1] + largest[links[level - 1]]
        largest, contexts = passed.copy(), owners(bounds)
        np.maximum.at(largest, contexts, log_probs)
        scale = np.where(largest > -np.inf, largest, 0)
        weights.append(np.exp(power * (log_probs - scale[contexts])))
        fallbacks.append(np.exp(power * (passed - scale)))
        offsets.append(bounds[:-1] + firsts[level])
        shorter.append(links[level] + (firsts[level - 1] if level else -1))
    # An n-gram leads to itself as a context or, if it is too long for that, to its suffix.
    numbers = np.arange(1 + firsts[-2], dtype=np.int32)
    return Graph(
        np.concatenate([*offsets, [firsts[-1]]], dtype=np.int32),
        np.concatenate(trie.tokens),
        np.concatenate([numbers[1:], shorter[-1] + 1]),
        np.concatenate(weights),
        np.concatenate(shorter),
        np.concatenate(fallbacks),
        numbers,
    )


def explored(model: BackoffModel, rows: Rows, history: I32, depth: int) -> Graph:
    """List the whole row of each state within `depth` tokens of `history`, nearest first."""
    states = 1 + sum(model.trie.sizes[:-1])
    remedy = "set a low --max-length, or replace --top-k and --top-p by a --temperature like 0.7"
    check_tables(20 * states, 0, remedy)
    numbers, offsets = np.full(states, _UNMET, np.int32), np.zeros(states + 2, np.int32)
    paths = np.zeros(3 * (states + 1), np.int32)
    parts, done, met, visits = [], 0, 1, 0
    while done < met:
        room = rows.size + (1 << 20)
        edges = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        first = offsets[done]
        done, met, looks = _explore(
            *rows, history, depth, done, met, numbers, paths, offsets, *edges
        )
        parts.append([array[: offsets[done] - first].copy() for array in edges])
        # The states that wait will be much like those done, so a refusal need not wait for them.
        ahead = np.count_nonzero(paths[2 : 3 * met : 3] < depth) / done
        visits += looks
        check_tables(_bytes(met, offsets[done] * max(ahead, 1)), visits * met / done, remedy)
    tokens, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    nothing = np.empty(0, np.int32)
    return Graph(offsets[: met + 1], tokens, targets, weights, nothing, np.zeros(met), numbers)


@kernel
def _explore(
    shelf: I64, shape: F64, ranked: I32, ints: Out[I32], reals: Out[F64], history: I32, depth: int,
    done: int, met: int, numbers: Out[I32], paths: Out[I32], offsets: Out[I32], tokens: Out[I32],
    targets: Out[I32], weights: Out[F64],
) -> tuple[int, int, int]:  # fmt: skip
    """Go on from state `done` until the arrays are full. Return `done`, `met` and the tokens seen.

    State 0 is the one after `history`. `paths` has each state's parent, last token and depth.
    """
    nodes, drawn = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.int32)
    row_tokens, row_states, probs = row_of(ints, reals)
    used = looks = 0
    while done < met and used + len(probs) <= len(tokens) and looks < _LOOKS:
        length, state = min(paths[3 * done + 2], MAX_ORDER), done
        for i in range(length - 1, -1, -1):
            state, drawn[i] = paths[3 * state], paths[3 * state + 1]
        contexts = contexts_after(shelf, history, drawn[:length], nodes)
        size, looked_at = fill_row(shelf, shape, ranked, ints, reals, nodes, contexts)
        looks += looked_at
        first = used
        for i in range(size):
            target = 0
            if row_tokens[i] != END and paths[3 * done + 2] < depth:
                if numbers[row_states[i]] == _UNMET:
                    numbers[row_states[i]] = met
                    paths[3 * met], paths[3 * met + 1] = done, row_tokens[i]
                    paths[3 * met + 2] = paths[3 * done + 2] + 1
                    met += 1
                target = numbers[row_states[i]]
            elif row_tokens[i] != END:
                continue
            tokens[used], targets[used], weights[used] = row_tokens[i], target, probs[i]
            used += 1
        offsets[done + 1] = offsets[done] + used - first
        done += 1
    return done, met, looks
