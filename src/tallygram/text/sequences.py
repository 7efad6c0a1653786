"""Cut records into sequences in other places than at their line ends."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np

from tallygram.records.batches import Batch
from tallygram.runtime.arrays import offsets_of

# The splitter's time grows with the square of a Chinese paragraph's length, so it is shown this
# many characters at a time.
_WINDOW = 4000


def recut(batch: Batch, cut: Callable[[str], list[str]]) -> Batch:
    """Return the same records, each with the lines that `cut` makes of its text."""
    records = [cut(text) or [""] for text in batch.texts()]
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    text = "\n".join([*chain.from_iterable(records), ""])
    return replace(batch, text=text, documents=offsets_of(sizes))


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
