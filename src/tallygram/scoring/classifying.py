"""Find the likeliest of several models for each record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.records.batches import Batch
from tallygram.records.reports import Columns, Part, Report
from tallygram.runtime.arrays import F64, I64, U8, Bool, Out
from tallygram.runtime.kernels import kernel
from tallygram.scoring.scored import Scored, score_batch
from tallygram.scoring.shards import fingerprint
from tallygram.text.characters import CharacterTable
from tallygram.text.spans import character_at

_CASINGS = str.lower, str.capitalize, str.title, str.upper
_SURE = 0.999  # With a higher posterior than this, other capitals seldom give another label.
_CAPITAL = 2
_PER_CHARACTER, _PER_EXTRA_BYTE, _MARGIN = 4.0, 5.5, 20.0  # Nats: see `_cost_of_guessing`.
_NEWLINE, _SPACE = b"\n "
_cases = CharacterTable(lambda character: _CAPITAL if character.isupper() else 1)


def classified(first: Scored, models: Mapping[Any, LanguageModel]) -> Columns:
    """Given a batch that the first model has scored, return each record's label and its posterior.

    Spelled probabilities are of the text itself, so they can be compared whatever the models'
    vocabularies and units. Each model is equally likely beforehand. A record with no tokens, or
    that every model predicts worse than a guess, has no label and the probability NaN.

    A model knows few words in capitals. So for `WHERE IS IT`, and for any close call, each model
    scores the casing that it likes best, such as `where is it` or `Where is it`.
    """
    _, *others = models.values()
    scored = [first, *(score_batch(model, first.batch) for model in others)]
    log_probs = np.stack([each.log_probs_spelled() for each in scored])
    texts = first.batch.exact_texts()
    is_doubtful = ~(_posteriors(log_probs) > _SURE) | _have_many_capitals(first.batch, len(texts))
    if len(again := np.flatnonzero(is_doubtful & ~first.blank)):
        small = [texts[record].lower() for record in again.tolist()]
        casings = {tuple(map(casing, small)) for casing in _CASINGS}
        batches = list(map(Batch.of, casings))
        for own, model in zip(log_probs, models.values(), strict=True):
            own[again] = np.max([score_batch(model, b).log_probs_spelled() for b in batches], 0)
    fits = ~first.blank & (log_probs.max(axis=0) >= -_cost_of_guessing(texts))
    probabilities = np.where(fits, _posteriors(log_probs), np.nan)
    labels = [*models, None]
    choices = np.where(fits, log_probs.argmax(axis=0), len(models))
    return {
        "text": texts,
        "label": [labels[choice] for choice in choices.tolist()],
        "probability": probabilities,
    }


def _posteriors(log_probs: F64) -> F64:
    """Given log_probs[model, record], return the posterior of each record's best model, or NaN."""
    with np.errstate(invalid="ignore"):
        shares: F64 = 1 / np.exp(log_probs - log_probs.max(axis=0)).sum(axis=0)
    return shares


def _cost_of_guessing(texts: list[str]) -> F64:
    """Return the nats that each record would cost with no knowledge of its language.

    An ASCII character is one of about 55, and a Chinese one is about one of all in Unicode. A short
    word can be unlucky under the right model, so text with few wide characters gets a margin.
    """
    characters, sizes = (np.fromiter(map(len, x), float) for x in (texts, map(str.encode, texts)))
    wide = np.maximum(_PER_EXTRA_BYTE * (sizes - characters), _MARGIN)
    return np.asarray(_PER_CHARACTER * (characters + 1) + wide)


def _have_many_capitals(batch: Batch, records: int) -> Bool:
    """Tell which records have a capital for most words, besides one to begin with."""
    data, excess = np.frombuffer(batch.text.encode(), np.uint8), np.zeros(records, np.int64)
    ends = np.arange(1, records + 1) if batch.documents is None else batch.documents[1:]
    _weigh_capitals(data, _cases.covering(data), ends, excess)
    return excess > 3


@kernel
def _weigh_capitals(data: U8, cases: U8, ends: I64, excess: Out[I64]) -> None:
    """Count 3 for each capital and -2 for each space. Record i stops before line ends[i]."""
    at = line = 0
    for record in range(len(ends)):
        total = 0
        while line < ends[record]:
            code, at = character_at(data, at)
            total += 3 * (cases[code] == _CAPITAL) - 2 * (code == _SPACE)
            line += code == _NEWLINE
        excess[record] = total


@dataclass(frozen=True)
class Classes:
    """The results of `classify`. The first of the models is the scorer's."""

    models: Mapping[Any, LanguageModel]

    def part(self, scored: Scored, report: Report) -> Part:
        """Return a batch's part of the output."""
        columns = classified(scored, self.models)
        return report.part(scored.batch, {name: columns[name] for name in ("label", "probability")})

    def settings(self) -> Mapping[str, Any]:
        """Return the labels and their models."""
        models = [[label, fingerprint(model)] for label, model in self.models.items()]
        return {"command": "classify", "set of models": models}
