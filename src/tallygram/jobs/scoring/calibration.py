"""Set a filter's cut-off from text that is known to be good."""

import math
from collections.abc import Sequence

import numpy as np

from tallygram.jobs.scoring.criterion import Criterion, Cutoff
from tallygram.jobs.scoring.scored import Scored
from tallygram.jobs.scoring.scorer import Scorer
from tallygram.records.sources import Source, describe, text_only
from tallygram.runtime import host
from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import OPTION, DataError, warn
from tallygram.text.hashing import are_among, hash_lines

_FALSE_ALARMS = 0.01
_ENOUGH = 1 << 20  # Records to fit on. Whenever twice this many are held, half are dropped.


def calibrate(scorer: Scorer, good: Sequence[Source], rule: Criterion) -> Cutoff:
    """Fit the cut-off that a share `false_alarms` of such text would fail, whatever its length.

    The mean loss of a short record varies more, so the cut-off allows it more. The fit is a
    quantile regression of total loss on length. Each record is weighted by 1 / length, so that a
    few long ones do not decide it.
    """
    host.make_room_for_scipy()
    from scipy.optimize import minimize_scalar

    false_alarms = rule.false_alarms or _FALSE_ALARMS
    losses, lengths, weights, seen = _measure(scorer, good, rule)
    if (weights * seen).sum() > weights.sum() / 2:
        warn(
            f"most of {describe(good)} is the model's training text, so the cut-off will reject "
            "far more good text than asked; calibrate on held-out text"
        )
    total, needed = weights.sum(), math.ceil(1 / false_alarms)
    if total < needed:
        raise DataError(
            f"{describe(good)} has {total:,.0f} records, and {OPTION.false_alarms} "
            f"{false_alarms:g} needs at least {needed:,}; give more good text or allow more false "
            "alarms"
        )
    # A new record is as likely to take any of the total + 1 ranks.
    quantile = min((1 - false_alarms) * (total + 1) / total, 1.0)
    finite = np.isfinite(losses)
    if weights[finite].sum() < quantile * total:
        raise DataError(
            f"the model gives probability zero to over {false_alarms:.2%} of {describe(good)}; "
            f"train it with Kneser-Ney, or with {OPTION.open_vocabulary} and an {OPTION.alpha} "
            "above 0"
        )

    unequal = None if (weights == 1).all() else weights  # np.quantile is slower with weights.

    def fit(allowance: float) -> tuple[float, float]:
        """Return the best `loss` for an allowance, and the regression's (pinball) error."""
        rest = losses - allowance / lengths
        loss = float(np.quantile(rest, quantile, weights=unequal, method="inverted_cdf"))
        over = rest[finite] - loss
        return loss, float((weights[finite] * over * ((over > 0) - false_alarms)).sum())

    # With few records past the cut-off, or one length, the data says nothing about length.
    allowance = 0.0
    if total >= 2 * needed and lengths.min() < lengths.max():
        most = float(np.abs(losses * lengths)[finite].max()) + 1e-9
        best = minimize_scalar(lambda a: fit(a)[1], bounds=(0, most), options={"xatol": 1e-3})
        allowance = float(best.x)
    return Cutoff(fit(allowance)[0], allowance)


def _measure(scorer: Scorer, good: Sequence[Source], rule: Criterion) -> F64:
    """Return the figures of `_rows` for all the records, or for an even sample of many."""
    kept, size, seen, step = [np.empty((4, 0))], 0, 0, 1
    for rows in scorer.map(_rows, text_only(good), rule):
        kept.append(rows[:, -seen % step :: step])
        seen, size = seen + rows.shape[1], size + kept[-1].shape[1]
        if size > 2 * _ENOUGH:
            kept = [np.hstack(kept)[:, ::2]]
            size, step = kept[0].shape[1], 2 * step
    return np.hstack(kept)


def _rows(scored: Scored, rule: Criterion) -> F64:
    """Return each record's loss, length and weight, and the share of its lines seen in training."""
    hashes = hash_lines(scored.spans)
    seen = scored.by_record(are_among(hashes, scored.model.sequence_hashes).astype(np.int64))
    share = seen / scored.sequences.clip(1)
    rows = rule.losses(scored), scored.records.predictions, scored.weights, share
    return np.stack(rows)[:, scored.counted]
