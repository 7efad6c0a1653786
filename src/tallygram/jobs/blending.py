"""Fit the weights of a mixture to held-out text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.adapt.parts import DEFAULT_UNKNOWN_KEPT, Part
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.score import score_tokens
from tallygram.records.sources import Source, describe, read
from tallygram.runtime.arrays import F64, I32, Bool
from tallygram.runtime.errors import DataError
from tallygram.runtime.messages import warn
from tallygram.runtime.threads import each
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

_MOST_ROUNDS = 1000
_SETTLED = 1e-6  # Nats a token that further rounds could gain, at most.


class Blend(NamedTuple):
    """How parts combine, and how well that does."""

    weights: list[float]
    unknown_kept: list[float]
    """The share of each part's unknown probability that stays with the unknown class."""
    loss: float


class MixtureText:
    """A text's predictions, with each part's probability for them.

    Those that are impossible in every part say nothing of the weights, and are left out.
    """

    def __init__(
        self, sources: Sequence[Source], vocabulary: Vocabulary, parts: Sequence[Part], threads: int
    ) -> None:
        preparation = parts[0].normal.model.preparation
        pieces, repeats = [np.empty(0, np.int32)], [np.empty(0)]
        for batch in read(sources):
            spans, weights = preparation.split(batch.text), batch.line_weights()
            pieces.append(vocabulary.find(spans))
            lengths = np.diff(spans.lines)
            repeats.append(
                np.repeat(np.ones(len(lengths)) if weights is None else weights, lengths)
            )
        self._ids: I32 = np.concatenate(pieces)
        counts = np.concatenate(repeats) * (self._ids != START)
        if not counts.any():
            raise DataError(f"{describe(sources)} has no text to fit on: it is empty or blank")

        def score(part: Part) -> F64:
            return np.exp(score_tokens(part.normal.model, part.ids[self._ids]).log_probs)

        probs = np.array(each(score, parts, threads))
        self._used: Bool = (counts > 0) & (probs > 0).any(axis=0)
        if not self._used.any():
            raise DataError(
                f"every model gives all of {describe(sources)} probability zero; "
                "give --valid text that they know, or give --weights"
            )
        if impossible := int(counts[~self._used].sum()):
            warn(
                f"{impossible:,} prediction(s) in {describe(sources)} are impossible in every"
                " model, and were left out"
            )
        self._parts, self._counts = parts, counts[self._used]
        self._probs = probs[:, self._used]

    def loss(self, mixed: BackoffModel) -> float:
        """Return the loss of the finished mixture."""
        log_probs = score_tokens(mixed, self._ids).log_probs[self._used]
        return -float(np.average(log_probs, weights=self._counts))

    def alone(self, index: int) -> float:
        """Return one part's loss over the union of the vocabularies, at its best."""
        return self.fit([index]).loss if self._probs[index].all() else math.inf

    def fit(self, chosen: Sequence[int]) -> Blend:
        """Maximise the likelihood of a mixture of some of the parts, by expectation-maximisation.

        A part's credit for a token is weight * p_part / p. Its next weight is its share of all the
        credit. Its unknown class keeps (u + 1) / (u + f + 2), where u is the part's credit for
        tokens that no part knows, and f for those that only the others know.
        """
        ids, counts = self._ids[self._used], self._counts
        parts = [self._parts[index] for index in chosen]
        unknown = np.flatnonzero(ids == UNKNOWN)
        foreign = [np.flatnonzero(part.foreign[ids]) for part in parts]
        can_share = np.array([part.foreign.any() for part in parts])
        unshared = self._probs[chosen]
        probs, total = unshared.copy(), counts.sum()
        weights, kept = (
            np.full(len(parts), 1 / len(parts)),
            np.where(can_share, DEFAULT_UNKNOWN_KEPT, 1),
        )
        for _ in range(_MOST_ROUNDS):
            for n, (part, at) in enumerate(zip(parts, foreign, strict=True)):
                probs[n, at] = unshared[n, at] * part.foreign[ids[at]] * (1 - kept[n])
                probs[n, unknown] = unshared[n, unknown] * kept[n]
            # Unlike a BLAS product, these sums do not depend on the thread count.
            mixed = np.einsum("p,pt->t", weights, probs)
            ratios = counts / mixed
            slopes = np.einsum("pt,t->p", probs, ratios) / total
            u = weights * np.einsum("pt,t->p", probs[:, unknown], ratios[unknown])
            f = weights * [(probs[n, at] * ratios[at]).sum() for n, at in enumerate(foreign)]
            previous, kept = kept, np.where(can_share, (u + 1) / (u + f + 2), 1)
            weights *= slopes
            if slopes.max() - 1 < _SETTLED and np.abs(kept - previous).max() < _SETTLED:
                break
        loss = -float(np.average(np.log(mixed), weights=counts))
        return Blend(weights.tolist(), kept.tolist(), loss)
