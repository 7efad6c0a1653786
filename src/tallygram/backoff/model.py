"""The questions that every kind of model answers, and the back-off models that use `rule.py`."""

import abc
import dataclasses
import functools
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallygram.backoff.children import index_children
from tallygram.backoff.listing import Listings
from tallygram.backoff.plain_tables import TrieStorage, fill_probs
from tallygram.backoff.rule import (
    ROW,
    ROW_NUMBERS,
    Storage,
    score_batch_of_ids,
    score_last_id,
    score_line_of_text,
)
from tallygram.counts.table import Trie
from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.runtime.arrays import F32, F64, I32, I64, U8
from tallygram.runtime.errors import UsageError
from tallygram.runtime.intrinsics import addresses_of
from tallygram.runtime.kernels import direct
from tallygram.runtime.resources import LookupBudget
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

LineScorer: TypeAlias = Callable[[str, bool, bool, I64], float]
LineKernel: TypeAlias = Callable[[Storage, I64, bytes, int, bool, bool, I64], float]
_INT64 = np.dtype(np.int64)
NO_ROWS = np.empty(0, _INT64)
_pack_id = struct.Struct("<i").pack
_NOTHING = np.empty(0, np.int32)
_NGRAMS_PER_SEARCH = 200  # Indexing so many takes longer than to score one id with no index.


def no_line_scorer(text: str, start: bool, end: bool, rows: I64) -> float:
    """Leave every line to `score_ids`."""
    return math.nan


def line_rows(
    score_line: LineScorer, text: str, start: bool, end: bool, tokens: int
) -> Iterator[tuple[int, float, int]] | None:
    """Return each prediction's ROW, if `score_line` takes the text and finds so many tokens."""
    rows = np.empty(ROW_NUMBERS * (tokens + 1 if end else tokens), _INT64)
    if not tokens or math.isnan(score_line(text, start, end, rows)):
        return None
    return ROW.iter_unpack(rows.tobytes())


class TokenScores(NamedTuple):
    """One entry for each id. START is not predicted: it has 0 for both."""

    log_probs: F64
    matched: U8
    """How many tokens of context the longest stored n-gram had."""


