"""One step's distribution: drop the unknown class, apply temperature, top-k and top-p.

    q(w|h) = p(w|h)^(1/T) / Z(h)    for the kept w

Top-k keeps the k likeliest. Top-p then keeps the fewest of those that hold a share p of their
mass. Ties go to the lower id, as `predict` lists them.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.chain import contexts_of, find_contexts, ngrams_of, order_of
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.search import find_child
from tallygram.runtime.arrays import F64, I32, I64
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.request import Request
from tallygram.text.spans import END, START, UNKNOWN

_FEW = 128  # Rows of so small a vocabulary are cheap to list in full.
_ROUNDING = 1 - 1e-6  # Tables are float32: a stored half may fall just short of --top-p 0.5.
POWER, _TOP_K, _TOP_P, _LISTED = range(4)


class Rows(NamedTuple):
    """The kernel arguments from which `fill_row` makes any row, and the room that it works in."""

    shelf: I64
    shape: F64
    """1/T, k, p, and whether rows are listed likeliest first."""
    ranked: I32
    """The ids that can be drawn with no context, likeliest first."""
    ints: I32
    reals: F64

    @staticmethod
    def of(model: BackoffModel, request: Request) -> "Rows":
        """Prepare to shape a model's rows as asked."""
        size, log_probs = len(model.vocabulary), model.log_probs[0]
        greedy = request.temperature == 0
        top_k, top_p = 1 if greedy else min(request.top_k or size, size), request.top_p or 1
        power = 1 if greedy else 1 / max(request.temperature, 1e-30)
        listed = top_k < size or top_p < 1 or size <= _FEW
        ranked = np.argsort(-log_probs, kind="stable").astype(np.int32)
        ranked = ranked[(log_probs[ranked] > -np.inf) & (ranked != START) & (ranked != UNKNOWN)]
        shape = np.array([power, top_k, top_p, listed], np.float64)
        return Rows(
            model.addresses, shape, ranked, np.zeros(6 * size, np.int32), np.empty(2 * size)
        )

    @property
    def size(self) -> int:
        """The number of ids."""
        return len(self.reals) // 2

    @property
    def is_cut(self) -> bool:
        """Whether top-k or top-p may leave tokens out."""
        return bool(self.shape[_TOP_K] < self.size or self.shape[_TOP_P] < 1)

    @property
    def kept_share(self) -> float:
        """The least share of a row's mass that is kept. Top-k promises none."""
        return 0 if self.shape[_TOP_K] < self.size else float(self.shape[_TOP_P]) * _ROUNDING

    def unlisted(self) -> "Rows":
        """Return the same rows, sorted only if they must be to be cut."""
        return self._replace(shape=np.append(self.shape[:_LISTED], self.is_cut))


@inline
def is_listed(shape: F64) -> bool:
    """Tell whether rows come likeliest first, which those that are cut or short do."""
    return bool(shape[_LISTED] > 0)


@inline
def can_draw(token: int, log_prob: float) -> bool:
    """Tell whether a token belongs in a row."""
    return log_prob > -np.inf and (token > UNKNOWN or token == END)


@inline
def contexts_after(shelf: I64, history: I32, drawn: I32, nodes: I32) -> int:
    """Run `find_contexts` on `history` followed by `drawn`."""
    window = local(MAX_ORDER, np.int32)
    size = min(len(history) + len(drawn), MAX_ORDER)
    for i in range(size):
        at = len(drawn) - size + i
        window[i] = drawn[at] if at >= 0 else history[len(history) + at]
    return find_contexts(shelf, window[:size], nodes)


@inline
def row_of(ints: I32, reals: F64) -> tuple[I32, I32, F64]:
    """Return where `fill_row` puts each token, the state that it leads to, and its probability.

    State 0 is the empty context. The n-grams below the top order follow, level by level.
    """
    size = len(reals) // 2
    return ints[:size], ints[size : 2 * size], reals[:size]


