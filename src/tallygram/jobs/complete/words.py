"""Find the likeliest whole words in a subword model, by a best-first search as in `search.py`.

A word is over when the next token begins another, or the sequence ends. The chance of that is part
of the word's probability. Otherwise ` dou` would always rank above ` dou` + `bt`.
"""

import bisect
import heapq
import itertools
import math
import re
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallygram.backoff.protocol import LanguageModel
from tallygram.jobs.complete.search import FIRST_FETCH, GROWTH, WORK_OF_A_PATH, Budget, Path
from tallygram.runtime.arrays import I32, I64, Bool, largest
from tallygram.sampling.batches import pieces_of
from tallygram.text.scripts import UNSPACED_SCRIPTS
from tallygram.text.spans import END
from tallygram.text.vocabulary import SPECIALS

# In a script with no spaces, each subword counts as a word.
_BEGINS_A_WORD = re.compile(f"[ {UNSPACED_SCRIPTS}]").match
_IS_FINISHED = re.compile(f"[\ufffd{UNSPACED_SCRIPTS}]").search  # U+FFFD is part of a character.
_IDS_A_UNIT = 8  # To list so many probabilities is as much work as to score one token.


class _Pieces:
    """The text that each id adds, such as ` dou` or `bt`."""

    def __init__(self, model: LanguageModel) -> None:
        labels = list(map(str, model.vocabulary.labels[SPECIALS:]))
        self.texts = [""] * SPECIALS + pieces_of(model.preparation, labels)
        self.begin_words: Bool = np.array([bool(_BEGINS_A_WORD(text)) for text in self.texts])
        self._ids = np.array(sorted(range(len(self.texts)), key=self.texts.__getitem__))
        self._sorted = sorted(self.texts)

    def matching(self, typed: str) -> I64:
        """Return the ids whose text begins with `typed`, or is a beginning of it."""
        ranges = [(typed[:size], typed[:size] + "\0") for size in range(1, len(typed))]
        ranges.append((typed, typed + "\U0010ffff"))
        places = ([bisect.bisect_left(self._sorted, end) for end in ends] for ends in ranges)
        return np.concatenate([self._ids[start:stop] for start, stop in places])


_pieces: weakref.WeakKeyDictionary[LanguageModel, _Pieces] = weakref.WeakKeyDictionary()


class _Open(NamedTuple):
    """A word that may go on."""

    log_prob: float
    path: Path
    text: str
    fetched: int = 0
    """How many of its next tokens are in the queue already."""


def last_word(model: LanguageModel, text: str) -> tuple[list[str], list[str], str]:
    """Return the tokens that stand, those of a last word that may go on, and that word's text.

    The tokens of ` dou` need not begin those of ` doubt`, so that word's are chosen again.
    """
    tokens = model.preparation.tokens(text.rstrip())
    if tokens and text[-1].isspace():
        return tokens, [], " "
    first, begun = len(tokens), ""
    while first and not _BEGINS_A_WORD(begun):
        (piece,) = pieces_of(model.preparation, [tokens[first - 1]])
        if _IS_FINISHED(piece):
            break
        first, begun = first - 1, piece + begun
    return tokens[:first], tokens[first:], begun


def likeliest_words(
    model: LanguageModel, history: I32, begun: str, budget: Budget
) -> Iterator[tuple[float, Path]]:
    """Yield the log probability and ids of each word that starts with `begun`, likeliest first."""
    if (pieces := _pieces.get(model)) is None:
        pieces = _pieces[model] = _Pieces(model)
    queue: list[tuple[float, int, _Open, bool]] = []
    arrivals = itertools.count()

    def push(entry: _Open, probability: float, *, is_whole: bool = False) -> None:
        if probability > 0:
            cost = -entry.log_prob - math.log(probability)
            heapq.heappush(queue, (cost, next(arrivals), entry, is_whole))

    push(_Open(0, (), ""), 1)
    while queue:
        cost, _, entry, is_whole = heapq.heappop(queue)
        log_prob, path, text, fetched = entry
        if is_whole:
            yield -cost, path
            continue
        probs = model.next_probs(np.concatenate([history, np.array(path, np.int32)]))
        budget.spend(WORK_OF_A_PATH + len(probs) // _IDS_A_UNIT)
        is_word = len(text) >= len(begun) and bool(text.strip())
        if is_word and not fetched:
            push(entry, probs @ pieces.begin_words + probs[END], is_whole=True)
        if not (path or begun.strip() or fetched):
            push(entry._replace(path=(END,)), probs[END], is_whole=True)
        probs[:SPECIALS] = 0
        if len(text) < len(begun):
            ids = pieces.matching(begun[len(text) :])
        else:
            ids = np.flatnonzero(~pieces.begin_words) if is_word else np.arange(len(probs))
        wanted = GROWTH * fetched or FIRST_FETCH
        ids = ids[largest(probs[ids], wanted, above=0)]
        if len(ids) == wanted:
            push(entry._replace(fetched=wanted), probs[ids[-1]])
        for token in ids[fetched:].tolist():
            longer = log_prob + math.log(probs[token]), (*path, token), text + pieces.texts[token]
            push(_Open(*longer), 1)
