"""Keep the records that a model finds likely."""

import contextlib
import pickle
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from tallygram.filtering.criterion import Criterion, Cutoff, calibrate
from tallygram.filtering.ranking import Band, find_band, ranking_rows
from tallygram.records.batches import Batch
from tallygram.records.sources import BatchSource, FileSource, Source, describe, read, text_only
from tallygram.records.writing import RecordWriter, chosen, python_list
from tallygram.runtime.arrays import I64, Bool, offsets_of
from tallygram.runtime.errors import OPTION, DataError
from tallygram.runtime.resources import Resources
from tallygram.scoring.scored import Scored
from tallygram.scoring.scorer import Scorer
from tallygram.scoring.shards import (
    Folder,
    Shard,
    each_shard,
    file_digest,
    fingerprint,
    write_shards,
)
from tallygram.scoring.tables import record_columns

_Selection = tuple[Batch, I64]
"""What a filter made of one batch: the records to write, and the counts of a `FilterSummary`."""


class FilterSummary(NamedTuple):
    """What a filter did."""

    read: int
    kept: int
    """The records that passed. With `invert`, these are the ones that were not written."""
    blank: int
    """The records with no tokens, which are always rejected."""
    repeated: int
    """The records rejected by `max_repeated`. All other rejected ones missed the cut-off."""
    cutoff: Cutoff
    """The cut-off that was given, that `calibrate` fitted, or that `keep` came to."""


class Filter:
    """A model and a rule, with the cut-off unless it depends on the text to be filtered."""

    def __init__(self, scorer: Scorer, rule: Criterion, good: Sequence[Source]) -> None:
        """Fit the cut-off to the text `good`, if the rule says so."""
        if rule.given.figures() <= {"loss_spelled"}:  # That figure has no use for a cache.
            scorer = replace(scorer, model=scorer.model.without_cache())
        # Unknown tokens are to be expected in the text that is filtered, but not in `good`.
        self.scorer, self.rule = replace(scorer, warns=False), rule
        self.cutoff = rule.given if rule.keep is None else None
        if rule.calibrate:
            self.cutoff = calibrate(scorer, good, rule)

    def records(self, sources: Sequence[Source]) -> Iterator[Any]:
        """Yield the chosen records."""
        with self._applied(sources) as (_, batches):
            for output, _ in batches:
                yield from python_list(output.originals if output.table is None else output.table)

    def write(self, sources: Sequence[Source], writer: RecordWriter) -> FilterSummary:
        """Write the chosen records of all the sources as one stream."""
        with self._applied(sources) as (cutoff, batches):
            return FilterSummary._make([*_write(batches, writer), cutoff])

    def write_folder(self, folder: Folder) -> FilterSummary:
        """Write the chosen records of each of a folder's inputs to its own output."""
        rule, cutoff, sources = self.rule, self.cutoff, folder.sources
        settings = {
            "command": "filter",
            "model": fingerprint(self.scorer.model),
            OPTION.against: rule.against and fingerprint(rule.against),
            OPTION.max_repeated: rule.given.max_repeated,
            OPTION.allowance: rule.given.allowance,
            OPTION.invert: bool(rule.invert),
            "cut-off": cutoff,
            OPTION.keep: None if cutoff else rule.band(),
            f"set of inputs for {OPTION.keep}": None if cutoff else file_digest(sources),
        }
        receipts = folder.receipts(settings)
        choices: Sequence[Cutoff | Band]
        if cutoff is None:
            choices, cutoff = self._rank_shards(sources)
        else:
            choices = [cutoff] * len(sources)
        counts = write_shards(self.scorer, folder, receipts, partial(_filter_shard, rule), choices)
        return FilterSummary._make([*np.sum([*counts], axis=0).tolist(), cutoff])

    @contextlib.contextmanager
    def _applied(self, sources: Sequence[Source]) -> Iterator[tuple[Cutoff, Iterator[_Selection]]]:
        """Give the cut-off, and what each batch keeps. To rank the text, it is read twice."""
        if self.cutoff is not None:
            yield self.cutoff, self.scorer.map(_by_cutoff, sources, self.rule, self.cutoff)
            return
        with contextlib.ExitStack() as files:
            records = self.scorer.model.preparation.records(sources)
            sources = [_rereadable(source, files) for source in records]
            keys = self.scorer.map(ranking_rows, text_only(sources), self.rule)
            band, cutoff = find_band(keys, self.rule)
            yield cutoff, _by_rank(read(sources, "Writing"), band, self.rule, describe(sources))

    def _rank_shards(self, sources: Sequence[FileSource]) -> tuple[list[Band], Cutoff]:
        """Rank the records of all the files together, and return each file's part of the band."""
        sizes = []

        def keys() -> Iterator[I64]:
            tasks = [(replace(source, text_only=True), None) for source in sources]
            work = partial(_keys_of_shard, self.rule)
            for part in each_shard(self.scorer, work, tasks, "Scoring"):
                sizes.append(len(part))
                yield part

        band, cutoff = find_band(keys(), self.rule)
        return list(map(band.part, offsets_of(np.array(sizes)).tolist(), sizes)), cutoff


