"""A scored batch as columns: with a row for each record, or a row for each prediction."""

import math
import weakref
from collections.abc import Sequence

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.records.reports import Columns
from tallygram.runtime.arrays import F64, I32, Array, Bool, offsets_of
from tallygram.runtime.errors import UsageError
from tallygram.runtime.limits import shown
from tallygram.scoring.repetition import repetition
from tallygram.scoring.scored import EMPTY_SEQUENCE, Scored, labels, score_batch
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Special, Vocabulary

_SPELLED = "log_prob_spelled", "loss_spelled"
FIGURES = "log_prob", "loss", "predictions", "unknown", *_SPELLED, "perplexity", "repeated"
COLUMNS = "text", *FIGURES
"""The keys of `score --json`."""

_FEW_TOKENS = 1 << 12  # For up to this many, decoding a whole vocabulary would be a waste.
_spellings: weakref.WeakKeyDictionary[Vocabulary, Array] = weakref.WeakKeyDictionary()


def check_columns(names: Sequence[str]) -> None:
    """Refuse names that `record_columns` does not know."""
    if not set(names) <= set(known := (*COLUMNS, "weight", "blank")):
        raise UsageError(f"columns must be a list of {', '.join(known)}; not {shown(names)}")


def record_columns(
    scored: Scored, names: Sequence[str] = COLUMNS, against: LanguageModel | None = None
) -> Columns:
    """Return the named columns. `score` shows them, and `filter` judges by the same ones.

    Those that take time are made only if they are named. `bytes` comes with `repeated`.

    With `against`, each probability is divided by that model's, so a loss is the difference of two
    (Moore and Lewis, 2010). Only spelled probabilities can be compared between vocabularies, so
    `loss` is then spelled too. Both losses are taken over the first model's predictions.
    """
    found: Columns = scored.records._asdict() | {"weight": scored.weights, "blank": scored.blank}
    if against is not None:
        found["log_prob"] = found["log_prob_spelled"] = _log_ratios(scored, against)
    elif any(name in names for name in _SPELLED):
        found["log_prob_spelled"] = _without_cache(scored).log_probs_spelled()
    found["loss"] = scored.mean_losses(found["log_prob"])
    if "loss_spelled" in names:
        found["loss_spelled"] = scored.mean_losses(found["log_prob_spelled"])
    if "perplexity" in names:
        with np.errstate(over="ignore"):
            found["perplexity"] = np.exp(found["loss"])
    if "repeated" in names:
        shares, found["bytes"] = repetition(scored.batch)
        found["repeated"] = np.where(scored.blank, 0.0, shares)
    if "text" in names:
        found["text"] = scored.batch.exact_texts()
    return {name: found[name] for name in names}


def _without_cache(scored: Scored) -> Scored:
    """Leave a blend's cache out of the figure that records are ranked by, as it rewards spam."""
    model = scored.model.without_cache()
    return scored if model is scored.model else score_batch(model, scored.batch, scored.framing)


def _log_ratios(scored: Scored, against: LanguageModel) -> F64:
    scored = _without_cache(scored)
    general = score_batch(against.without_cache(), scored.batch, scored.framing).log_probs_spelled()
    return scored.log_probs_spelled() - np.where(_is_foreign(scored), 0, general)


def _is_foreign(scored: Scored) -> Bool:
    """Tell the records that a model mostly does not know, or predicts worse than a uniform guess.

    Two models that both fail on base64 fail by very different amounts, and which fails less says
    nothing about the domain. So such a record has nothing subtracted from its loss.
    """
    sizes = scored.spans.lengths.clip(0).astype(np.int64)
    unknown_less_known = offsets_of(np.where(scored.ids == UNKNOWN, sizes, -sizes))
    is_mostly_unknown = np.diff(unknown_less_known[scored.bounds]) > 0
    return is_mostly_unknown | (scored.losses > math.log(scored.model.vocabulary_size))


def token_columns(scored: Scored, entropy: bool) -> Columns:
    """Return a row for each prediction. `record` counts from the batch's first."""
    ids, (log_probs, matched), bounds = scored.ids, scored.tokens, scored.bounds
    if scored.blank.any():  # Each blank record gets the two positions of the empty sequence.
        places = np.repeat(bounds[:-1][scored.blank], 2)
        empty, blanks = scored.empty_scores(), len(places) // 2
        ids = np.insert(ids, places, np.tile(EMPTY_SEQUENCE, blanks))
        log_probs = np.insert(log_probs, places, np.tile(empty.log_probs, blanks))
        matched = np.insert(matched, places, np.tile(empty.matched, blanks))
        bounds = (bounds + 2 * offsets_of(scored.blank.astype(np.int64))).astype(np.int32)
    is_row, sizes = scored.framing.as_predicted(ids) != START, scored.records.predictions
    tokens, losses = ids[is_row], 0.0 - log_probs[is_row]
    columns = {
        "record": np.repeat(np.arange(len(sizes)), sizes),
        "position": np.arange(len(tokens)) - np.repeat(offsets_of(sizes)[:-1], sizes),
        "token": _spelled(scored, tokens),
        "probability": np.exp(-losses),
        "loss": losses,
        "bits": losses / math.log(2),
    }
    if entropy:
        from tallygram.predicting.entropy import entropies

        read, records = scored.framing.as_read(ids, bounds)
        nats = entropies(scored.model, read, records)
        columns["entropy"] = nats[scored.framing.as_predicted(read) != START] / math.log(2)
    return columns | {"context": matched[is_row].astype(np.int64), "unknown": tokens == UNKNOWN}


def _spelled(scored: Scored, tokens: I32) -> list[str]:
    """Return a batch's predicted tokens as its prepared text has them, known or not."""
    vocabulary = scored.model.vocabulary
    if vocabulary.has_text and (len(tokens) > _FEW_TOKENS or vocabulary in _spellings):
        if vocabulary not in _spellings:
            _spellings[vocabulary] = np.array(list(map(str, vocabulary.labels)), object)
        spelled, last_decoded = _spellings[vocabulary][tokens], UNKNOWN
    else:
        spelled, last_decoded = np.full(len(tokens), str(Special.END), object), len(vocabulary)
    rows, places = ((ids >= UNKNOWN) & (ids <= last_decoded) for ids in (tokens, scored.ids))
    spelled[rows] = labels(scored.spans, np.flatnonzero(places).astype(np.int32))
    return spelled.tolist()  # type: ignore[no-any-return]
