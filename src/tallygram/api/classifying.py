"""Find the likeliest of several models for each record."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

from tallygram.api.files import Output, write_results
from tallygram.api.inputs import Text, sources_from
from tallygram.api.model import Model, model_of
from tallygram.api.options import ScoreWritingOptions, ScoringOptions, with_options
from tallygram.backoff.model import LanguageModel
from tallygram.records.reports import joined
from tallygram.records.sources import text_only
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike
from tallygram.scoring.classifying import Classes, classified
from tallygram.scoring.scored import score_nothing
from tallygram.scoring.scorer import Scorer


@with_options
def classify(
    models: Mapping[Any, Model | PathLike], texts: Text, **options: Unpack[ScoringOptions]
) -> dict[str, Any]:
    """Find the likeliest model for each record, and return a dict of columns.

        tg.classify({"en": english, "zh": chinese}, ["good morning", "早上好"])["label"]

    The columns are `text`, `label` and `probability`, which is the label's posterior if all the
    labels are equally likely beforehand. The label is None if no model fits the record.

    Args:
        models: A model, or its path, for each label. They may differ in vocabulary and unit.
        texts: A path, a list of `Path` objects, or any iterable of strings.
    """
    return joined(classify_batches(models, texts, **options))


@with_options
def classify_batches(
    models: Mapping[Any, Model | PathLike], texts: Text, **options: Unpack[ScoringOptions]
) -> Iterator[dict[str, Any]]:
    """Yield what `classify` returns, a batch of records at a time, for a text of any size."""
    scorer, loaded = _loaded(models, options)
    batches = scorer.map(classified, text_only(sources_from(texts, options)), loaded)
    yield from list(islice(batches, 1)) or [classified(score_nothing(scorer.model), loaded)]
    yield from batches


@with_options
def write_classified(
    models: Mapping[Any, Model | PathLike],
    texts: Text,
    output: Output | None = None,
    *,
    json: bool = False,
    annotate: str | None = None,
    **options: Unpack[ScoreWritingOptions],
) -> None:
    """Write what `tallygram classify` writes: by default, a line for each record.

    Args:
        models: A model, or its path, for each label.
        texts: A path, a list of `Path` objects, or any iterable of strings.
        output: A file open for bytes, or a path, which is compressed as its name says. A name that
            ends in `.csv`, `.tsv` or `.parquet` gets a table, beside the input's other columns.
        json: Write a JSON object for each record. A path that ends in `.jsonl` implies this.
        annotate: Write each record back, with its label and probability under this key.
    """
    scorer, loaded = _loaded(models, options)
    write_results(scorer, Classes(loaded), texts, output, options, json=json, annotate=annotate)


def _loaded(
    models: Mapping[Any, Model | PathLike], options: ScoringOptions
) -> tuple[Scorer, dict[Any, LanguageModel]]:
    """Return a scorer for the first model, and all the models."""
    if not isinstance(models, Mapping) or len(models) < 2:
        raise UsageError(
            "give two or more models, each under its label, as in {'en': english, ...}"
        )
    loaded = {label: model_of(model) for label, model in models.items()}
    first = next(iter(loaded.values()))
    scorer = replace(first._scorer(options), warns=False)  # Most text is in the other classes.
    return scorer, {label: model._model for label, model in loaded.items()}
