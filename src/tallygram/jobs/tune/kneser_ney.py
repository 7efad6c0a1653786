"""Tune Kneser-Ney on validation text."""

from collections.abc import Sequence

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Smoother
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.tuned.fitting import Fitter
from tallygram.jobs.held_out import HeldOut, sample_held_out, warn_of_overlap
from tallygram.records.sources import Source
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each

FITTED_IDS = 1 << 17
"""The most validation text that a fit reads. More would slow it, and gains under 0.1%."""


def fit_kneser_ney(table: CountTable, sources: Sequence[Source], resources: Resources) -> Smoother:
    """Return Kneser-Ney with its parameters fitted to validation text."""
    valid = sample_held_out(table, sources, resources.threads, FITTED_IDS)
    warn_of_overlap(valid, sources)
    return tuned_on(table, valid, resources)


def tuned_on(table: CountTable, valid: HeldOut, resources: Resources) -> Smoother:
    """Return Kneser-Ney with its parameters fitted to the first FITTED_IDS of some ids."""
    if not valid.can_tune:
        return KneserNey()
    with progress.task("Tuning", None):
        fitter = Fitter(table, valid.ids[:FITTED_IDS], resources)
        return KneserNey(fit=fitter.fit(valid.weights[:FITTED_IDS]))


def fit_and_cross_validate(
    table: CountTable, valid: HeldOut, resources: Resources
) -> tuple[Smoother, F64]:
    """Return tuned Kneser-Ney, and the optimism of its fit for each of the first FITTED_IDS ids.

    A model scores too well on the text that it was fitted to, which would be unfair to the other
    candidates. So each half of the text is also scored under a fit to the other half. If an id has
    ln p = -2.0 under the whole fit and -2.1 under the other half's, its optimism is 0.1.
    """
    ids, weights = valid.ids[:FITTED_IDS], valid.weights[:FITTED_IDS]
    fitter = Fitter(table, ids, resources)
    is_early = np.arange(len(ids)) < len(ids) // 2
    fits = each(fitter.fit, [weights, weights * is_early, weights * ~is_early], resources.threads)
    whole, early, late = map(fitter.log_probs, fits)
    return KneserNey(fit=fits[0]), whole - np.where(is_early, late, early)
