"""The plain tables: the form that training, mixing, pruning and reading ARPA all give."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.backoff.chain import fill_probs
from tallygram.backoff.rule import StorageModel
from tallygram.backoff.search import index_rows
from tallygram.backoff.trie_storage import TrieStorage
from tallygram.counts.trie import Trie
from tallygram.runtime.allowance import Allowance
from tallygram.runtime.arrays import F32, F64, I32, I64
from tallygram.runtime.intrinsics import addresses_of
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

_NOTHING = np.empty(0, np.int32)
_NGRAMS_PER_SEARCH = 200  # Indexing so many takes longer than to score one id with no index.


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

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return BackoffModel, tuple(getattr(self, f.name) for f in dataclasses.fields(self))

    @property
    def sizes(self) -> list[int]:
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
        """All the tables as one kernel argument, which the functions of `chain.py` read."""
        return self._addresses([_NOTHING] * self.order)

    @functools.cached_property
    def storage(self) -> TrieStorage:
        """The same, with the indexes that speed up scoring. They take a pass over the trie."""
        return TrieStorage(self._addresses(index_rows(self.trie)))

    def _storage_for(self, ids: I32) -> TrieStorage:
        if "storage" in vars(self) or not self._unindexed_searches.covers(len(ids)):
            return self.storage
        return TrieStorage(self.addresses)

    @functools.cached_property
    def _unindexed_searches(self) -> Allowance:
        return Allowance(sum(self.sizes) // _NGRAMS_PER_SEARCH)

    def _addresses(self, row_indexes: list[I32]) -> I64:
        children, backoffs = (*self.trie.children, _NOTHING), (*self.backoffs, _NOTHING)
        levels = zip(self.trie.tokens, self.log_probs, children, backoffs, row_indexes, strict=True)
        return addresses_of([array for level in levels for array in level])
