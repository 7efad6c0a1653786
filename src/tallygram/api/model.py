"""The public model."""

import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from tallygram.api.inputs import Field, Text, held_out, preparation_of, sources_of
from tallygram.api.labels import Prediction, table_ids, table_labels
from tallygram.backoff import predict
from tallygram.backoff.check import Check, check
from tallygram.backoff.matrix import check_matrix, probability_matrix
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.score import short_line_scorer
from tallygram.formats.models import read_model, write_model
from tallygram.jobs.scoring.evaluation import Evaluation, evaluate
from tallygram.jobs.scoring.explanation import TokenScore
from tallygram.jobs.scoring.filtering import Criterion, filter_records
from tallygram.jobs.scoring.scorer import Scored, Scorer, score_batch
from tallygram.records.batches import batches_of
from tallygram.records.sources import Reading
from tallygram.runtime.arrays import F32, F64
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import thread_count
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Label

if TYPE_CHECKING:
    from tallygram.sampling.samples import Samples


@dataclass(frozen=True)
class Info:
    """What a model is."""

    order: int
    unit: str
    lowercase: bool
    smoothing: str
    vocabulary_size: int
    """V: the tokens, the end and, in an open model, the unknown class."""
    open_vocabulary: bool
    ngrams: list[int]
    """For each order. The first includes the three special tokens."""
    settings: Mapping[str, Any]
    """The smoother's own, such as `alpha` or `discounts`."""


