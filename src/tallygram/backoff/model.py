"""The one form that every model takes, however it was made."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.backoff.protocol import LanguageModel, TokenScores
from tallygram.backoff.search import index_rows
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import F32, F64, I32, I64
from tallygram.runtime.intrinsics import addresses_of
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END
from tallygram.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class BackoffModel(LanguageModel):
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
    settings: Mapping[str, Any]
    sequence_hashes: I64 | None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return BackoffModel, tuple(getattr(self, f.name) for f in dataclasses.fields(self))

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each order."""
        return self.trie.sizes

    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id."""
        from tallygram.backoff.score import score_tokens

        return score_tokens(self, ids)

    def step(self, state: tuple[int, ...], token: int) -> tuple[float, int, tuple[int, ...]]:
        """Score one id."""
        ids = (*state, token)
        log_probs, matched = self.score_ids(np.array(ids, np.int32))
        kept = 0 if token == END else min(int(matched[-1]) + 1, self.order - 1)
        return float(log_probs[-1]), int(matched[-1]), ids[len(ids) - kept :]

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """List the next token."""
        from tallygram.backoff.predict import weights

        return weights(self, history, out)

    def line_scorer(self) -> Callable[[str], float]:
        """Score one line."""
        from tallygram.backoff.score import short_line_scorer

        return short_line_scorer(self)

    def build_indexes(self) -> None:
        """Build the indexes."""
        _ = self.addresses, self.row_indexes

    def plain_tables(self, purpose: str) -> "BackoffModel":
        """Return the model itself, which is the plain tables."""
        return self

    @functools.cached_property
    def unigram_probs(self) -> F64:
        """The probability of each id, given no context."""
        return np.exp(self.log_probs[0], dtype=np.float64)

    @functools.cached_property
    def addresses(self) -> I64:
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
        return addresses_of([lexicon.slots, lexicon.text, lexicon.offsets, *arrays])

    @functools.cached_property
    def row_indexes(self) -> I64:
        """The addresses of the indexes that speed up scoring."""
        return addresses_of(index_rows(self.trie))
