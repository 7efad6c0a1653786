"""The weights of a mixture: given by the caller, or fitted to held-out text."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.mixing.tables import DEFAULT_UNKNOWN_KEPT, Part
from tallygram.records.sources import Source, describe
from tallygram.runtime.arrays import F64, Bool
from tallygram.runtime.errors import OPTION, DataError, UsageError, warn
from tallygram.runtime.limits import real_number, shown
from tallygram.runtime.threads import each
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary
from tallygram.tuning.held_out import joined, read_sequences

_MOST_ROUNDS = 1000
_TOLERANCE = 1e-6  # Nats a token that further rounds could gain, at most.


def scaled_weights(weights: object, models: int, noun: str = "model(s)") -> list[float]:
    """Check the weights and scale them to sum to 1: [3, 1] gives [0.75, 0.25]. None means equal."""
    if weights is None:
        return [1 / models] * models
    if isinstance(weights, str | set | Mapping) or not isinstance(weights, Iterable):
        raise UsageError(f"give the weights as a list of numbers, not {shown(weights)}")
    numbers = [real_number(f"each of {OPTION.weights}", weight, 0, 1e100) for weight in weights]
    if len(numbers) != models:
        raise UsageError(
            f"{OPTION.weights} has {len(numbers)} for {models} {noun}; give one for each"
        )
    if not any(numbers):
        raise UsageError(f"{OPTION.weights} are all zero; make at least one positive")
    return [number / math.fsum(numbers) for number in numbers]


class WeightFitter:
    """Holds each part's probability for each token of a held-out text.

    A token that is impossible in every part says nothing about the weights, and is left out.
    `_used` is a mask of the others. For those, `_counts` says how many times each counts, and
    _probs[part] holds their probabilities.
    """

    def __init__(
        self, sources: Sequence[Source], vocabulary: Vocabulary, parts: Sequence[Part], threads: int
    ) -> None:
        preparation = parts[0].normal.model.preparation
        text = joined(read_sequences(sources, preparation, vocabulary, threads))
        self._ids = text.ids
        counts = np.repeat(text.weights, text.sizes) * (self._ids != START)

        def score(part: Part) -> F64:
            return np.exp(part.normal.model.score_ids(part.ids[self._ids]).log_probs)

        probs = np.array(each(score, parts, threads))
        self._used: Bool = (counts > 0) & (probs > 0).any(axis=0)
        if not self._used.any():
            raise DataError(
                f"every model gives all of {describe(sources)} probability zero; give "
                f"{OPTION.valid} text that they know, or give {OPTION.weights}"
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
        log_probs = mixed.score_ids(self._ids).log_probs[self._used]
        return -float(np.average(log_probs, weights=self._counts))

    def loss_alone(self, index: int) -> float:
        """Return one part's loss over the union of the vocabularies, at its best."""
        return self.fit([index])[2] if self._probs[index].all() else math.inf

    def fit(self, chosen: Sequence[int]) -> tuple[list[float], list[float], float]:
        """Maximise the likelihood of a mixture of the `chosen` parts, by expectation-maximisation.

        Each token's credit is divided among the parts, in proportion to weight * p_part. With equal
        weights and the probabilities 0.3 and 0.1, they get 3/4 and 1/4. A part's next weight is its
        share of all the credit. Its unknown class keeps (u + 1) / (u + f + 2), where u is the
        part's credit for tokens that no part knows, and f for those that only the others know.

        Return each part's weight, the share that each part's unknown class keeps, and the loss.
        """
        ids, counts = self._ids[self._used], self._counts
        parts = [self._parts[index] for index in chosen]
        unknown = np.flatnonzero(ids == UNKNOWN)
        foreign = [np.flatnonzero(part.foreign[ids]) for part in parts]
        can_share = np.array([part.foreign.any() for part in parts])
        own_probs = self._probs[chosen]
        probs, total = own_probs.copy(), counts.sum()
        weights = np.full(len(parts), 1 / len(parts))
        kept = np.where(can_share, DEFAULT_UNKNOWN_KEPT, 1)
        for _ in range(_MOST_ROUNDS):
            for n, (part, at) in enumerate(zip(parts, foreign, strict=True)):
                probs[n, at] = own_probs[n, at] * part.foreign[ids[at]] * (1 - kept[n])
                probs[n, unknown] = own_probs[n, unknown] * kept[n]
            # Unlike a BLAS product, these sums do not depend on the thread count.
            mixed = np.einsum("p,pt->t", weights, probs)
            ratios = counts / mixed
            slopes = np.einsum("pt,t->p", probs, ratios) / total
            u = weights * np.einsum("pt,t->p", probs[:, unknown], ratios[unknown])
            f = weights * [(probs[n, at] * ratios[at]).sum() for n, at in enumerate(foreign)]
            previous, kept = kept, np.where(can_share, (u + 1) / (u + f + 2), 1)
            weights *= slopes
            if slopes.max() - 1 < _TOLERANCE and np.abs(kept - previous).max() < _TOLERANCE:
                break
        loss = -float(np.average(np.log(mixed), weights=counts))
        return weights.tolist(), kept.tolist(), loss
