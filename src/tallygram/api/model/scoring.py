"""The methods of `Model` that score text."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, Unpack

import numpy as np

from tallygram.api.files import Output, opened, path_or_none
from tallygram.api.inputs import Text, sources_from
from tallygram.api.model.base import ModelBase
from tallygram.api.options import ScoringOptions, with_options
from tallygram.jobs.scoring import reports
from tallygram.jobs.scoring.evaluation import Evaluation, evaluate
from tallygram.jobs.scoring.explanation import TokenScore
from tallygram.jobs.scoring.scorer import Scored, score_batch
from tallygram.records.batches import Batch
from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import UsageError


class Scoring(ModelBase):
    """Score one string, or each record of a file."""

    def score(self, text: str) -> float:
        """Return the log probability of a sequence, its end included."""
        log_prob = self._score_line(text)
        if log_prob != log_prob:  # NaN means that the quick path does not handle this text.
            return float(self._scored(text).records.log_prob[0])
        return log_prob

    def explain(self, text: str) -> list[TokenScore]:
        """Return each token's probability and loss, and how much context matched."""
        return list(chain.from_iterable(self._scored(text).explanation().pieces(0)))

    @with_options
    def score_many(self, texts: Text, **options: Unpack[ScoringOptions]) -> F64:
        """Return the log probability of each string, or of each record of a file."""
        batches = self._scorer(options).map(_log_probs, sources_from(texts, options), warn=False)
        return np.concatenate([np.empty(0), *batches])

    @with_options
    def score_batches(
        self,
        texts: Text,
        *,
        columns: Sequence[str] = reports.COLUMNS,
        **options: Unpack[ScoringOptions],
    ) -> Iterator[dict[str, Any]]:
        """Yield the scores of a text of any size, as a dict of columns for each batch of records.

            for batch in model.score_batches("big.txt", columns=["text", "loss"]):
                print(batch["text"][batch["loss"].argmax()])

        Args:
            texts: A path, a list of `Path` objects, or any iterable of strings.
            columns: By default, the keys of `score --json`. You can also ask for `weight`, and
                for `blank`, which is true for a record with no tokens. `text` is a list, and the
                others are arrays.
        """
        return self._scorer(options).map(
            reports.column_picker(columns), sources_from(texts, options)
        )

    @with_options
    def write_scores(
        self,
        texts: Text,
        output: Output,
        *,
        explain: bool = False,
        json: bool = False,
        annotate: str | None = None,
        **options: Unpack[ScoringOptions],
    ) -> None:
        """Write what `tallygram score` writes: by default, a row of TSV for each record.

        Args:
            texts: A path, a list of `Path` objects, or any iterable of strings.
            output: A file open for bytes, or a path, which is compressed as its name says.
            explain: Add each token's probability, loss and matched context.
            json: Write a JSON object for each record. A path that ends in `.jsonl` implies this.
            annotate: Write each JSON record back, with its figures under this key.
        """
        report = reports.Report.of(path_or_none(output), explain, json, annotate)
        sources = sources_from(texts, options)
        with opened(output, sources) as file:
            for piece in chain.from_iterable(self._scorer(options).map(report.render, sources)):
                file.write(piece)

    @with_options
    def evaluate(self, texts: Text, **options: Unpack[ScoringOptions]) -> Evaluation:
        """Return the loss over all the predictions of a text. Blank lines are skipped."""
        return evaluate(self._scorer(options), sources_from(texts, options))

    @functools.cached_property
    def _score_line(self) -> Callable[[str], float]:
        return self._model.line_scorer()

    def _scored(self, text: str) -> Scored:
        if not isinstance(text, str):
            raise UsageError(f"give one string, not {type(text).__name__}; score_many takes a list")
        return score_batch(self._model, Batch.of([text]))


def _log_probs(scored: Scored) -> F64:
    return scored.records.log_prob
