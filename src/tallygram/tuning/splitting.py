"""Split a corpus by a seeded hash of each record, and keep the held-out parts for later.

The hash is of the prepared tokens. So the split does not depend on the order of the lines, and
every copy of "emma" goes to the same part: a test line is never a training line too.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, repeat

import numpy as np

from tallygram.records.batches import Batch
from tallygram.records.sources import BatchSource, Source, describe, read
from tallygram.runtime.arrays import I64, Array, Out
from tallygram.runtime.errors import OPTION, LimitError, no_text
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import whole_number
from tallygram.runtime.resources import Resources
from tallygram.text.hashing import hash_lines, mix
from tallygram.text.preparation import Preparation

_TRAIN, _VALID, _TEST = range(3)
# A record's hash picks one of ten slots. These say which part each slot belongs to.
EIGHTY_TEN_TEN = (_TRAIN,) * 8 + (_VALID, _TEST)
NINETY_TEN = (_TRAIN,) * 8 + (_VALID, _TRAIN)
FEWEST_SEQUENCES = 10  # The training part of a split needs this many distinct sequences.
_MOST_COPIES = 1 << 28  # Strings in the lists of `split`: 2 GB of references.
_LEAST_SPILL = 1 << 24  # Bytes. Each spill holds a file open.


class Spool:
    """Held-out text, kept so that a pipe or an iterator need be read only once.

    It stays in memory while it is small, and moves to scratch files as it grows.
    """

    def __init__(self, name: str, resources: Resources) -> None:
        self._name, self._resources = name, resources
        self._spilled: list[Array] = []
        self._held: list[Array] = []  # Each batch's text, then its weights, if any.
        self._held_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._spilled or self._held)

    def add(self, batch: Batch) -> None:
        """Keep a batch's lines and their weights."""
        if batch.text:
            text, weights = np.frombuffer(batch.text.encode(), np.uint8), batch.line_weights()
            self._held += text, np.empty(0, np.int64) if weights is None else weights
            self._held_bytes += sum(array.nbytes for array in self._held[-2:])
        if self._held_bytes > max(self._resources.budget // 32, _LEAST_SPILL):
            self._spilled += self._resources.spill(self._held)
            self._held, self._held_bytes = [], 0

    def fill(self, sources: Sequence[Source], preparation: Preparation) -> None:
        """Keep all of some sources, and take their name."""
        self._name = describe(sources)
        for batch in read(preparation.records(sources)):
            self.add(preparation.unwrapped(batch))
        if not any(batch.text.strip() for batch in self._batches()):
            raise no_text(self._name, "hold out")

    @property
    def source(self) -> BatchSource:
        """The text kept, to be read any number of times."""
        return BatchSource(self._name, self._batches)

    def _batches(self) -> Iterator[Batch]:
        arrays = self._spilled + self._held
        for text, weights in zip(arrays[::2], arrays[1::2], strict=True):
            yield Batch(str(text.data, "utf-8"), weights=weights if len(weights) else None)


def key_of(seed: int | np.random.Generator) -> int:
    """Return the number that `divide` mixes into every hash, so that each seed splits anew."""
    if not isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(whole_number(OPTION.seed, seed, 0))
    return int(seed.integers(1 << 63))


def divide(
    batch: Batch, preparation: Preparation, key: int, slots: Sequence[int] = EIGHTY_TEN_TEN
) -> list[Batch]:
    """Return a batch's training, validation and test lines, but none that is blank or of weight 0.

    A whole record goes to the part in `slots` that its hash, mixed with `key`, picks.
    """
    batch = preparation.unwrapped(batch)
    spans = preparation.split(batch.text)
    hashes = hash_lines(spans)
    has_tokens = np.diff(spans.lines) > 0
    if batch.documents is not None:
        # A sum, so that a document of one line goes where that line would.
        sums = np.add.reduceat(hashes * has_tokens, batch.documents[:-1])
        hashes = np.repeat(sums, np.diff(batch.documents))
    _rekey(key, hashes)
    parts = np.take(slots, hashes.view(np.uint64) % np.uint64(len(slots)))
    lines, weights = batch.text.split("\n"), batch.line_weights()
    counted = has_tokens & (True if weights is None else weights > 0)
    return [
        Batch(
            "\n".join([*compress(lines, chosen.tolist()), ""]),
            weights=None if weights is None else weights[chosen],
        )
        for chosen in (counted & (parts == part) for part in (_TRAIN, _VALID, _TEST))
    ]


def split_lines(
    sources: Sequence[Source], preparation: Preparation, key: int
) -> tuple[list[str], list[str], list[str]]:
    """Return the training, validation and test lines, each repeated as its weight says."""
    lists: tuple[list[str], list[str], list[str]] = [], [], []
    for batch in read(preparation.records(sources)):
        for lines, part in zip(lists, divide(batch, preparation, key), strict=True):
            if part.weights is None:
                lines += part.texts()
            elif len(lines) + part.weights.sum(dtype=np.float64) > _MOST_COPIES:
                raise LimitError(
                    f"the weights in {describe(sources)} call for over {_MOST_COPIES:,} lines; "
                    "leave out weight_field, or give the file to tune, which makes no copies"
                )
            else:
                lines += chain.from_iterable(map(repeat, part.texts(), part.weights.tolist()))
    return lists


def training_part(divided: Iterable[list[Batch]], valid: Spool, test: Spool) -> Iterator[Batch]:
    """Yield the training lines of divided batches, and put the others aside."""
    for parts in divided:
        valid.add(parts[_VALID])
        test.add(parts[_TEST])
        if parts[_TRAIN].text:
            yield parts[_TRAIN]


@kernel
def _rekey(key: int, hashes: Out[I64]) -> None:
    for i in range(len(hashes)):
        hashes[i] = mix(key, hashes[i])
