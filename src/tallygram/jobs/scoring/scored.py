"""Score one batch of records."""

from dataclasses import dataclass

import numpy as np

from tallygram.backoff.protocol import LanguageModel, TokenScores
from tallygram.backoff.score import LineScores, sum_lines
from tallygram.formats.mapped import require_unchanged
from tallygram.jobs.scoring.explanation import Explanation
from tallygram.jobs.scoring.framing import WHOLE, Framing
from tallygram.records.batches import Batch
from tallygram.runtime.arrays import F64, I32, I64, Bool
from tallygram.text.spans import END, START, UNKNOWN, Spans

EMPTY_SEQUENCE = np.array([START, END], np.int32)
_ONE_RECORD = np.array([0, len(EMPTY_SEQUENCE)], np.int32)


@dataclass(frozen=True)
class Scored:
    """A batch with its scores. A blank record is scored as the empty sequence."""

    model: LanguageModel
    framing: Framing
    batch: Batch
    lines: Batch
    """The same records as the model cuts them, with a sequence on each line."""
    spans: Spans
    ids: I32
    bounds: I32
    """Record i has the ids from bounds[i] to bounds[i + 1]."""
    tokens: TokenScores
    """An entry for each id."""
    records: LineScores
    """An entry for each record."""
    blank: Bool
    """Which records have no tokens."""

    @property
    def losses(self) -> F64:
        """Each record's mean loss."""
        return self.mean_losses(self.records.log_prob)

    def log_probs_spelled(self) -> F64:
        """Return each record's log probability, with the spelling of its unknown tokens."""
        unknown = np.flatnonzero(self.ids == UNKNOWN)
        if not len(unknown):
            return self.records.log_prob
        from tallygram.jobs.scoring.speller import spelling_log_probs

        spellings = spelling_log_probs(
            self.model, self.lines.text, self.spans, unknown, self.framing.kept_spaces
        )
        owners = np.repeat(np.arange(len(self.blank)), self.records.unknown)
        return self.records.log_prob + np.bincount(owners, spellings, len(self.blank))

    def log_probs_by(self, figure: str) -> F64:
        """Return the log probabilities that `filter --by` names: `spelled`, or the plain `loss`."""
        return self.records.log_prob if figure == "loss" else self.log_probs_spelled()

    def mean_losses(self, log_probs: F64) -> F64:
        """Turn a log probability for each record into a loss. An empty fragment has the loss 0."""
        return 0.0 - log_probs / np.maximum(self.records.predictions, 1)

    @property
    def weights(self) -> I64:
        """How many times each record counts."""
        weights = self.batch.weights
        return np.ones(len(self.blank), np.int64) if weights is None else weights

    @property
    def counted(self) -> Bool:
        """Which records belong in a figure for the whole text: not blank, and of some weight."""
        return ~self.blank & (self.weights > 0)

    def by_record(self, line_values: I64) -> I64:
        """Given a value for each line, return the sum over the lines of each record."""
        documents = self.lines.documents
        return line_values if documents is None else np.add.reduceat(line_values, documents[:-1])

    @property
    def sequences(self) -> I64:
        """How many of each record's lines are not blank."""
        return self.by_record((np.diff(self.spans.lines) > 0).astype(np.int64))

    def explanation(self) -> Explanation:
        """Return each record's predictions."""
        ids = self.framing.as_predicted(self.ids)
        empty = self.empty_scores() if self.framing.end else None
        return Explanation(self.spans, ids, self.tokens, self.bounds, empty)

    def empty_scores(self) -> TokenScores:
        """Return the scores of the empty sequence, which are those of a blank record."""
        return self.framing.score_ids(self.model, EMPTY_SEQUENCE, _ONE_RECORD)


def score_batch(model: LanguageModel, batch: Batch, framing: Framing = WHOLE) -> Scored:
    """Score every record. One of several lines gets the sum over those that are not blank."""
    require_unchanged(model.stored)  # Reading an overwritten file could crash.
    lines = model.preparation.sequences(batch)
    spans = model.preparation.split(lines.text, keep=framing.kept_spaces)
    ids = model.vocabulary.find(spans)
    bounds = spans.lines if lines.documents is None else spans.lines[lines.documents]
    tokens = framing.score_ids(model, ids, bounds)
    records = sum_lines(framing.as_predicted(ids), tokens.log_probs, bounds)
    blank = records.predictions == 0
    scored = Scored(model, framing, batch, lines, spans, ids, bounds, tokens, records, blank)
    if framing.end and blank.any():
        empty = sum_lines(EMPTY_SEQUENCE, scored.empty_scores().log_probs, _ONE_RECORD)
        for column, value in zip(records, empty, strict=True):
            column[blank] = value
    require_unchanged(model.stored)
    return scored


def score_nothing(model: LanguageModel) -> Scored:
    """Score a batch of no records, from which an empty table gets its columns."""
    return score_batch(model, Batch(""))
