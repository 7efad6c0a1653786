"""List the tokens that follow a context, in a layout that can only look n-grams up.

A token that is stored after `a b c` is also stored after `b c`. So only the children of the shorter
context need trying, and only a context of one token has to try the whole vocabulary.
"""

import math
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.backoff.rule import Lanes, Storage, score_window
from tallygram.runtime.arrays import F64, I32, Out
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.text.spans import START

_ID = 4  # Bytes of a context for each id.
_FIELDS = 3  # For each child: its last token, its node, and the layout's note.
_REMEMBERED = 1 << 15
"""The most contexts of several tokens to remember. One of a single token is never forgotten."""


@inline
def entropy_terms(log_prob: float) -> tuple[float, float]:
    """Return p and p ln p, which is 0 where p is."""
    p = math.exp(np.float64(log_prob))
    return p, p * log_prob if p > 0 else 0.0


@inline
def backed_off(z: float, s: float, log_backoff: float) -> tuple[float, float]:
    """Return Z and S for some tokens, once each p is multiplied by a back-off weight."""
    weight, weight_term = entropy_terms(log_backoff if z > 0 else -np.inf)
    return weight * z, weight * s + weight_term * z


class _Listing(NamedTuple):
    """A context, with the n-grams that extend it."""

    children: I32
    """_FIELDS numbers for each of those n-grams."""
    log_probs: F64
    log_backoff: float
    z: float
    """The sum of p over the whole vocabulary, after this context."""
    s: float
    """The sum of p ln p."""


class Listings:
    """The children of any stored context. Give the context as a state of `StorageModel.step`."""

    def __init__(self, storage: Storage, size: int) -> None:
        children, log_probs = np.empty(_FIELDS * size, np.int32), np.empty(size)
        sums = _list_unigrams(storage, children, log_probs)
        self._storage, self._unigram_probs = storage, np.exp(log_probs)
        self._short = {b"": _Listing(children, log_probs, -math.inf, *sums)}
        self._long: dict[bytes, _Listing] = {}

    def __getitem__(self, context: bytes) -> _Listing:
        known = self._long if len(context) > _ID else self._short
        if (listing := known.get(context)) is None:
            shorter, ids = self[context[_ID:]], np.frombuffer(context, np.int32)
            children, log_probs = np.empty_like(shorter.children), np.empty_like(shorter.log_probs)
            size, *numbers = _list_children(
                self._storage, ids, *shorter[:2], shorter.z, shorter.s, children, log_probs
            )
            if len(self._long) >= _REMEMBERED:
                self._long.clear()
            listing = _Listing(children[: _FIELDS * size].copy(), log_probs[:size].copy(), *numbers)
            known[context] = listing
        return listing

    def fill_probs(self, context: bytes, probs: F64) -> None:
        """Set the probability of every id. Each longer context overwrites the tokens it stores."""
        log_weight, weighted = 0.0, []
        for start in range(0, len(context), _ID):
            weighted.append((listing := self[context[start:]], log_weight))
            log_weight += listing.log_backoff
        np.multiply(self._unigram_probs, math.exp(log_weight), out=probs)
        for listing, log_weight in reversed(weighted):
            probs[listing.children[::_FIELDS]] = np.exp(listing.log_probs + log_weight)
        probs[START] = 0


@kernel
def _list_unigrams(
    storage: Storage, children: Out[I32], log_probs: Out[F64]
) -> tuple[float, float]:
    z = s = 0.0
    for token in range(len(log_probs)):
        for field in range(_FIELDS):
            children[_FIELDS * token + field] = token
        log_probs[token] = storage.read_log_prob(0, token) if token != START else -np.inf
        p, term = entropy_terms(log_probs[token])
        z, s = z + p, s + term
    return z, s


@kernel
def _list_children(
    storage: Storage, context: I32, tried: I32, tried_log_probs: F64, z: float, s: float,
    children: Out[I32], log_probs: Out[F64],
) -> tuple[int, float, float, float]:  # fmt: skip
    """Try the children of the next shorter context, whose sums are `z` and `s`.

    Write those that `context` has too. Return their number, and its `log_backoff`, `z` and `s`.
    """
    level, width, path = len(context), len(context) + 1, local(MAX_ORDER, np.int32)
    score_window(storage, context, local(MAX_ORDER, np.float64), local(MAX_ORDER, np.uint8), path)
    positions, contexts = local(LANES, np.uint32), local(LANES, np.uint32)
    suffixes, nodes, notes = local(LANES, np.int32), local(LANES, np.int32), local(LANES, np.int32)
    lanes = Lanes(positions, contexts, suffixes, nodes, notes)
    # `ids` holds the context again for each lane, with a place after it for the token to try.
    ids, together = local(LANES, np.int32), min(LANES // width, len(tried_log_probs))
    for lane in range(together):
        positions[lane], contexts[lane] = lane * width + level, path[level - 1]
        for i in range(level):
            ids[lane * width + i] = context[i]
    size, stored_z, stored_s = 0, 0.0, 0.0
    for first in range(0, len(tried_log_probs), LANES // width):
        count = min(together, len(tried_log_probs) - first)
        for lane in range(count):
            at, child = positions[lane], tried[_FIELDS * (first + lane) :]
            ids[at], suffixes[at], notes[at] = child[0], child[1], child[2]
        storage.find_longer(level, ids[: count * width], lanes, count)
        for lane in range(count):
            at, child = positions[lane], children[_FIELDS * size :]
            if nodes[lane] != MISSING and ids[at] != START:
                child[0], child[1], child[2] = ids[at], nodes[lane], notes[at]
                log_probs[size] = storage.read_log_prob(level, nodes[lane])
                p, term = entropy_terms(log_probs[size])
                size, stored_z, stored_s = size + 1, stored_z + p, stored_s + term
                p, term = entropy_terms(tried_log_probs[first + lane])
                z, s = z - p, s - term
    log_backoff = np.float64(storage.read_backoff(level - 1, path[level - 1]))
    z, s = backed_off(z, s, log_backoff)
    return size, log_backoff, stored_z + z, stored_s + s
