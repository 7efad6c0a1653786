"""Put models with different vocabularies over one vocabulary, the union of theirs.

Say model A knows "cat", and model B knows "cat", "dog" and "eel". To A, "dog" and "eel" are
foreign: it scores them as its unknown class. In the union they have ids of their own, so A's
unknown class keeps some of its probability (half, by default) and gives the rest to them, in
proportion to their 1-gram probabilities in the other models. In a context, A still reads a
foreign token as its unknown class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.adapt.normalising import Normalised
from tallygram.runtime.arrays import F64, I32
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import Vocabulary, union

DEFAULT_UNKNOWN_KEPT = 0.5
"""The share of its probability that an unknown class keeps, unless held-out text is fitted."""
_FLOOR = 1e-12  # A model of alpha 0 has no 1-gram probabilities; its tokens then share evenly.


class Part(NamedTuple):
    """One model of a mixture. The arrays have an entry for each id of the union."""

    normal: Normalised
    ids: I32
    """The token's id in this model, or UNKNOWN."""
    foreign: F64
    """The token's share of what the unknown class gives away; 0 unless only others know it."""

    def shares(self, kept: float) -> F64:
        """Return the factor on the model's probability for each token of the union.

        The factor is 1 for a token that the model knows. The unknown class gets `kept`, and the
        foreign tokens divide 1 - kept.
        """
        shares = np.where(self.ids == UNKNOWN, (1 - kept) * self.foreign, 1.0)
        shares[UNKNOWN] = kept if self.foreign.any() else 1
        return shares


def parts_of(models: Sequence[Normalised]) -> tuple[Vocabulary, list[Part]]:
    """Return the union of the vocabularies, and each model as a part over it."""
    vocabulary, renamings = union([normal.model.vocabulary for normal in models])
    common = np.full(len(vocabulary), _FLOOR)
    for normal, renaming in zip(models, renamings, strict=True):
        common[renaming] += normal.model.unigram_probs
    common[UNKNOWN] = 0
    parts = []
    for normal, renaming in zip(models, renamings, strict=True):
        ids = np.full(len(vocabulary), UNKNOWN, np.int32)
        ids[renaming] = np.arange(len(renaming))
        foreign = common * (ids == UNKNOWN)
        parts.append(Part(normal, ids, foreign / (foreign.sum() or 1)))
    return vocabulary, parts
