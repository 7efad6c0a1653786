"""Mix models into one."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Unpack

from tallygram.api.inputs import Text, preparation_from, reading_from, resources_from, sources_of
from tallygram.api.model import Model, load
from tallygram.api.options import LoadingOptions, ReadingOptions, with_options
from tallygram.formats.kinds import is_container
from tallygram.mixing.mixing import load_alike, mix_models
from tallygram.mixing.weights import scaled_weights
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import PathLike, require_unchanged


class MixingOptions(LoadingOptions, ReadingOptions):
    """The options for opening models, and for reading held-out text."""


@with_options
def mix(
    models: Iterable[Model | PathLike],
    *,
    weights: Iterable[float] | None = None,
    valid: Text | None = None,
    **options: Unpack[MixingOptions],
) -> Model:
    """Interpolate models, of any orders and vocabularies, into one back-off model.

    Its `info().settings` hold the `weights` and, after a fit, `valid_loss` and `part_losses`.
    `unit`, `lowercase` and `tokenizer` are for ARPA files, where no other model says how text is
    prepared; the unit is then `word` by default. The options for reading apply to `valid`.

    Args:
        models: Models, or their paths. An imported one takes on the preparation of the others.
        weights: One for each model, scaled to sum to 1. A model of weight 0 is left out. By
            default, the weights are equal.
        valid: Instead of `weights`: held-out text on which to fit them.
    """
    if isinstance(models, Mapping) or (isinstance(models, set) and weights is not None):
        raise UsageError(
            f"give a list of the models to mix, and {OPTION.weights} in the same order"
        )
    given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else []
    if not given or not all(isinstance(model, Model | str | os.PathLike) for model in given):
        raise UsageError("give a list of the models to mix, or of their paths")
    if weights is not None and valid is not None:
        raise UsageError(
            f"give only one of {OPTION.weights} and {OPTION.valid}, text to fit the weights on"
        )
    shares = scaled_weights(weights, len(given))
    reading, resources = reading_from(options), resources_from(options)
    sources = None if valid is None else sources_of(valid, reading)
    names = [f"model {n}" if isinstance(m, Model) else os.fspath(m) for n, m in enumerate(given, 1)]
    given = [load(m) if not isinstance(m, Model) and is_container(m) else m for m in given]
    stored = [model._model.stored for model in given if isinstance(model, Model)]
    require_unchanged(*stored)
    loaded = load_alike(
        [model._model if isinstance(model, Model) else model for model in given],
        names,
        functools.partial(preparation_from, options),
        resources,
        [name for name, value in options.items() if value is not None],
    )
    for model, name in zip(loaded, names, strict=True):
        is_imported = model.settings["smoothing"] == "imported"
        if is_imported and model.preparation.lowercase and not options.get("lowercase"):
            tokens = [str(token) for token in model.vocabulary.labels]
            if 10 * sum(t != t.lower() for t in tokens) > len(tokens):
                raise DataError(
                    f"{name} has words with capitals, which lower-cased text would never match; "
                    f"train the others in its letter case, or give {OPTION.lowercase} to do "
                    "without them"
                )
    mixed = mix_models(loaded, names, shares, sources, resources)
    require_unchanged(*stored)
    return Model(mixed)