def _kept(batch: Batch, passes: Bool, blank: Bool, repeated: Bool, rule: Criterion) -> _Selection:
    output = chosen(batch, passes != bool(rule.invert))
    return output, np.array([len(passes), passes.sum(), blank.sum(), repeated.sum()])


def _by_cutoff(scored: Scored, rule: Criterion, cutoff: Cutoff) -> _Selection:
    names = "blank", "predictions", *cutoff.figures(), *["repeated"] * int(cutoff.max_repeated < 1)
    columns = record_columns(scored, names, rule.against)
    repeated = columns.setdefault("repeated", np.zeros(len(scored.blank))) > cutoff.max_repeated
    return _kept(scored.batch, cutoff.passes(columns), scored.blank, repeated, rule)


def _by_rank(
    batches: Iterable[Batch], band: Band, rule: Criterion, name: str
) -> Iterator[_Selection]:
    done = 0
    for batch in batches:
        start, done = done, done + batch.size
        if done > len(band.keys):
            break
        yield _kept(batch, *band.part(start, done - start).verdicts(), rule)
    if done != len(band.keys):
        raise DataError(f"{name} changed while it was being read; run this again")


def _write(batches: Iterable[_Selection], writer: RecordWriter) -> Any:
    """Write what was kept, and return the sums of the counts, as a list."""
    totals = np.zeros(4, np.int64)
    with writer:
        for output, counts in batches:
            writer.write(output)
            totals += counts
    return totals.tolist()


def _keys_of_shard(rule: Criterion, shard: Shard, _: None) -> I64:
    return np.vstack([np.empty((0, 4), np.int64), *shard.map(ranking_rows, rule)])


def _filter_shard(rule: Criterion, shard: Shard, file: IO[bytes], choice: Cutoff | Band) -> Any:
    if isinstance(choice, Band):
        batches = _by_rank(shard.batches(), choice, rule, shard.source.name)
    else:
        batches = shard.map(_by_cutoff, rule, choice)
    return _write(batches, RecordWriter(file, shard.source.reading.encoding, None))


def _rereadable(source: Source, files: contextlib.ExitStack) -> Source:
    """Copy a pipe or an iterator to scratch space, so that it can be read twice."""
    if source.file.is_regular if isinstance(source, FileSource) else isinstance(source, Collection):
        return source
    file, batches = files.enter_context(Resources(1).scratch_file()), 0
    for batch in read([source]):
        pickle.dump(batch, file)
        batches += 1

    def replay() -> Iterator[Batch]:
        file.seek(0)
        return (pickle.load(file) for _ in range(batches))

    return BatchSource(describe([source]), replay)
