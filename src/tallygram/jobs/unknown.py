"""Notice when a model knows little of a text, and work out why."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.predict import context_ids
from tallygram.records.sources import Source, describe
from tallygram.runtime.arrays import I32
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import SPECIALS

_MUCH = 0.1
_SAMPLE = 1 << 13  # Characters from which the cause is guessed.


@dataclass(frozen=True)
class UnknownShare:
    """How many of a text's tokens are unknown, with a sample from its worst batch."""

    tokens: int = 0
    unknown: int = 0
    sample: str = ""
    sample_unknown: int = 0

    @staticmethod
    def of(text: str, ids: I32) -> "UnknownShare":
        """Measure one batch."""
        unknown = int(np.count_nonzero(ids == UNKNOWN))
        return UnknownShare(int(np.count_nonzero(ids >= UNKNOWN)), unknown, text[:_SAMPLE], unknown)

    def __add__(self, other: "UnknownShare") -> "UnknownShare":
        worst = max(self, other, key=lambda share: share.sample_unknown)
        tokens, unknown = self.tokens + other.tokens, self.unknown + other.unknown
        return UnknownShare(tokens, unknown, worst.sample, worst.sample_unknown)

    def warn(self, model: BackoffModel, sources: Sequence[Source] | str) -> None:
        """Log the share and its likely cause, if it is large."""
        if self.unknown > _MUCH * self.tokens:
            logging.getLogger("tallygram").warning(
                "%.0f%% of the tokens in %s are unknown to the model. Likely cause: %s",
                100 * self.unknown / self.tokens,
                sources if isinstance(sources, str) else describe(sources),
                _cause(model, self.sample),
            )


def warn_of_context(model: BackoffModel, context: str, name: str) -> None:
    """Warn if much of the beginning of a sequence is unknown."""
    ids = context_ids(model, context)
    if context == "." and ids[-1] == UNKNOWN:
        logging.getLogger("tallygram").warning(
            "a full stop is an ordinary token, unknown to this model; for the start, give ''"
        )
    else:
        UnknownShare.of(context, ids).warn(model, name)


def _cause(model: BackoffModel, sample: str) -> str:
    def share(text: str) -> float:
        ids = model.vocabulary.find(model.preparation.split(text + "\n"))
        return np.count_nonzero(ids == UNKNOWN) / max(int(np.count_nonzero(ids >= UNKNOWN)), 1)

    half = share(sample) / 2
    if min(share(sample.lower()), share(sample.upper()), share(sample.title())) < half:
        return "letter case. Match the case of the training text, or train with --lowercase"
    if model.preparation.unit == "word":
        if share(re.sub(r"([^\w\s])", r" \1 ", sample)) < half:
            return "punctuation joined to words. Split it off, as in the training text"
        some = range(SPECIALS, len(model.vocabulary), len(model.vocabulary) // 1000 + 1)
        if sum(len(str(model.vocabulary.label(token))) == 1 for token in some) > 0.9 * len(some):
            return "the unit. The model reads words, but knows characters; use --unit char"
        if re.search(r"[\u3040-\u30ff\u4e00-\u9fff]{8}", sample):
            return "text with no spaces between words. Segment it, or train with --unit char"
    return "another language, script or subject than the training text's, or too little of that"