@inline
def fill_row(
    shelf: I64, shape: F64, ranked: I32, ints: I32, reals: F64, nodes: I32, depth: int
) -> tuple[int, int]:
    """Make the row after the contexts nodes[:depth]. Return its size, and the tokens looked at."""
    size = len(reals) // 2
    found_tokens, found_states = ints[2 * size : 3 * size], ints[3 * size : 4 * size]
    weights, heap, marks = reals[size:], ints[4 * size : 5 * size], ints[5 * size :]
    top_k = int(shape[_TOP_K])
    stored, found = _gather(
        shelf, ranked, top_k, nodes, depth, marks, found_tokens, found_states, weights
    )
    total = _temper(weights[:found], shape[POWER])

    # Merge a heap of the stored tokens with the unigrams, which are in order already.
    heaped = tail = stored if is_listed(shape) else 0
    for i in range(heaped - 1, -1, -1):
        _sink(heap, heaped, i, i, found_tokens, weights)
    tokens, states, probs = row_of(ints, reals)
    share = shape[_TOP_P] * _ROUNDING if shape[_TOP_P] < 1 else np.inf
    enough = share * total if top_k == size else np.inf
    kept, mass = 0, 0.0
    while (heaped or tail < found) and kept < top_k and mass < enough:
        if heaped and (tail == found or _precedes(heap[0], tail, found_tokens, weights)):
            best = heap[0]
            heaped -= 1
            _sink(heap, heaped, 0, heap[heaped], found_tokens, weights)
        else:
            best = tail
            tail += 1
        if weights[best] > 0:
            tokens[kept], states[kept] = found_tokens[best], found_states[best]
            probs[kept] = weights[best]
            mass += weights[best]
            kept += 1
    if top_k < size:
        most, enough, kept, mass = kept, share * mass, 0, 0.0
        while kept < most and mass < enough:
            mass += probs[kept]
            kept += 1
    for i in range(kept):
        probs[i] /= mass
    return kept, found


@inline
def _gather(
    shelf: I64, ranked: I32, top_k: int, nodes: I32, depth: int, marks: I32, tokens: I32,
    states: I32, log_probs: F64,
) -> tuple[int, int]:  # fmt: skip
    """List the tokens of the contexts, longest first, then up to `top_k` unigrams that they lack.

    Return how many came from contexts, and how many in all. `marks` is zero before and after.
    """
    first_state = 1
    for level in range(depth):
        first_state += len(ngrams_of(shelf, level)[0])
    found, passed = 0, 0.0
    for level in range(depth, 0, -1):
        children, backoffs = contexts_of(shelf, level - 1)
        last_tokens, stored = ngrams_of(shelf, level)
        shorter_tokens, _ = ngrams_of(shelf, level - 1)
        node = nodes[level - 1]
        for child in range(children[node], children[node + 1]):
            token = last_tokens[child]
            if marks[token]:
                continue
            marks[token] = 1
            tokens[found], states[found] = token, first_state + child
            log_probs[found] = passed + stored[child] if can_draw(token, stored[child]) else -np.inf
            if level == order_of(shelf) - 1:  # Too long to be a context: its suffix is the state.
                suffix = token
                if level > 1:
                    offsets, parent = contexts_of(shelf, level - 2)[0], nodes[level - 2]
                    suffix = find_child(shorter_tokens, offsets[parent], offsets[parent + 1], token)
                states[found] = first_state - len(shorter_tokens) + suffix
            found += 1
        first_state -= len(shorter_tokens)
        passed += backoffs[node]
        if passed == -np.inf:
            break
    marked, (_, unigrams) = found, ngrams_of(shelf, 0)
    for token in ranked:
        if found - marked == top_k or passed == -np.inf:
            break
        if not marks[token]:
            tokens[found], states[found] = token, (1 + token) * (order_of(shelf) > 1)
            log_probs[found] = passed + unigrams[token]
            found += 1
    for i in range(marked):
        marks[tokens[i]] = 0
    return marked, found


@inline
def _temper(values: F64, power: float) -> float:
    """Turn log probabilities into (p / the largest p)^power, and return their sum."""
    largest = -np.inf
    for value in values:
        largest = max(largest, value)
    total, previous, weight = 0.0, -np.inf, 0.0
    for i in range(len(values)):
        if values[i] != previous:  # Most unigrams tie with the one before.
            previous = values[i]
            weight = math.exp(power * (previous - largest))
        values[i] = weight
        total += weight
    return total


@inline
def _precedes(first: int, second: int, tokens: I32, weights: F64) -> bool:
    tied = weights[first] == weights[second]
    return bool(tokens[first] < tokens[second] if tied else weights[first] > weights[second])


@inline
def _sink(heap: I32, size: int, place: int, item: int, tokens: I32, weights: F64) -> None:
    """Put `item` in a heap at `place`, or as far below as it belongs."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _precedes(heap[child + 1], heap[child], tokens, weights)
        if not _precedes(heap[child], item, tokens, weights):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = item