class LanguageModel(abc.ABC):
    """What the scoring jobs and the public `Model` may ask. A model never changes.

    It must pickle, so a subclass that is not a dataclass needs a `__reduce__` of its own.
    """

    preparation: Preparation
    vocabulary: Vocabulary
    sizes: list[int]
    """The number of n-grams of each order. The first includes the three special tokens."""
    is_open: bool
    """Whether the unknown class is one of the things predicted."""
    settings: Mapping[str, Any]
    """How it was made, as JSON values. `smoothing` names the method."""
    sequence_hashes: I64 | None
    """The sorted hashes of its training sequences; None if it cannot know them."""
    why_no_tables = "this kind of model does not store them"
    """Ends the refusal of `plain_tables`. It should say how to get a model that has them."""

    def __reduce__(self: Any) -> tuple[Any, ...]:
        """Pickle a dataclass by its fields, without its cached addresses and machine code."""
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @abc.abstractmethod
    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id, given those before it.

        `START a b END START c END` is two sequences: no context reaches back past a START or an
        END. A fragment may lack either. Record i has the ids from records[i] to records[i + 1],
        and None means one record. Only a model that remembers a whole document needs them.
        """

    @abc.abstractmethod
    def step(self, state: Any, token: int) -> tuple[float, int, Hashable]:
        """Return what `score_ids` gives for one more id, and the state after it.

        A state is immutable and hashable. `b""` is the state with no context, and a step from it
        by START begins a sequence. Nothing is checked: pass only this model's own ids and states.
        """

    @abc.abstractmethod
    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """Return the probability of every id after `history`, as stored: not renormalised."""

    def distributions(self, ids: I32, records: I32) -> Iterator[F64]:
        """Yield `next_probs` before each id but START. Each may overwrite the last."""
        for first, stop in pairwise(records.tolist()):
            for at in np.flatnonzero(ids[first:stop] != START) + first:
                yield self.next_probs(ids[first:at])

    def line_scorer(self) -> LineScorer:
        """Return a quick function from one line, `start`, `end` and `rows` to a log probability.

        It returns NaN for any text that it leaves to `score_ids`, such as a long line. `rows` is
        NO_ROWS, or comes from `line_rows`.
        """
        return no_line_scorer

    @abc.abstractmethod
    def build_indexes(self) -> None:
        """Build now what scoring would build on first use, so that threads do not each do it."""

    def without_cache(self) -> "LanguageModel":
        """Return the model with no memory of the document so far, which would reward repetition."""
        return self

    def plain_tables(self, purpose: str) -> "BackoffModel":
        """Return the model as one trie, for a purpose such as "pruning", or refuse.

        A kind of model that can list its n-grams overrides this to unpack them.
        """
        raise UsageError(f"{purpose} needs a model's n-gram tables, but {self.why_no_tables}")

    @functools.cached_property
    def stored(self) -> U8:
        """Some of its bytes, which lie in its file if that is mapped: see `require_unchanged`."""
        return self.vocabulary.text

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.sizes)

    @property
    def vocabulary_size(self) -> int:
        """V: the ordinary tokens, the end and, if the model is open, the unknown class."""
        return len(self.vocabulary) - len((START, UNKNOWN)) + self.is_open

    @property
    def summary(self) -> str:
        """The settings that belong beside any figure from this model."""
        alpha = f", alpha {self.settings['alpha']:g}" if "alpha" in self.settings else ""
        tuned = "tuned " if self.settings.get("tuned") else ""
        kind = "open" if self.is_open else "closed"
        return (
            f"order {self.order}, {self.preparation}, {tuned}{self.settings['smoothing']}{alpha}, "
            f"{kind} vocabulary of {self.vocabulary_size:,}"
        )


class StorageModel(LanguageModel):
    """A back-off model in any layout. Given its `storage`, it answers every question."""

    storage: Storage

    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id, given those before it."""
        scores = TokenScores(np.empty(len(ids), np.float64), np.empty(len(ids), np.uint8))
        score_batch_of_ids(self._storage_for(ids), ids, *scores)
        return scores

    @functools.cached_property
    def step(self) -> Callable[[bytes, int], tuple[float, int, bytes]]:
        """Score one id. A state holds the last few ids that can still matter, four bytes each."""
        storage, score_last = self.storage, direct(score_last_id, self.storage)

        def step(state: bytes, token: int) -> tuple[float, int, bytes]:
            ids = state + _pack_id(token)
            log_prob, matched, dropped = score_last(storage, ids)
            return log_prob, matched, ids[dropped:]

        return step  # A closure looks up no attributes, which shows in so short a call.

    @functools.cached_property
    def listings(self) -> Listings:
        """The tokens that each context stores, found by looking them up and then remembered."""
        return Listings(self.storage, len(self.vocabulary))

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """Read the `listings` of the contexts that end `history`."""
        probs, state = np.empty(len(self.vocabulary)) if out is None else out, b""
        for token in history[-self.order :].tolist():
            state = self.step(state, token)[2]
        self.listings.fill_probs(state, probs)
        return probs

    def line_scorer(self) -> LineScorer:
        """Split, look up and score a line in one kernel, as a call costs as much as a few words."""
        if not self.preparation.is_simple:
            return no_line_scorer
        storage, (score_line, lexicon) = self.storage, self._line_kernel()
        run = direct(score_line, storage)
        normalise, mode = self.preparation.normalise, self.preparation.mode
        keeps_ascii, is_words = not self.preparation.lowers, self.preparation.unit == "word"

        def score(text: str, start: bool, end: bool, rows: I64) -> float:
            try:
                line = text if keeps_ascii and text.isascii() else normalise(text)
                # The kernel would strip a space at a fragment's open side, where it is a character.
                if "\r" in text or (not (is_words or (start and end)) and _is_padded(line)):
                    return np.nan
                return run(storage, lexicon, line.encode(), mode, start, end, rows)
            except (TypeError, AttributeError, UnicodeError):
                return np.nan

        return score

    def build_indexes(self) -> None:
        """Build the storage and the table of tokens."""
        _ = self.storage
        self.vocabulary.build_index()

    def _storage_for(self, ids: I32) -> Storage:
        """Return the storage with which to score some ids. A few may not be worth an index."""
        return self.storage

    def _line_kernel(self) -> tuple[LineKernel, I64]:
        """Return the kernel that scores one line, and the table in which it finds the tokens."""
        return score_line_of_text, self.vocabulary.lexicon.addresses()


