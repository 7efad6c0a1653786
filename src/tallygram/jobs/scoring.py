"""Score a stream of records, in order and in flat memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.score import LineScores, TokenScores, score_tokens, sum_lines
from tallygram.jobs.unknown import UnknownShare
from tallygram.records.batches import Batch
from tallygram.records.sources import Source, read
from tallygram.runtime.arrays import F64, I32, I64, Bool
from tallygram.runtime.threads import stream
from tallygram.text.spans import END, START, UNKNOWN, Spans
from tallygram.text.vocabulary import Label, Special

_Result = TypeVar("_Result")
_PART = 1 << 24  # Bytes of a file that one task on a cluster scores.
_SPECIALS = list(Special)
_KINDS = {END: "end", UNKNOWN: "unknown"}
_EMPTY_SEQUENCE = np.array([START, END], np.int32)


class TokenScore(NamedTuple):
    """One prediction."""

    token: Label
    """As prepared, even if the model does not know it."""
    kind: str
    """`token`, `end` or `unknown`."""
    probability: float
    loss: float
    context: int
    """How many tokens of context matched. The start counts as one."""


@dataclass(frozen=True)
class Scored:
    """A batch with its scores. A blank record is scored as the empty sequence."""

    model: BackoffModel
    batch: Batch
    spans: Spans
    ids: I32
    tokens: TokenScores
    records: LineScores
    blank: Bool

    @property
    def losses(self) -> F64:
        """Each record's mean loss."""
        return 0.0 - self.records.log_prob / self.records.predictions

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
        """Add up a value of each line over each record."""
        documents = self.batch.documents
        return line_values if documents is None else np.add.reduceat(line_values, documents[:-1])

    @property
    def sequences(self) -> I64:
        """How many of each record's lines are not blank."""
        return self.by_record((np.diff(self.spans.lines) > 0).astype(np.int64))

    def positions(self, record: int) -> range:
        """Return where a record's tokens are in `ids`."""
        documents = self.batch.documents
        first, stop = (record, record + 1) if documents is None else documents[record : record + 2]
        return range(self.spans.lines[first], self.spans.lines[stop])

    def labels(self, positions: slice) -> list[Label]:
        """Return the tokens at some positions, as the prepared text has them."""
        data = self.spans.data.data
        places = self.spans.starts[positions].tolist(), self.spans.lengths[positions].tolist()
        return [
            _SPECIALS[~length] if length < 0 else str(data[start : start + length], "utf-8")
            for start, length in zip(*places, strict=True)
        ]

    def explain(self, record: int) -> list[TokenScore]:
        """Return each of a record's predictions."""
        if self.blank[record]:
            empty = score_tokens(self.model, _EMPTY_SEQUENCE)
            return _token_scores([Special.START, Special.END], _EMPTY_SEQUENCE, empty)
        positions = self.positions(record)
        here = slice(positions.start, positions.stop)
        tokens = TokenScores(self.tokens.log_probs[here], self.tokens.matched[here])
        return _token_scores(self.labels(here), self.ids[here], tokens)


def _token_scores(labels: list[Label], ids: I32, scores: TokenScores) -> list[TokenScore]:
    columns = ids, np.exp(scores.log_probs), 0.0 - scores.log_probs, scores.matched
    return [
        TokenScore(label, _KINDS.get(token, "token"), probability, loss, matched)
        for label, token, probability, loss, matched in zip(
            labels, *(column.tolist() for column in columns), strict=True
        )
        if token != START
    ]


def score_batch(model: BackoffModel, batch: Batch) -> Scored:
    """Score every record. A record of several lines pools those that are not blank."""
    spans = model.preparation.split(batch.text)
    ids = model.vocabulary.find(spans)
    tokens = score_tokens(model, ids)
    bounds = spans.lines if batch.documents is None else spans.lines[batch.documents]
    records = sum_lines(ids, tokens.log_probs, bounds)
    blank = records.predictions == 0
    if blank.any():
        log_probs = score_tokens(model, _EMPTY_SEQUENCE).log_probs
        empty = sum_lines(_EMPTY_SEQUENCE, log_probs, np.array([0, 2], np.int32))
        for column, value in zip(records, empty, strict=True):
            column[blank] = value
    return Scored(model, batch, spans, ids, tokens, records, blank)


@dataclass(frozen=True)
class Scorer:
    """A model, and where its scoring runs."""

    model: BackoffModel
    threads: int
    scheduler: Any = None

    def map(
        self, use: Callable[[Scored], _Result], sources: Sequence[Source], *, warn: bool = True
    ) -> Iterator[_Result]:
        """Yield use(scored) for each batch. `use` runs beside the scoring, so it must pickle.

        At the end, log a warning if the model knew little of the text.
        """
        job = self.model, use
        if self.scheduler is None:
            _ = self.model.shelf, self.model.guides  # Build them once, before threads race to.
            results = stream(
                lambda batch: _work(batch, job), read(sources, "Scoring"), self.threads
            )
        else:
            from tallygram.jobs.cluster import spread

            parts = spread(_work_all, job, sources, self.scheduler, _PART, whole_files=False)
            results = (result for part in parts for result in part)
        share = UnknownShare()
        for result, more in results:
            share += more
            yield result
        if warn:
            share.warn(self.model, sources)


def _work(
    batch: Batch, job: tuple[BackoffModel, Callable[[Scored], _Result]]
) -> tuple[_Result, UnknownShare]:
    model, use = job
    scored = score_batch(model, batch)
    return use(scored), UnknownShare.of(batch.text, scored.ids)


def _work_all(
    batches: Iterable[Batch], job: tuple[BackoffModel, Callable[[Scored], _Result]]
) -> list[tuple[_Result, UnknownShare]]:
    return [_work(batch, job) for batch in batches]
