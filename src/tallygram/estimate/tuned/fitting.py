"""Fit tuned Kneser-Ney's weights to held-out text.

The fit minimises the loss of the known tokens, plus a prior that pulls every factor towards 1:

    -sum of ln p(w|h)  +  strength / 2 * sum over levels of the mean square of ln(factor)
"""

from itertools import pairwise

import numpy as np

from tallygram.backoff.search import MISSING
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import interpolate
from tallygram.estimate.tuned.features import Fit, Pair, reweigh
from tallygram.estimate.tuned.held_out import Visits, visit
from tallygram.runtime import host
from tallygram.runtime.arrays import F32, F64, I32, Array, Out
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START, UNKNOWN

_STRENGTH = 20.0
_LITTLE_TEXT = 6e5  # Over the number of predictions, it adds to the strength.
_RIDGE = 0.1  # Holds back the features that hardly vary in the held-out text.
_MOMENT_SAMPLE = 1024
_STOPPING = {"maxiter": 40, "ftol": 5e-6, "gtol": 0.0}
_DIGITS = 5
_LANES = 256


class Fitter:
    """Held-out ids, ready to be fitted with any weight for each."""

    def __init__(self, table: CountTable, ids: I32, resources: Resources) -> None:
        self._levels = list(visit(table, ids, resources))
        self._order, self._ids = table.order, ids
        self._floor = 1 / (len(table.vocabulary) - 1)
        # If training counted the unknown class, it is one more token.
        self._unknown = (ids == UNKNOWN) & (not table.has_unknown)

    def fit(self, weights: F64) -> Fit:
        """Return the best parameters for the ids, each counted by its weight."""
        known = np.where(self._unknown | (self._ids == START), 0.0, weights)
        fitted = closed_form = [
            Pair(*(np.zeros(len(features)) for features in level.features))
            for level in self._levels
        ]
        if known.any():
            fitted = self._minimise(known)
        beyond = [()] * (self._order - len(fitted))
        kept, escape = (
            (*(tuple((np.round(values, _DIGITS) + 0.0).tolist()) for values in side), *beyond)
            for side in zip(*fitted, strict=True)
        )
        return Fit(kept, escape, self._boost(closed_form, fitted, weights))

    def log_probs(self, fit: Fit) -> F64:
        """Return ln p of each id, nearly: long rows are thinned and the boost is left out."""
        return np.log(self._forward([fit.of(level) for level in range(len(self._levels))])[0])

    def _boost(self, closed_form: list[Pair], fitted: list[Pair], weights: F64) -> float:
        """Give unknown tokens back what the fit took from them, so that no gain is at their cost.

        The first START has the probability of an unknown token with no context, and counts as one.
        """
        counted = weights * self._unknown
        counted[0] = 1
        used = counted > 0
        lost = np.log(self._forward(closed_form)[0][used] / self._forward(fitted)[0][used])
        return round(max(float(np.expm1(np.average(lost, weights=counted[used]))), 0.0), _DIGITS)

    def _minimise(self, weights: F64) -> list[Pair]:
        host.make_room_for_scipy()
        from scipy.optimize import minimize

        # Copies of a sequence are no more evidence than one. This is Kish's effective size.
        size = weights.sum() ** 2 / np.square(weights).sum()
        shares = weights / weights.sum()
        strength = (_STRENGTH + _LITTLE_TEXT / size) / size
        bases, stiffness = [], []
        for level in self._levels:
            here = shares[level.positions]
            for features, items in zip(level.features, (level.ngrams, level.contexts), strict=True):
                curvature = here.sum() / 4 + strength
                bases.append(_whitening(features, items[(here > 0) & (items != MISSING)]))
                bases[-1] /= np.sqrt(curvature)
                stiffness += [strength / curvature] * len(features)
        cuts = list(pairwise(np.cumsum([0, *map(len, bases)])))
        pull = np.array(stiffness)

        def weights_at(point: F64) -> list[Pair]:
            flat = [point[start:stop] @ b for b, (start, stop) in zip(bases, cuts, strict=True)]
            return list(map(Pair, flat[::2], flat[1::2]))

        def objective(point: F64) -> tuple[float, F64]:
            loss, slopes = self._loss(weights_at(point), shares)
            gradient = np.concatenate([b @ slope for b, slope in zip(bases, slopes, strict=True)])
            return loss + (pull * point**2).sum() / 2, gradient + pull * point

        start = np.zeros(len(pull))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=_STOPPING)
        return weights_at(found.x)

    def _forward(self, weights: list[Pair]) -> tuple[F64, list[tuple[F64, F64, F64]]]:
        """Return each id's probability, and each level's shares, back-offs and own parts."""
        probs, steps = np.full(len(self._ids), self._floor), []
        for level, pair in zip(self._levels, weights, strict=True):
            shares, backoffs = interpolate(level.rows, reweigh(level.masses, level.features, pair))
            own = np.empty(len(level.positions))
            _ascend(*level[:3], shares, backoffs, probs, own)
            steps.append((shares, backoffs, own))
        return probs, steps

    def _loss(self, weights: list[Pair], shares: F64) -> tuple[float, list[F64]]:
        """Return the mean loss, and its gradient in each level's two sets of weights."""
        probs, steps = self._forward(weights)
        blame, slopes = shares.copy(), list[F64]()
        for level, step in zip(self._levels[::-1], steps[::-1], strict=True):
            slopes[:0] = _slopes(level, step, blame)
        return -float((np.log(probs) * shares).sum()), slopes


