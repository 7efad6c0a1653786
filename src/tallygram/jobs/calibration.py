"""Set a filter's cut-off from text that is known to be good."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.jobs.scoring import Scored, Scorer
from tallygram.records.sources import Source, describe
from tallygram.runtime.arrays import F64, Bool
from tallygram.runtime.errors import DataError

_ENOUGH = 1 << 20  # Records. Past twice this, every other one is dropped.


class Cutoff(NamedTuple):
    """A record passes if its mean loss is at most `loss + allowance / predictions`."""

    loss: float
    allowance: float = 0.0

    def passes(self, scored: Scored) -> Bool:
        """Judge each record."""
        return scored.losses - self.allowance / scored.records.predictions <= self.loss

    def __str__(self) -> str:
        return f"loss <= {self.loss:.4f}" + f" {self.allowance:+.4f} / predictions" * bool(self[1])


def calibrate(scorer: Scorer, good: Sequence[Source], false_alarms: float) -> Cutoff:
    """Fit the cut-off that a share `false_alarms` of such text would fail, whatever its length.

    It is a quantile regression of total loss on length, each record weighed by 1 / length so that
    a few long ones do not decide it.
    """
    from scipy.optimize import minimize_scalar

    losses, lengths, weights = _measure(scorer, good)
    total, needed = weights.sum(), math.ceil(1 / false_alarms)
    if total < needed:
        raise DataError(
            f"{describe(good)} has {total:,.0f} records, and --false-alarms {false_alarms:g} "
            f"needs at least {needed:,}; give more good text or allow more false alarms"
        )
    # A new record is as likely to take any of the total + 1 ranks.
    quantile = min((1 - false_alarms) * (total + 1) / total, 1.0)
    finite = np.isfinite(losses)
    if weights[finite].sum() < quantile * total:
        raise DataError(
            f"the model gives probability zero to over {false_alarms:.2%} of {describe(good)}; "
            "train it with Kneser-Ney, or with --open-vocabulary and an --alpha above 0"
        )

    def fit(allowance: float) -> tuple[float, float]:
        """Return the best `loss` for an allowance, and their pinball loss."""
        rest = losses - allowance / lengths
        loss = float(np.quantile(rest, quantile, weights=weights, method="inverted_cdf"))
        over = rest[finite] - loss
        return loss, float((weights[finite] * over * ((over > 0) - false_alarms)).sum())

    # With few records past the cut-off, or one length, the data says nothing about length.
    allowance = 0.0
    if total >= 2 * needed and lengths.min() < lengths.max():
        most = float((losses * lengths)[finite].max()) + 1e-9
        best = minimize_scalar(lambda a: fit(a)[1], bounds=(0, most), options={"xatol": 1e-3})
        allowance = float(best.x)
    return Cutoff(fit(allowance)[0], allowance)


def _measure(scorer: Scorer, good: Sequence[Source]) -> F64:
    """Return the loss, length and weight of evenly spaced records, as three rows."""
    kept, size, seen, step = [np.empty((3, 0))], 0, 0, 1
    for rows in scorer.map(_rows, good):
        kept.append(rows[:, -seen % step :: step])
        seen, size = seen + rows.shape[1], size + kept[-1].shape[1]
        if size > 2 * _ENOUGH:
            kept = [np.hstack(kept)[:, ::2]]
            size, step = kept[0].shape[1], 2 * step
    return np.hstack(kept)


def _rows(scored: Scored) -> F64:
    counted = ~scored.blank & (scored.weights > 0)
    return np.stack([scored.losses, scored.records.predictions, scored.weights])[:, counted]
