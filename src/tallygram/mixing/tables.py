"""Interpolate models into one back-off model, over the union of their vocabularies.

    p(w|h) = the sum over the parts of weight * p_part(w|h)

This is exact for each n-gram that some part stores. The other tokens of a context get the right
total probability, and divide it as the shorter context does. With alpha 0, a part has no
distribution for a context that it never saw, and the other parts then decide that context alone.

The vocabularies may differ. Say model A knows "cat", and model B knows "cat", "dog" and "eel". To
A, "dog" and "eel" are foreign: it scores them as its unknown class. In the union they have ids of
their own, so A's unknown class keeps some of its probability (half, by default) and gives the rest
to them, in proportion to their 1-gram probabilities in the other models. In a context, A still
reads a foreign token as its unknown class.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING, find_children
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.normalising import NOISE, Draft, Normalised, escape_mass, exp, to_log_tables
from tallygram.counts.merging import merge
from tallygram.counts.table import CountTable, Run, each_run
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, I32
from tallygram.runtime.resources import Resources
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


def mix(
    parts: Sequence[Part],
    weights: Sequence[float],
    unknown_kept: Sequence[float],
    settings: Mapping[str, Any],
    resources: Resources,
) -> BackoffModel:
    """Return a model with the n-grams of all the parts, which share a preparation.

    `weights` and `unknown_kept` have an entry for each part. See `Part.shares` for the second.
    """
    models = [part.normal.model for part in parts]
    union = merge([_uncounted(part.normal) for part in parts], resources)
    trie = union.trie
    draft = Draft(
        trie,
        union.suffixes,
        [resources.zeros(size, np.float64) for size in trie.sizes],
        [resources.zeros(size, np.float64) for size in [1, *trie.sizes[:-1]]],
    )
    vocabulary, hashes = union.vocabulary, union.sequence_hashes
    del union  # Its counts are large, and all zero.
    with progress.task("Mixing", len(parts) + 1) as advance:
        for part, weight, kept in zip(parts, weights, unknown_kept, strict=True):
            _add(draft, part, weight, part.shares(kept), resources)
            advance(1)
        log_probs, backoffs = to_log_tables(draft, resources)
    return BackoffModel(
        models[0].preparation,
        vocabulary,
        trie,
        log_probs,
        backoffs,
        any(model.is_open for model in models),
        {"smoothing": "mixed", **settings},
        None if any(model.sequence_hashes is None for model in models) else hashes,
    )


def _uncounted(normal: Normalised) -> CountTable:
    """Return a model's n-grams as a table of zero counts, so that `merge` can merge the tries."""
    model = normal.model
    counts = tuple(np.zeros(size, np.int64) for size in model.trie.sizes)
    hashes = np.empty(0, np.int64) if model.sequence_hashes is None else model.sequence_hashes
    return CountTable(
        model.preparation, model.vocabulary, model.trie, counts, tuple(normal.suffixes), hashes
    )


def _add(draft: Draft, part: Part, weight: float, shares: F64, resources: Resources) -> None:
    """Add a part's weighted probability to each of the union's n-grams and escapes."""
    model, _, sums = part.normal
    trie, suffixes = draft.trie, draft.suffixes
    # These describe the level below the one being added. For each of the union's n-grams there,
    # `nodes` is its node in the part (or MISSING) and `probs` its probability in the part. For each
    # context of those n-grams, `totals` is the part's total probability after it.
    nodes: I32 = part.ids
    probs, totals = model.unigram_probs[nodes] * shares, sums[0]
    draft.masses[0][:] += weight * probs

    def work(run: Run) -> None:
        # First as if the part stored none of the run. What it does store is then written over that.
        backoffs = np.ones(run.size)
        own_totals = totals.take(suffixes[level - 1][run.contexts])
        own = probs.take(suffixes[level][run.nodes])
        rest = own_totals - run.sum(own)
        if level < model.order:
            contexts, tokens = nodes[run.contexts], trie.tokens[level][run.nodes]
            where = np.flatnonzero(contexts != MISSING)
            known = contexts.take(where)
            backoffs[where] = exp(model.backoffs[level - 1].take(known))
            own_totals[where] = sums[level].take(known)
            own *= backoffs.take(run.owners)
            parents = contexts.take(run.owners)
            found = find_children(model.trie, level, parents, part.ids.take(tokens))
            where = np.flatnonzero(found != MISSING)
            known = found.take(where)
            own[where] = exp(model.log_probs[level].take(known)) * shares.take(tokens[where])
            if not is_top:
                next_nodes[run.nodes] = found
        escapes = own_totals - run.sum(own)
        # Rounding swamps a tiny difference, so such an escape comes from the back-off weight.
        lost = np.flatnonzero(escapes <= NOISE)
        estimates = escape_mass(backoffs[lost], rest[lost]) * own_totals[lost]
        escapes[lost] = np.minimum(estimates, NOISE)
        draft.masses[level][run.nodes] += weight * own
        draft.escapes[level][run.contexts] += weight * escapes
        if not is_top:
            next_probs[run.nodes], next_totals[run.contexts] = own, own_totals

    for level in range(1, trie.order):
        is_top = level == trie.order - 1
        size, contexts = (0, 0) if is_top else (trie.sizes[level], trie.sizes[level - 1])
        next_nodes, next_probs = resources.empty(size, np.int32), resources.empty(size, np.float64)
        next_totals = resources.empty(contexts, np.float64)
        each_run(work, trie, level, resources.threads)
        nodes, probs, totals = next_nodes, next_probs, next_totals
