"""Remove the n-grams whose loss changes a model least, in relative entropy."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tallygram.adapt.expected_counts import expected_counts
from tallygram.adapt.normalising import NOISE, Draft, Summed, as_draft, weigh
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


def prune(summed: Summed, size: int | None, threshold: float, resources: Resources) -> BackoffModel:
    """Keep `size` n-grams in all or, without it, those that cost at least `threshold` to lose.

    Every 1-gram stays, and `size` is no less than their number.
    """
    model, sizes = summed.model, summed.model.trie.sizes
    if model.order == 1 or (threshold == 0 if size is None else size >= sum(sizes)):
        return model
    probs = as_draft(summed, resources)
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
        log_probs, backoffs = weigh(draft, resources)
    settings = {**model.settings, "pruned_from": sizes}
    settings.pop("valid_loss", None)  # It was the full model's.
    return dataclasses.replace(
        model, trie=draft.trie, log_probs=log_probs, backoffs=backoffs, settings=settings
    )


def _costs(counts: Draft, resources: Resources) -> F32:
    """Return the relative entropy that losing each n-gram adds, the levels laid end to end.

        cost(hw) = m ln(m / s) + e ln(e / r) - (m + e) ln((m + e) / (s + r))

    m is the count of hw, and e the escape of h. Among all that follows the shorter context, s is
    the share of w, and r that of the tokens which h does not store. Shares of counts stand in for
    the stored probabilities, since they are what refitting leaves once longer n-grams are gone.

    An n-gram costs no less than any that needs it as a prefix or a suffix; a 1-gram, infinity.
    """
    trie, links = counts.trie, counts.links
    costs = resources.empty(sum(trie.sizes), np.float32)
    levels = _by_level(costs, trie)
    shares = [counts.masses[0] / (counts.masses[0].sum() or 1)]

    def measure(run: Run) -> None:
        mass, escape = counts.masses[level][run.nodes], counts.escapes[level][run.contexts]
        shorter = shares[-2].take(links[level][run.nodes])
        rest = np.maximum(1 - run.sum(shorter), NOISE)
        apart = _gain(mass, shorter) + _gain(escape, rest).take(run.owners)
        together = _gain(mass + escape.take(run.owners), shorter + rest.take(run.owners))
        levels[level][run.nodes] = np.maximum(apart - together, 0)
        if len(shares[-1]):
            shares[-1][run.nodes] = mass / (run.sum(mass) + escape + _TINY).take(run.owners)

    def protect(run: Run) -> None:
        below, own = levels[level - 1], levels[level][run.nodes]
        _raise_to(below[run.contexts], run.owners, own)
        _raise_to(below, links[level][run.nodes], own)

    for level in range(1, trie.order):
        shares.append(resources.empty(trie.sizes[level] * (level < trie.order - 1), np.float64))
        each_run(measure, trie, level, resources.threads)
    for level in range(trie.order - 1, 1, -1):
        each_run(protect, trie, level, threads=1)  # Runs share suffixes.
    levels[0].fill(np.inf)
    return costs


def _gain(mass: F64, share: F64) -> F64:
    return mass * np.log((mass + _TINY) / (share + _TINY))


def _costliest(costs: F32, size: int) -> Bool:
    """Mark exactly `size`. Ties go to the lower order, which a higher one may need."""
    least = np.partition(costs, -size)[-size]
    kept: Bool = costs > least
    kept[np.flatnonzero(costs == least)[: size - np.count_nonzero(kept)]] = True
    return kept


def _by_level(values: Array, trie: Trie) -> list[Array]:
    return np.split(values, np.cumsum(trie.sizes[:-1]))


def keep_only(kept: Sequence[Bool], drafts: Sequence[Draft], resources: Resources) -> list[Draft]:
    """Cut drafts of one trie down to the marked n-grams. The mass of the others escapes.

    The marks include each marked n-gram's prefix and suffix. Orders left empty are dropped.
    """
    old, old_links = drafts[0].trie, drafts[0].links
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
    links = [old_links[0]]
    links += [renamings[n - 1].take(old_links[n].take(nodes[n])) for n in range(1, order)]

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
        return Draft(trie, links, [draft.masses[n].take(nodes[n]) for n in range(order)], escapes)

    return [cut(draft) for draft in drafts]


def _kept_before(kept: Bool) -> I32:
    """Count the marks before each node, which is a marked node's new number, and in all."""
    before = np.zeros(len(kept) + 1, np.int32)
    np.cumsum(kept, dtype=np.int32, out=before[1:])
    return before


@kernel
def _raise_to(bounds: Out[F32], links: I32, values: F32) -> None:
    for i in range(len(links)):
        prefetch(bounds, ahead(links, i))
        bounds[links[i]] = max(bounds[links[i]], values[i])
