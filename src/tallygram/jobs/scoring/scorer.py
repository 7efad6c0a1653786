"""Score a stream of records, in order and in flat memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tallygram.backoff.protocol import LanguageModel, TokenScores
from tallygram.backoff.score import LineScores, sum_lines
from tallygram.jobs.scoring.explanation import Explanation
from tallygram.jobs.scoring.unknown import UnknownShare
from tallygram.records.batches import Batch
from tallygram.records.sources import Source, read
from tallygram.runtime.arrays import F64, I32, I64, Bool
from tallygram.runtime.threads import stream
from tallygram.text.spans import END, START, UNKNOWN, Spans

_Result = TypeVar("_Result")
_PART = 1 << 24  # Bytes of a file that one task on a cluster scores.
_EMPTY_SEQUENCE = np.array([START, END], np.int32)


@dataclass(frozen=True)
class Scored:
    """A batch with its scores. A blank record is scored as the empty sequence."""

    model: LanguageModel
    batch: Batch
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
        return self.losses_by("loss")

    def log_probs_spelled(self) -> F64:
        """Return each record's log probability, with the spelling of its unknown tokens."""
        unknown = np.flatnonzero(self.ids == UNKNOWN)
        if not len(unknown):
            return self.records.log_prob
        from tallygram.jobs.scoring.speller import spelling_log_probs

        spellings = spelling_log_probs(self.model, self.batch.text, self.spans, unknown)
        owners = np.repeat(np.arange(len(self.blank)), self.records.unknown)
        return self.records.log_prob + np.bincount(owners, spellings, len(self.blank))

    def losses_by(self, figure: str) -> F64:
        """Return the losses that `filter --by` names: `spelled`, or the plain `loss`."""
        log_probs = self.records.log_prob if figure == "loss" else self.log_probs_spelled()
        return 0.0 - log_probs / self.records.predictions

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
        documents = self.batch.documents
        return line_values if documents is None else np.add.reduceat(line_values, documents[:-1])

    @property
    def sequences(self) -> I64:
        """How many of each record's lines are not blank."""
        return self.by_record((np.diff(self.spans.lines) > 0).astype(np.int64))

    def explanation(self) -> Explanation:
        """Return each record's predictions."""
        empty = self.model.score_ids(_EMPTY_SEQUENCE)
        return Explanation(self.spans, self.ids, self.tokens, self.bounds, empty)


def score_batch(model: LanguageModel, batch: Batch) -> Scored:
    """Score every record. One of several lines gets the sum over those that are not blank."""
    batch = model.preparation.sequences(batch)
    spans = model.preparation.split(batch.text)
    ids = model.vocabulary.find(spans)
    bounds = spans.lines if batch.documents is None else spans.lines[batch.documents]
    tokens = model.score_ids(ids, bounds)
    records = sum_lines(ids, tokens.log_probs, bounds)
    blank = records.predictions == 0
    if blank.any():
        log_probs = model.score_ids(_EMPTY_SEQUENCE).log_probs
        empty = sum_lines(_EMPTY_SEQUENCE, log_probs, np.array([0, 2], np.int32))
        for column, value in zip(records, empty, strict=True):
            column[blank] = value
    return Scored(model, batch, spans, ids, bounds, tokens, records, blank)


@dataclass(frozen=True)
class Scorer:
    """A model, and where its scoring runs."""

    model: LanguageModel
    threads: int
    scheduler: Any = None

    def map(
        self, use: Callable[[Scored], _Result], sources: Sequence[Source], *, warn: bool = True
    ) -> Iterator[_Result]:
        """Yield use(scored) for each batch.

        `use` runs on the thread or Dask worker that scored the batch, so it must pickle. At the
        end, log a warning if much of the text was unknown to the model.
        """
        job, sources = (self.model, use), self.model.preparation.records(sources)
        if self.scheduler is None:
            self.model.build_indexes()
            results = stream(
                lambda batch: _work(batch, job), read(sources, "Scoring"), self.threads
            )
        else:
            from tallygram.jobs.cluster import map_on_cluster

            parts = map_on_cluster(
                _work_all, job, sources, self.scheduler, _PART, whole_files=False
            )
            results = (result for part in parts for result in part)
        share = UnknownShare()
        for result, more in results:
            share += more
            yield result
        if warn:
            share.warn(self.model, sources)


def _work(
    batch: Batch, job: tuple[LanguageModel, Callable[[Scored], _Result]]
) -> tuple[_Result, UnknownShare]:
    model, use = job
    scored = score_batch(model, batch)
    return use(scored), UnknownShare.of(scored.spans, scored.ids)


def _work_all(
    batches: Iterable[Batch], job: tuple[LanguageModel, Callable[[Scored], _Result]]
) -> list[tuple[_Result, UnknownShare]]:
    return [_work(batch, job) for batch in batches]
