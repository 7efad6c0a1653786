"""The steps of `tune`: set text aside, count, search, score the winner, and perhaps refit it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.blend.model import Blend
from tallygram.blend.parts import Part
from tallygram.blend.training import retrained
from tallygram.counts.corpus import count_all
from tallygram.counts.levels import sorted_distinct
from tallygram.counts.shapes import warn_of_shape
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import estimate
from tallygram.records.sources import BatchSource, Source, describe, read
from tallygram.runtime.arrays import I64
from tallygram.runtime.errors import OPTION, DataError, UsageError, no_text
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.scoring.evaluation import evaluate
from tallygram.scoring.scorer import Scorer
from tallygram.text.preparation import Preparation
from tallygram.tuning import grid_search, splitting
from tallygram.tuning.grid_search import Grid, HeldOutPart, Tried, TuningReport, at_edge, search
from tallygram.tuning.held_out import sample_held_out, warn_of_overlap
from tallygram.tuning.splitting import Spool


class _TrainingCorpus(Protocol):
    """Text, counts that were made earlier, or both."""

    name: str
    sources: list[Source]
    tables: list[tuple[str, CountTable]]
    """Each table, with its name for messages."""
    preparation: Preparation
    resources: Resources
    scheduler: Any

    def count(self, order: int) -> CountTable:
        """Count the text and add the tables."""


def text_of(corpus: _TrainingCorpus) -> list[Source]:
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
        ordinary = Part.ordinary(dataclasses.replace(model.base, sequence_hashes=hashes))
        return dataclasses.replace(model, parts=(ordinary, *model.parts[1:]))
    assert isinstance(model, BackoffModel)
    return dataclasses.replace(model, sequence_hashes=hashes)


@dataclass(frozen=True)
class Tuner:
    """The settings that stay the same through all the steps."""

    grid: Grid
    corpus: _TrainingCorpus
    fix_vocabulary: Callable[[CountTable, str, bool], CountTable]
    """Applies `--vocab` to a table, given its name and whether unknown tokens are allowed."""
    is_open: bool

    def tune(
        self, texts: Sequence[Sequence[Source] | None], key: int, *, refit: bool
    ) -> tuple[LanguageModel, TuningReport]:
        """Return the best model and its figures. With no validation text, split by `key`."""
        grid, corpus, (valid, test) = self.grid, self.corpus, texts
        preparation, resources = corpus.preparation, corpus.resources
        limit = min((table.order for _, table in corpus.tables), default=MAX_ORDER)
        order = max(grid.orders, default=min(grid_search.HIGHEST_ORDER[preparation.unit], limit))
        spools = Spool("the validation part", resources), Spool("the test part", resources)
        for spool, text in zip(spools, texts, strict=True):
            if text is not None:
                spool.fill(text, preparation)
        table = self._split_and_count(key, spools, order) if valid is None else corpus.count(order)
        can_be_open = self.is_open or any(smoother.always_open for smoother in grid.smoothers)
        table = self.fix_vocabulary(table, corpus.name, can_be_open)

        held_out = [spool.source for spool in spools if spool]  # Validation text, then any test.
        best, report = self._choose(table, held_out, refit)
        model = best.model
        if refit:
            table, order = table.truncated(model.order), model.order
            table = count_all([table], held_out, preparation, order, resources, corpus.scheduler)
            table = self.fix_vocabulary(table, describe(held_out), model.is_open)
            plain = estimate(table, best.smoother, resources, is_open=model.is_open)
            model = retrained(model, table, plain, resources) if isinstance(model, Blend) else plain
        elif valid is None:
            # `sample --novel` must avoid every line of the corpus, also those that were held out.
            split_off = held_out if test is None else held_out[:1]
            hashes = count_all([], split_off, preparation, 1, resources).sequence_hashes
            hashes = sorted_distinct([table.sequence_hashes, hashes], resources)
            model = _with_hashes(model, hashes)
        return model, report

    def _split_and_count(self, key: int, spools: tuple[Spool, Spool], order: int) -> CountTable:
        """Count the training part, and put the other parts in the spools that are empty."""
        corpus, preparation = self.corpus, self.corpus.preparation
        slots = splitting.NINETY_TEN if spools[1] else splitting.EIGHTY_TEN_TEN
        divided = stream(
            lambda batch: splitting.divide(batch, preparation, key, slots),
            read(preparation.records(text_of(corpus))),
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
        self, table: CountTable, held_out: Sequence[Source], refit: bool
    ) -> tuple[Tried, TuningReport]:
        """Find the best model. Score it on the whole validation text, and on any test text."""
        resources, has_test = self.corpus.resources, len(held_out) > 1
        threads = resources.threads
        valid, name = sample_held_out(table, held_out[:1], threads), describe(held_out[:1])
        warn_of_overlap(valid, held_out[:1])
        best, tried = search(table, self.grid, valid, name, resources, is_open=self.is_open)
        edges = tuple(at_edge(tried, best.candidate, table))
        scores = [evaluate(Scorer(threads, None, best.model), [text]) for text in held_out]
        overlaps = [valid.overlap]
        overlaps += [sample_held_out(table, [test], threads, 0).overlap for test in held_out[1:]]
        sizes = [
            HeldOutPart(score.sequences, score.predictions, score.unknown, overlap)
            for score, overlap in zip(scores, overlaps, strict=True)
        ]
        return best, TuningReport(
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
            refit=bool(refit),
        )
