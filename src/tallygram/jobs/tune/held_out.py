"""Gather held-out text as ids, in bounded memory and in an order that ignores its lines' order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.records.batches import Batch
from tallygram.records.sources import Source, describe, read
from tallygram.runtime.arrays import F64, I32, I64, offsets_of
from tallygram.runtime.errors import DataError
from tallygram.runtime.messages import warn
from tallygram.runtime.threads import stream
from tallygram.text.hashing import are_among, hash_sequences, hash_tokens

MOST_IDS = 1 << 22
"""Of a longer text, the sequences with the lowest hashes are kept: a random sample."""


class HeldOut(NamedTuple):
    """Distinct sequences, in the order of their hashes."""

    ids: I32
    """Each sequence begins with START. The last may be cut short."""
    weights: F64
    """For each id, how many times its sequence occurs."""
    overlap: float
    """The share of all the text's sequences, copies included, that also occur in training."""
    is_whole: bool

    @property
    def can_tune(self) -> bool:
        """False if it is all training text: a fit to that would take the smoothing away."""
        return self.overlap < 1


class _Sequences(NamedTuple):
    hashes: I64
    weights: F64
    sizes: I64
    ids: I32


def gather(
    table: CountTable, sources: Sequence[Source], threads: int, most: int = MOST_IDS
) -> HeldOut:
    """Read held-out text with a table's preparation and vocabulary, and keep up to `most` ids."""
    table.vocabulary.lexicon  # noqa: B018  Build it once, before threads race to.
    kept: list[_Sequences] = []
    total = shared = 0.0
    for more in stream(lambda batch: _encode(table, batch), read(sources), threads):
        total += more.weights.sum()
        shared += more.weights[are_among(more.hashes, table.sequence_hashes)].sum()
        kept.append(more)
        if sum(len(part.ids) for part in kept) > 2 * most:
            kept = [_lowest(kept, most)]
    if not total:
        raise DataError(f"{describe(sources)} has no text to hold out: it is empty or blank")
    _, weights, sizes, ids = _lowest(kept, most)
    each_id = np.repeat(weights, sizes)[:most]
    return HeldOut(ids[:most], each_id, float(shared / total), len(ids) <= most)


def warn_of_overlap(held_out: HeldOut, sources: Sequence[Source]) -> None:
    """Log a warning if most of a held-out text is training text."""
    if held_out.overlap > 0.5:
        also = "" if held_out.can_tune else " and cannot tune Kneser-Ney"
        warn(
            f"{held_out.overlap:.0%} of the sequences in {describe(sources)} also occur in "
            f"training, so it rewards memorising{also}; remove the repeated lines, or let tune "
            "split a file with one sequence a line"
        )


def _encode(table: CountTable, batch: Batch) -> _Sequences:
    spans = table.preparation.split(batch.text)
    token_hashes = hash_tokens(spans)
    sizes = np.diff(spans.lines).astype(np.int64)
    given = batch.line_weights()
    weights = np.ones(len(sizes)) if given is None else given.astype(np.float64)
    counted = (sizes > 0) & (weights > 0)
    ids = table.vocabulary.lexicon.find(spans, token_hashes)[np.repeat(counted, sizes)]
    hashes = hash_sequences(token_hashes, spans.lines)
    return _Sequences(hashes[counted], weights[counted], sizes[counted], ids)


def _lowest(parts: Sequence[_Sequences], most: int) -> _Sequences:
    """Merge copies, and keep sequences from the lowest hash up until they have over `most` ids."""
    hashes, weights, sizes, ids = map(np.concatenate, zip(*parts, strict=True))
    hashes, first, copies = np.unique(hashes, return_index=True, return_inverse=True)
    first = first[offsets_of(sizes[first])[:-1] <= most]
    starts, sizes = offsets_of(sizes)[first], sizes[first]
    positions = np.repeat(starts - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
    totals = np.bincount(copies, weights).astype(np.float64)
    return _Sequences(hashes[: len(first)], totals[: len(first)], sizes, ids[positions])
