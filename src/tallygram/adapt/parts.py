"""Models of different vocabularies, seen over the union of them.

A model's unknown class stands for every token that it lacks. In the union some of those have names,
so the class keeps a part of its probability and shares the rest among them, in proportion to their
1-gram probabilities in the other models. As a context, each of them is the unknown class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.adapt.normalising import Summed
from tallygram.runtime.arrays import F64, I32
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import Vocabulary, union

EVEN = 0.5
"""What the unknown class keeps when no text says better."""
_FLOOR = 1e-12  # A model of alpha 0 has no 1-gram probabilities; its tokens then share evenly.


class Part(NamedTuple):
    """One model of a mixture. The arrays have an entry for each id of the union."""

    summed: Summed
    ids: I32
    """The model's own id, or UNKNOWN."""
    foreign: F64
    """The token's share of what the unknown class gives away; 0 unless only others know it."""

    def shares(self, kept: float) -> F64:
        """Return what each token gets of the probability of its own id, if the class keeps so."""
        shares = np.where(self.ids == UNKNOWN, (1 - kept) * self.foreign, 1.0)
        shares[UNKNOWN] = kept if self.foreign.any() else 1
        return shares


def parts_of(models: Sequence[Summed]) -> tuple[Vocabulary, list[Part]]:
    """Return the union of the vocabularies, and each model as a part over it."""
    vocabulary, renamings = union([summed.model.vocabulary for summed in models])
    common = np.full(len(vocabulary), _FLOOR)
    for summed, renaming in zip(models, renamings, strict=True):
        common[renaming] += summed.model.unigram_probs
    common[UNKNOWN] = 0
    parts = []
    for summed, renaming in zip(models, renamings, strict=True):
        ids = np.full(len(vocabulary), UNKNOWN, np.int32)
        ids[renaming] = np.arange(len(renaming))
        foreign = common * (ids == UNKNOWN)
        parts.append(Part(summed, ids, foreign / (foreign.sum() or 1)))
    return vocabulary, parts
