"""Mix models into one."""

import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from tallygram.adapt import mixing
from tallygram.adapt.normalising import normalised
from tallygram.adapt.parts import DEFAULT_UNKNOWN_KEPT, parts_of
from tallygram.api.inputs import Field, Text, preparation_of, sources_of
from tallygram.api.model import Model
from tallygram.backoff.model import BackoffModel
from tallygram.formats.container import is_container
from tallygram.formats.models import read_model
from tallygram.jobs.blending import MixtureText
from tallygram.records.sources import Reading
from tallygram.runtime.arrays import I32
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import real_number, shown
from tallygram.runtime.messages import warn
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import SPECIALS

_UNSAID = Preparation("word")  # How an ARPA file is read when nothing says otherwise.


def mix(
    models: Iterable[Model | PathLike],
    *,
    weights: Iterable[float] | None = None,
    valid: Text | None = None,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
    threads: int | None = None,
) -> Model:
    """Interpolate models, of any orders and vocabularies, into one back-off model.

    Its `info().settings` hold the `weights` and, after a fit, `valid_loss` and `part_losses`.

    Args:
        models: Models, or their paths. An imported one takes on the preparation of the others.
        weights: One for each model, scaled to sum to 1. A model of weight 0 is left out.
        valid: Instead of `weights`: held-out text on which to fit them.
        unit: For ARPA files, where no other model says it. By default, `word`.
        lowercase: Likewise.
        tokenizer: Likewise.
        encoding: Of `valid`.
        field: The text's name or column number, if `valid` is CSV, TSV or JSON Lines.
        weight_field: The field that says how many times each record of `valid` counts.
        format: Of `valid`, where the file's name does not say.
        threads: By default, the cores available.
    """
    given = _listed(models)
    if (weights is None) == (valid is None):
        raise UsageError("give one of --weights, such as 0.7,0.3, and --valid, text to fit them on")
    shares = [1.0] * len(given) if weights is None else _shares(weights, len(given))
    reading, resources = Reading(encoding, field, weight_field, format), Resources(threads)
    sources = None if valid is None else sources_of(valid, reading)
    names = [f"model {n}" if isinstance(m, Model) else os.fspath(m) for n, m in enumerate(given, 1)]
    loaded = _alike(given, names, (unit, lowercase, tokenizer), resources)
    used = [n for n, share in enumerate(shares) if share]
    vocabulary, parts = parts_of([normalised(loaded[n], names[n], resources) for n in used])
    _warn_of_strangers([part.ids for part in parts], [names[n] for n in used])
    kinds = [{"order": model.order, "smoothing": model.settings["smoothing"]} for model in loaded]
    settings: dict[str, Any] = {"parts": kinds, "weights": shares}
    if sources is None:
        kept = [DEFAULT_UNKNOWN_KEPT] * len(parts)
        return Model(mixing.mix(parts, [shares[n] for n in used], kept, settings, resources))

    text = MixtureText(sources, vocabulary, parts, resources.threads)
    settings["weights"], kept, _ = text.fit(used)
    settings["part_losses"] = [_finite(text.alone(n)) for n in used]
    mixed = mixing.mix(parts, settings["weights"], kept, settings, resources)
    settings = {**mixed.settings, "valid_loss": _finite(text.loss(mixed))}
    return Model(dataclasses.replace(mixed, settings=settings))


def _listed(models: object) -> list[Model | PathLike]:
    given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else []
    if not given or not all(isinstance(model, Model | str | os.PathLike) for model in given):
        raise UsageError("give a list of the models to mix, or of their paths")
    return given


def _shares(weights: object, models: int) -> list[float]:
    if isinstance(weights, str) or not isinstance(weights, Iterable):
        raise UsageError(f"give the weights as a list of numbers, not {shown(weights)}")
    numbers = [real_number("each of --weights", weight, 0, 1e100) for weight in weights]
    if len(numbers) != models:
        raise UsageError(f"--weights has {len(numbers)} for {models} model(s); give one for each")
    if not any(numbers):
        raise UsageError("--weights are all zero; make at least one positive")
    return [number / math.fsum(numbers) for number in numbers]


def _alike(
    given: Sequence[Model | PathLike],
    names: Sequence[str],
    options: tuple[str | None, bool | None, PathLike | None],
    resources: Resources,
) -> list[BackoffModel]:
    """Load the models with one preparation. ARPA files come last, to be read with it."""
    ready = {
        n: model._backoff if isinstance(model, Model) else read_model(model, _UNSAID, resources)
        for n, model in enumerate(given)
        if isinstance(model, Model) or is_container(model)
    }
    stated = {
        n: model.preparation
        for n, model in ready.items()
        if model.settings["smoothing"] != "imported" or model.preparation != _UNSAID
    }
    preparation = preparation_of(*options, next(iter(stated.values()), _UNSAID))
    for n, own in stated.items():
        preparation.require(own, names[n])
    return [
        _adopting(ready[n], preparation, name)
        if n in ready
        else read_model(name, preparation, resources, unit_given=bool(stated or options[0]))
        for n, name in enumerate(names)
    ]


def _adopting(model: BackoffModel, preparation: Preparation, name: str) -> BackoffModel:
    """Give a model that was imported as words another preparation, if its tokens allow that."""
    if model.preparation.unit != preparation.unit:
        for token in map(str, model.vocabulary.labels[SPECIALS:]):
            if len(token) > 1 if preparation.unit == "char" else "<U+" in token:
                raise DataError(
                    f"{name} was imported as words, such as {token!r}, but the others have "
                    f"{preparation}; if it has that unit too, give its ARPA file itself"
                )
    return dataclasses.replace(model, preparation=preparation)


def _warn_of_strangers(renamings: Sequence[I32], names: Sequence[str]) -> None:
    """Warn of a model that shares few tokens with the first. `renamings` go from joint ids."""
    first, *others = (ids[SPECIALS:] != UNKNOWN for ids in renamings)
    for known, name in zip(others, names[1:], strict=True):
        if (first & known).sum() < min(first.sum(), known.sum()) / 5:
            warn(
                f"{names[0]} and {name} share few tokens; check that their letter case and "
                "language agree"
            )


def _finite(loss: float) -> float | None:
    return loss if math.isfinite(loss) else None
