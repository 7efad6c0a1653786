"""Modified Kneser-Ney smoothing, as Chen and Goodman define it and KenLM computes it."""

from dataclasses import dataclass, field
from typing import Any

from tallygram.counts.table import CountTable
from tallygram.estimate.discounting import AdjustedCounts, discount
from tallygram.estimate.interpolation import CountedRun, Estimator, Masses, Smoother
from tallygram.estimate.tuned.features import Features, Fit, reweigh
from tallygram.runtime.resources import Resources
from tallygram.text.spans import UNKNOWN


@dataclass(frozen=True)
class KneserNey(Smoother):
    """p(w|h) = (a(hw) - D(a(hw))) / S(h) + gamma(h) p(w|shorter h), over adjusted counts a.

    S(h) is the sum of a(hw), and gamma(h) the sum of D(a(hw)) over S(h). Given validation text,
    `tg.train` and `tg.tune` scale each of these masses by a fitted factor.
    """

    fit: Fit | None = field(default=None, repr=False, kw_only=True)

    name = "kneser-ney"
    always_open = True

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Find each order's discounts in closed form, and apply the fit if there is one."""
        adjusted = AdjustedCounts(table, resources)
        settings: dict[str, Any] = {
            "discounts": [level[1:].tolist() for level in adjusted.discounts],
            "fixed_discount_orders": adjusted.fixed_orders,
        }

        def closed_form(run: CountedRun) -> Masses:
            counts = adjusted.of(run.level, run.nodes)
            return discount(run, counts, adjusted.discounts[run.level])

        if (fit := self.fit) is None:
            return Estimator(closed_form, settings)
        features = Features(table, adjusted, resources)

        def tuned(run: CountedRun) -> Masses:
            values = features.of(run.level, run.contexts, run.nodes, run.owners)
            masses = reweigh(closed_form(run), values, fit.of(run.level))
            if run.level == 0:
                masses.kept[UNKNOWN] += fit.unknown_boost * masses.escape[0] / vocabulary_size
            return masses

        return Estimator(tuned, settings | fit.settings)
