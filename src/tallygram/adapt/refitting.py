"""Fit the n-grams that survive pruning to the full model's expected counts.

This minimises the relative entropy to the full model over all back-off models with these n-grams.
A shorter context is only asked about the tokens that a longer one lacks, so it is a choice model
with varying sets of options, and each round is a minorise-maximise step for such a model.
"""

import numpy as np

from tallygram.adapt.normalising import NOISE, Draft
from tallygram.counts.trie import owners, sum_by
from tallygram.runtime.arrays import F64
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each

_ROUNDS = 3
_OWN_SHARE = 1e-9  # Of its visits, a context is taken to have at least this share to itself.
_PRIOR = 1e-30  # Visits with the old probabilities, which so stay where generating never goes.


def refit(probs: Draft, counts: Draft, resources: Resources) -> Draft:
    """Return better probabilities than `probs`, given the `expected_counts` of the same n-grams."""
    trie, links = probs.trie, probs.links
    contexts = [owners(trie.rows(level)) for level in range(trie.order)]
    masses = [c + _PRIOR * p for c, p in zip(counts.masses, probs.masses, strict=True)]
    escapes = [c + _PRIOR * p for c, p in zip(counts.escapes, probs.escapes, strict=True)]
    visits = [
        sum_by(groups, stored, len(escape)) + escape
        for groups, stored, escape in zip(contexts, masses, escapes, strict=True)
    ]

    def fit(level: int) -> tuple[F64, F64]:
        """p(w|h) is in proportion to used(hw) / (own(h) + the sum of asked(xh) where xh lacks w).

        used(hw) and own(h) are the counts that no longer n-gram or context takes, and
        asked(xh) = escape(xh) / rest(xh).
        """
        groups, longer, size = contexts[level], level + 1, trie.sizes[level]
        used = _remainder(masses[level], sum_by(links[longer], masses[longer], size))
        own = _remainder(visits[level], sum_by(links[level], visits[longer], len(visits[level])))
        own[own == 0] = 1
        fitted, escape = probs.masses[level], escapes[level]
        for _ in range(_ROUNDS):
            covered = sum_by(contexts[longer], fitted.take(links[longer]), size)
            asked = escapes[longer] / np.maximum(1 - covered, NOISE)
            arriving = sum_by(links[level], asked, len(own))
            barred = sum_by(links[longer], asked.take(contexts[longer]), size)
            fitted = used / (own.take(groups) + np.maximum(arriving.take(groups) - barred, 0))
            escape = escapes[level] / (own + arriving)
            totals = sum_by(groups, fitted, len(own)) + escape
            totals[totals == 0] = 1
            fitted /= totals.take(groups)
            escape /= totals
        return fitted, escape

    lower = each(fit, range(trie.order - 2, -1, -1), resources.threads)
    new_masses, new_escapes = zip(*reversed(lower), (masses[-1], escapes[-1]), strict=True)
    return Draft(trie, links, new_masses, new_escapes)


def _remainder(whole: F64, taken: F64) -> F64:
    return np.maximum(whole - taken, 0) + _OWN_SHARE * whole
