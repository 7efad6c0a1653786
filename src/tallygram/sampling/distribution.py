"""The distribution that one token is drawn from.

It is the model's p(w|h) without the unknown class, and with the temperature T applied:

    q(w|h) = p(w|h)^(1/T) / Z(h)    for each token w that is kept

Top-k keeps the k likeliest tokens. Top-p then keeps the fewest of those that hold a share p of
their mass: of 0.5, 0.3 and 0.2, top-p 0.7 keeps two. Ties go to the lower id, as in `predict`.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import find_child
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.plain_tables import (
    chain_weights,
    find_contexts,
    ngrams_of,
    order_of,
    stored_after,
)
from tallygram.runtime.arrays import F64, I32, I64, Bool, Out
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline
from tallygram.runtime.limits import MAX_ORDER
from tallygram.sampling.request import Request
from tallygram.text.spans import END, UNKNOWN

SMALL_VOCABULARY = 128
"""A distribution over so few ids is cheap to list in full."""
ROUNDING = 1 - 1e-6
"""Scales top-p. Tables are float32, so a stored half may fall just short of --top-p 0.5."""


class TokenList(NamedTuple):
    """Room for a list of tokens. Each array is as long as the vocabulary."""

    tokens: Out[I32]
    states: Out[I32]
    """The context that each token leads to. The empty one is 0; n-grams follow, level by level."""
    weights: Out[F64]

    @staticmethod
    def empty(size: int) -> "TokenList":
        """Make room for `size` tokens."""
        return TokenList(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))


class DistributionMaker(NamedTuple):
    """All that `fill_distribution` needs to make the distribution after any context."""

    addresses: I64
    """The model's tables, as `BackoffModel.addresses`."""
    power: float
    """1/T."""
    top_k: int
    top_p: float
    is_sorted: bool
    """Whether tokens come likeliest first, as they do if they are cut or few."""
    unigrams: I32
    """As `BackoffModel.ranked_unigrams`."""
    latest: TokenList
    """The latest distribution made. Its weights sum to 1."""
    candidates: TokenList
    """The tokens of that distribution before they were sorted and cut."""
    heap: Out[I32]
    """Places in `candidates`, with that of the likeliest on top."""
    is_candidate: Out[Bool]
    """For each id. All are false between calls."""

    @staticmethod
    def of(model: BackoffModel, request: Request) -> "DistributionMaker":
        """Prepare to shape a model's distributions as asked."""
        size = len(model.vocabulary)
        greedy = request.temperature == 0
        top_k, top_p = 1 if greedy else min(request.top_k or size, size), request.top_p or 1
        power = 1 if greedy else 1 / max(request.temperature, 1e-30)
        is_sorted = bool(top_k < size or top_p < 1 or size <= SMALL_VOCABULARY)
        return DistributionMaker(
            model.addresses, float(power), int(top_k), float(top_p), is_sorted,
            model.ranked_unigrams, TokenList.empty(size), TokenList.empty(size),
            np.empty(size, np.int32), np.zeros(size, np.bool_),
        )  # fmt: skip

    @property
    def vocabulary_size(self) -> int:
        """The number of ids."""
        return len(self.heap)

    @property
    def is_cut(self) -> bool:
        """Whether top-k or top-p may leave tokens out."""
        return self.top_k < self.vocabulary_size or self.top_p < 1


@inline
def can_draw(token: int, log_prob: float) -> bool:
    """Tell whether a token belongs in a distribution."""
    return log_prob > -np.inf and (token > UNKNOWN or token == END)


@inline
def contexts_after(addresses: I64, history: I32, drawn: I32, nodes: I32) -> int:
    """Run `find_contexts` on `history` followed by `drawn`."""
    window = local(MAX_ORDER, np.int32)
    size = min(len(history) + len(drawn), MAX_ORDER)
    for i in range(size):
        at = len(drawn) - size + i
        window[i] = drawn[at] if at >= 0 else history[len(history) + at]
    return find_contexts(addresses, window[:size], nodes)


