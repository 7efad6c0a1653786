"""Components that remember the document so far.

After "int x ; int y ; int", the component of length 1 looks at what followed `int` before, and
shares itself between `x` and `y`. `y` gets more, as it is more recent. The component of length 0
does the same with every earlier token. Unknown tokens are not remembered: they are all one id.
"""

import numpy as np

from tallygram.blend.gate import Evidence
from tallygram.blend.views import windows_of
from tallygram.runtime.arrays import F32, F64, I32, Out
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import START, UNKNOWN

COMPONENTS = 4  # For contexts of 0 to 3 tokens.
_REACH = 2048
MEMORY = _REACH + COMPONENTS - 1
"""The most ids before a token that can change its score."""
# The weight of each remembered id, the nearest last. Whole numbers can be added in any order, which
# lets the compiler add several at once.
_NEAREST = 1 << 16
_WEIGHTS = (_NEAREST * 32 / (31 + np.arange(_REACH, 0, -1))).astype(np.int32)


def with_cache(evidence: Evidence, ids: I32, records: I32, stop: int) -> Evidence:
    """Add the cache's rows to the evidence for the ids that end at `stop`.

    Record i begins at records[i]. The features are the log of each component's total weight.
    """
    size = evidence.shares.shape[1]
    begin = max(stop - size - MEMORY, 0)
    starts = records[records.searchsorted(np.arange(stop - size, stop), side="right") - 1] - begin
    totals, hits = np.empty((2, COMPONENTS, size), np.float32)
    windows = windows_of(ids[begin:stop], COMPONENTS)[:-1].ravel()
    _recall(windows, starts, _WEIGHTS, totals.ravel(), hits.ravel())
    return Evidence(
        np.concatenate([np.log1p(totals * (256 / _NEAREST)), evidence.features]),
        np.concatenate([evidence.shares, hits / np.maximum(totals, 1)]),
        np.concatenate([evidence.masses, totals > 0]),
    )


def add_cache(ids: I32, factors: F64, probs: F64) -> None:
    """Add factor * share to each of `probs`, for every token in the place of the last of `ids`."""
    windows = windows_of(ids[-MEMORY - 1 :], COMPONENTS)
    earlier = windows[:, -_REACH - 1 : -1]
    tokens = earlier[0]
    weights = _WEIGHTS[_REACH - len(tokens) :] * ((tokens != START) & (tokens != UNKNOWN))
    for length, factor in enumerate(factors):
        if length:
            weights *= earlier[length] == windows[length, -1]
        np.add.at(probs, tokens, weights * (factor / max(weights.sum(), 1)))


@inline
def _kept(weight: int, condition: bool) -> int:
    """Return the weight or 0, in 32 bits, so that a vector holds as many as it can."""
    return np.int32(weight if condition else 0)  # type: ignore[return-value]


@kernel
def _recall(windows: I32, starts: I32, weights: I32, totals: Out[F32], hits: Out[F32]) -> None:
    """For each of the last len(starts) windows, add up the weights of the earlier ones that match.

    `totals` has a row for each length of context, and counts those with the same context. `hits`
    counts those that also have the same token. starts[i] is where the window's record begins.
    """
    width, size = len(windows) // COMPONENTS, len(starts)
    for i in range(size):
        here = width - size + i
        reach = min(here - starts[i], _REACH)
        tokens = windows[here - reach :]
        back1, back2, back3 = tokens[width:], tokens[2 * width :], tokens[3 * width :]
        token, last1, last2, last3 = tokens[reach], back1[reach], back2[reach], back3[reach]
        near = weights[_REACH - reach :]
        t0 = t1 = t2 = t3 = h0 = h1 = h2 = h3 = 0
        for j in range(reach):
            w0 = _kept(near[j], (tokens[j] != START) & (tokens[j] != UNKNOWN))
            w1 = _kept(w0, back1[j] == last1)
            w2 = _kept(w1, back2[j] == last2)
            w3 = _kept(w2, back3[j] == last3)
            same = tokens[j] == token
            t0, t1, t2, t3 = t0 + w0, t1 + w1, t2 + w2, t3 + w3
            h0, h1 = h0 + _kept(w0, same), h1 + _kept(w1, same)
            h2, h3 = h2 + _kept(w2, same), h3 + _kept(w3, same)
        for length, (total, hit) in enumerate(((t0, h0), (t1, h1), (t2, h2), (t3, h3))):
            totals[length * size + i], hits[length * size + i] = np.int32(total), np.int32(hit)
