"""`tg.classify`."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Unpack

from tallygram.api.inputs import Text, sources_from
from tallygram.api.model import Model
from tallygram.api.model.base import model_of
from tallygram.api.options import ScoringOptions, with_options
from tallygram.jobs.scoring.classifying import classified
from tallygram.jobs.scoring.scored import score_nothing
from tallygram.jobs.scoring.tables import joined
from tallygram.records.sources import text_only
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike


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
    if not isinstance(models, Mapping) or len(models) < 2:
        raise UsageError(
            "give two or more models, each under its label, as in {'en': english, ...}"
        )
    loaded = {label: model_of(model) for label, model in models.items()}
    engines = {label: model._model for label, model in loaded.items()}
    first, sources = next(iter(loaded.values())), text_only(sources_from(texts, options))
    # Most of a text may be unknown to all but one of the models, so that is no cause for a warning.
    batches = first._scorer(options).map(classified, sources, engines, warn=False)
    yield from list(islice(batches, 1)) or [classified(score_nothing(first._model), engines)]
    yield from batches