@inline
def fill_distribution(maker: DistributionMaker, nodes: I32, depth: int) -> tuple[int, int]:
    """Fill `maker.latest` for the contexts nodes[:depth]. Return its size, and the n-grams read."""
    latest, candidates, heap, top_k = maker.latest, maker.candidates, maker.heap, maker.top_k
    stored, found = _list_candidates(maker, nodes, depth)
    weights, has_top_k = candidates.weights, top_k < len(heap)
    total = _apply_temperature(weights[:found], maker.power)

    # Merge a heap of the contexts' own tokens with the unigrams, which are in order already.
    heaped = tail = stored if maker.is_sorted else 0
    for i in range(heaped - 1, -1, -1):
        _sift_down(heap, heaped, i, i, candidates)
    enough = np.inf if has_top_k else top_p_share(maker) * total
    kept, mass = 0, 0.0
    while (heaped or tail < found) and kept < top_k and mass < enough:
        if heaped and (tail == found or _precedes(heap[0], tail, candidates)):
            best = heap[0]
            heaped -= 1
            _sift_down(heap, heaped, 0, heap[heaped], candidates)
        else:
            best = tail
            tail += 1
        if weights[best] > 0:
            latest.tokens[kept], latest.states[kept] = (
                candidates.tokens[best],
                candidates.states[best],
            )
            latest.weights[kept] = weights[best]
            mass += weights[best]
            kept += 1
    return renormalise(maker, kept, mass), found


@inline
def top_p_share(maker: DistributionMaker) -> float:
    """Return the share of the mass at which top-p stops keeping tokens: infinity if it is off."""
    return maker.top_p * ROUNDING if maker.top_p < 1 else np.inf


@inline
def renormalise(maker: DistributionMaker, kept: int, mass: float) -> int:
    """Renormalise `maker.latest`, whose `kept` weights sum to `mass`. Return its final size."""
    weights = maker.latest.weights
    if maker.top_k < len(weights):  # Top-p takes its share of what top-k kept.
        most, enough, kept, mass = kept, top_p_share(maker) * mass, 0, 0.0
        while kept < most and mass < enough:
            mass += weights[kept]
            kept += 1
    for i in range(kept):
        weights[i] /= mass
    return kept


@inline
def _list_candidates(maker: DistributionMaker, nodes: I32, depth: int) -> tuple[int, int]:
    """List the tokens of the contexts, longest first, then up to `top_k` unigrams that they lack.

    Their weights are ln p(w|h). Return how many came from contexts, and how many in all.
    """
    addresses, is_candidate = maker.addresses, maker.is_candidate
    tokens, states, log_probs = maker.candidates
    log_weights = local(MAX_ORDER, np.float64)
    chain_weights(addresses, nodes, depth, log_weights)
    found, first_state = 0, 1  # The state of the first n-gram of the level in hand.
    for level in range(depth):
        first_state += len(ngrams_of(addresses, level)[0])
    for level in range(depth, 0, -1):
        backoff = log_weights[level]
        if backoff == -np.inf:
            break
        first, stop, _ = stored_after(addresses, nodes, level)
        last_tokens, stored = ngrams_of(addresses, level)
        suffix_tokens, _ = ngrams_of(addresses, level - 1)
        for child in range(first, stop):
            token, log_prob = last_tokens[child], stored[child]
            if is_candidate[token]:
                continue
            is_candidate[token] = True
            tokens[found], states[found] = token, first_state + child
            log_probs[found] = backoff + log_prob if can_draw(token, log_prob) else -np.inf
            if level == order_of(addresses) - 1:  # Too long for a context: its suffix is the state.
                low, high, _ = stored_after(addresses, nodes, level - 1)
                suffix = find_child(suffix_tokens, low, high, token) if level > 1 else token
                states[found] = first_state - len(suffix_tokens) + suffix
            found += 1
        first_state -= len(suffix_tokens)
    from_contexts, backoff, (_, unigrams) = found, log_weights[0], ngrams_of(addresses, 0)
    for token in maker.unigrams:
        if found - from_contexts == maker.top_k or backoff == -np.inf:
            break
        if not is_candidate[token]:
            tokens[found], states[found] = token, (1 + token) * (order_of(addresses) > 1)
            log_probs[found] = backoff + unigrams[token]
            found += 1
    for i in range(from_contexts):
        is_candidate[tokens[i]] = False
    return from_contexts, found


@inline
def _apply_temperature(values: F64, power: float) -> float:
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
def _precedes(first: int, second: int, candidates: TokenList) -> bool:
    """Tell whether place `first` has the likelier token or, in a tie, the lower id."""
    tokens, _, weights = candidates
    tied = weights[first] == weights[second]
    return bool(tokens[first] < tokens[second] if tied else weights[first] > weights[second])


@inline
def _sift_down(heap: I32, size: int, place: int, item: int, candidates: TokenList) -> None:
    """Put `item` in a heap at `place`, or as far below as it belongs."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _precedes(heap[child + 1], heap[child], candidates)
        if not _precedes(heap[child], item, candidates):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = item
