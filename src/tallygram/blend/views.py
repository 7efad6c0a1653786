"""The ways in which the parts of a blend see a history.

Every view reads a *window*: a token, the order - 1 tokens before it, and its position. At order 4,
the `b` of "a b" has the window (b, a, START, START, 2). START pads it, and positions stop at
order - 1. So a table of n-gram counts holds every window of its text, and no text is read twice.
"""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING
from tallygram.counts.table import CountTable, ngram_ids
from tallygram.runtime.arrays import I32, I64, Out, spans
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import END, START
from tallygram.text.vocabulary import SPECIALS

POSITION = -1
"""In place of a distance: the position in the sequence, which is the last entry of a window."""
TOKENS = 0
"""In place of a number of classes: the tokens themselves."""
_MOST_LETTERS = 300  # A character model with more, such as one of Chinese, is treated as words.


class View(NamedTuple):
    """What a part predicts, and from what.

    View(100, ((1, TOKENS), (3, 100))) predicts a word's class, of 100, from the word before it and
    the class of the third word back.
    """

    classes: int
    context: tuple[tuple[int, int], ...]
    """Pairs of a distance back and a number of classes. Backing off drops the last pair first."""

    @staticmethod
    def of(distances: tuple[int, ...], classes: int = TOKENS) -> "View":
        """Make a view that sees everything as tokens, or everything as classes."""
        return View(classes, tuple((d, TOKENS if d == POSITION else classes) for d in distances))

    @property
    def class_counts(self) -> set[int]:
        """The numbers of classes that it uses."""
        return {self.classes, *(classes for _, classes in self.context)} - {TOKENS}

    def __str__(self) -> str:
        def name(distance: int, classes: int) -> str:
            if distance == POSITION:
                return "position"
            return f"class{classes}[-{distance}]" if classes else f"token[-{distance}]"

        predicted = f"class{self.classes}" if self.classes else "token"
        return f"{predicted} after {' '.join(name(*pair) for pair in self.context)}"


# These lowered the loss most for the time that they take.
_FOR_WORDS = (
    View.of((1, 2, 3, 4), 100),
    View.of((1, 2, 3, 4), 400),
    View.of((2, 3)),
    View.of((1, 3)),
    View.of((1, 4, 2)),
    View(TOKENS, ((1, 40), (2, TOKENS), (3, TOKENS))),
)
_FOR_LETTERS = (
    View.of((1, 2, POSITION, 3, 4)),
    View.of((POSITION, 1, 2, 3)),
    View.of((1, 2, 4, 5)),
    View(TOKENS, ((1, TOKENS), *((distance, 12) for distance in range(2, 7)))),
    View(TOKENS, ((1, TOKENS), *((distance, 2) for distance in range(2, 7)))),
)


def views_for(table: CountTable) -> list[View]:
    """Return the views that suit a table, cut down to its order and its vocabulary."""
    types = len(table.vocabulary)
    most = (types - SPECIALS) // 2  # With so many classes, or more, they add little to tokens.
    has_letters = table.preparation.unit == "char" and types <= _MOST_LETTERS

    def cut(view: View) -> View:
        context = ((d, min(n, most)) for d, n in view.context if d < table.order)
        return View(min(view.classes, most), tuple(context))

    views = dict.fromkeys(map(cut, _FOR_LETTERS if has_letters else _FOR_WORDS))
    ordinary = View.of(tuple(range(1, table.order)))
    return [view for view in views if view.context and view != ordinary]


def counted_windows(table: CountTable) -> tuple[I32, I64]:
    """Return the distinct windows of a table's text, a column for each, and their counts.

    They are the longest n-grams, and the shorter ones that begin with START.
    """
    trie, top = table.trie, table.order - 1
    sizes = [*map(trie.anchored, range(1, top)), trie.sizes[top]]
    windows, done = np.full((table.order + 1, sum(sizes)), START, np.int32), 0
    for level, size in enumerate(sizes, 1):
        for nodes in spans(size):
            columns = windows[:, done + nodes.start : done + nodes.stop]
            columns[: level + 1], columns[POSITION] = ngram_ids(trie, level, nodes)[::-1], level
        done += size
    return windows, np.concatenate(
        [table.counts[n][:size] for n, size in enumerate(sizes, 1)], dtype=np.int64
    )


def windows_of(ids: I32, order: int) -> I32:
    """Return each id's window, as a column. What a fragment does not show is MISSING."""
    windows = np.empty((order + 1, len(ids)), np.int32)
    _fill_windows(ids, order, windows.ravel())
    return windows


@kernel
def _fill_windows(ids: I32, order: int, windows: Out[I32]) -> None:
    size, depth = len(ids), 0
    for i in range(size):
        begins = i == 0 or ids[i] == START or ids[i - 1] == END
        depth = 0 if begins else min(depth + 1, order - 1)
        is_padded = ids[i - depth] == START
        for distance in range(order):
            padding = START if is_padded else MISSING
            windows[distance * size + i] = ids[i - distance] if distance <= depth else padding
        windows[order * size + i] = depth if is_padded or depth == order - 1 else MISSING
