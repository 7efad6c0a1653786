"""Read held-out text as ids: all of it for `mix`, or a sample of bounded size for `tune`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.records.batches import Batch
from tallygram.records.sources import Source, describe, read
from tallygram.runtime.arrays import F64, I32, I64, offsets_of
from tallygram.runtime.errors import no_text, warn
from tallygram.runtime.threads import stream
from tallygram.text.hashing import are_among, hash_lines
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Vocabulary

_MOST_IDS = 1 << 22
"""Of a longer text, the sequences with the lowest hashes are kept: a random sample."""


class HeldOut(NamedTuple):
    """A text's distinct sequences, sorted by hash, so the order of its lines is irrelevant."""

    ids: I32
    """Each sequence begins with START. The last may be cut short."""
    weights: F64
    """For each id, how many times its sequence occurs."""
    overlap: float
    """The share of all the text's sequences, copies included, that also occur in training."""
    is_whole: bool
    """False if the text was too long, and these are a sample."""
    starts: I32
    """Where each sequence begins or, if it was read by record, each record."""

    @property
    def can_tune(self) -> bool:
        """False if it is all training text: a fit to that would take the smoothing away."""
        return self.overlap < 1


class _Sequences(NamedTuple):
    """Sequences, each from START to END. All but `ids` have an entry for each sequence."""

    hashes: I64
    weights: F64
    """How many times the sequence counts."""
    sizes: I64
    """How many ids it has."""
    ids: I32


def read_sequences(
    sources: Sequence[Source],
    preparation: Preparation,
    vocabulary: Vocabulary,
    threads: int,
    *,
    by_record: bool = False,
) -> Iterator[_Sequences]:
    """Yield a text in batches, without blank lines and those of weight 0. Refuse an empty text.

    With `by_record`, all the sequences of a record stay together as one entry.
    """

    def encode(batch: Batch) -> _Sequences:
        batch = preparation.sequences(batch)
        spans = preparation.split(batch.text)
        bounds, given = spans.lines, batch.line_weights()
        if by_record and batch.documents is not None:
            bounds, given = spans.lines[batch.documents], batch.weights
        sizes = np.diff(bounds).astype(np.int64)
        weights = np.ones(len(sizes)) if given is None else given.astype(np.float64)
        counted = (sizes > 0) & (weights > 0)
        ids = lexicon.find(spans)[np.repeat(counted, sizes)]
        hashes = hash_lines(spans._replace(lines=bounds))
        return _Sequences(hashes[counted], weights[counted], sizes[counted], ids)

    lexicon, is_empty = vocabulary.lexicon, True
    for sequences in stream(encode, read(preparation.records(sources)), threads):
        is_empty = is_empty and not len(sequences.ids)
        yield sequences
    if is_empty:
        raise no_text(describe(sources), "hold out")


def joined(batches: Iterable[_Sequences]) -> _Sequences:
    """Concatenate batches."""
    return _Sequences(*map(np.concatenate, zip(*batches, strict=True)))


def sample_held_out(
    table: CountTable,
    sources: Sequence[Source],
    threads: int,
    most: int = _MOST_IDS,
    *,
    by_record: bool = False,
) -> HeldOut:
    """Read held-out text with a table's preparation and vocabulary, and keep up to `most` ids."""
    kept: list[_Sequences] = []
    total = shared = 0.0
    for more in read_sequences(
        sources, table.preparation, table.vocabulary, threads, by_record=by_record
    ):
        total += more.weights.sum()
        shared += more.weights[are_among(more.hashes, table.sequence_hashes)].sum()
        kept.append(more)
        if sum(len(part.ids) for part in kept) > 2 * most:
            kept = [_lowest_hashes(kept, most)]
    _, weights, sizes, ids = _lowest_hashes(kept, most)
    each_id = np.repeat(weights, sizes)[:most]
    starts = offsets_of(sizes)[:-1].astype(np.int32)
    return HeldOut(ids[:most], each_id, float(shared / total), len(ids) <= most, starts)


def warn_of_overlap(held_out: HeldOut, sources: Sequence[Source]) -> None:
    """Log a warning if most of a held-out text is training text."""
    if held_out.overlap > 0.5:
        also = "" if held_out.can_tune else " and cannot tune Kneser-Ney"
        warn(
            f"{held_out.overlap:.0%} of the sequences in {describe(sources)} also occur in "
            f"training, so it rewards memorising{also}; remove the repeated lines, or let tune "
            "split a file with one sequence a line"
        )


def _lowest_hashes(parts: Sequence[_Sequences], most: int) -> _Sequences:
    """Merge copies, and keep sequences from the lowest hash up until they have over `most` ids."""
    hashes, weights, sizes, ids = joined(parts)
    hashes, first, copies = np.unique(hashes, return_index=True, return_inverse=True)
    first = first[offsets_of(sizes[first])[:-1] <= most]
    starts, sizes = offsets_of(sizes)[first], sizes[first]
    positions = np.repeat(starts - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
    totals = np.bincount(copies, weights).astype(np.float64)
    return _Sequences(hashes[: len(first)], totals[: len(first)], sizes, ids[positions])
