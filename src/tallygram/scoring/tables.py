"""A scored batch as columns: with a row for each record, or a row for each prediction."""

import math
import weakref
from collections.abc import Sequence

import numpy as np

from tallygram.records.reports import Columns
from tallygram.runtime.arrays import I32, Array, offsets_of
from tallygram.runtime.errors import UsageError
from tallygram.runtime.limits import shown
from tallygram.scoring.scored import EMPTY_SEQUENCE, Scored, labels
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Special, Vocabulary

FIGURES = "log_prob", "loss", "predictions", "unknown", "log_prob_spelled", "loss_spelled"
COLUMNS = "text", *FIGURES
"""The keys of `score --json`."""

_FEW_TOKENS = 1 << 12  # For up to this many, decoding a whole vocabulary would be a waste.
_spellings: weakref.WeakKeyDictionary[Vocabulary, Array] = weakref.WeakKeyDictionary()


def check_columns(names: Sequence[str]) -> None:
    """Refuse names that `record_columns` does not know."""
    if not set(names) <= set(known := (*COLUMNS, "weight", "blank")):
        raise UsageError(f"columns must be a list of {', '.join(known)}; not {shown(names)}")


def record_columns(scored: Scored, names: Sequence[str] = COLUMNS) -> Columns:
    """Return the named columns. The text and the spelled figures are made only if named."""
    found: Columns = scored.records._asdict()
    found |= {"loss": scored.losses, "weight": scored.weights, "blank": scored.blank}
    if "text" in names:
        found["text"] = scored.batch.exact_texts()
    if "log_prob_spelled" in names or "loss_spelled" in names:
        found["log_prob_spelled"] = spelled = scored.log_probs_spelled()
        found["loss_spelled"] = scored.mean_losses(spelled)
    return {name: found[name] for name in names}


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
