"""The steps of `mix`."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from tallygram.adapt import mixing
from tallygram.adapt.normalising import normalised
from tallygram.adapt.parts import DEFAULT_UNKNOWN_KEPT, Part, parts_of
from tallygram.backoff.model import BackoffModel
from tallygram.jobs.mix.weights import WeightFitter
from tallygram.records.sources import Source
from tallygram.runtime.errors import warn
from tallygram.runtime.resources import Resources
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import SPECIALS


def mix_models(
    models: Sequence[BackoffModel],
    names: Sequence[str],
    weights: Sequence[float],
    valid: Sequence[Source] | None,
    resources: Resources,
) -> BackoffModel:
    """Mix the models whose weight is not 0. With `valid`, fit the weights to that text instead."""
    used = [n for n, weight in enumerate(weights) if weight]
    vocabulary, parts = parts_of([normalised(models[n], names[n], resources) for n in used])
    _warn_of_few_shared_tokens(parts, [names[n] for n in used])
    kinds = [{"order": model.order, "smoothing": model.settings["smoothing"]} for model in models]
    settings: dict[str, Any] = {"parts": kinds, "weights": weights}
    if valid is None:
        kept = [DEFAULT_UNKNOWN_KEPT] * len(parts)
        return mixing.mix(parts, [weights[n] for n in used], kept, settings, resources)

    fitter = WeightFitter(valid, vocabulary, parts, resources.threads)
    settings["weights"], kept, _ = fitter.fit(used)
    settings["part_losses"] = [_finite(fitter.loss_alone(n)) for n in used]
    mixed = mixing.mix(parts, settings["weights"], kept, settings, resources)
    settings = {**mixed.settings, "valid_loss": _finite(fitter.loss(mixed))}
    return dataclasses.replace(mixed, settings=settings)


def _warn_of_few_shared_tokens(parts: Sequence[Part], names: Sequence[str]) -> None:
    """Warn of a model that shares under a fifth of the smaller vocabulary with the first model."""
    first, *others = (part.ids[SPECIALS:] != UNKNOWN for part in parts)
    for known, name in zip(others, names[1:], strict=True):
        if (first & known).sum() < min(first.sum(), known.sum()) / 5:
            warn(
                f"{names[0]} and {name} share few tokens; check that their letter case and "
                "language agree"
            )


def _finite(loss: float) -> float | None:
    """Return the loss, or None for infinity, which JSON cannot hold."""
    return loss if math.isfinite(loss) else None
