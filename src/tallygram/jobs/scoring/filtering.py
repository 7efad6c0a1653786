"""Keep the records that a model finds likely."""

import contextlib
import functools
import mmap
import pickle
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.jobs.scoring.calibration import Cutoff, calibrate
from tallygram.jobs.scoring.scorer import Scored, Scorer
from tallygram.records.batches import Batch
from tallygram.records.pieces import Piece, chosen
from tallygram.records.sources import (
    FileSource,
    Parsed,
    Source,
    describe,
    paths_in,
    read,
)
from tallygram.records.writing import RecordWriter
from tallygram.runtime.arrays import I64, Bool, spans
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import STANDARD_INPUT
from tallygram.runtime.limits import check_count, real_number, shown
from tallygram.runtime.resources import Resources

_DIGIT = 16  # How many bits of the threshold `_select` finds in each pass over the losses.
_BLANK = (1 << 63) - 1  # The sort key of a record with no tokens. It follows even an infinite loss.


class Kept(NamedTuple):
    """The records of one batch that are to be written."""

    piece: Piece
    """Each is exactly as its source has it."""
    read: int
    """How many records the batch had."""
    blank: int
    """How many of those read had no tokens. They are always rejected."""


@dataclass(frozen=True)
class Criterion:
    """The options that choose records, checked. `CriterionOptions` describes them."""

    max_loss: float | None = None
    keep: float | None = None
    calibrate: Sequence[Source] | None = None
    false_alarms: float | None = None
    invert: bool = False
    by: str = "spelled"

    def __post_init__(self) -> None:
        if self.by not in ("spelled", "loss"):
            raise UsageError(f"--by must be spelled or loss, not {shown(self.by)}")
        if [self.max_loss, self.keep, self.calibrate].count(None) != 2:
            raise UsageError("give exactly one of --max-loss, --keep and --calibrate")
        if self.max_loss is not None:
            real_number("--max-loss", self.max_loss, 0)
        if self.keep is not None:
            real_number("--keep", self.keep, 0, 1)
        if self.false_alarms is not None:
            real_number("--false-alarms", self.false_alarms, 1e-6, 0.99)
            if self.calibrate is None:
                raise UsageError("--false-alarms goes with --calibrate")

    def cutoff(self, scorer: Scorer) -> Cutoff | None:
        """Return the cut-off, unless it depends on the text to be filtered."""
        if self.calibrate is not None:
            return calibrate(scorer, self.calibrate, self.false_alarms or 0.01, self.by)
        return None if self.max_loss is None else Cutoff(self.max_loss)


class FilterSummary(NamedTuple):
    """What a filter did."""

    read: int
    kept: int
    """The records that passed. With `invert`, these are the ones that were not written."""
    blank: int
    """The records with no tokens, which are always rejected."""
    cutoff: Cutoff | None
    """The cut-off that `max_loss` gave or `calibrate` fitted. None with `keep`."""


def filter_records(
    scorer: Scorer, sources: Sequence[Source], rule: Criterion
) -> tuple[Cutoff | None, Iterator[Kept]]:
    """Return the cut-off, where there is one, and what each batch keeps."""
    if STANDARD_INPUT in paths_in(sources) and STANDARD_INPUT in paths_in(rule.calibrate or ()):
        raise UsageError("standard input cannot be both the text and --calibrate; save one")
    if cutoff := rule.cutoff(scorer):
        return cutoff, scorer.map(functools.partial(_by_cutoff, cutoff, rule), sources)
    return None, _best_fraction(scorer, sources, rule, Resources(scorer.threads))


def write_kept(
    scorer: Scorer, sources: Sequence[Source], rule: Criterion, writer: RecordWriter
) -> FilterSummary:
    """Write the records that the rule chooses, and count them."""
    cutoff, batches = filter_records(scorer, sources, rule)
    written = total = blank = 0
    for batch in batches:
        writer.write(batch.piece)
        written, total, blank = (
            written + len(batch.piece),
            total + batch.read,
            blank + batch.blank,
        )
    return FilterSummary(total, total - written if rule.invert else written, blank, cutoff)


