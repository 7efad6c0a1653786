"""Choose a model: set text aside, count, search, score the winner, and perhaps refit it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, Unpack

import numpy as np

from tallygram.api.inputs import Text, held_out
from tallygram.api.model import Model
from tallygram.api.options import CountingOptions, TextOptions, with_options
from tallygram.api.training import Corpus, CorpusParts, FixedVocabulary
from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.blend.model import Blend
from tallygram.blend.parts import Part
from tallygram.blend.training import retrained
from tallygram.counts.corpus import count_all
from tallygram.counts.levels import sorted_distinct
from tallygram.counts.shapes import warn_of_shape
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.records.sources import BatchSource, Source, describe, read
from tallygram.runtime.arrays import I64
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import OPTION, DataError, UsageError, no_text
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.scoring.evaluation import evaluate
from tallygram.scoring.scorer import Scorer
from tallygram.tuning import grid_search, splitting
from tallygram.tuning.grid_search import Candidate, Grid, Tried, at_edge, search
from tallygram.tuning.held_out import sample_held_out, warn_of_overlap
from tallygram.tuning.splitting import Spool

Seed: TypeAlias = int | np.random.Generator


@dataclass(frozen=True)
class HeldOutPart:
    """The size of the validation or test text."""

    sequences: int
    predictions: int
    unknown: int
    """Tokens outside the vocabulary, which the losses leave out."""
    overlap: float
    """The share of its sequences that also occur in training."""


@dataclass(frozen=True, repr=False)
class Tuning(Tabular):
    """The chosen model, and its losses in nats over known tokens."""

    best: Candidate
    train_loss: float
    valid_loss: float
    test_loss: float | None
    """Computed once, after the choice. None if there is no test text."""
    uniform_loss: float
    candidates: tuple[Candidate, ...]
    train_sequences: int
    valid: HeldOutPart
    test: HeldOutPart | None
    at_edge: tuple[str, ...]
    """`order` and `alpha`, if a value beyond those tried might do better."""
    refit: bool
    """If true, the model was trained again on all the text, and the figures are from before."""
    model: Model

    def __repr__(self) -> str:
        return f"<Tuning: {self._table()[0].partition('. ')[0]}>"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        test = "" if self.test_loss is None else f", test loss {self.test_loss:.6f}"
        caption = (
            f"order {self.best.order}, {self.best.method}; validation loss {self.valid_loss:.6f}"
            f"{test}, uniform {self.uniform_loss:.6f}{'; from before the refit' * self.refit}"
        )
        if any(candidate.tuned for candidate in self.candidates):
            caption += ". Tuned rows are cross-validated, so they read a little higher"
        ranked = sorted(self.candidates, key=lambda candidate: candidate.valid_loss)
        rows = [(c.order, c.method, c.train_loss, c.valid_loss) for c in ranked]
        return caption, [("order", "smoothing", "training loss", "validation loss"), *rows]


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
    preparation, resources = parts.preparation, parts.resources
    limit = min((table.order for _, table in parts.tables), default=MAX_ORDER)
    order = max(grid.orders, default=min(grid_search.HIGHEST_ORDER[preparation.unit], limit))
    spools = Spool("the validation part", resources), Spool("the test part", resources)
    for spool, text in zip(spools, texts, strict=True):
        if text is not None:
            spool.fill(text, preparation)
    table = _split_and_count(parts, key, spools, order) if valid is None else parts.count(order)
    can_be_open = is_open or any(smoother.always_open for smoother in grid.smoothers)
    table = listed.apply(table, parts.name, can_be_open)
    aside = [spool.source for spool in spools if spool]  # Validation text, then any test text.
    best, result = _choose(table, grid, aside, resources, is_open)

    model = best.model
    if refit:
        table = table.truncated(model.order)
        table = count_all([table], aside, preparation, model.order, resources, parts.scheduler)
        table = listed.apply(table, describe(aside), model.is_open)
        plain = estimate(table, best.smoother, resources, is_open=model.is_open)
        model = retrained(model, table, plain, resources) if isinstance(model, Blend) else plain
    elif valid is None:
        # `sample --novel` must avoid every line of the corpus, also those that were held out.
        split_off = aside if test is None else aside[:1]
        hashes = count_all([], split_off, preparation, 1, resources).sequence_hashes
        model = _with_hashes(model, sorted_distinct([table.sequence_hashes, hashes], resources))
    return replace(result, model=Model(model), refit=bool(refit))


@with_options
def split(
    corpus: Text, *, seed: Seed = 0, **options: Unpack[TextOptions]
) -> tuple[list[str], list[str], list[str]]:
    """Return the training, validation and test lines that `tune` makes with the same options.

    The lines of a document stay together. Blank lines are dropped, and a line with a weight is
    repeated that many times.
    """
    key, parts = splitting.key_of(seed), CorpusParts(corpus, options)
    return splitting.split_lines(_text_of(parts), parts.preparation, key)


def _split_and_count(
    corpus: CorpusParts, key: int, spools: tuple[Spool, Spool], order: int
) -> CountTable:
    """Count the training part, and put the other parts in the spools that are empty."""
    preparation = corpus.preparation
    slots = splitting.NINETY_TEN if spools[1] else splitting.EIGHTY_TEN_TEN
    divided = stream(
        lambda batch: splitting.divide(batch, preparation, key, slots),
        read(preparation.records(_text_of(corpus))),
        corpus.resources.threads,
    )
    source = BatchSource(corpus.name, lambda: splitting.training_part(divided, *spools))
    table = count_all([], [source], preparation, order, corpus.resources, corpus.scheduler)
    if not (table.sequences or any(spools)):
        raise no_text(corpus.name, "count")
    if len(table.sequence_hashes) < splitting.FEWEST_SEQUENCES or not all(spools):
        raise DataError(
            f"{corpus.name} has too few different lines to split into training, validation and "
            "test parts; give more (50 nearly always do, but a text of several lines stays "
            f"whole and counts as one), name held-out text with {OPTION.valid}, or use train"
        )
    warn_of_shape(table, corpus.name)
    return table


def _choose(
    table: CountTable, grid: Grid, aside: Sequence[Source], resources: Resources, is_open: bool
) -> tuple[Tried, Tuning]:
    """Find the best model. Score it on the whole validation text, and on any test text."""
    threads, has_test = resources.threads, len(aside) > 1
    valid, name = sample_held_out(table, aside[:1], threads), describe(aside[:1])
    warn_of_overlap(valid, aside[:1])
    best, tried = search(table, grid, valid, name, resources, is_open=is_open)
    edges = tuple(at_edge(tried, best.candidate, table))
    scores = [evaluate(Scorer(threads, None, best.model), [text]) for text in aside]
    overlaps = [valid.overlap]
    overlaps += [sample_held_out(table, [test], threads, 0).overlap for test in aside[1:]]
    sizes = [
        HeldOutPart(score.sequences, score.predictions, score.unknown, overlap)
        for score, overlap in zip(scores, overlaps, strict=True)
    ]
    return best, Tuning(
        best=best.candidate,
        train_loss=best.candidate.train_loss,
        valid_loss=scores[0].loss_known,
        test_loss=scores[1].loss_known if has_test else None,
        uniform_loss=scores[0].uniform_loss,
        candidates=tried,
        train_sequences=table.sequences,
        valid=sizes[0],
        test=sizes[1] if has_test else None,
        at_edge=edges,
        refit=False,
        model=Model(best.model),
    )


def _text_of(corpus: CorpusParts) -> list[Source]:
    """Return the text of a corpus that is to be split. Refuse one that includes counts."""
    if corpus.tables:
        raise UsageError(
            f"{corpus.tables[0][0]}: counts cannot be split into sequences; give the text, or tune "
            f"on the counts with held-out text as {OPTION.valid}"
        )
    return corpus.sources


def _with_hashes(model: LanguageModel, hashes: I64) -> LanguageModel:
    """Return the model with another list of the sequences that it has seen."""
    if isinstance(model, Blend):
        ordinary = Part.ordinary(replace(model.base, sequence_hashes=hashes))
        return replace(model, parts=(ordinary, *model.parts[1:]))
    assert isinstance(model, BackoffModel)
    return replace(model, sequence_hashes=hashes)
