"""Find the likeliest paths through a lattice of tokens, exactly, by Viterbi's algorithm.

A *state* is a vertex and a stored n-gram that ends there. A pass forwards finds each state's best
score, and notes the steps that come near it. A search backwards then follows those steps.

A vertex's states form a tree: `a b` lies under `b`, and `b` under the empty context, which has the
vertex's own number. So a token is looked up after `a b` only if it was found after `b`.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.backoff.rule import Lanes, Storage
from tallygram.runtime.arrays import F64, I32, Out
from tallygram.runtime.errors import LimitError
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import END, START


class _Search(NamedTuple):
    best: F64  # This and the next five have an entry for each state.
    lengths: I32
    nodes: I32
    first_ids: I32
    following: I32  # The next state of the same tree, depth first.
    last_steps: I32
    scores: F64  # This and the rest have an entry for each step.
    origins: I32
    arcs: I32
    earlier: I32  # The step before it that reached the same state.


def best_paths(storage: Storage, arcs: list[Any], n: int) -> list[tuple[float, list[str]]]:
    """Return the log probability and the texts of the `n` best paths that read differently.

    An arc is its source, its target, its id (or MISSING, for none) and its text. A path leads from
    vertex 0 to the highest, which is the last arc's target. Arcs into a vertex precede those out.
    """
    *numbers, texts = zip(*arcs, strict=True)
    (sources, targets, ids), margin = np.array(numbers, np.int32), 1.0
    room = int(targets[-1]) + (1 << 18)
    while room <= 1 << 27:
        search = _Search(*(np.empty(room, kind) for kind in "diiiiidiii"))  # Doubles and ints.
        if not _forwards(storage, sources, targets, ids, margin, search):
            room *= 4
            continue
        paths = list(islice(_backwards(search, int(targets[-1]), texts, margin), n))
        if len(paths) == n or margin == np.inf:
            return paths
        margin = 4 * margin if margin < 16 else np.inf
    raise LimitError("there are too many alternatives to search; give a sentence at a time")


def _backwards(search: _Search, goal: int, texts: Sequence[str], margin: float) -> Iterator[Any]:
    """Yield the paths within `margin` of the best. Of equal ones, the longest is extended first."""
    best, *_, last_steps, scores, origins, arcs, earlier = (array.data for array in search)
    queue: list[Any] = [(0.0, 0, goal, 0, "", ())]  # A path is its first text, and then the rest.
    seen = set()
    while queue:
        lost, depth, state, spelling, text, rest = heapq.heappop(queue)
        for character in reversed(text):
            spelling = hash((spelling, ord(character)))
        if (state, spelling) in seen:
            continue
        seen.add((state, spelling))
        step, path = last_steps[state], (text, rest)
        while step != MISSING:
            if (more := lost + (best[state] - scores[step])) <= margin:
                entry = more, depth - 1, origins[step], spelling, texts[arcs[step]], path
                heapq.heappush(queue, entry)
            step = earlier[step]
        if state == 0:
            taken = []
            while path:
                text, path = path
                taken.append(text)
            yield best[goal] - lost, taken


@inline
def _under(search: _Search, shorter: int, node: int, first_id: int, size: int) -> tuple[int, int]:
    """Find or add the state under `shorter` that begins with `first_id`. Also count the states."""
    length, state = search.lengths[shorter] + 1, search.following[shorter]
    while state != MISSING and search.lengths[state] >= length:
        if search.first_ids[state] == first_id and search.lengths[state] == length:
            return state + 0, size
        state = search.following[state]
    search.best[size], search.last_steps[size] = -np.inf, MISSING
    search.lengths[size], search.nodes[size], search.first_ids[size] = length, node, first_id
    search.following[size], search.following[shorter] = search.following[shorter], size
    return size, size + 1


@kernel
def _forwards(
    storage: Storage, sources: I32, targets: I32, tokens: I32, margin: float, search: Out[_Search]
) -> bool:
    """Take every arc from every state. Return False if there is no room for all that is found."""
    best, lengths, _, first_ids, following, last_steps, scores, origins, arcs, earlier = search
    order, size, steps, stop = storage.count_levels(), targets[-1] + 1, 0, 0
    best[:size], lengths[:size], following[:size], last_steps[:size] = -np.inf, 0, MISSING, MISSING
    # Arcs from one vertex are taken together. Each has a row of `ids` that ends with its token.
    # In the next four arrays, that place + n is for the token after the state's last n ids.
    ids, found, notes = local(LANES, np.int32), local(LANES, np.int32), local(LANES, np.int32)
    log_probs, reached = local(LANES, np.float64), local(LANES, np.int64)
    places, contexts = local(LANES, np.uint32), local(LANES, np.uint32)
    nodes, best[0] = local(LANES, np.int32), 0.0
    while stop < len(tokens):
        state, first, end = sources[stop], stop, order - 1
        while stop < len(tokens) and sources[stop] == state and end + order <= LANES:
            ids[end], found[end], reached[end] = tokens[stop], MISSING, targets[stop]
            log_probs[end], stop, end = 0.0, stop + 1, end + order
        while state != MISSING:
            if max(size, steps) + LANES > len(best):
                return False
            n, node, score_so_far = lengths[state], search.nodes[state], best[state]
            count, backoff = 0, storage.read_backoff(n - 1, node) if n else 0.0
            for place in range(order - 1, end, order):  # Back off, and list what may be stored.
                at, shorter = np.uint32(place + n), np.uint32(place + n - 1)
                places[count], contexts[count], nodes[count] = place, node, ids[place]
                count += (found[shorter] if n else ids[place]) != MISSING
                if n:
                    ids[place - n], found[at], notes[at] = first_ids[state], MISSING, notes[shorter]
                    log_probs[at], reached[at] = log_probs[shorter] + backoff, reached[shorter]
                    if ids[place] == MISSING:  # With no token, the context is carried over.
                        reached[at], size = _under(search, reached[at], node, ids[place - n], size)
                        log_probs[at] = 0.0
            if n:
                lanes = Lanes(places, contexts, found[n - 1 :], nodes, notes[n:])
                storage.find_longer(n, ids[: end - order + 1], lanes, count)
            for lane in range(count):
                at, token, node = places[lane] + n, ids[places[lane]], nodes[lane]
                if node != MISSING:
                    log_probs[at] = storage.read_log_prob(n, node) if token != START else 0.0
                    found[at], first_id = node, first_ids[state] if n else token
                    if n < order - 1 and token != END:
                        reached[at], size = _under(search, reached[at], node, first_id, size)
            for arc in range(first, stop):
                at = np.uint32((arc - first + 1) * order - 1 + n)
                score, target = score_so_far + log_probs[at], np.uint32(reached[at])
                if score > best[target] - margin:
                    scores[steps], origins[steps], arcs[steps] = score, state, arc
                    earlier[steps], last_steps[target] = last_steps[target], steps
                    best[target], steps = max(score, best[target]), steps + 1
            state = following[state]
    return True