class Model(Tabular):
    """An immutable n-gram model, safe to share between threads. It pickles by value.

    `tg.train` and `tg.load` make one. Logarithms are natural.
    """

    def __init__(self, backoff: BackoffModel) -> None:
        if not isinstance(backoff, BackoffModel):
            raise UsageError("make a model with tg.train or tg.load")
        self._backoff = backoff

    def __reduce__(self) -> tuple[type, tuple[BackoffModel]]:
        return Model, (self._backoff,)

    def __repr__(self) -> str:
        return f"<Model: {self._backoff.summary}, {sum(self._backoff.trie.sizes):,} n-grams>"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        rows = enumerate(self._backoff.trie.sizes, 1)
        return f"Model: {self._backoff.summary}", [("order", "n-grams"), *rows]

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self._backoff.order

    @property
    def summary(self) -> str:
        """One line of the settings that belong beside any figure from this model."""
        return self._backoff.summary

    @functools.cached_property
    def vocabulary(self) -> tuple[Label, ...]:
        """`tg.END`, the tokens in code-point order and, if the model is open, `tg.UNKNOWN`."""
        return table_labels(self._backoff.vocabulary, is_open=self._backoff.is_open)

    def info(self) -> Info:
        """Describe the model."""
        model, settings = self._backoff, copy.deepcopy(dict(self._backoff.settings))
        return Info(
            model.order,
            model.preparation.unit,
            model.preparation.lowercase,
            settings.pop("smoothing"),
            model.vocabulary_size,
            model.is_open,
            model.trie.sizes,
            settings,
        )

    def check(self, *, threads: int | None = None) -> Check:
        """Verify that every context sums to 1. The result is true if all is well."""
        return check(self._backoff, thread_count(threads))

    def save(self, path: PathLike, *, threads: int | None = None) -> None:
        """Write the model: as ARPA if the name ends in `.arpa` or `.lm`, compressed or not.

        It replaces only another model or an empty file.
        """
        write_model(self._backoff, path, Resources(threads))

    def matrix(self, tokens: Sequence[Label] | None = None) -> F64:
        """Return P, where P[i, j] is the probability of token j after token i, for order 2.

        Rows and columns follow `vocabulary`, or `tokens` for a part of the table. As a row,
        `tg.END` is the start.
        """
        model = self._backoff
        table = probability_matrix(
            model, table_ids(model.vocabulary, tokens, is_open=model.is_open)
        )
        if tokens is None:
            check_matrix(table)
        return table

    def predict(self, context: str = "") -> Prediction:
        """Return the probability of each token after the beginning of a sequence."""
        model = self._backoff
        probs = predict.distribution(model, predict.context_ids(model, context))
        return Prediction(model.vocabulary, probs, is_open=model.is_open)

    def next_log_probs(self, contexts: Iterable[str], *, threads: int | None = None) -> F32:
        """Return a row of log probabilities for each context, in the order of `vocabulary`."""
        if isinstance(contexts, str) or not isinstance(contexts, Iterable):
            raise UsageError("give a list of contexts; for one, use predict")
        histories = [predict.context_ids(self._backoff, context) for context in contexts]
        return predict.log_distributions(self._backoff, histories, thread_count(threads))

    def score(self, text: str) -> float:
        """Return the log probability of a sequence, its end included."""
        log_prob = self._score_short(text)
        if log_prob != log_prob:
            return float(self._scored(text).records.log_prob[0])
        return log_prob

    def explain(self, text: str) -> list[TokenScore]:
        """Return each token's probability and loss, and how much context matched."""
        return list(chain.from_iterable(self._scored(text).explanation().pieces(0)))

    def score_many(
        self,
        texts: Text,
        *,
        encoding: str = "utf-8",
        field: Field = None,
        format: str | None = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> F64:
        """Return the log probability of each string, or of each record of a file."""
        scorer = Scorer(self._backoff, thread_count(threads), scheduler)
        sources = sources_of(texts, Reading(encoding, field, None, format))
        return np.concatenate([np.empty(0), *scorer.map(_log_probs, sources, warn=False)])

    def evaluate(
        self,
        texts: Text,
        *,
        encoding: str = "utf-8",
        field: Field = None,
        weight_field: Field = None,
        format: str | None = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Evaluation:
        """Return the loss over all the predictions of a text. Blank lines are skipped."""
        sources = sources_of(texts, Reading(encoding, field, weight_field, format))
        return evaluate(Scorer(self._backoff, thread_count(threads), scheduler), sources)

    def filter(
        self,
        texts: Text,
        *,
        max_loss: float | None = None,
        keep: float | None = None,
        calibrate: Text | None = None,
        false_alarms: float | None = None,
        invert: bool = False,
        by: str = "spelled",
        encoding: str = "utf-8",
        field: Field = None,
        weight_field: Field = None,
        format: str | None = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Iterator[str]:
        """Yield the likely records in order, untouched; with `invert`, the others.

        Give one of `max_loss`, the highest mean loss to keep; `keep`, the best fraction; or
        `calibrate`, good text of which a share `false_alarms` (0.01) may fail.
        A record with no tokens is always rejected. The loss charges each unknown token for its
        spelling too; `by="loss"` leaves that out, for cut-offs published with other toolkits.
        """
        reading, resources = Reading(encoding, field, weight_field, format), Resources(threads)
        good = None if calibrate is None else held_out(calibrate, reading)
        rule = Criterion(max_loss, keep, good, false_alarms, invert, by)
        scorer = Scorer(self._backoff, resources.threads, scheduler)
        _, batches = filter_records(scorer, sources_of(texts, reading), rule, resources)
        return (record for kept in batches for record in kept.records)

    def sample(
        self,
        n: int = 10,
        *,
        seed: int | np.random.Generator | None = None,
        truncate_at: int = 1000,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        prefix: str = "",
        suffix: str = "",
        contains: str = "",
        pattern: str | None = None,
        min_length: int = 0,
        max_length: int | None = None,
        unique: bool = False,
        novel: bool = False,
    ) -> "Samples":
        """Draw `n` sequences from the model, conditioned exactly on any rules.

        Args:
            n: How many.
            seed: An integer or a NumPy generator. One seed repeats a draw within a release.
            truncate_at: Stop a sample that has not ended after this many tokens, and mark it.
            temperature: Below 1 favours likely tokens; above 1, unlikely ones.
            top_k: Draw each token from only this many of the likeliest.
            top_p: Draw each token from the likeliest that together have this probability.
            prefix: Begin with this, kept as typed.
            suffix: End with this.
            contains: Hold this somewhere.
            pattern: Match this regular expression as a whole. For character models.
            min_length: In tokens, the prefix included.
            max_length: In tokens, the prefix included.
            unique: Give no sample twice.
            novel: Give no training sequence.

        Raises:
            NotEnoughSamplesError: Fewer than `n` exist. Its `samples` are those that do.
        """
        from tallygram.sampling.drawing import draw
        from tallygram.sampling.request import Request

        request = Request(
            n=n,
            truncate_at=truncate_at,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            prefix=prefix,
            suffix=suffix,
            contains=contains,
            pattern=pattern,
            min_length=min_length,
            max_length=max_length,
            unique=unique,
            novel=novel,
        )
        return draw(self._backoff, request, seed)

    @functools.cached_property
    def _score_short(self) -> Callable[[str], float]:
        return short_line_scorer(self._backoff)

    def _scored(self, text: str) -> Scored:
        if not isinstance(text, str):
            raise UsageError(f"give one string, not {type(text).__name__}; score_many takes a list")
        return score_batch(self._backoff, next(batches_of([text])))


def _log_probs(scored: Scored) -> F64:
    return scored.records.log_prob


def load(
    path: PathLike,
    *,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    threads: int | None = None,
) -> Model:
    """Open a `.tally` or ARPA file, whatever its name.

    ARPA does not say how text is prepared: it is read as words unless the options say otherwise.
    """
    asked = functools.partial(preparation_of, unit, lowercase, tokenizer)
    model = read_model(
        path, asked(Preparation("word")), Resources(threads), unit_given=unit is not None
    )
    asked(model.preparation).require(model.preparation, os.fspath(path))
    return Model(model)
