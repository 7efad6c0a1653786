"""Fit tuned Kneser-Ney's weights to held-out text.

The fit minimises the loss of the known tokens, plus a prior that pulls every factor towards 1:

    -sum of ln p(w|h)  +  strength / 2 * sum over levels of the mean square of ln(factor)

A fit scores the held-out text dozens of times, so it first copies out the contexts that occur in
that text, with their children. Where a context such as "the" has many children, they are thinned to
those that the text uses and a sample of the others.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING, find_children
from tallygram.counts.table import CountTable, Run, owners
from tallygram.estimate.interpolation import Masses, interpolate
from tallygram.estimate.kneser_ney import AdjustedCounts, Features, Fit, PerMass, discount, reweigh
from tallygram.runtime import resources
from tallygram.runtime.arrays import F32, F64, I32, Array, Bool, Out, group_blocks, offsets_of
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import START, UNKNOWN

_DRAWS = 8  # N-grams sampled from a context's many children, for each use of it in the text.
_STRENGTH = 20.0
_LITTLE_TEXT = 6e5  # The strength grows by this / the number of predictions.
_RIDGE = 0.1  # Holds back the features that hardly vary in the held-out text.
_MOMENT_SAMPLE = 1024  # Items from which `_whitening` estimates how the features vary.
_STOPPING = {"maxiter": 40, "ftol": 5e-6, "gtol": 0.0}
_DIGITS = 5  # Decimals kept of each fitted weight.
_LANES = 256  # Partial sums in `_project`.


class _Lookups(NamedTuple):
    """The held-out tokens whose context, of one length, occurs in training. One entry for each."""

    positions: I32
    """The token's index in the held-out ids."""
    contexts: I32
    """Its context's index in the level's run."""
    ngrams: I32
    """Its n-gram's index in the level's run, or MISSING if training lacks the n-gram."""


class _HeldOutLevel(NamedTuple):
    """All that a fit reads from one level."""

    lookups: _Lookups
    run: Run
    """The contexts that the text uses, renumbered from 0, with their thinned children."""
    masses: Masses
    """The run's masses in closed-form Kneser-Ney."""
    features: PerMass


def _held_out_levels(table: CountTable, ids: I32, resources: Resources) -> Iterator[_HeldOutLevel]:
    """Yield the levels, until one has no context of the text. A START uses only level 0."""
    features = Features(table, AdjustedCounts(table, resources), resources)
    parents = np.zeros(len(ids), np.int32)
    for level in range(table.order):
        offsets = table.trie.offsets(level)
        nodes = find_children(table.trie, level, parents, ids)
        seen = (parents != MISSING) & (offsets[1:][parents] > offsets[:-1][parents])
        if not seen.any():
            return
        lookups = _Lookups(np.flatnonzero(seen).astype(np.int32), parents[seen], nodes[seen])
        yield _gather(features, level, offsets, lookups, resources)
        parents = np.where(ids == START, np.int32(MISSING), np.roll(nodes, 1))


def _gather(
    features: Features, level: int, offsets: I32, in_trie: _Lookups, resources: Resources
) -> _HeldOutLevel:
    """Copy out the n-grams that some lookups lead to. `in_trie` has the trie's node numbers."""
    adjusted, used_nodes = features.adjusted, np.sort(in_trie.ngrams)
    contexts, places, uses = np.unique(in_trie.contexts, return_inverse=True, return_counts=True)
    starts = offsets[contexts]
    copied = offsets_of(offsets[contexts + 1] - starts).astype(np.int32)

    def thin(block: tuple[int, int]) -> tuple[Array, ...]:
        part, bounds = slice(*block), copied[block[0] : block[1] + 1]
        groups = owners(bounds)
        nodes = (starts[part] - bounds[:-1])[groups] + np.arange(bounds[0], bounds[-1])
        run = Run(level, part, slice(0, len(groups)), groups)
        kept, escape = discount(run, adjusted.of(level, nodes), adjusted.discounts[level])
        x, f = features.of(level, contexts[part], nodes, groups)

        draws = _DRAWS * uses[part]
        exact = (np.diff(bounds) <= draws)[groups]
        low, high = np.searchsorted(used_nodes, np.array([nodes[0], nodes[-1] + 1], np.int32))
        exact[np.searchsorted(nodes, used_nodes[low:high])] = True
        kept = _thinned(run, kept, exact, draws)
        left = np.flatnonzero(exact | (kept > 0))
        return nodes[left], groups[left] + block[0], kept[left], escape, x.take(left, axis=1), f

    blocks = each(thin, group_blocks(copied), adjusted.threads)
    nodes, groups, kept, escape, x, f = (_joined(p, resources) for p in zip(*blocks, strict=True))
    ngrams = np.where(in_trie.ngrams == MISSING, MISSING, np.searchsorted(nodes, in_trie.ngrams))
    lookups = _Lookups(in_trie.positions, places.astype(np.int32), ngrams.astype(np.int32))
    run = Run(level, slice(0, len(escape)), slice(0, len(groups)), groups)
    return _HeldOutLevel(lookups, run, Masses(kept, escape), PerMass(x, f))


