"""Count a corpus of any size: count pieces that fit the memory budget, and merge their tables."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tallygram.counts.counting import Encoded, count
from tallygram.counts.merging import merge
from tallygram.counts.table import CountTable
from tallygram.records.batches import BATCH_SIZE, Batch
from tallygram.records.sources import BatchSource, Source, read
from tallygram.runtime.arrays import I64
from tallygram.runtime.files import require_unchanged
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.text.hashing import hash_lines
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.spans import Allocate

_SMALLEST_PIECE = 1000  # Tokens. Finding the budget takes longer than counting this many.
_LARGEST_PIECE = 1 << 30  # Tokens. With one more batch, positions still fit in 32 bits.
_PART = 1 << 28  # Bytes of a file that one task on a cluster counts.
_MERGE_WIDTH = 32  # Tables in one merge. Each spilled one holds a file open.
# If a batch has each of its lines over this many times on average, each is kept once, with a
# weight. Every id of the piece then needs a weight, so the batches so far must be repetitive too.
_REPETITIVE = 4


def count_all(
    tables: Sequence[CountTable],
    sources: Sequence[Source],
    preparation: Preparation,
    order: int,
    resources: Resources,
    scheduler: object = None,
) -> CountTable:
    """Add the counts of some text to tables of the same order and preparation."""
    pending, sources = _PendingTables(resources), preparation.records(sources)
    if scheduler is not None:
        from tallygram.records.cluster import map_on_cluster

        work = partial(_count_part, preparation, order, resources.memory)
        for table in map_on_cluster(work, sources, scheduler, _PART, whole_files=True):
            pending.add_or_spill(table)
    elif sources:
        batches, exhausted = read(sources), False
        while not exhausted:  # Count in as many pieces as the budget calls for.
            texts, exhausted = _encode_piece(batches, preparation, order, resources)
            keep = pending.add if exhausted and not pending.layers else pending.add_or_spill
            keep(count(preparation, texts, order, resources))
    for table in tables:
        pending.add(table)
    waiting = [table for layer in pending.layers.values() for table in layer]
    total = merge(waiting or [count(preparation, [], order, resources)], resources)
    require_unchanged(*(table.vocabulary.text for table in tables))
    return total


def _count_part(
    preparation: Preparation, order: int, memory: int | None, batches: Iterable[Batch]
) -> CountTable:
    from tallygram.records.cluster import worker_resources

    source = BatchSource("a part", lambda: iter(batches))
    return count_all([], [source], preparation, order, worker_resources(memory))


class _PendingTables:
    """Count tables that are waiting to be merged.

    New tables go in layer 0. A full layer is merged into one table of the next layer, so that each
    n-gram takes part in only a few merges.
    """

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.layers: defaultdict[int, list[CountTable]] = defaultdict(list)
        self._in_memory = 0

    def add(self, table: CountTable, layer: int = 0) -> None:
        """Add a table as it is."""
        self.layers[layer].append(table)
        if len(self.layers[layer]) == _MERGE_WIDTH:
            self.add_or_spill(merge(self.layers.pop(layer), self._resources), layer + 1)

    def add_or_spill(self, table: CountTable, layer: int = 0) -> None:
        """Add a table, and move it to scratch space if it would crowd out the next."""
        if self._in_memory + table.nbytes > self._resources.budget // 16:
            self.add(table.spilled(self._resources), layer)
        else:
            self._in_memory += table.nbytes
            self.add(copy.deepcopy(table), layer)  # The copy drops its arrays' spare room.


def _encode_piece(
    batches: Iterator[Batch], preparation: Preparation, order: int, resources: Resources
) -> tuple[list[Encoded], bool]:
    """Encode batches until a piece is full. Also tell whether they ran out."""
    idle = [_Encoder(preparation, resources) for _ in range(resources.threads)]
    texts: list[Encoded] = []
    size, exhausted = 0, False
    cost = 40 + 20 * (order - 1)  # The most bytes that `count` takes for a token.

    def until_full() -> Iterator[Batch]:
        nonlocal exhausted
        for batch in batches:
            yield batch
            if size >= _SMALLEST_PIECE and size >= min(resources.budget // cost, _LARGEST_PIECE):
                return
        exhausted = True

    def work(batch: Batch) -> Encoded:
        encoder = idle.pop()
        try:
            return encoder.encode(preparation.sequences(batch))
        finally:
            idle.append(encoder)

    for text in stream(work, until_full(), resources.threads):
        texts.append(text)
        size += len(text.ids)
    return texts, exhausted


class _Encoder:
    """Turns batches into token ids, with a lexicon of its own. One thread uses it at a time."""

    def __init__(self, preparation: Preparation, resources: Resources) -> None:
        self._preparation, self._resources = preparation, resources
        self._lexicon = Lexicon()
        self._repeats = 0  # Above 0 if the batches so far, taken together, are repetitive.

    def encode(self, batch: Batch) -> Encoded:
        """Encode a batch with a sequence on each line."""
        weights = batch.line_weights()
        if weights is not None and not weights.all():
            return self.encode(_weighted(zip(_lines(batch), weights, strict=True)))
        # Only a very long line makes a batch large enough to matter to the budget.
        empty: Allocate = self._resources.empty if len(batch.text) > 4 * BATCH_SIZE else np.empty
        spans = self._preparation.split(batch.text, empty)
        sizes, style = np.diff(spans.lines), self._preparation.style_in(batch.text, spans)
        sequences = np.sort(hash_lines(spans)[sizes > 0])
        distinct = sequences[np.r_[True, sequences[1:] != sequences[:-1]][: len(sequences)]]
        if weights is None:
            repeats = len(sequences) - _REPETITIVE * len(distinct)
            self._repeats += repeats
            if repeats > 0 and self._repeats > 0:
                return self.encode(_weighted(Counter(_lines(batch)).items()))._replace(style=style)
        ids = self._lexicon.add(spans, empty(len(spans.starts), np.int32))
        each_id: I64 | None = None if weights is None else np.repeat(weights, sizes)
        return Encoded(self._lexicon, ids, each_id, distinct, style)


def _lines(batch: Batch) -> list[str]:
    return batch.text.split("\n")[:-1]


def _weighted(lines: Iterable[tuple[str, int]]) -> Batch:
    """Make a batch of the lines whose weight is not zero."""
    kept = [(line, weight) for line, weight in lines if weight]
    text = "".join(line + "\n" for line, _ in kept)
    return Batch(text, weights=np.array([weight for _, weight in kept], np.int64))