def _whitening(features: F32, items: Array) -> F64:
    """Return a basis of weights in which the items' exponents are uncorrelated, of mean square 1.

    L-BFGS then needs tens of steps, not hundreds.
    """
    size = features.shape[1]
    # Items that no position visits join in, or the fit could send their factors anywhere.
    picked = [i[:: len(i) // _MOMENT_SAMPLE + 1] for i in (items, np.arange(size))]
    sample = features.take(np.concatenate(picked), axis=1).astype(np.float64)
    moments = np.einsum("in,jn->ij", sample, sample) / sample.shape[1]
    return np.linalg.inv(np.linalg.cholesky(moments + _RIDGE * np.eye(len(features))))


def _slopes(level: Visits, step: tuple[F64, F64, F64], blame: F64) -> list[F64]:
    exponents = [np.zeros(len(masses)) for masses in level.masses]
    through = np.zeros(level.rows.size)
    _descend(*level[:3], level.rows.owners, *step, blame, through, *exponents)
    slopes = [np.zeros(len(features)) for features in level.features]
    for features, values, slope in zip(level.features, exponents, slopes, strict=True):
        _project(features.ravel(), values.astype(np.float32), slope)
    return slopes


@kernel
def _ascend(
    positions: I32, contexts: I32, ngrams: I32, shares: F64, backoffs: F64, probs: Out[F64],
    own: Out[F64],
) -> None:  # fmt: skip
    """Take probs up one level, and record the part of each that this level gave."""
    for i in range(len(positions)):
        share = shares[ngrams[i]] * (ngrams[i] != MISSING)
        probs[positions[i]] = share + backoffs[contexts[i]] * probs[positions[i]]
        own[i] = share / probs[positions[i]]


@kernel
def _descend(
    positions: I32, contexts: I32, ngrams: I32, groups: I32, shares: F64, backoffs: F64, own: F64,
    blame: Out[F64], through: Out[F64], kept: Out[F64], escape: Out[F64],
) -> None:  # fmt: skip
    """Take blame down one level, and give the loss's slope in the logarithm of each mass.

    The slope is the use that the mass's share predicts, less the use that was made of it.
    """
    for i in range(len(positions)):
        arrived = blame[positions[i]]
        blame[positions[i]] = passed = arrived * (1 - own[i])
        through[contexts[i]] += arrived
        escape[contexts[i]] -= passed
        kept[ngrams[i]] -= arrived * own[i]
    for i in range(len(kept)):
        kept[i] += through[groups[i]] * shares[i]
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