def _thinned(run: Run, kept: F64, exact: Bool, draws: Array) -> F64:
    """Return `kept` with the mass of the n-grams that are not `exact` moved onto a sample of them.

    With 2 draws, the masses [1, 1, 1, 1] become two of 2 and two of 0, and the zeros can be
    dropped. `draws` has an entry for each context. The sample is systematic, so a context's total
    is unchanged, and stays nearly right under any weights.
    """
    rest = np.where(exact, 0.0, kept)
    steps = (run.sum(rest) / draws)[run.owners]
    running = np.cumsum(np.divide(rest, steps, out=rest, where=steps > 0))
    return np.where(exact, kept, np.diff(np.rint(running), prepend=0) * steps)


def _joined(parts: tuple[Array, ...], resources: Resources) -> Array:
    joined = resources.empty(sum(part.size for part in parts), parts[0].dtype)
    return np.concatenate(parts, axis=-1, out=joined.reshape(*parts[0].shape[:-1], -1))


class _Step(NamedTuple):
    """What the forward pass computed at one level, kept for the gradient."""

    shares: F64
    """For each n-gram, kept(hw) / total(h)."""
    backoffs: F64
    """For each context, escape(h) / total(h)."""
    own: Out[F64]
    """For each lookup, the fraction of its probability so far that this level's n-gram gave."""


class Fitter:
    """Fits the weights to held-out ids. Each call of `fit` may count the ids differently."""

    def __init__(self, table: CountTable, ids: I32, resources: Resources) -> None:
        self._levels = list(_held_out_levels(table, ids, resources))
        # As the suffixes' probabilities, these make `interpolate` give kept(hw) / total(h).
        self._zeros = np.zeros(max(len(level.run.owners) for level in self._levels))
        self._order, self._ids = table.order, ids
        self._floor = 1 / (len(table.vocabulary) - 1)
        # If training counted the unknown class, it is one more token.
        self._unknown = (ids == UNKNOWN) & (not table.has_unknown)

    def fit(self, weights: F64) -> Fit:
        """Return the best parameters for the ids, each counted by its weight."""
        known = np.where(self._unknown | (self._ids == START), 0.0, weights)
        fitted = closed_form = [
            PerMass(*(np.zeros(len(features)) for features in level.features))
            for level in self._levels
        ]
        if known.any():
            fitted = self._minimise(known)
        beyond = [()] * (self._order - len(fitted))  # Levels that the text never reaches.
        kept, escape = (
            (*(tuple((np.round(values, _DIGITS) + 0.0).tolist()) for values in side), *beyond)
            for side in zip(*fitted, strict=True)
        )
        return Fit(kept, escape, self._unknown_boost(closed_form, fitted, weights))

    def log_probs(self, fit: Fit) -> F64:
        """Return ln p of each id, nearly: children are thinned and the boost is left out."""
        return np.log(self._forward([fit.of(level) for level in range(len(self._levels))])[0])

    def _unknown_boost(
        self, closed_form: list[PerMass], fitted: list[PerMass], weights: F64
    ) -> float:
        """Return the boost that gives unknown tokens, on average, their closed-form probability.

        The fit sees only known tokens, and could otherwise gain by starving unknown ones. The text
        may have none, so its first START counts as one: it scores as one with no context.
        """
        counted = weights * self._unknown
        counted[0] = 1
        used = counted > 0
        lost = np.log(self._forward(closed_form)[0][used] / self._forward(fitted)[0][used])
        return round(max(float(np.expm1(np.average(lost, weights=counted[used]))), 0.0), _DIGITS)

    def _minimise(self, weights: F64) -> list[PerMass]:
        """Return each level's best weights. L-BFGS searches in the bases of `_whitening`."""
        resources.make_room_for_scipy()
        from scipy.optimize import minimize

        size = effective_size(weights)
        shares = weights / weights.sum()
        strength = (_STRENGTH + _LITTLE_TEXT / size) / size
        bases, penalties = [], []
        for level in self._levels:
            positions, contexts, ngrams = level.lookups
            here = shares[positions]
            for features, items in zip(level.features, (ngrams, contexts), strict=True):
                curvature = here.sum() / 4 + strength
                bases.append(_whitening(features, items[(here > 0) & (items != MISSING)]))
                bases[-1] /= np.sqrt(curvature)
                penalties += [strength / curvature] * len(features)
        cuts = list(pairwise(np.cumsum([0, *map(len, bases)])))
        penalty = np.array(penalties)

        def weights_at(point: F64) -> list[PerMass]:
            flat = [point[start:stop] @ b for b, (start, stop) in zip(bases, cuts, strict=True)]
            return list(map(PerMass, flat[::2], flat[1::2]))

        def objective(point: F64) -> tuple[float, F64]:
            loss, slopes = self._loss(weights_at(point), shares)
            gradient = np.concatenate([b @ slope for b, slope in zip(bases, slopes, strict=True)])
            return loss + (penalty * point**2).sum() / 2, gradient + penalty * point

        start = np.zeros(len(penalty))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=_STOPPING)
        return weights_at(found.x)

    def _forward(self, weights: list[PerMass]) -> tuple[F64, list[_Step]]:
        """Return each id's probability under some weights, and each level's step towards it."""
        probs, steps = np.full(len(self._ids), self._floor), []
        for level, pair in zip(self._levels, weights, strict=True):
            masses = reweigh(level.masses, level.features, pair)
            shares, backoffs = interpolate(level.run, masses, self._zeros)
            steps.append(_Step(shares, backoffs, np.empty(len(level.lookups.positions))))
            _forward_level(level.lookups, steps[-1], probs)
        return probs, steps

    def _loss(self, weights: list[PerMass], shares: F64) -> tuple[float, list[F64]]:
        """Return the mean loss, and its gradient in each level's two sets of weights."""
        probs, steps = self._forward(weights)
        credit, slopes = shares.copy(), list[F64]()
        for level, step in zip(self._levels[::-1], steps[::-1], strict=True):
            exponents = Masses(*(np.zeros(len(masses)) for masses in level.masses))
            through = np.zeros(level.run.size)
            _backward_level(level.lookups, level.run.owners, step, credit, through, exponents)
            slopes[:0] = [np.zeros(len(features)) for features in level.features]
            for features, values, slope in zip(level.features, exponents, slopes[:2], strict=True):
                _project(features.ravel(), values.astype(np.float32), slope)
        return -float((np.log(probs) * shares).sum()), slopes


