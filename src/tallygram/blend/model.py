"""The blend as a model: it scores, steps and predicts."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.protocol import LanguageModel, LineScorer, TokenScores, no_line_scorer
from tallygram.blend import cache
from tallygram.blend.gate import Evidence, Gate
from tallygram.blend.lookup import Found, Lookup
from tallygram.blend.parts import Coding, Part
from tallygram.runtime.arrays import F64, I32, U8, spans
from tallygram.runtime.errors import OPTION
from tallygram.text.spans import END, START, UNKNOWN

_CHUNK = 1 << 15  # Ids looked up together, so that a table's common rows are fetched once for all.
_PIECE = 2048  # Ids weighed together, so that the gate's arrays stay in a core's cache.
_ONE_RECORD = np.zeros(1, np.int32)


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
        shared = "preparation", "vocabulary", "is_open", "sequence_hashes"
        vars(self).update({name: getattr(base, name) for name in shared}, settings=settings)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Blend, (self.parts, self.codings, self.plain, self.cached)

    @property
    def base(self) -> BackoffModel:
        """The ordinary model."""
        return self.parts[0].tables

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each order in the ordinary model."""
        return self.base.sizes

    @property
    def summary(self) -> str:
        """The settings that belong beside any figure from this model."""
        kind = f", blend of {len(self.parts)}{' with a cache' * (self.cached is not None)},"
        return super().summary.replace(", blend,", kind)

    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id, given those before it."""
        scores = TokenScores(np.empty(len(ids)), np.empty(len(ids), np.uint8))
        for part, evidence, matched in evidence_for(
            self._lookup, ids, records, has_cache=self.cached is not None
        ):
            scores.log_probs[part] = self._log_probs(evidence, ids[part])
            scores.matched[part] = matched
        return scores

    def step(self, state: bytes, token: int) -> tuple[float, int, bytes]:
        """Score one id. A state holds the ids that can still matter, four bytes each."""
        packed = state + token.to_bytes(4, "little")
        ids = np.frombuffer(packed, np.int32)
        evidence, found = self._last(ids)
        log_prob = float(self._log_probs(evidence, ids[-1:])[0])
        # No context reaches back past a boundary, but the cache remembers earlier sequences.
        kept = cache.MEMORY if self.cached else {END: 0, START: 1}.get(token, self.order - 1)
        return log_prob, int(found.matched[-1]), packed[max(len(packed) - 4 * kept, 0) :]

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """Return the probability of every id after `history`."""
        probs = np.empty(len(self.vocabulary)) if out is None else out
        ids = np.concatenate([history[-cache.MEMORY :], [UNKNOWN]], dtype=np.int32)
        evidence, found = self._last(ids)
        factors = self._gate.factors(evidence.features)[:, 0].astype(np.float64)
        reserved = float(self._reserved(evidence)[0])
        factors *= (1 - reserved) / (factors * evidence.masses[:, 0]).sum()
        self._lookup.mix(found.contexts[:, -1].copy(), factors, probs)
        if self.cached:
            cache.add_cache(ids, factors[-cache.COMPONENTS :], probs)
        probs[UNKNOWN] += reserved
        return probs

    def line_scorer(self) -> LineScorer:
        """Leave every line to `score_ids`."""
        return no_line_scorer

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

    def _last(self, ids: I32) -> tuple[Evidence, Found]:
        """Return the evidence for the last id alone, and what was found for the last few."""
        found = self._lookup.find(ids[-self.order :])
        evidence = found.evidence.take(slice(-1, None))
        if self.cached:
            evidence = cache.with_cache(evidence, ids, _ONE_RECORD, len(ids))
        return evidence, found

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


def evidence_for(
    lookup: Lookup, ids: I32, records: I32 | None, *, has_cache: bool
) -> Iterator[tuple[slice, Evidence, U8]]:
    """Yield consecutive slices of some ids, each with its evidence and its `matched`."""
    starts = _ONE_RECORD if records is None else records
    for chunk in spans(len(ids), _CHUNK):
        first = max(chunk.start - lookup.order + 1, 0)  # Go back far enough for whole contexts.
        found = lookup.find(ids[first : chunk.stop])
        for start in range(chunk.start, chunk.stop, _PIECE):
            part = slice(start, min(start + _PIECE, chunk.stop))
            columns = slice(part.start - first, part.stop - first)
            evidence = found.evidence.take(columns)
            if has_cache:
                evidence = cache.with_cache(evidence, ids, starts, part.stop)
            yield part, evidence, found.matched[columns]
