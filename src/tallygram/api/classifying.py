"""`tg.classify`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar, Unpack

from tallygram.api.files import Output, opened, path_or_none
from tallygram.api.inputs import Text, sources_from
from tallygram.api.model import Model
from tallygram.api.model.base import model_of
from tallygram.api.options import ScoringOptions, with_options
from tallygram.jobs.scoring.classifying import classified, classified_piece
from tallygram.jobs.scoring.reports import Report
from tallygram.jobs.scoring.scored import score_nothing
from tallygram.jobs.scoring.tables import joined
from tallygram.records.sources import Source, text_only, written_back
from tallygram.records.writing import RecordWriter
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike

_Result = TypeVar("_Result")


@with_options
def classify(
    models: Mapping[Any, Model | PathLike], texts: Text, **options: Unpack[ScoringOptions]
) -> dict[str, Any]:
    """Find the likeliest model for each record, and return a dict of columns.

        tg.classify({"en": english, "zh": chinese}, ["good morning", "早上好"])["label"]

    The columns are `text`, `label` and `probability`, which is the label's posterior if all the
    labels are equally likely beforehand. A blank record has the label None.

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
    return _each_batch(classified, models, text_only(sources_from(texts, options)), options)


@with_options
def write_classified(
    models: Mapping[Any, Model | PathLike],
    texts: Text,
    output: Output,
    *,
    json: bool = False,
    **options: Unpack[ScoringOptions],
) -> None:
    """Write what `tallygram classify` writes: by default, a line for each record.

    Args:
        models: A model, or its path, for each label.
        texts: A path, a list of `Path` objects, or any iterable of strings.
        output: A file open for bytes, or a path, which is compressed as its name says. A name that
            ends in `.csv`, `.tsv` or `.parquet` gets a table, beside the input's other columns.
        json: Write a JSON object for each record. A path that ends in `.jsonl` implies this.
    """
    sources = sources_from(texts, options)
    report = Report(json=json).named(path_or_none(output), sources)
    sources = written_back(sources, as_one=True) if report.table else text_only(sources)
    with opened(output, sources) as file, RecordWriter(file, "utf-8", None) as writer:
        for piece in _each_batch(classified_piece, models, sources, options, report):
            writer.write(piece)


def _each_batch(
    use: Callable[..., _Result],
    models: Mapping[Any, Model | PathLike],
    sources: Sequence[Source],
    options: ScoringOptions,
    *arguments: object,
) -> Iterator[_Result]:
    """Yield use(scored, models, *arguments) for each batch. No text gives one empty batch."""
    if not isinstance(models, Mapping) or len(models) < 2:
        raise UsageError(
            "give two or more models, each under its label, as in {'en': english, ...}"
        )
    loaded = {label: model_of(model) for label, model in models.items()}
    arguments = {label: model._model for label, model in loaded.items()}, *arguments
    first = next(iter(loaded.values()))
    # Most of a text may be unknown to all but one of the models, so that is no cause for a warning.
    batches = first._scorer(options).map(use, sources, *arguments, warn=False)
    yield from list(islice(batches, 1)) or [use(score_nothing(first._model), *arguments)]
    yield from batches
