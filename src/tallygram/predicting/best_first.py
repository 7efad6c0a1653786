"""Find the likeliest tokens or whole words for a blank, exactly, by a best-first search.

A path's probability can only fall as it grows. So if the likeliest path is always taken next,
finished paths come out in order. A path's next tokens are fetched a few at a time: those not yet
fetched wait in the queue as one entry, ranked as high as the last that was fetched.

A path that is still open has yet to pay for any text after the blank. `highest_log_prob` finds the
least that this can cost, so that the search can stop far sooner.

`likeliest_words` searches in the same way for whole words, in a subword model. A word is over when
the next token begins another, or the sequence ends. The chance of that is part of the word's
probability. Otherwise ` dou` would always rank above ` dou` + `bt`.
"""

import bisect
import heapq
import itertools
import math
import re
import weakref
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallygram.backoff.model import BackoffModel, LanguageModel, StorageModel
from tallygram.counts.table import ids_at
from tallygram.predicting.likeliest import likeliest
from tallygram.runtime.arrays import F64, I32, I64, Bool, largest, spans
from tallygram.runtime.errors import OPTION, LimitError
from tallygram.sampling.samples import pieces_of
from tallygram.text.characters import UNSPACED_SCRIPTS
from tallygram.text.spans import END
from tallygram.text.vocabulary import SPECIALS

_Path: TypeAlias = tuple[int, ...]
_FIRST_FETCH, _GROWTH = 8, 4  # Tokens fetched at first, and the factor by which later fetches grow.
_MOST_WORK = 1 << 26  # In tokens scored: about two seconds.
_WORK_OF_A_PATH = 1000
_NGRAMS_A_UNIT = 4  # To find the bound takes about as long as to score a token for so many n-grams.

# In a script with no spaces, each subword counts as a word. These patterns are compiled on first
# use, since doing it here would add 13 ms to every command.
_BEGINS_A_WORD = f"[ {UNSPACED_SCRIPTS}]"
_IS_FINISHED = f"[\ufffd{UNSPACED_SCRIPTS}]"  # U+FFFD is part of a character.
_IDS_A_UNIT = 8  # To list so many probabilities is as much work as to score one token.


def highest_log_prob(model: BackoffModel, ids: I32) -> float:
    """Return an upper bound on the log probability of `ids`, after any history.

    Take the ids of `x y`. A history gives `x` the probability of the longest stored n-gram that
    ends with it, times some back-off weights, and only that n-gram matters to `y`. So it is enough
    to try each n-gram that ends with `x`.
    """
    trie, highest = model.trie, -math.inf
    for level, tokens in enumerate(trie.tokens):
        endings = np.flatnonzero(tokens == ids[0])
        for part in spans(len(endings), 1 << 14):
            # Each row is an n-gram, the other ids, and an END that separates it from the next row.
            rows = np.full((part.stop - part.start, level + len(ids) + 1), END, np.int32)
            rows[:, : level + 1].T[:] = ids_at(trie, level + 1, endings[part])
            rows[:, level:-1] = ids
            log_probs = model.score_ids(rows.ravel()).log_probs.reshape(rows.shape)
            highest = max(highest, float(log_probs[:, level:-1].sum(axis=1).max()))
    return highest + sum(float(weights.max(initial=0)) for weights in model.backoffs)


