"""Choose a model on held-out text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias, Unpack

import numpy as np

from tallygram.api.inputs import Text, held_out
from tallygram.api.model import Model
from tallygram.api.options import CountingOptions, TextOptions, with_options
from tallygram.api.training import Corpus, CorpusParts, FixedVocabulary
from tallygram.estimate.interpolation import Smoother
from tallygram.runtime.files import PathLike
from tallygram.tuning import splitting
from tallygram.tuning.grid_search import Grid, TuningReport
from tallygram.tuning.tuning import Tuner, text_of

Seed: TypeAlias = int | np.random.Generator


@dataclass(frozen=True, repr=False)
class Tuning(TuningReport):
    """The chosen model, and its losses in nats over known tokens."""

    model: Model


@with_options
def tune(
    corpus: Corpus,
    *,
    valid: Text | None = None,
    test: Text | None = None,
    seed: Seed = 0,
    order: int | Iterable[int] | None = None,
    smoothing: Smoother | str | Iterable[Smoother | str] | None = None,
    alpha: float | Iterable[float] | None = None,
    blend: bool = False,
    refit: bool = False,
    vocab: PathLike | Iterable[str] | None = None,
    open_vocabulary: bool = False,
    **options: Unpack[CountingOptions],
) -> Tuning:
    """Compare orders and smoothers on held-out text, and return the best model with its figures.

    Args:
        corpus: As for `train`. With no `valid` it is split 80/10/10, or 90/10 if `test` is given.
        valid: The text that chooses.
        test: The text that is scored once, after the choice.
        seed: Of the split.
        order: One or several. By default, from 1 up, until two in a row bring no gain.
        smoothing: One or several. Kneser-Ney is tried both in closed form and tuned.
        alpha: One or several, for additive smoothing. Alone, it implies that smoothing.
        blend: Also try a blend, as `train` makes it, at the highest `order` if any is given.
        refit: Train the chosen settings again on all the text, held-out parts included.
        vocab: As for `train`.
        open_vocabulary: As for `train`.
    """
    grid, key = Grid(order, smoothing, alpha, blend=blend), splitting.key_of(seed)
    parts = CorpusParts(corpus, options)
    listed = FixedVocabulary(vocab, parts)
    is_open = open_vocabulary or listed.has_unknown
    texts = [None if text is None else held_out(text, parts.reading) for text in (valid, test)]
    model, report = Tuner(grid, parts, listed.apply, is_open).tune(texts, key, refit=refit)
    return Tuning(model=Model(model), **vars(report))


@with_options
def split(
    corpus: Text, *, seed: Seed = 0, **options: Unpack[TextOptions]
) -> tuple[list[str], list[str], list[str]]:
    """Return the training, validation and test lines that `tune` makes with the same options.

    The lines of a document stay together. Blank lines are dropped, and a line with a weight is
    repeated that many times.
    """
    key, parts = splitting.key_of(seed), CorpusParts(corpus, options)
    return splitting.split_lines(text_of(parts), parts.preparation, key)
