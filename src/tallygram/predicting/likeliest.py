"""The few likeliest next tokens, without working out the whole distribution."""

import weakref

import numpy as np

from tallygram.backoff.children import MISSING, find_child
from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.backoff.plain_tables import chain_weights, find_contexts, ngrams_of, stored_after
from tallygram.runtime.arrays import F64, I32, I64, U8, Out, largest
from tallygram.runtime.intrinsics import addresses_of, array_at, local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.text.spans import END, UNKNOWN
from tallygram.text.vocabulary import SPECIALS

_BLOCK = 64  # N-grams that a search passes over together, if none of them is likely enough.
_FEW = 256  # For more tokens than this, it is quicker to rank the whole distribution.

_block_maxima: weakref.WeakKeyDictionary[BackoffModel, I64] = weakref.WeakKeyDictionary()


def likeliest(
    model: LanguageModel, history: I32, n: int, beginning: bytes = b"", *, may_end: bool = True
) -> tuple[I32, F64]:
    """Return the `n` likeliest ids after `history`, likeliest first, and their log probabilities.

    Only tokens whose text starts with `beginning` count, and END only if `may_end`. The unknown
    class and tokens of probability zero are left out.
    """
    text, offsets = model.vocabulary.text, model.vocabulary.offsets
    if n > _FEW or not isinstance(model, BackoffModel):
        probs = model.next_probs(history)
        probs[UNKNOWN if may_end else END : SPECIALS] = 0
        if beginning:
            _keep_matching(text, offsets, beginning, probs)
        best = largest(probs, n, above=0)
        return best.astype(np.int32), np.log(probs[best])
    if (maxima := _block_maxima.get(model)) is None:
        levels = [np.maximum.reduceat(p, np.arange(0, len(p), _BLOCK)) for p in model.log_probs]
        maxima = _block_maxima[model] = addresses_of(levels)
    low, high = END if may_end else SPECIALS, len(offsets) - 1
    if beginning:
        low, high = _matching_range(text, offsets, beginning)
    ids, log_probs = np.empty(n, np.int32), np.empty(n)
    found = _search(model.addresses, maxima, history, low, high, ids, log_probs)
    return ids[:found], log_probs[:found]


@inline
def _compare(text: U8, offsets: I64, token: int, beginning: bytes) -> int:
    """Return 0 if a token starts with `beginning`; otherwise -1 if it sorts before it, or 1."""
    for i in range(len(beginning)):
        at = offsets[token] + i
        if at == offsets[token + 1] or text[at] != beginning[i]:
            return -1 if at == offsets[token + 1] or text[at] < beginning[i] else 1
    return 0


@kernel
def _keep_matching(text: U8, offsets: I64, beginning: bytes, probs: Out[F64]) -> None:
    for token in range(len(probs)):
        if token < SPECIALS or _compare(text, offsets, token, beginning):
            probs[token] = 0


@inline
def _first_above(text: U8, offsets: I64, beginning: bytes, comparison: int) -> int:
    start, stop = SPECIALS, len(offsets) - 1
    while start < stop:
        middle = (start + stop) >> 1
        is_above = _compare(text, offsets, middle, beginning) > comparison
        start, stop = (start, middle) if is_above else (middle + 1, stop)
    return start


@kernel
def _matching_range(text: U8, offsets: I64, beginning: bytes) -> tuple[int, int]:
    """Return the ids that start with `beginning`. In a sorted vocabulary they lie side by side."""
    return _first_above(text, offsets, beginning, -1), _first_above(text, offsets, beginning, 0)


@inline
def _insert(ids: I32, log_probs: F64, found: int, token: int, log_prob: float) -> int:
    """Put a token in its place among the best so far, and return how many there then are."""
    at = min(found, len(ids) - 1)
    while at and log_probs[at - 1] < log_prob:
        ids[at], log_probs[at] = ids[at - 1], log_probs[at - 1]
        at -= 1
    ids[at], log_probs[at] = token, log_prob
    return min(found + 1, len(ids))


@kernel
def _search(
    addresses: I64, block_maxima: I64, history: I32, low: int, high: int, ids: Out[I32],
    log_probs: Out[F64],
) -> int:  # fmt: skip
    """Go through what each context stores, longest first, for the best ids from `low` to `high`."""
    nodes, log_weights = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.float64)
    depth = find_contexts(addresses, history, nodes)
    chain_weights(addresses, nodes, depth, log_weights)
    found, to_beat = 0, -np.inf
    longer, longer_first, longer_stop = ngrams_of(addresses, 0)[0], 0, 0
    for length in range(depth, -1, -1):
        tokens, stored = ngrams_of(addresses, length)
        maxima = array_at(block_maxima, length, np.float32)
        first, stop, _ = stored_after(addresses, nodes, length)
        children = tokens[first:stop]
        stop = first + int(np.searchsorted(children, high))
        first += int(np.searchsorted(children, low))
        for block in range(first // _BLOCK, (stop + _BLOCK - 1) // _BLOCK):
            if log_weights[length] + maxima[block] <= to_beat:
                continue
            for child in range(max(block * _BLOCK, first), min((block + 1) * _BLOCK, stop)):
                log_prob = log_weights[length] + stored[child]
                if log_prob <= to_beat or tokens[child] == UNKNOWN:
                    continue
                # A token that a longer context stores has had its probability from there.
                if find_child(longer, longer_first, longer_stop, tokens[child]) == MISSING:
                    found = _insert(ids, log_probs, found, tokens[child], log_prob)
                    to_beat = log_probs[found - 1] if found == len(ids) else -np.inf
        longer, longer_first, longer_stop = tokens, first, stop
    return found
