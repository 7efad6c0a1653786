"""Open the models of a mixture so that all prepare text in one way, weigh them, and mix them."""

import dataclasses
import math
import unicodedata
from collections.abc import Callable, Container, Sequence
from typing import Any

from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.backoff.normalising import normalised
from tallygram.formats.models import STATED, read_model
from tallygram.mixing import tables
from tallygram.mixing.tables import DEFAULT_UNKNOWN_KEPT, Part, parts_of
from tallygram.mixing.weights import WeightFitter
from tallygram.records.sources import Source
from tallygram.runtime.errors import DataError, warn
from tallygram.runtime.files import PathLike
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import SPECIALS

_ARPA_DEFAULT = Preparation("word")  # How an ARPA file is read when nothing says otherwise.
_BINARY_DEFAULT = Preparation("word", normalisation="none")  # And a KenLM binary.


def load_alike(
    given: Sequence[LanguageModel | PathLike],
    names: Sequence[str],
    apply_options: Callable[[Preparation], Preparation],
    resources: Resources,
    options_given: Container[str],
) -> list[BackoffModel]:
    """Return the models, all with the same preparation. The name of a file is its path.

    An ARPA file does not say how its text was prepared. If it is mixed with a lower-cased character
    model, it is read as one too. So the other models come already open. The first that states a
    preparation sets the default, which `apply_options` may change. The rest must agree with it.
    """
    ready = {
        n: model.plain_tables(f"mixing {names[n]}")
        for n, model in enumerate(given)
        if isinstance(model, LanguageModel)
    }

    def other_than(*defaults: Preparation) -> dict[int, Preparation]:
        """Return the models' preparations, except where an imported model has only a default."""
        return {
            n: model.preparation
            for n, model in ready.items()
            if model.settings["smoothing"] != "imported" or model.preparation not in defaults
        }

    stated = other_than(_ARPA_DEFAULT, _BINARY_DEFAULT) or other_than(_ARPA_DEFAULT)
    preparation = apply_options(next(iter(stated.values()), _ARPA_DEFAULT))
    for n, own in stated.items():
        preparation.require(own, names[n])

    def open_as(n: int, preparation: Preparation, named: Container[str] = STATED) -> BackoffModel:
        if n in ready:
            return _with_preparation(ready[n], preparation, names[n])
        model = read_model(names[n], preparation, resources, named)
        return model.plain_tables(f"mixing {names[n]}")

    named = STATED if stated else options_given
    models = [open_as(n, preparation, named) for n in range(len(given))]
    # If one file can be read only without normalising, they all are.
    shared = next((m.preparation for m in models if m.preparation != preparation), preparation)
    return [m if m.preparation == shared else open_as(n, shared) for n, m in enumerate(models)]


def _with_preparation(model: BackoffModel, preparation: Preparation, name: str) -> BackoffModel:
    """Give a model that was imported as words another preparation, if its tokens allow that."""
    if model.preparation.unit != preparation.unit:
        for token in map(str, model.vocabulary.labels[SPECIALS:]):
            if len(token) > 1 if preparation.unit == "char" else "<U+" in token:
                raise DataError(
                    f"{name} was imported as words, such as {token!r}, but the others have "
                    f"{preparation}; if it has that unit too, give its ARPA file itself"
                )
    if model.preparation.normalisation == "none" and preparation.normalisation == "nfc":
        for token in map(str, model.vocabulary.labels[SPECIALS:]):
            if not unicodedata.is_normalized("NFC", token):
                raise DataError(
                    f"{name} has words such as {token!a}, but the others put text in NFC; give the "
                    "path of its ARPA file or KenLM binary, whose words are then put in NFC too"
                )
    return dataclasses.replace(model, preparation=preparation)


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
        return tables.mix(parts, [weights[n] for n in used], kept, settings, resources)

    fitter = WeightFitter(valid, vocabulary, parts, resources.threads)
    settings["weights"], kept, _ = fitter.fit(used)
    settings["part_losses"] = [_finite(fitter.loss_alone(n)) for n in used]
    mixed = tables.mix(parts, settings["weights"], kept, settings, resources)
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
