"""The blend as a model: it scores, steps and predicts, with or without a cache.

The cache adds components that remember the document so far. After "int x ; int y ; int", the
component of length 1 looks at what followed `int` before, and shares itself between `x` and `y`.
`y` gets more, as it is more recent. The component of length 0 does the same with every earlier
token. Unknown tokens are not remembered: they are all one id.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel, LanguageModel, TokenScores
from tallygram.blend.gate import Evidence, Gate
from tallygram.blend.lookup import Found, Lookup
from tallygram.blend.parts import Coding, Part
from tallygram.blend.views import windows_of
from tallygram.runtime.arrays import F32, F64, I32, Out, spans
from tallygram.runtime.errors import OPTION
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import END, START, UNKNOWN

COMPONENTS = 4  # For contexts of 0 to 3 tokens.
_REACH = 2048
MEMORY = _REACH + COMPONENTS - 1
"""The most ids before a token that can change its score."""
# The weight of each remembered id, the nearest last. Whole numbers can be added in any order, which
# lets the compiler add several at once.
_NEAREST = 1 << 16
_WEIGHTS = (_NEAREST * 32 / (31 + np.arange(_REACH, 0, -1))).astype(np.int32)
_CHUNK = 1 << 15  # Ids looked up together, so that common n-grams are fetched only once.
_GATE_BATCH = 2048  # Ids weighed together, so that their arrays stay in a core's cache.
_ONE_RECORD = np.zeros(1, np.int32)


def with_cache(found: Found, ids: I32, records: I32, stop: int) -> Found:
    """Add the cache's rows to the evidence for the ids that end at `stop`.

    Record i begins at records[i]. The features are the log of each component's total weight.
    """
    evidence, size = found.evidence, len(found.matched)
    begin = max(stop - size - MEMORY, 0)
    starts = records[records.searchsorted(np.arange(stop - size, stop), side="right") - 1] - begin
    totals, hits = np.empty((2, COMPONENTS, size), np.float32)
    windows = windows_of(ids[begin:stop], COMPONENTS)[:-1].ravel()
    _recall(windows, starts, _WEIGHTS, totals.ravel(), hits.ravel())
    evidence = Evidence(
        np.concatenate([np.log1p(totals * (256 / _NEAREST)), evidence.features]),
        np.concatenate([evidence.shares, hits / np.maximum(totals, 1)]),
        np.concatenate([evidence.masses, totals > 0]),
    )
    return found._replace(evidence=evidence)


def _add_cache(ids: I32, factors: F64, probs: F64) -> None:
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


class Weighing(NamedTuple):
    """A fitted gate, and the mean weight that it gave to each part, and then to any cache."""

    gate: Gate
    mean_weights: list[float]


@dataclass(frozen=True, eq=False)
class Blend(LanguageModel):
    """Parts, and a gate that weighs them. The first part is the ordinary Kneser-Ney model."""

    parts: tuple[Part, ...]
    codings: Mapping[int, Coding]
    """The classes that the parts use, by the number that their views name."""
    plain: Weighing
    cached: Weighing | None
    """A second gate, which also weighs the cache. The model uses it if it has one."""

    why_no_tables = (
        "a blend weighs several models anew for each token, and no one table holds that; train "
        f"without {OPTION.blend} to get the plain model"
    )

    def __post_init__(self) -> None:
        base = self.base
        names = [*(str(part.view) for part in self.parts), "cache"]
        weights = zip(names, (self.cached or self.plain).mean_weights, strict=False)
        settings = {
            "smoothing": "blend",
            "cache": self.cached is not None,
            "parts": [{"part": name, "mean_weight": weight} for name, weight in weights],
        }
        shared = "preparation", "vocabulary", "sizes", "is_open", "sequence_hashes"
        vars(self).update({name: getattr(base, name) for name in shared}, settings=settings)

    @property
    def base(self) -> BackoffModel:
        """The ordinary model."""
        return self.parts[0].tables

    @property
    def summary(self) -> str:
        """The settings that belong beside any figure from this model."""
        kind = f", blend of {len(self.parts)}{' with a cache' * (self.cached is not None)},"
        return super().summary.replace(", blend,", kind)

    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id, given those before it."""
        scores = TokenScores(np.empty(len(ids)), np.empty(len(ids), np.uint8))
        for part, found in found_in(self._lookup, ids, records, has_cache=self.cached is not None):
            scores.log_probs[part] = self._log_probs(found.evidence, ids[part])
            scores.matched[part] = found.matched
        return scores

    def step(self, state: bytes, token: int) -> tuple[float, int, bytes]:
        """Score one id. A state holds the ids that can still matter, four bytes each."""
        packed = state + token.to_bytes(4, "little")
        ids = np.frombuffer(packed, np.int32)
        found = self._last(ids)
        log_prob = float(self._log_probs(found.evidence, ids[-1:])[0])
        # No context reaches back past a boundary, but the cache remembers earlier sequences.
        kept = MEMORY if self.cached else {END: 0, START: 1}.get(token, self.order - 1)
        return log_prob, int(found.matched[-1]), packed[max(len(packed) - 4 * kept, 0) :]

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """Return the probability of every id after `history`."""
        probs = np.empty(len(self.vocabulary)) if out is None else out
        ids = np.concatenate([history[-MEMORY:], [UNKNOWN]], dtype=np.int32)
        (weights,) = self._weights(self._last(ids))
        return self._mix(ids, *weights, probs)

    def distributions(self, ids: I32, records: I32) -> Iterator[F64]:
        """Look up and weigh many ids at once, which leaves only the adding up for each."""
        probs = np.empty(len(self.vocabulary))
        starts = np.repeat(records[:-1], np.diff(records))
        for part, found in found_in(self._lookup, ids, records, has_cache=self.cached is not None):
            for at, weights in enumerate(self._weights(found), part.start):
                if ids[at] != START:
                    yield self._mix(ids[starts[at] : at + 1], *weights, probs)

    def build_indexes(self) -> None:
        """Index the parts and the vocabulary."""
        _ = self._lookup, self.vocabulary.lexicon

    def without_cache(self) -> "Blend":
        """Return the blend as it would have been trained with no cache."""
        return self._uncached if self.cached else self

    @functools.cached_property
    def _uncached(self) -> "Blend":
        return dataclasses.replace(self, cached=None)

    @functools.cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.parts, self.codings)

    @property
    def _gate(self) -> Gate:
        return (self.cached or self.plain).gate

    def _last(self, ids: I32) -> Found:
        """Look up the last id alone."""
        found = self._lookup.find(ids[-self.order :]).take(slice(-1, None))
        return with_cache(found, ids, _ONE_RECORD, len(ids)) if self.cached else found

    def _weights(self, found: Found) -> Iterator[tuple[I32, F64, float]]:
        """Return each id's contexts, its components' factors, and what is reserved."""
        evidence, reserved = found.evidence, self._reserved(found.evidence)
        factors = self._gate.factors(evidence.features).astype(np.float64)
        factors *= (1 - reserved) / (factors * evidence.masses).sum(axis=0)
        return zip(found.contexts.T.copy(), factors.T.copy(), reserved.tolist(), strict=True)

    def _mix(self, ids: I32, contexts: I32, factors: F64, reserved: float, probs: F64) -> F64:
        """Fill `probs` with the probability of every token in the place of the last of `ids`."""
        self._lookup.mix(contexts, factors, probs)
        if self.cached:
            _add_cache(ids, factors[-COMPONENTS:], probs)
        probs[UNKNOWN] += reserved
        return probs

    def _reserved(self, evidence: Evidence) -> F64:
        """Return the probability that is set aside for the unknown class before the gate acts.

        It is what the ordinary model gives a token that it has never seen. The gate is fitted on
        known tokens, and would otherwise starve unknown ones.
        """
        unseen = min(float(self.base.unigram_probs[UNKNOWN]), 1 / len(self.vocabulary))
        reserved: F64 = evidence.masses[0].astype(np.float64) * unseen
        return reserved

    def _log_probs(self, evidence: Evidence, ids: I32) -> F64:
        reserved = self._reserved(evidence)
        probs = (1 - reserved) * evidence.probs(self._gate.factors(evidence.features))
        probs += reserved * (ids == UNKNOWN)
        probs[ids == START] = 1
        return np.log(probs)


def found_in(
    lookup: Lookup, ids: I32, records: I32 | None, *, has_cache: bool
) -> Iterator[tuple[slice, Found]]:
    """Yield consecutive slices of some ids, each with what the parts and the cache know of it."""
    starts = _ONE_RECORD if records is None else records
    for chunk in spans(len(ids), _CHUNK):
        first = max(chunk.start - lookup.order + 1, 0)  # Go back far enough for whole contexts.
        whole = lookup.find(ids[first : chunk.stop])
        for start in range(chunk.start, chunk.stop, _GATE_BATCH):
            part = slice(start, min(start + _GATE_BATCH, chunk.stop))
            found = whole.take(slice(part.start - first, part.stop - first))
            yield part, with_cache(found, ids, starts, part.stop) if has_cache else found
