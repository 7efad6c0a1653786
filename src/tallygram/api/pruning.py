"""Make a model smaller."""

import os
from typing import Unpack

from tallygram import pruning
from tallygram.api.inputs import resources_from
from tallygram.api.model import Model, load, model_of
from tallygram.api.options import ThreadOptions, with_options
from tallygram.backoff.normalising import normalised
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import PathLike, require_unchanged
from tallygram.runtime.limits import real_number, whole_number


@with_options
def prune(
    model: Model | PathLike,
    *,
    size: int | None = None,
    threshold: float | None = None,
    **options: Unpack[ThreadOptions],
) -> Model:
    """Remove the n-grams that matter least, and refit the others. Every token stays.

    Args:
        model: A model, or the path of one.
        size: The most n-grams to keep, all orders together.
        threshold: Instead of `size`: remove each n-gram whose loss alone would cost less than
            this relative entropy, in nats a token. 1e-7 is a usual value.
    """
    size, threshold = goal(size, threshold)
    resources, name = resources_from(options), "the model"
    if isinstance(model, str | os.PathLike):
        name, model = os.fspath(model), load(model, threads=resources.threads)
    model = model_of(model)
    require_unchanged(model._model.stored)
    tables = model._model.plain_tables("pruning")
    least = tables.sizes[0]
    if size is not None and size < least:
        raise DataError(
            f"{OPTION.size} {size:,} is too small: pruning keeps all {least:,} 1-grams of {name}; "
            f"ask for {least:,} or more, or train again with a smaller {OPTION.vocab}"
        )
    normal = normalised(tables, name, resources)
    pruned = pruning.prune(normal, size, threshold, resources)
    require_unchanged(model._model.stored)
    return Model(pruned)


def goal(size: int | None, threshold: float | None) -> tuple[int | None, float]:
    """Return `size` and `threshold`, having checked that just one is given, and is in range."""
    if (size is None) == (threshold is None):
        raise UsageError(
            f"give one of {OPTION.size}, the n-grams to keep, and {OPTION.threshold}, such as 1e-7"
        )
    if size is None:
        return None, real_number(OPTION.threshold, threshold, 0)
    return whole_number(OPTION.size, size, 1), 0.0
