"""Choose a model on held-out text."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np

from tallygram.api.corpus import Corpus, Listed, Parts
from tallygram.api.inputs import Field, Text, held_out
from tallygram.api.model import Model
from tallygram.counts.levels import sorted_distinct
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.jobs.counting import count_all
from tallygram.jobs.scoring.evaluation import evaluate
from tallygram.jobs.scoring.scorer import Scorer
from tallygram.jobs.shapes import warn_of_shape
from tallygram.jobs.tune import splitting
from tallygram.jobs.tune.held_out import gather
from tallygram.jobs.tune.search import Candidate, search
from tallygram.jobs.tune.splitting import Spool
from tallygram.jobs.tune.trials import Grid
from tallygram.records.sources import Parsed, Reading, describe, read
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import DataError, LimitError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_ORDER, whole_number
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.text.preparation import Preparation

Seed: TypeAlias = int | np.random.Generator
_MOST_COPIES = 1 << 28  # Strings in the lists of `split`: 2 GB of references.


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

    model: Model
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


def tune(
    corpus: Corpus,
    *,
    valid: Text | None = None,
    test: Text | None = None,
    seed: Seed = 0,
    order: int | Iterable[int] | None = None,
    smoothing: Smoother | str | Iterable[Smoother | str] | None = None,
    alpha: float | Iterable[float] | None = None,
    refit: bool = False,
    vocab: PathLike | Iterable[str] | None = None,
    open_vocabulary: bool = False,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    scheduler: Any = None,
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
        refit: Train the chosen settings again on all the text, held-out parts included.

    The other options are those of `train`.
    """
    grid, key = Grid(order, smoothing, alpha), _key(seed)
    reading = Reading(encoding, field, weight_field, format)
    resources = Resources(threads, memory, scratch)
    parts = Parts(corpus, reading)
    preparation = parts.preparation(unit, lowercase, tokenizer)
    listed = Listed(vocab, encoding, preparation)
    open_vocabulary = open_vocabulary or listed.has_unknown
    can_be_open = open_vocabulary or any(smoother.always_open for smoother in grid.smoothers)
    limit = min((table.order for _, table in parts.tables), default=MAX_ORDER)
    highest = grid.highest_order(preparation.unit, limit)

    spools = Spool("the validation part", resources), Spool("the test part", resources)
    for spool, text in zip(spools, (valid, test), strict=True):
        if text is not None:
            spool.fill(held_out(text, reading))
    if valid is None:
        table = _count_split(parts, preparation, key, spools, highest, resources, scheduler)
    else:
        table = parts.count(preparation, highest, resources, scheduler)
    table = listed.apply(table, parts.name, resources, can_be_open)

    sources = [spool.source for spool in spools if spool]
    found = search(table, grid, sources[:1], resources, is_open=open_vocabulary)
    model, sequences = found.best.model, table.sequences
    scores = [evaluate(Scorer(model, resources.threads), [source]) for source in sources]
    overlaps = [
        found.overlap,
        *(gather(table, [s], resources.threads, 0).overlap for s in sources[1:]),
    ]
    sizes = [
        HeldOutPart(score.sequences, score.predictions, score.unknown, overlap)
        for score, overlap in zip(scores, overlaps, strict=True)
    ]
    if refit:
        table = table.truncated(model.order)
        table = count_all([table], sources, preparation, model.order, resources, scheduler)
        table = listed.apply(table, describe(sources), resources, model.is_open)
        model = estimate(table, found.best.smoother, resources, is_open=model.is_open)
    elif valid is None:
        # To its owner, a line of the corpus is not novel, whichever part it fell in.
        own = sources if test is None else sources[:1]
        hashes = count_all([], own, preparation, 1, resources).sequence_hashes
        hashes = sorted_distinct([table.sequence_hashes, hashes], resources)
        model = dataclasses.replace(model, sequence_hashes=hashes)
    return Tuning(
        model=Model(model),
        best=found.best.candidate,
        train_loss=found.best.candidate.train_loss,
        valid_loss=scores[0].loss_known,
        test_loss=scores[1].loss_known if spools[1] else None,
        uniform_loss=scores[0].uniform_loss,
        candidates=found.candidates,
        train_sequences=sequences,
        valid=sizes[0],
        test=sizes[1] if spools[1] else None,
        at_edge=found.at_edge,
        refit=bool(refit),
    )


def split(
    corpus: Text,
    *,
    seed: Seed = 0,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
) -> tuple[list[str], list[str], list[str]]:
    """Return the training, validation and test lines that `tune` makes with the same options.

    The lines of a document stay together. Blank lines are dropped, and a line with a weight is
    repeated that many times.
    """
    key = _key(seed)
    parts = Parts(corpus, Reading(encoding, field, weight_field, format))
    _require_text(parts)
    preparation = parts.preparation(unit, lowercase, tokenizer)
    lists: tuple[list[str], list[str], list[str]] = [], [], []
    for batch in read(parts.sources):
        for lines, part in zip(lists, splitting.divide(batch, preparation, key), strict=True):
            if part.weights is None:
                lines += part.texts()
            elif len(lines) + part.weights.sum(dtype=np.float64) > _MOST_COPIES:
                raise LimitError(
                    f"the weights in {parts.name} call for over {_MOST_COPIES:,} lines; "
                    "leave out weight_field, or give the file to tune, which makes no copies"
                )
            else:
                lines += chain.from_iterable(map(repeat, part.texts(), part.weights.tolist()))
    return lists


def _key(seed: Seed) -> int:
    if not isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(whole_number("--seed", seed, 0))
    return int(seed.integers(1 << 63))


def _require_text(parts: Parts) -> None:
    if parts.tables:
        raise UsageError(
            f"{parts.tables[0][0]}: counts cannot be split into sequences; "
            "give the text, or name held-out text with --valid"
        )


def _count_split(
    parts: Parts,
    preparation: Preparation,
    key: int,
    spools: tuple[Spool, Spool],
    order: int,
    resources: Resources,
    scheduler: Any,
) -> CountTable:
    """Count the training part, and put the other parts in the spools that are empty."""
    _require_text(parts)
    shares = splitting.NINETY_TEN if spools[1] else splitting.EIGHTY_TEN_TEN
    divided = stream(
        lambda batch: splitting.divide(batch, preparation, key, shares),
        read(parts.sources),
        resources.threads,
    )
    source = Parsed(parts.name, lambda: splitting.training_part(divided, *spools))
    table = count_all([], [source], preparation, order, resources, scheduler)
    if not (table.sequences or any(spools)):
        raise DataError(f"{parts.name} has no text to count: it is empty, or every line is blank")
    if len(table.sequence_hashes) < splitting.FEWEST_SEQUENCES or not all(spools):
        raise DataError(
            f"{parts.name} has too few different lines to split into training, validation and "
            "test parts; give more (50 nearly always do, but a text of several lines stays whole "
            "and counts as one), name held-out text with --valid, or use train"
        )
    warn_of_shape(table, parts.name)
    return table
