"""Remove the n-grams whose loss changes a model least, in relative entropy, and refit the rest.

The first step finds how often the model uses each n-gram when it generates text without end. The
model is a Markov chain. Its state is the longest stored context that the history ends with: after
"saw the old", a trigram model is in the state "the old", or in "old" if it lacks that. The end of a
sequence leads to the start of the next. Repeating the chain's step (power iteration) gives the
share of time spent in each state.

Multiplying p(the) p(old|the) would be simpler but wrong, since Kneser-Ney's lower-order
probabilities are not frequencies.

These uses, the *expected counts*, give the cost of removing each n-gram. The cheapest are removed.

The n-grams that are left are then fitted to the expected counts. If "new york" is kept and "in
york" is removed, the 1-gram "york" is now asked for after "in" but never after "new", and its
probability should reflect just that use. In general, a shorter context is only asked about the
tokens that a longer one lacks. That is a choice model in which the set of options varies, and each
round here is the usual minorise-maximise step for such a model. The rounds lower the relative
entropy from the full model, among back-off models with these n-grams.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.normalising import NOISE, Draft, Normalised, as_draft, exp, to_log_tables
from tallygram.counts.table import Run, Trie, add_by, each_run, owners, sum_by
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, F64, I32, Array, Bool, Out, offsets_of
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import END, START

_EXTRA_ROUNDS = 3  # Steps beyond the model's order. More gain nothing.
_ROUNDS = 3
_OWN_SHARE = 1e-9  # At least this share of a count is taken not to come from longer contexts.
_PRIOR = 1e-30  # A count given to the old probabilities, so that contexts never reached keep them.
_TINY = 1e-150  # Keeps 0 ln 0 at 0.


def expected_counts(probs: Draft, backoffs: Sequence[F32], resources: Resources) -> Draft:
    """Return a model's expected counts in one prediction, from the stationary distribution.

    The mass of hw is the probability that the history ends with h and that w follows. The escape
    of h is the probability that it ends with h and that a token follows which h does not store.
    """
    trie, suffixes, top = probs.trie, probs.suffixes, probs.trie.order - 1
    # states[n][context] is the probability of being in a context of n tokens. flows[n][node] is
    # the probability that an n-gram of level n is the one that predicts the next token.
    states = [resources.empty(len(level), np.float64) for level in probs.escapes]
    flows = [resources.zeros(size, np.float64) for size in trie.sizes]
    contexts = [resources.empty(size, np.int32) for size in trie.sizes]
    weights = [resources.empty(len(level), np.float64) for level in backoffs]

    def prepare(run: Run) -> None:
        contexts[run.level][run.nodes] = run.owners + run.contexts.start
        # A context that stores every token can have any weight; a huge one would drown others.
        stored = exp(backoffs[run.level - 1][run.contexts])
        weights[run.level - 1][run.contexts] = np.minimum(stored, 1 / NOISE)

    def predict(ending: int) -> float:
        """Fill in the flows. Those of the token `ending` are left at zero, and their sum returned.

        A prediction arrives at h if it starts there, or backs off to it from a longer context.
        Each entry of `states` is replaced by those arrivals:

            arriving(h) = state(h) + the sum of backoff(xh) arriving(xh) over x
            flow(hw) = p(w|h) (arriving(h) - the same sum, over only the xh that store w)
        """
        ended = 0.0
        for n in range(top, 0, -1):
            ngrams = contexts[n], trie.tokens[n], suffixes[n], probs.masses[n]
            ended += _flow(*ngrams, states[n], weights[n - 1], ending, flows[n], flows[n - 1])
            _back_off(states[n - 1], suffixes[n - 1], states[n], weights[n - 1])
        flows[0][:] = probs.masses[0] * np.maximum(states[0] - flows[0], 0)
        ended += float(flows[0][ending])
        flows[0][ending] = 0
        return ended

    for level in range(1, trie.order):
        each_run(prepare, trie, level, resources.threads)
    for shares in states:
        shares.fill(1)  # An even start, since a model of alpha 0 can cycle.
    with progress.task("Weighing contexts", trie.order + _EXTRA_ROUNDS) as advance:
        for _ in range(trie.order + _EXTRA_ROUNDS):
            flows[0][START] = predict(END)
            # The n-gram that predicted a token becomes the next state. One of the top level is too
            # long to be a context, so its suffix does.
            add_by(flows[top - 1], suffixes[top], flows[top])
            states[1:], flows[:top] = flows[:top], states[1:]
            for used in states[0], *flows:
                used.fill(0)
            advance(1)

    # Predict once more, and add each n-gram's flow to its suffixes, which also occur there.
    total = sum(shares.sum() for shares in states) or 1
    for shares in states:
        shares /= total
    predict(START)
    for n in range(top, 0, -1):
        add_by(flows[n - 1], suffixes[n], flows[n])
    for arriving, escapes in zip(states, probs.escapes, strict=True):
        arriving *= escapes
    return Draft(trie, suffixes, flows, states)


@kernel
def _back_off(suffix_arriving: Out[F64], suffixes: I32, arriving: F64, weights: F64) -> None:
    """Add each context's arrivals, times its back-off weight, to those of its suffix."""
    for i in range(len(suffixes)):
        prefetch(suffix_arriving, ahead(suffixes, i))
        suffix_arriving[suffixes[i]] += arriving[i] * weights[i]


@kernel
def _flow(
    contexts: I32, tokens: I32, suffixes: I32, probs: F64, arriving: F64, weights: F64, ending: int,
    flows: Out[F64], below: Out[F64],
) -> float:  # fmt: skip
    """Compute one level's flows, and return the total that predicts `ending`.

    For each n-gram hw, the first four arrays hold the node of h, w, the node of h'w, and p(w|h).
    `arriving` and `weights` hold each context's arrivals and back-off weight. Before the call,
    flows[hw] holds the arrivals at h that cannot predict w, because they backed off from a context
    that stores w. After it, flows[hw] is the flow of hw, and `below` holds those blocked arrivals
    for the n-grams of the level below.
    """
    ended = 0.0
    for i in range(len(suffixes)):
        prefetch(below, ahead(suffixes, i))
        mass = arriving[contexts[i]]
        below[suffixes[i]] += mass * weights[contexts[i]]
        flow = probs[i] * max(mass - flows[i], 0.0)
        ended += flow * (tokens[i] == ending)
        flows[i] = flow * (tokens[i] != ending)
    return ended


def _refit(probs: Draft, counts: Draft, resources: Resources) -> Draft:
    """Return better probabilities than `probs`, given the expected counts of the same n-grams."""
    trie, suffixes = probs.trie, probs.suffixes
    contexts = [owners(trie.offsets(level)) for level in range(trie.order)]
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
        draft = _refit(probs, counts, resources)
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
    # Each kept node's new number, then the total: [yes, no, yes] gives [0, 1, 1, 2].
    renamings = each(lambda k: offsets_of(k).astype(np.int32), kept[:order], resources.threads)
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


@kernel
def _raise_to(bounds: Out[F32], indexes: I32, values: F32) -> None:
    """Raise each bounds[indexes[i]] to at least values[i]."""
    for i in range(len(indexes)):
        prefetch(bounds, ahead(indexes, i))
        bounds[indexes[i]] = max(bounds[indexes[i]], values[i])
