"""Score one batch of records, whole or as fragments: each token, and the sum for each record."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import exp
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.model import LanguageModel, TokenScores
from tallygram.records.batches import Batch
from tallygram.runtime.arrays import F64, I32, I64, Array, Bool, Out, offsets_of
from tallygram.runtime.files import require_unchanged
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import END, KEEP_LEADING, KEEP_TRAILING, START, UNKNOWN, Spans
from tallygram.text.vocabulary import Label, Special

_SPECIALS = list(Special)
_KINDS = {END: "end", UNKNOWN: "unknown"}
_CHUNK = 1 << 14  # The most predictions to make into objects at once. Each takes 500 bytes.
EMPTY_SEQUENCE = np.array([START, END], np.int32)
_ONE_RECORD = np.array([0, len(EMPTY_SEQUENCE)], np.int32)


class LineScores(NamedTuple):
    """One entry for each line or record."""

    log_prob: F64
    log_prob_known: F64
    """The same sum, without the predictions of unknown tokens."""
    predictions: I64
    """How many ids were predicted, which is all but START."""
    unknown: I64
    """How many of those were the unknown class."""
    impossible: I64
    """How many of those had probability zero."""


def _sum_lines(ids: I32, log_probs: F64, lines: I32) -> LineScores:
    """Add up the predictions from lines[i] to lines[i + 1], for each i. A blank line has none."""
    sums = LineScores(*np.empty((2, len(lines) - 1)), *np.empty((3, len(lines) - 1), np.int64))
    _add_up(ids, log_probs, lines, sums)
    return sums


@kernel
def _add_up(ids: I32, log_probs: F64, lines: I32, sums: Out[LineScores]) -> None:
    for line in range(len(lines) - 1):
        total = known_total = 0.0
        made = unknowns = zeros = 0
        for i in range(lines[line], lines[line + 1]):
            made += ids[i] != START
            total += log_probs[i]
            known_total += log_probs[i] if ids[i] != UNKNOWN else 0.0
            unknowns += ids[i] == UNKNOWN
            zeros += log_probs[i] == -np.inf
        sums.log_prob[line], sums.log_prob_known[line] = total, known_total
        sums.predictions[line], sums.unknown[line], sums.impossible[line] = made, unknowns, zeros


class Framing(NamedTuple):
    """Whether each line follows the start, and whether its end is predicted."""

    start: bool = True
    end: bool = True

    @property
    def kept_spaces(self) -> int:
        """The sides of a line that are not stripped, because the sequence goes on there."""
        return KEEP_LEADING * (not self.start) | KEEP_TRAILING * (not self.end)

    def score_ids(self, model: LanguageModel, ids: I32, bounds: I32) -> TokenScores:
        """Score ids with their STARTs and ENDs. What is not predicted has log probability 0."""
        scores = model.score_ids(*self.as_read(ids, bounds))
        if not self.start:
            is_read, found = ids != START, scores
            scores = TokenScores(np.zeros(len(ids)), np.zeros(len(ids), np.uint8))
            scores.log_probs[is_read], scores.matched[is_read] = found
        if not self.end:
            scores.log_probs[ids == END] = 0
        return scores

    def as_read(self, ids: I32, bounds: I32) -> tuple[I32, I32]:
        """Return the ids that the model reads, and the bounds of the records among them.

        Each END stays, because it keeps one line from being the context of the next.
        """
        if self.start:
            return ids, bounds
        starts_before = np.searchsorted(np.flatnonzero(ids == START), bounds)
        return ids[ids != START], (bounds - starts_before).astype(np.int32)

    def as_predicted(self, ids: I32) -> I32:
        """Return the ids. If ends are not predicted, each becomes START, which never is."""
        return ids if self.end else np.where(ids == END, np.int32(START), ids)


WHOLE = Framing()


class TokenScore(NamedTuple):
    """One prediction."""

    token: Label
    """The token as it stands in the prepared text, even if the model does not know it."""
    kind: str
    """`token`, `end` or `unknown`."""
    probability: float
    loss: float
    context: int
    """How many tokens of context matched. The start counts as one."""


@dataclass(frozen=True)
class Explanation:
    """The predictions of a batch, as arrays. It holds no model, so a cluster can send it back."""

    spans: Spans
    ids: I32
    scores: TokenScores
    bounds: I32
    """Record i has the positions from bounds[i] to bounds[i + 1]."""
    empty: TokenScores | None
    """The scores of a blank record's START and END. None if ends are not predicted."""

    def chunks(self, record: int) -> Iterator[list[TokenScore]]:
        """Yield a record's predictions, some thousands at a time."""
        first, stop = self.bounds[record : record + 2].tolist()
        if first == stop and self.empty is not None:
            yield token_scores([Special.START, Special.END], rows_of(EMPTY_SEQUENCE, self.empty))
        for start in range(first, stop, _CHUNK):
            here = slice(start, min(start + _CHUNK, stop))
            scores = TokenScores(self.scores.log_probs[here], self.scores.matched[here])
            if chunk := token_scores(labels(self.spans, here), rows_of(self.ids[here], scores)):
                yield chunk


