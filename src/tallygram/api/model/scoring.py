"""The methods of `Model` that score text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any, Unpack

import numpy as np

from tallygram.api.files import Output, write_results
from tallygram.api.inputs import Text, sources_from
from tallygram.api.model.base import ModelBase
from tallygram.api.options import ScoreWritingOptions, ScoringOptions, with_options
from tallygram.backoff.model import NO_ROWS, LanguageModel, line_rows, no_line_scorer
from tallygram.records.batches import Batch
from tallygram.records.reports import Columns, joined
from tallygram.records.sources import text_only
from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import shown
from tallygram.scoring import tables
from tallygram.scoring.evaluation import Evaluation, evaluate
from tallygram.scoring.scored import (
    Framing,
    Scored,
    TokenScore,
    labels,
    rows_of,
    score_batch,
    score_nothing,
    token_scores,
)
from tallygram.text.vocabulary import Special

_END = Special.END


class Scoring(ModelBase):
    """Score one string, or each record of a file."""

    def score(self, text: str, *, start: bool = True, end: bool = True) -> float:
        """Return the log probability of a sequence, its end included.

        For a fragment, `start=False` gives the first token no context, and `end=False` leaves out
        the prediction of the end. They are KenLM's `bos` and `eos`.
        """
        # This gives NaN for a text that it does not handle.
        if (log_prob := self._score_line(text, start, end, NO_ROWS)) == log_prob:
            return log_prob
        if self._gains_line_scorer():
            return self.score(text, start=start, end=end)
        return float(self._scored(text, Framing(start, end)).records.log_prob[0])

    def _gains_line_scorer(self) -> bool:
        """Load the one-line kernel if it is time to, and tell whether that has just been done."""
        if self._score_line is not no_line_scorer or self._lines_without_index.covers(1):
            return False
        self._score_line = self._model.line_scorer()
        return self._score_line is not no_line_scorer

    def explain(self, text: str, *, start: bool = True, end: bool = True) -> list[TokenScore]:
        """Return each token's probability and loss, and how much context matched."""
        model, preparation = self._model, self._model.preparation
        if isinstance(text, str) and (
            self._score_line is not no_line_scorer or self._gains_line_scorer()
        ):
            line = preparation.normalise(text).removesuffix("\n")
            tokens = line.split() if preparation.unit == "word" else line.strip()
            # In a printable line, Python and the kernel agree on what white space is.
            if line.isprintable() and (
                rows := line_rows(self._score_line, text, start, end, len(tokens))
            ):
                return token_scores([*tokens, _END], rows)
        if start and end and (spans := preparation.split_one(text)):
            ids = model.vocabulary.find(spans)
            return token_scores(labels(spans, slice(None)), rows_of(ids, model.score_ids(ids)))
        explanation = self._scored(text, Framing(start, end)).explanation()
        return list(chain.from_iterable(explanation.chunks(0)))

    @with_options
    def score_many(
        self,
        texts: Text,
        *,
        start: bool = True,
        end: bool = True,
        **options: Unpack[ScoringOptions],
    ) -> F64:
        """Return the log probability of each string, or of each record of a file."""
        scorer, sources = self._scorer(options, start, end), text_only(sources_from(texts, options))
        batches = replace(scorer, warns=False).map(attrgetter("records.log_prob"), sources)
        return np.concatenate([np.empty(0), *batches])

    @with_options
    def score_batches(
        self,
        texts: Text,
        *,
        columns: Sequence[str] = tables.COLUMNS,
        against: ModelBase | PathLike | None = None,
        start: bool = True,
        end: bool = True,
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
            against: A general model, or its path. Its loss is subtracted, as `filter` does.
            start: If false, the first token of each line has no context.
            end: If false, the end of each line is not predicted.
        """
        if not set(columns) <= set(known := (*tables.COLUMNS, "weight", "blank")):
            raise UsageError(f"columns must be a list of {', '.join(known)}; not {shown(columns)}")
        scorer, sources = self._scorer(options, start, end), text_only(sources_from(texts, options))
        return scorer.map(tables.record_columns, sources, columns, _general(against))

    @with_options
    def score_table(
        self,
        texts: Text,
        *,
        against: ModelBase | PathLike | None = None,
        start: bool = True,
        end: bool = True,
        **options: Unpack[ScoringOptions],
    ) -> dict[str, Any]:
        """Return the figures of `score --json` as a dict of columns, with a row for each record.

        `pandas.DataFrame` and `polars.DataFrame` take the result.
        """
        batches = list(self.score_batches(texts, against=against, start=start, end=end, **options))
        return joined(batches or [tables.record_columns(score_nothing(self._model))])

    @with_options
    def token_table(
        self,
        texts: Text,
        *,
        per: str = "token",
        entropy: bool = True,
        start: bool = True,
        end: bool = True,
        **options: Unpack[ScoringOptions],
    ) -> dict[str, Any]:
        """Return each token's surprisal, in a dict of columns with a row for each prediction.

        `record` and `position` count from 0. `token` is as the prepared text has it, or `</s>` for
        the end. Then come its `probability`, its surprisal in nats (`loss`) and in `bits`, the
        `entropy` in bits of the distribution before it, how many tokens of `context` matched,
        whether it is `unknown`, and the number of its `word`. `entropy=False` is quicker.
        `per="word"` gives a row for each word between spaces, as typed, and one for the end.
        """
        scorer, sources = self._scorer(options, start, end), text_only(sources_from(texts, options))
        batches, done = [], 0
        for columns, records in scorer.map(_tokens, sources, entropy, per):
            batches.append(columns | {"record": columns["record"] + done})
            done += records
        return joined(batches or [tables.token_columns(score_nothing(self._model), entropy, per)])

    @with_options
    def write_scores(
        self,
        texts: Text,
        output: Output | None = None,
        *,
        explain: bool = False,
        per: str = "token",
        json: bool = False,
        annotate: str | None = None,
        against: ModelBase | PathLike | None = None,
        entropy: bool = True,
        start: bool = True,
        end: bool = True,
        **options: Unpack[ScoreWritingOptions],
    ) -> None:
        """Write what `tallygram score` writes: by default, a line for each record.

        Args:
            texts: A path, a list of `Path` objects, or any iterable of strings.
            output: A file open for bytes, or a path, which is compressed as its name says. A name
                that ends in `.csv`, `.tsv` or `.parquet` gets `score_table`, or with `explain`
                `token_table`, beside the other columns of the input.
            explain: Add each token's probability, loss and matched context.
            per: With `word`, write `token_table` with a row for each word between spaces.
            json: Write a JSON object for each record. A path that ends in `.jsonl` implies this.
            annotate: Write each record back, with its figures under this key.
            against: A general model, or its path, as for `score_batches`.
            entropy: If false, a table of tokens leaves out that column.
            start: If false, the first token of each line has no context.
            end: If false, the end of each line is not predicted.
        """
        from tallygram.scoring.reports import Scores

        scorer = self._scorer(options, start, end)
        scores = Scores(explain, entropy, _general(against), per)
        write_results(scorer, scores, texts, output, options, json=json, annotate=annotate)

    @with_options
    def evaluate(self, texts: Text, **options: Unpack[ScoringOptions]) -> Evaluation:
        """Return the loss over all the predictions of a text. Blank lines are skipped."""
        return evaluate(self._scorer(options), sources_from(texts, options))

    def _scored(self, text: str, framing: Framing) -> Scored:
        if not isinstance(text, str):
            raise UsageError(f"give one string, not {type(text).__name__}; score_many takes a list")
        return score_batch(self._model, Batch.of([text]), framing)


def _general(against: object) -> LanguageModel | None:
    from tallygram.api.model import model_of

    return None if against is None else model_of(against)._model


def _tokens(scored: Scored, entropy: bool, per: str) -> tuple[Columns, int]:
    return tables.token_columns(scored, entropy, per), len(scored.blank)
