"""The one form that every model takes, however it was made."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.backoff.search import guides
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import F32, F64, I32, I64
from tallygram.runtime.intrinsics import shelve, shelved
from tallygram.runtime.kernels import inline
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

_LEXICON_ARRAYS = 3


@dataclass(frozen=True, eq=False)
class BackoffModel:
    """A natural log probability for each n-gram, and a log back-off weight for each context.

        ln p(w|h) = log_probs[hw]                                        if hw is in the trie
                  = backoffs[h] + ln p(w|h without its first token)      otherwise

    A context outside the trie has the weight 1. Minus infinity is probability zero, which START
    always has, and UNKNOWN has in a closed model.
    """

    preparation: Preparation
    vocabulary: Vocabulary
    trie: Trie
    log_probs: tuple[F32, ...]
    backoffs: tuple[F32, ...]
    """For every level but the top."""
    is_open: bool
    """Whether the unknown class is one of the things predicted."""
    settings: Mapping[str, Any]
    """How it was made, as JSON values. `smoothing` names the method."""
    sequence_hashes: I64 | None
    """The sorted hashes of its training sequences; None if it cannot know them."""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return BackoffModel, tuple(getattr(self, f.name) for f in dataclasses.fields(self))

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self.trie.order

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

    @functools.cached_property
    def unigram_probs(self) -> F64:
        """The probability of each id, given no context."""
        return np.exp(self.log_probs[0], dtype=np.float64)

    @functools.cached_property
    def shelf(self) -> I64:
        """The whole model as one kernel argument, to be read with the functions below."""
        lexicon = self.vocabulary.lexicon
        nothing = np.empty(0, np.int32)
        levels = zip(
            self.trie.tokens,
            self.log_probs,
            (*self.trie.children, nothing),
            (*self.backoffs, nothing),
            strict=True,
        )
        arrays = [array for level in levels for array in level]
        return shelve([lexicon.slots, lexicon.text, lexicon.offsets, *arrays])

    @functools.cached_property
    def guides(self) -> I64:
        """A shelf of the index that speeds up scoring. Building it takes a pass over the trie."""
        return shelve(guides(self.trie))


@inline
def order_of(shelf: I64) -> int:
    """Return the model's order."""
    return (len(shelf) // 2 - _LEXICON_ARRAYS) // 4


@inline
def lexicon_of(shelf: I64) -> tuple[Any, Any, Any]:
    """Return the slots, text and offsets of the model's lexicon."""
    return shelved(shelf, 0, np.int64), shelved(shelf, 1, np.uint8), shelved(shelf, 2, np.int64)


@inline
def ngrams_of(shelf: I64, level: int) -> tuple[I32, F32]:
    """Return a level's tokens and log probabilities."""
    first = _LEXICON_ARRAYS + 4 * level
    return shelved(shelf, first, np.int32), shelved(shelf, first + 1, np.float32)


@inline
def contexts_of(shelf: I64, level: int) -> tuple[I32, F32]:
    """Return the child offsets and back-off weights of a level below the top."""
    first = _LEXICON_ARRAYS + 4 * level
    return shelved(shelf, first + 2, np.int32), shelved(shelf, first + 3, np.float32)
