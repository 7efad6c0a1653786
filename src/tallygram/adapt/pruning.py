"""Remove the n-grams whose loss changes a model least, in relative entropy."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tallygram.adapt.expected_counts import expected_counts
from tallygram.adapt.normalising import NOISE, Draft, Normalised, as_draft, to_log_tables
from tallygram.adapt.refitting import refit
from tallygram.backoff.model import BackoffModel
from tallygram.counts.runs import Run, each_run
from tallygram.counts.trie import Trie
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, F64, I32, Array, Bool, Out
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each

_TINY = 1e-150  # Keeps 0 ln 0 at 0.


def prune(
    normal: Normalised, size: int | None, threshold: float, resources: Resources
) -> BackoffModel:
    """Keep `size` n-grams in all or, without it, those that cost at least `threshold` to lose.

    Every 1-gram stays, and `size` is no less than their number.
    """
    model, sizes = normal.model, normal.model.trie.sizes
    if model.order == 1 or (threshold == 0 if size is None else size >= sum(sizes)):
        return model
    probs = as_draft(normal, resources)
    counts = expected_counts(probs, model.backoffs, resources)
    with progress.task("Pruning", 4) as advance:
        costs = _costs(counts, resources)
        advance(1)
        kept = costs >= np.float64(threshold) if size is None else _costliest(costs, size)
        if kept.all():
            return model
        probs, counts = keep_only(_by_level(kept, model.trie), [probs, counts], resources)
        advance(1)
        draft = refit(probs, counts, resources)
        advance(1)
        log_probs, backoffs = to_log_tables(draft, resources)
    settings = {**model.settings, "pruned_from": sizes}
    settings.pop("valid_loss", None)  # It was the full model's.
    return dataclasses.replace(
        model, trie=draft.trie, log_probs=log_probs, backoffs=backoffs, settings=settings
    )


def _costs(counts: Draft, resources: Resources) -> F32:
    """Return the relative entropy that removing each n-gram would add, all levels in one array.

    Once hw is removed, w is predicted through the escape of h, along with the tokens that h never
    stored. The cost compares the two cases:

        cost(hw) = m ln(m / s) + e ln(e / r) - (m + e) ln((m + e) / (s + r))

    m is the expected count of hw, and e that of the escape of h. Of the counts after the shorter
    context, s is the share of w, and r the share of the tokens that h does not store. Shares of
    counts stand in for the stored probabilities, since refitting moves the probabilities to them.

    "a b c" cannot stay without "a b" and "b c", so their costs are raised to at least its own.
    A 1-gram costs infinity, and so always stays.
    """
    trie, suffixes = counts.trie, counts.suffixes
    costs = resources.empty(sum(trie.sizes), np.float32)
    levels = _by_level(costs, trie)
    shares = [counts.masses[0] / (counts.masses[0].sum() or 1)]

    def measure(run: Run) -> None:
        mass, escape = counts.masses[level][run.nodes], counts.escapes[level][run.contexts]
        suffix_shares = shares[-2].take(suffixes[level][run.nodes])
        rest = np.maximum(1 - run.sum(suffix_shares), NOISE)
        apart = _divergence(mass, suffix_shares) + _divergence(escape, rest).take(run.owners)
        joint_mass = mass + escape.take(run.owners)
        together = _divergence(joint_mass, suffix_shares + rest.take(run.owners))
        levels[level][run.nodes] = np.maximum(apart - together, 0)
        if len(shares[-1]):
            shares[-1][run.nodes] = mass / (run.sum(mass) + escape + _TINY).take(run.owners)

    def raise_needed(run: Run) -> None:
        below, own = levels[level - 1], levels[level][run.nodes]
        _raise_to(below[run.contexts], run.owners, own)
        _raise_to(below, suffixes[level][run.nodes], own)

    for level in range(1, trie.order):
        shares.append(resources.empty(trie.sizes[level] * (level < trie.order - 1), np.float64))
        each_run(measure, trie, level, resources.threads)
    for level in range(trie.order - 1, 1, -1):
        each_run(raise_needed, trie, level, threads=1)  # Two runs may write to one suffix.
    levels[0].fill(np.inf)
    return costs


def _divergence(mass: F64, share: F64) -> F64:
    """Return mass ln(mass / share): one term of a relative entropy."""
    return mass * np.log((mass + _TINY) / (share + _TINY))


def _costliest(costs: F32, size: int) -> Bool:
    """Return a mask of the `size` highest costs.

    Ties go to the lower order, since a longer n-gram may need the shorter as its prefix or suffix.
    """
    least = np.partition(costs, -size)[-size]
    kept: Bool = costs > least
    kept[np.flatnonzero(costs == least)[: size - np.count_nonzero(kept)]] = True
    return kept


def _by_level(values: Array, trie: Trie) -> list[Array]:
    return np.split(values, np.cumsum(trie.sizes[:-1]))


def keep_only(kept: Sequence[Bool], drafts: Sequence[Draft], resources: Resources) -> list[Draft]:
    """Cut drafts of one trie down to some n-grams. A removed mass joins its context's escape.

    kept[n][node] says whether an n-gram stays. If it does, its prefix and suffix must stay too.
    Orders that are left empty are dropped.
    """
    old, old_suffixes = drafts[0].trie, drafts[0].suffixes
    nodes = [found for found in each(np.flatnonzero, kept, resources.threads) if len(found)]
    order = len(nodes)
    renamings = each(_kept_before, kept[:order], resources.threads)
    trie = Trie(
        tuple(old.tokens[n].take(nodes[n]) for n in range(order)),
        tuple(
            renamings[n + 1].take(np.append(old.children[n].take(nodes[n]), old.sizes[n + 1]))
            for n in range(order - 1)
        ),
    )
    suffixes = [old_suffixes[0]]
    suffixes += [renamings[n - 1].take(old_suffixes[n].take(nodes[n])) for n in range(1, order)]

    def cut(draft: Draft) -> Draft:
        escapes = [draft.escapes[0]]

        def gather(run: Run) -> None:
            lost = run.sum(draft.masses[level][run.nodes] * ~kept[level][run.nodes])
            first, stop = renamings[level - 1][[run.contexts.start, run.contexts.stop]]
            lost += draft.escapes[level][run.contexts]
            escapes[level][first:stop] = lost.take(
                nodes[level - 1][first:stop] - run.contexts.start
            )

        for level in range(1, order):
            escapes.append(resources.empty(trie.sizes[level - 1], np.float64))
            each_run(gather, old, level, resources.threads)
        masses = [draft.masses[n].take(nodes[n]) for n in range(order)]
        return Draft(trie, suffixes, masses, escapes)

    return [cut(draft) for draft in drafts]


def _kept_before(kept: Bool) -> I32:
    """Return each kept node's new number, then the total: [yes, no, yes] gives [0, 1, 1, 2]."""
    before = np.zeros(len(kept) + 1, np.int32)
    np.cumsum(kept, dtype=np.int32, out=before[1:])
    return before


@kernel
def _raise_to(bounds: Out[F32], indexes: I32, values: F32) -> None:
    """Raise each bounds[indexes[i]] to at least values[i]."""
    for i in range(len(indexes)):
        prefetch(bounds, ahead(indexes, i))
        bounds[indexes[i]] = max(bounds[indexes[i]], values[i])
