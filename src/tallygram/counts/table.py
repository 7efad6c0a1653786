"""Raw counts of every order: all that an estimator reads."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import I32, I64, Array
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

UNLISTED_SEQUENCES = np.array([-(1 << 63)])
"""Stands for the hashes of sequences that are not known, as when counts come with no text.

It is the lowest number, so it stays first when tables are merged.
"""


@dataclass(frozen=True, eq=False)
class CountTable:
    """How often each n-gram of a trie occurs."""

    preparation: Preparation
    vocabulary: Vocabulary
    trie: Trie
    counts: tuple[Array, ...]
    """counts[n][node]. START is never predicted, so as a 1-gram it has the count 0.

    Above the 1-grams they may have 32 bits, to save memory. `counts_of` always gives 64."""
    suffixes: tuple[I32, ...]
    """suffixes[n][node] is the n-gram less its first token, in level n - 1. Level 0 has zeros."""
    sequence_hashes: I64
    """The hash of each distinct sequence, sorted."""

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self.trie.order

    @property
    def sequences(self) -> int:
        """The sequences counted, copies included."""
        return int(self.counts[0][END])

    @property
    def predictions(self) -> int:
        """The tokens and ends counted."""
        return int(self.counts[0][START + 1 :].sum())

    @property
    def has_unknown(self) -> bool:
        """Whether the unknown class itself was counted."""
        return bool(self.counts[0][UNKNOWN])

    @property
    def knows_sequences(self) -> bool:
        """Whether `sequence_hashes` covers all that was counted."""
        return UNLISTED_SEQUENCES[0] not in self.sequence_hashes[:1]

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(array.nbytes for group in self._arrays() for array in group)

    def counts_of(self, level: int, nodes: slice | Array = slice(None)) -> I64:
        """Return the counts of some nodes of a level, or of all."""
        return self.counts[level][nodes].astype(np.int64, copy=False)

    def truncated(self, order: int) -> "CountTable":
        """Return what counting at a lower order would have given."""
        return dataclasses.replace(
            self,
            trie=self.trie.truncated(order),
            counts=self.counts[:order],
            suffixes=self.suffixes[:order],
        )

    def spilled(self, resources: Resources) -> "CountTable":
        """Return the same counts, mapped from scratch space."""
        groups = self._arrays()
        moved = iter(resources.spill([array for group in groups for array in group]))
        (text, offsets, hashes), tokens, children, counts, suffixes = (
            tuple(next(moved) for _ in group) for group in groups
        )
        vocabulary, trie = Vocabulary(text, offsets), Trie(tokens, children)
        return CountTable(self.preparation, vocabulary, trie, counts, suffixes, hashes)

    def _arrays(self) -> list[tuple[Array, ...]]:
        words = self.vocabulary.text, self.vocabulary.offsets, self.sequence_hashes
        return [words, self.trie.tokens, self.trie.children, self.counts, self.suffixes]
