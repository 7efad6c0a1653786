"""Fit the n-grams that survive pruning to the full model's expected counts.

If "new york" is kept and "in york" is removed, the 1-gram "york" is now asked for after "in" but
never after "new", and its probability should reflect just that use. In general, a shorter context
is only asked about the tokens that a longer one lacks. That is a choice model in which the set of
options varies, and each round here is the usual minorise-maximise step for such a model. The
rounds lower the relative entropy from the full model, among back-off models with these n-grams.
"""

import numpy as np

from tallygram.adapt.normalising import NOISE, Draft
from tallygram.counts.trie import owners, sum_by
from tallygram.runtime.arrays import F64
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each

_ROUNDS = 3
_OWN_SHARE = 1e-9  # At least this share of a count is taken not to come from longer contexts.
_PRIOR = 1e-30  # A count given to the old probabilities, so that contexts never reached keep them.


def refit(probs: Draft, counts: Draft, resources: Resources) -> Draft:
    """Return better probabilities than `probs`, given the expected counts of the same n-grams."""
    trie, suffixes = probs.trie, probs.suffixes
    contexts = [owners(trie.rows(level)) for level in range(trie.order)]
    masses = [c + _PRIOR * p for c, p in zip(counts.masses, probs.masses, strict=True)]
    escapes = [c + _PRIOR * p for c, p in zip(counts.escapes, probs.escapes, strict=True)]
    # How often each context occurs.
    seen = [
        sum_by(groups, stored, len(escape)) + escape
        for groups, stored, escape in zip(contexts, masses, escapes, strict=True)
    ]

    def fit(level: int) -> tuple[F64, F64]:
        """Return a level's new masses and escapes. p(w|h) is in proportion to

            used(hw) / (own(h) + the sum of fallbacks(xh) over the xh that do not store w)

        used(hw) is the count of hw less those of the longer n-grams xhw, and own(h) the count of h
        less those of the longer contexts xh. fallbacks(xh) = escape(xh) / rest(xh).
        """
        groups, longer, size = contexts[level], level + 1, trie.sizes[level]
        used = _remainder(masses[level], sum_by(suffixes[longer], masses[longer], size))
        own = _remainder(seen[level], sum_by(suffixes[level], seen[longer], len(seen[level])))
        own[own == 0] = 1
        fitted, escape = probs.masses[level], escapes[level]
        for _ in range(_ROUNDS):
            covered = sum_by(contexts[longer], fitted.take(suffixes[longer]), size)
            fallbacks = escapes[longer] / np.maximum(1 - covered, NOISE)
            arriving = sum_by(suffixes[level], fallbacks, len(own))
            excluded = sum_by(suffixes[longer], fallbacks.take(contexts[longer]), size)
            fitted = used / (own.take(groups) + np.maximum(arriving.take(groups) - excluded, 0))
            escape = escapes[level] / (own + arriving)
            totals = sum_by(groups, fitted, len(own)) + escape
            totals[totals == 0] = 1
            fitted /= totals.take(groups)
            escape /= totals
        return fitted, escape

    lower = each(fit, range(trie.order - 2, -1, -1), resources.threads)
    new_masses, new_escapes = zip(*reversed(lower), (masses[-1], escapes[-1]), strict=True)
    return Draft(trie, suffixes, new_masses, new_escapes)


def _remainder(whole: F64, taken: F64) -> F64:
    return np.maximum(whole - taken, 0) + _OWN_SHARE * whole