def fill_blanks(bounds: I32, *columns: tuple[Any, Any]) -> list[Array]:
    """Give each blank record a START and an END. Return the new bounds, and then the columns.

    A column has an entry for each id, and comes with its value, or its two values, for those.
    """
    is_blank = np.diff(bounds) == 0
    at = bounds[:-1][is_blank].repeat(2)
    filled = (np.insert(x, at, np.resize(pair, len(at))) if len(at) else x for x, pair in columns)
    return [bounds + 2 * offsets_of(is_blank).astype(np.int32), *filled]


def labels(spans: Spans, positions: slice | I32) -> list[Label]:
    """Return the tokens at some positions, as the prepared text has them."""
    data = spans.data.data
    places = spans.starts[positions].tolist(), spans.lengths[positions].tolist()
    return [
        _SPECIALS[~length] if length < 0 else str(data[start : start + length], "utf-8")
        for start, length in zip(*places, strict=True)
    ]


def rows_of(ids: I32, scores: TokenScores) -> Iterator[tuple[int, float, int]]:
    """Return each id with its log probability and the length of its context."""
    return zip(ids.tolist(), scores.log_probs.tolist(), scores.matched.tolist(), strict=True)


def token_scores(
    tokens: Iterable[Label], rows: Iterable[tuple[int, float, int]]
) -> list[TokenScore]:
    """Return the prediction of each id but START."""
    new, kind = tuple.__new__, _KINDS.get  # It takes half the time of the class's constructor.
    return [
        new(TokenScore, (label, kind(token, "token"), exp(log_prob), 0.0 - log_prob, matched))
        for label, (token, log_prob, matched) in zip(tokens, rows)  # noqa: B905  A keyword is slow.
        if token != START
    ]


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

    def log_probs_spelled(self) -> F64:
        """Return each record's log probability, with the spelling of its unknown tokens."""
        unknown = np.flatnonzero(self.ids == UNKNOWN)
        if not len(unknown):
            return self.records.log_prob
        from tallygram.scoring.speller import spelling_log_probs

        spellings = spelling_log_probs(
            self.model, self.lines.text, self.spans, unknown, self.framing.kept_spaces
        )
        owners = np.repeat(np.arange(len(self.blank)), self.records.unknown)
        return self.records.log_prob + np.bincount(owners, spellings, len(self.blank))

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
    records = _sum_lines(framing.as_predicted(ids), tokens.log_probs, bounds)
    blank = records.predictions == 0
    scored = Scored(model, framing, batch, lines, spans, ids, bounds, tokens, records, blank)
    if framing.end and blank.any():
        empty = _sum_lines(EMPTY_SEQUENCE, scored.empty_scores().log_probs, _ONE_RECORD)
        for column, value in zip(records, empty, strict=True):
            column[blank] = value
    require_unchanged(model.stored)
    return scored


def score_nothing(model: LanguageModel) -> Scored:
    """Score a batch of no records, from which an empty table gets its columns."""
    return score_batch(model, Batch())
