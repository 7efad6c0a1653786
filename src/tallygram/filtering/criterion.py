"""What a filter judges records by, and its cut-off, which is given or is fitted to good text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.records.sources import Source, describe, text_only
from tallygram.runtime import resources
from tallygram.runtime.arrays import F64, Bool, offsets_of
from tallygram.runtime.errors import OPTION, DataError, UsageError, warn
from tallygram.runtime.limits import real_number, shown
from tallygram.scoring.scored import Scored, score_batch
from tallygram.scoring.scorer import Scorer
from tallygram.text.hashing import are_among, hash_lines
from tallygram.text.spans import UNKNOWN

_FALSE_ALARMS = 0.01
_ENOUGH = 1 << 20  # Records to fit on. Whenever twice this many are held, half are dropped.


class Cutoff(NamedTuple):
    """A record passes if its loss is over `above` and at most `loss + allowance / predictions`."""

    loss: float
    allowance: float = 0.0
    above: float = -math.inf

    def passes(self, losses: F64, scored: Scored) -> Bool:
        """Judge each record by its loss. One with no tokens never passes."""
        passes = (losses - self.allowance / scored.records.predictions <= self.loss) & ~scored.blank
        return passes if self.above == -math.inf else passes & (losses > self.above)

    def __str__(self) -> str:
        lower = "" if self.above == -math.inf else f"{self.above:.4f} < "
        return f"{lower}loss <= {self.loss:.4f} + {self.allowance:.4f} / predictions"


@dataclass(frozen=True)
class Criterion:
    """The options that choose records, checked. `CriterionOptions` describes them."""

    max_loss: float | None = None
    min_loss: float | None = None
    keep: float | Sequence[float] | None = None
    calibrate: bool = False
    """Whether there is good text to fit the cut-off to."""
    false_alarms: float | None = None
    invert: bool = False
    by: str = "spelled"
    against: LanguageModel | None = None

    def __post_init__(self) -> None:
        if self.by not in ("spelled", "loss"):
            raise UsageError(f"{OPTION.by} must be spelled or loss, not {shown(self.by)}")
        given = (self.max_loss is not None) + (self.keep is not None) + self.calibrate
        if given > 1 or (not given and self.min_loss is None):
            raise UsageError(
                f"give exactly one of {OPTION.max_loss}, {OPTION.keep} and {OPTION.calibrate}, or "
                f"else {OPTION.min_loss}"
            )
        least = 0 if self.against is None else -math.inf  # A difference may be negative.
        for name, limit in (OPTION.max_loss, self.max_loss), (OPTION.min_loss, self.min_loss):
            if limit is not None:
                real_number(name, limit, least)
        if (
            self.min_loss is not None
            and self.max_loss is not None
            and self.min_loss > self.max_loss
        ):
            raise UsageError(
                f"{OPTION.min_loss} is above {OPTION.max_loss}, so nothing would be kept"
            )
        if self.keep is not None:
            if self.min_loss is not None:
                raise UsageError(
                    f"{OPTION.min_loss} does not go with {OPTION.keep}; give a band, such as "
                    "0.1,0.5"
                )
            self.band()
        if self.false_alarms is not None:
            real_number(OPTION.false_alarms, self.false_alarms, 1e-6, 0.99)
            if not self.calibrate:
                raise UsageError(f"{OPTION.false_alarms} goes with {OPTION.calibrate}")

    def band(self) -> tuple[float, float]:
        """Return the shares between which `keep` lies: 0.3 is the band from 0 to 0.3."""
        keep = self.keep.tolist() if isinstance(self.keep, np.ndarray) else self.keep
        given = keep if isinstance(keep, list | tuple) else [keep]
        shares = [real_number(OPTION.keep, share, 0, 1) for share in given]
        if len(shares) == 1:
            return 0.0, shares[0]
        if len(shares) != 2 or shares[0] >= shares[1]:
            raise UsageError(
                f"{OPTION.keep} takes one share, or a band of two with the lower first, such as "
                f"0.3,0.6; not {','.join(f'{share:g}' for share in shares)}"
            )
        return shares[0], shares[1]

    def losses(self, scored: Scored) -> F64:
        """Return the figure that each record is judged by. Lower is better.

        With `against`, it is the difference of two losses (Moore and Lewis, 2010). Both are taken
        over the first model's predictions, so the models may split the text differently.
        """
        log_probs = self._log_probs(scored)
        if self.against is not None:
            general = self._log_probs(score_batch(self.against, scored.batch))
            stands_alone = _is_foreign(scored) if self.by == "spelled" else log_probs == -np.inf
            log_probs = log_probs - np.where(stands_alone, 0, general)
        return scored.mean_losses(log_probs)

    def _log_probs(self, scored: Scored) -> F64:
        return scored.records.log_prob if self.by == "loss" else scored.log_probs_spelled()


def _is_foreign(scored: Scored) -> Bool:
    """Tell the records that a model mostly does not know, or predicts worse than a uniform guess.

    Two models that both fail on base64 fail by very different amounts, and which fails less says
    nothing about the domain. So such a record has nothing subtracted from its loss.
    """
    sizes = scored.spans.lengths.clip(0).astype(np.int64)
    unknown_less_known = offsets_of(np.where(scored.ids == UNKNOWN, sizes, -sizes))
    is_mostly_unknown = np.diff(unknown_less_known[scored.bounds]) > 0
    return is_mostly_unknown | (scored.losses > math.log(scored.model.vocabulary_size))


def calibrate(scorer: Scorer, good: Sequence[Source], rule: Criterion) -> Cutoff:
    """Fit the cut-off that a share `false_alarms` of such text would fail, whatever its length.

    The mean loss of a short record varies more, so the cut-off allows it more. The fit is a
    quantile regression of total loss on length. Each record is weighted by 1 / length, so that a
    few long ones do not decide it.
    """
    resources.make_room_for_scipy()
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
    """Return the figures of `_figures` for all the records, or for an even sample of many."""
    kept, size, seen, step = [np.empty((4, 0))], 0, 0, 1
    for figures in scorer.map(_figures, text_only(good), rule):
        kept.append(figures[:, -seen % step :: step])
        seen, size = seen + figures.shape[1], size + kept[-1].shape[1]
        if size > 2 * _ENOUGH:
            kept = [np.hstack(kept)[:, ::2]]
            size, step = kept[0].shape[1], 2 * step
    return np.hstack(kept)


def _figures(scored: Scored, rule: Criterion) -> F64:
    """Return each record's loss, length and weight, and the share of its lines seen in training."""
    hashes = hash_lines(scored.spans)
    seen = scored.by_record(are_among(hashes, scored.model.sequence_hashes).astype(np.int64))
    share = seen / scored.sequences.clip(1)
    figures = rule.losses(scored), scored.records.predictions, scored.weights, share
    return np.stack(figures)[:, scored.counted]
