"""What a filter judges records by, and its cut-off, which is given or is fitted to good text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.records.reports import Columns
from tallygram.records.sources import Source, describe, text_only
from tallygram.runtime import resources
from tallygram.runtime.arrays import F64, Bool
from tallygram.runtime.errors import OPTION, DataError, UsageError, warn
from tallygram.runtime.limits import real_number
from tallygram.scoring.scored import Scored
from tallygram.scoring.scorer import Scorer
from tallygram.scoring.tables import record_columns
from tallygram.text.hashing import are_among, hash_lines

_FALSE_ALARMS = 0.01
_SHORT, _UNTESTED_ALLOWANCE = 10, 20.0  # Predictions; and nats, which is about one unknown word.
_ENOUGH = 1 << 20  # Records to fit on. Whenever twice this many are held, half are dropped.


class Cutoff(NamedTuple):
    """Limits on the columns of `score`, named as options: `filter(**cutoff._asdict())` uses them.

    A record passes if it has tokens, and each figure is over its minimum and at most its maximum.
    """

    min_loss: float | None = None
    max_loss: float | None = None
    max_perplexity: float | None = None
    min_loss_spelled: float | None = None
    max_loss_spelled: float | None = None
    max_repeated: float = 0.5
    allowance: float | None = None
    """This many nats, divided by a record's predictions, are taken off its `loss_spelled`."""

    def limits(self) -> list[tuple[str, str, float]]:
        """Return the limits that are set, each such as `("max", "loss", 3.0)`."""
        pairs = ((name, x) for name, x in self._asdict().items() if name != "allowance")
        return [(name[:3], name[4:], limit) for name, limit in pairs if limit is not None]

    def figures(self) -> set[str]:
        """Return the names of the losses that have a limit. Perplexity is one."""
        return {name for _, name, _ in self.limits()} - {"repeated"}

    def passes(self, columns: Columns) -> Bool:
        """Judge each record by its columns."""
        passes: Bool = ~columns["blank"]
        for side, name, limit in self.limits():
            values = columns[name]
            if name == "loss_spelled" and self.allowance:
                values = values - self.allowance / columns["predictions"]
            passes &= values > limit if side == "min" else values <= limit
        return passes

    def __str__(self) -> str:
        """Give `passes` as SQL on the columns of `score`, with every digit."""
        tests = []
        for side, name, limit in self.limits():
            sign, nats = "-+"[(self.allowance or 0) < 0], abs(self.allowance or 0)
            allowed = f" {sign} {nats} / predictions" if nats and name == "loss_spelled" else ""
            tests.append(f"{name}{allowed} {'>' if side == 'min' else '<='} {limit}")
        return " and ".join([*tests, "predictions > 1"])  # A blank record predicts only its end.


@dataclass(frozen=True)
class Criterion:
    """The options that choose records, checked. `CriterionOptions` describes them."""

    given: Cutoff
    keep: float | Sequence[float] | None = None
    calibrate: bool = False
    """Whether there is good text to fit the cut-off to."""
    false_alarms: float | None = None
    invert: bool = False
    against: LanguageModel | None = None

    def __post_init__(self) -> None:
        given, figures = self.given, self.given.figures()
        has_maximum = any(side == "max" and name in figures for side, name, _ in given.limits())
        ways = has_maximum + (self.keep is not None) + self.calibrate
        if ways > 1 or not (ways or figures):
            raise UsageError(
                f"give exactly one of {OPTION.keep}, {OPTION.calibrate} and a limit, such as "
                f"{OPTION.max_loss_spelled}, {OPTION.max_loss} or {OPTION.max_perplexity}"
            )
        least = 0 if self.against is None else -math.inf  # A difference may be negative.
        lowest = {name: limit for side, name, limit in given.limits() if side == "min"}
        for side, name, limit in given.limits():
            option, span = OPTION[f"{side}_{name}"], (0, 1) if name == "repeated" else (least,)
            real_number(option, limit, *span)
            if side == "min" and self.keep is not None:
                raise UsageError(
                    f"{option} does not go with {OPTION.keep}; give a band, such as 0.1,0.5"
                )
            if side == "max" and lowest.get(name, limit) > limit:
                raise UsageError(
                    f"{OPTION[f'min_{name}']} is above {option}, so nothing would be kept"
                )
        if given.allowance is not None:
            real_number(OPTION.allowance, given.allowance, -1e9, 1e9)
            if self.calibrate or (self.keep is None and "loss_spelled" not in figures):
                raise UsageError(
                    f"{OPTION.allowance} goes with {OPTION.max_loss_spelled} or {OPTION.keep}"
                )
        if self.keep is not None:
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
        """Return the best limit for an allowance, and the regression's (pinball) error."""
        rest = losses - allowance / lengths
        loss = float(np.quantile(rest, quantile, weights=unequal, method="inverted_cdf"))
        over = rest[finite] - loss
        return loss, float((weights[finite] * over * ((over > 0) - false_alarms)).sum())

    # With few records past the cut-off, or one length, the data says nothing about length.
    allowance = 0.0
    if total >= 2 * needed and lengths.min() < lengths.max():
        most = float(np.abs(losses * lengths)[finite].max()) + 1e-9
        if np.quantile(lengths, 0.05) > _SHORT:  # Nothing shows what a short record deserves.
            most = min(most, _UNTESTED_ALLOWANCE)
        best = minimize_scalar(lambda a: fit(a)[1], bounds=(0, most), options={"xatol": 1e-3})
        allowance = float(best.x)
    return rule.given._replace(max_loss_spelled=fit(allowance)[0], allowance=allowance)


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
    columns = record_columns(scored, ("loss_spelled", "predictions", "weight"), rule.against)
    return np.stack([*columns.values(), share])[:, scored.counted]
