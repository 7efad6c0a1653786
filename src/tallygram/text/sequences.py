"""Cut records into sequences in other places than at their line ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from tallygram.records.batches import Batch
from tallygram.runtime.arrays import offsets_of

# The splitter's time grows with the square of a Chinese paragraph's length, so it is shown this
# many characters at a time.
_WINDOW = 4000


@dataclass(frozen=True)
class _Recut(Batch):
    """A batch whose lines were cut anew. Its records keep the texts that they had."""

    given: Sequence[str] = field(default=(), kw_only=True)

    def texts(self) -> list[str]:
        return list(self.given)


def recut(batch: Batch, cut: Callable[[str], list[str]]) -> Batch:
    """Return the same records, each with the lines that `cut` makes of its text."""
    texts = batch.texts()
    records = [cut(text) or [""] for text in texts]
    changed: dict[str, Any] = {
        "given": texts,
        "text": "\n".join([*chain.from_iterable(records), ""]),
        "documents": offsets_of(np.fromiter(map(len, records), np.int64, len(records))),
    }
    return _Recut(**(vars(batch) | changed))


def sentences_of(paragraph: str) -> list[str]:
    """Return a paragraph's sentences: 'Mr. Fox left. Why?' gives 'Mr. Fox left. ' and 'Why?'."""
    from sentencex import segment

    # The English rules also know the full stops and quotation marks of other scripts.
    sentences: list[str] = []
    at, window = 0, _WINDOW
    while len(paragraph) - at > window:
        whole = segment("en", paragraph[at : at + window])[:-1]
        sentences += whole
        at += sum(map(len, whole))
        window = _WINDOW if whole else 2 * window
    sentences += segment("en", paragraph[at:])
    return sentences