def _is_padded(line: str) -> bool:
    line = line.removeprefix(BYTE_ORDER_MARK)
    return line != line.strip()


@dataclass(frozen=True, eq=False)
class BackoffModel(StorageModel):
    """A natural log probability for each n-gram, and a log back-off weight for each context.

    log_probs[n][node] and backoffs[n][node] belong to a node of the trie's level n. `rule.py` says
    how they give a probability. Minus infinity is probability zero, which START always has, and
    UNKNOWN has in a closed model.
    """

    preparation: Preparation
    vocabulary: Vocabulary
    trie: Trie
    log_probs: tuple[F32, ...]
    backoffs: tuple[F32, ...]
    """For every level but the top."""
    is_open: bool
    settings: Mapping[str, Any]
    sequence_hashes: I64 | None

    @functools.cached_property
    def sizes(self) -> list[int]:  # type: ignore[override]
        """The number of n-grams of each order."""
        return self.trie.sizes

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """List each context's children, which is far quicker than scoring every id."""
        probs = np.empty(len(self.vocabulary)) if out is None else out
        fill_probs(self.addresses, history, self.unigram_probs, probs)
        return probs

    def plain_tables(self, purpose: str) -> "BackoffModel":
        """Return the model itself, which is the plain tables."""
        return self

    @functools.cached_property
    def unigram_probs(self) -> F64:
        """The probability of each id, given no context."""
        return np.exp(self.log_probs[0], dtype=np.float64)

    @functools.cached_property
    def ranked_unigrams(self) -> I32:
        """The ids that can be drawn with no context, likeliest first."""
        log_probs = self.log_probs[0]
        ranked = (-log_probs).argsort(kind="stable").astype(np.int32)
        is_drawn = (log_probs[ranked] > -np.inf) & (ranked != START) & (ranked != UNKNOWN)
        return ranked.compress(is_drawn)

    @functools.cached_property
    def addresses(self) -> I64:
        """All the tables as one kernel argument, for the functions of `plain_tables.py`."""
        return self._addresses([_NOTHING] * self.order)

    @functools.cached_property
    def storage(self) -> TrieStorage:  # type: ignore[override]
        """The same, with the indexes that speed up scoring. They take a pass over the trie."""
        return TrieStorage(self._addresses(index_children(self.trie)))

    def _storage_for(self, ids: I32) -> TrieStorage:
        if "storage" in vars(self) or not self._unindexed_searches.covers(len(ids)):
            return self.storage
        return TrieStorage(self.addresses)

    @functools.cached_property
    def _unindexed_searches(self) -> LookupBudget:
        return LookupBudget(sum(self.sizes) // _NGRAMS_PER_SEARCH)

    def _addresses(self, child_indexes: list[I32]) -> I64:
        children, backoffs = (*self.trie.children, _NOTHING), (*self.backoffs, _NOTHING)
        levels = zip(
            self.trie.tokens, self.log_probs, children, backoffs, child_indexes, strict=True
        )
        return addresses_of([array for level in levels for array in level])