def _rereadable(source: Source, files: contextlib.ExitStack, resources: Resources) -> Source:
    """Copy a pipe or an iterator to scratch space, so that it can be read twice."""
    if source.file.is_regular if isinstance(source, FileSource) else isinstance(source, Collection):
        return source
    file, batches = files.enter_context(resources.scratch_file()), 0
    for batch in read([source]):
        pickle.dump(batch, file)
        batches += 1

    def replay() -> Iterator[Batch]:
        file.seek(0)
        return (pickle.load(file) for _ in range(batches))

    return Parsed(describe([source]), replay)


def _kept(batch: Batch, passes: Bool, blank: Bool, invert: bool) -> Kept:
    return Kept(chosen(batch, passes != bool(invert)), len(passes), int(blank.sum()))


def _by_cutoff(cutoff: Cutoff, rule: Criterion, scored: Scored) -> Kept:
    return _kept(scored.batch, cutoff.passes(scored, rule.by), scored.blank, rule.invert)


def _best_fraction(
    scorer: Scorer, sources: Sequence[Source], rule: Criterion, resources: Resources
) -> Iterator[Kept]:
    with contextlib.ExitStack() as files:
        sources = [_rereadable(source, files, resources) for source in sources]
        yield from _two_passes(scorer, sources, rule, resources)


def _two_passes(
    scorer: Scorer, sources: Sequence[Source], rule: Criterion, resources: Resources
) -> Iterator[Kept]:
    """Keep the best share of the records, in two passes.

    The first saves each record's loss in a scratch file, from which the threshold is found. The
    second reads the text again and keeps what is under it. In a tie, earlier records are kept.
    """
    with resources.scratch_file() as file:
        ranked = scorer.map(functools.partial(_keys_and_weights, rule.by), sources)
        file.writelines(ranks.tobytes() for ranks in ranked)
        file.write(bytes(16))  # A file must not be empty to be mapped.
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    keys, weights = np.frombuffer(mapped, np.int64).reshape(-1, 2)[:-1].T
    check_count(weights.sum(dtype=np.float64))
    threshold, room = _select(keys, weights, round((rule.keep or 0) * int(weights.sum())))
    done = 0
    for batch in read(sources, "Writing"):
        here = slice(done, done + batch.size)
        done += batch.size
        if done > len(keys):
            break
        tied = np.where(keys[here] == threshold, weights[here], 0).cumsum()
        passes = (keys[here] < threshold) | (keys[here] == threshold) & (
            tied - weights[here] < room
        )
        room -= int(tied.max(initial=0))
        blank = keys[here] == _BLANK
        yield _kept(batch, passes & ~blank, blank, rule.invert)
    if done != len(keys):
        raise DataError(f"{describe(sources)} changed while it was being read; run this again")


def _keys_and_weights(by: str, scored: Scored) -> I64:
    """Return a row for each record: an integer key that sorts as its loss does, and its weight."""
    keys = np.where(scored.blank, _BLANK, np.maximum(scored.losses_by(by), 0).view(np.int64))
    return np.column_stack([keys, scored.weights])


def _select(keys: I64, weights: I64, wanted: int) -> tuple[int, int]:
    """Return the key at which the running weight, in order of key, reaches `wanted`.

    Also return how much weight is still wanted from the records that have exactly that key. This is
    a radix selection, so it needs no sort and little memory.
    """
    prefix = 0
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        totals = np.zeros(1 << _DIGIT)
        for part in spans(len(keys), 1 << 18):
            digits = (keys[part] >> shift) - (prefix << _DIGIT)
            inside = (digits >= 0) & (digits < len(totals))
            totals += np.bincount(digits[inside], weights[part][inside], len(totals))
        digit = int(np.searchsorted(totals.cumsum(), wanted))
        wanted -= int(totals[:digit].sum())
        prefix = prefix << _DIGIT | digit
    return prefix, wanted