class _Budget:
    """Refuses a search that takes too long. One for many completions may take five times longer."""

    def __init__(self, n: int) -> None:
        self.spent, self._limit = 0, _MOST_WORK * min(1 + n // 250, 5)

    def spend(self, work: int) -> None:
        """Count some work."""
        self.spent += work
        if self.spent > self._limit:
            raise LimitError(
                "too many continuations are about equally likely for an exact search; give a "
                f"small {OPTION.tokens} or ask for fewer, or draw some with sample and "
                f"{OPTION.prefix}"
            )


class Blank(NamedTuple):
    """What is to be filled in."""

    history: I32
    """START and the ids before the blank."""
    beginning: bytes
    """What the text of the first token must start with."""
    tokens: int | None
    """How many tokens fill it, unless the sequence ends first. None for any number."""
    after: I32
    """The ids that follow it. If there are any, the sequence cannot end inside it."""


class _Open(NamedTuple):
    """A path that may go on."""

    log_prob: float
    path: _Path
    state: Hashable
    fetched: _Path = ()
    """The next tokens that are in the queue already."""


def best_fillings(model: LanguageModel, blank: Blank, n: int) -> list[tuple[float, _Path]]:
    """Return up to `n` pairs of a log probability and the ids that fill the blank, best first."""
    if blank.tokens == 1 and not len(blank.after) and n:
        ids, log_probs = likeliest(model, blank.history, n, blank.beginning)
        return list(zip(log_probs.tolist(), zip(ids.tolist()), strict=True))
    return _Search(model, blank, n).run()


class _Search:
    def __init__(self, model: LanguageModel, blank: Blank, n: int) -> None:
        self._model, self._blank, self._n, self._budget = model, blank, n, _Budget(n)
        self._open: list[tuple[float, int, _Open]] = []
        self._finished: list[tuple[float, int, _Path]] = []
        self._arrivals = itertools.count()
        self._expanded = Counter[tuple[Hashable, int]]()
        # A back-off model sees only so far. The rest of `after` then costs every filling the same.
        is_short_sighted = isinstance(model, StorageModel)
        self._reach = model.order - 1 if is_short_sighted else 1 << 30
        self._near = blank.after[: self._reach]
        self._bound: float | None = None
        self._far_log_prob = 0.0
        if len(blank.after) > self._reach:
            self._far_log_prob = float(model.score_ids(blank.after).log_probs[self._reach :].sum())

    def run(self) -> list[tuple[float, _Path]]:
        state: Hashable = b""
        for token in self._blank.history.tolist():
            state = self._model.step(state, token)[2]
        self._push(self._far_log_prob, _Open(self._far_log_prob, (), state))
        found: list[tuple[float, _Path]] = []
        while (self._open or self._finished) and len(found) < self._n:
            least_cost = self._open[0][0] - self._highest_near() if self._open else math.inf
            if self._finished and self._finished[0][0] <= least_cost:
                cost, _, path = heapq.heappop(self._finished)
                found.append((-cost, path))
            elif least_cost == math.inf:
                break
            elif (entry := heapq.heappop(self._open)[2]).fetched or self._is_among_the_first(entry):
                self._extend(entry)
        return found

    def _push(self, log_prob: float, entry: _Open | _Path) -> None:
        if log_prob > -math.inf:
            queue: list[Any] = self._open if isinstance(entry, _Open) else self._finished
            heapq.heappush(queue, (-log_prob, next(self._arrivals), entry))

    def _highest_near(self) -> float:
        """Return the most that the ids just after the blank can add to an open path's score.

        Zero is always safe. A closer bound is found once the search has cost as much as that does.
        """
        if self._bound is None:
            model = self._model
            if not (len(self._near) and isinstance(model, BackoffModel)):
                self._bound = 0
            elif self._budget.spent > min(sum(model.sizes) // _NGRAMS_A_UNIT, _MOST_WORK // 4):
                self._bound = min(highest_log_prob(model, self._near), 0)
        return self._bound or 0

    def _is_among_the_first(self, entry: _Open) -> bool:
        """Paths with one state have the same futures, so only the `n` best of them can matter."""
        key = entry.state, len(entry.path) if self._blank.tokens else bool(entry.path)
        self._expanded[key] += 1
        return self._expanded[key] <= self._n

    def _extend(self, entry: _Open) -> None:
        """Queue the path with each of its next few tokens."""
        blank, path = self._blank, entry.path
        history = np.concatenate([blank.history, np.array(path, np.int32)])
        wanted = _GROWTH * len(entry.fetched) or _FIRST_FETCH
        beginning = b"" if path else blank.beginning
        ids, log_probs = likeliest(
            self._model, history, wanted, beginning, may_end=not len(blank.after)
        )
        log_probs += entry.log_prob
        if len(ids) == wanted:
            self._push(log_probs[-1], entry._replace(fetched=tuple(ids.tolist())))
        if entry.fetched:
            is_new = ~np.isin(ids, entry.fetched)
            ids, log_probs = ids[is_new], log_probs[is_new]

        is_last = len(path) + 1 == blank.tokens
        if is_last or (blank.tokens is None and len(blank.after)):
            totals = log_probs + self._log_probs_after(history, ids)
            for best in np.argsort(-totals, kind="stable")[: self._n]:
                self._push(float(totals[best]), (*path, int(ids[best])))
        if not is_last:
            self._budget.spend(_WORK_OF_A_PATH // _FIRST_FETCH * len(ids))
            for token, log_prob in zip(ids.tolist(), log_probs.tolist(), strict=True):
                state, longer = self._model.step(entry.state, token)[2], (*path, token)
                self._push(log_prob, longer if token == END else _Open(log_prob, longer, state))
        self._budget.spend(_WORK_OF_A_PATH + wanted)

    def _log_probs_after(self, history: I32, ids: I32) -> F64:
        """Return, for each of the ids as the blank's last, the log probability of what follows."""
        totals, context = np.zeros(len(ids)), history[max(len(history) - self._reach, 0) :]
        if len(self._near):
            row = np.concatenate([context, [END], self._near, [END]], dtype=np.int32)
            self._budget.spend(len(ids) * len(row))
            for part in spans(len(ids), (1 << 18) // len(row) + 1):
                rows = np.tile(row, (part.stop - part.start, 1))
                rows[:, len(context)] = ids[part]
                records = np.arange(0, rows.size + 1, len(row), dtype=np.int32)
                log_probs = self._model.score_ids(rows.ravel(), records).log_probs
                totals[part] = log_probs.reshape(rows.shape)[:, len(context) + 1 : -1].sum(axis=1)
        return totals


class _Pieces:
    """The text that each id adds, such as ` dou` or `bt`."""

    def __init__(self, model: LanguageModel) -> None:
        labels = list(map(str, model.vocabulary.labels[SPECIALS:]))
        self.texts = [""] * SPECIALS + pieces_of(model.preparation, labels)
        begins_a_word = re.compile(_BEGINS_A_WORD).match
        self.begin_words: Bool = np.array([bool(begins_a_word(text)) for text in self.texts])
        self._ids = np.array(sorted(range(len(self.texts)), key=self.texts.__getitem__))
        self._sorted = sorted(self.texts)

    def matching(self, typed: str) -> I64:
        """Return the ids whose text begins with `typed`, or is a beginning of it."""
        ranges = [(typed[:size], typed[:size] + "\0") for size in range(1, len(typed))]
        ranges.append((typed, typed + "\U0010ffff"))
        places = ([bisect.bisect_left(self._sorted, end) for end in ends] for ends in ranges)
        return np.concatenate([self._ids[start:stop] for start, stop in places])


_pieces: weakref.WeakKeyDictionary[LanguageModel, _Pieces] = weakref.WeakKeyDictionary()


class _OpenWord(NamedTuple):
    """A word that may go on."""

    log_prob: float
    path: _Path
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
    while first and not re.match(_BEGINS_A_WORD, begun):
        (piece,) = pieces_of(model.preparation, [tokens[first - 1]])
        if re.search(_IS_FINISHED, piece):
            break
        first, begun = first - 1, piece + begun
    return tokens[:first], tokens[first:], begun


def likeliest_words(
    model: LanguageModel, history: I32, begun: str, n: int
) -> Iterator[tuple[float, _Path]]:
    """Yield the log probability and ids of each word that starts with `begun`, likeliest first.

    `n` is how many the caller wants, and sets the limit on work.
    """
    if (pieces := _pieces.get(model)) is None:
        pieces = _pieces[model] = _Pieces(model)
    queue: list[tuple[float, int, _OpenWord, bool]] = []
    arrivals, budget = itertools.count(), _Budget(n)

    def push(entry: _OpenWord, probability: float, *, is_whole: bool = False) -> None:
        if probability > 0:
            cost = -entry.log_prob - math.log(probability)
            heapq.heappush(queue, (cost, next(arrivals), entry, is_whole))

    push(_OpenWord(0, (), ""), 1)
    while queue:
        cost, _, entry, is_whole = heapq.heappop(queue)
        log_prob, path, text, fetched = entry
        if is_whole:
            yield -cost, path
            continue
        probs = model.next_probs(np.concatenate([history, np.array(path, np.int32)]))
        budget.spend(_WORK_OF_A_PATH + len(probs) // _IDS_A_UNIT)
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
        wanted = _GROWTH * fetched or _FIRST_FETCH
        ids = ids[largest(probs[ids], wanted, above=0)]
        if len(ids) == wanted:
            push(entry._replace(fetched=wanted), probs[ids[-1]])
        for token in ids[fetched:].tolist():
            longer = log_prob + math.log(probs[token]), (*path, token), text + pieces.texts[token]
            push(_OpenWord(*longer), 1)