def effective_size(weights: F64) -> float:
    """Return Kish's effective size of a text: copies of a line are no more evidence than one."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _whitening(features: F32, items: Array) -> F64:
    """Return a basis of weights in which the items' exponents are uncorrelated, of mean square 1.

    L-BFGS then needs tens of steps, not hundreds.
    """
    size = features.shape[1]
    # Sample also the items that the text never uses, or the fit could send their factors anywhere.
    picked = [i[:: len(i) // _MOMENT_SAMPLE + 1] for i in (items, np.arange(size))]
    sample = features.take(np.concatenate(picked), axis=1).astype(np.float64)
    moments = np.einsum("in,jn->ij", sample, sample) / sample.shape[1]
    return np.linalg.inv(np.linalg.cholesky(moments + _RIDGE * np.eye(len(features))))


@kernel
def _forward_level(lookups: _Lookups, step: _Step, probs: Out[F64]) -> None:
    """Turn each id's p(w|h') in `probs` into p(w|h), and fill in `step.own`."""
    positions, contexts, ngrams = lookups
    shares, backoffs, own = step
    for i in range(len(positions)):
        share = shares[ngrams[i]] * (ngrams[i] != MISSING)
        probs[positions[i]] = share + backoffs[contexts[i]] * probs[positions[i]]
        own[i] = share / probs[positions[i]]


@kernel
def _backward_level(
    lookups: _Lookups, owners: I32, step: _Step, credit: Out[F64], through: Out[F64],
    slopes: Masses,
) -> None:  # fmt: skip
    """Write to `slopes`, zero at first, the loss's derivative in the logarithm of each mass.

    credit[position] is the id's weight, times the fraction of its probability that comes from this
    level or below. After the call it is the same for the level below. `through`, zero at first,
    sums the credit by context, and owners[i] is the context of n-gram i. A mass's slope is the
    credit that its share of the context would lead one to expect, less the credit that it got.
    """
    positions, contexts, ngrams = lookups
    shares, backoffs, own = step
    kept, escape = slopes
    for i in range(len(positions)):
        arrived = credit[positions[i]]
        credit[positions[i]] = passed = arrived * (1 - own[i])
        through[contexts[i]] += arrived
        escape[contexts[i]] -= passed
        kept[ngrams[i]] -= arrived * own[i]
    for i in range(len(kept)):
        kept[i] += through[owners[i]] * shares[i]
    for i in range(len(escape)):
        escape[i] += through[i] * backoffs[i]


@kernel
def _project(features: F32, values: F32, sums: Out[F64]) -> None:
    """Add features @ values to sums, in lanes that the compiler can vectorise."""
    lanes = local(_LANES, np.float32)
    for feature in range(len(sums)):
        for i in range(_LANES):
            lanes[i] = 0
        for start in range(0, len(values), _LANES):
            part, row = values[start : start + _LANES], features[feature * len(values) + start :]
            for i in range(len(part)):
                lanes[i] += part[i] * row[i]
        for i in range(_LANES):
            sums[feature] += lanes[i]
