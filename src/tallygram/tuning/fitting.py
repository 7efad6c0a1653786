"""Fit Kneser-Ney, or a blend, to validation text: for `train`, or as a candidate of `tune`."""

from collections.abc import Sequence

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend.model import Blend
from tallygram.blend.training import GateFitter, Validation, train_blend
from tallygram.blend.views import counted_windows
from tallygram.counts.table import CountTable
from tallygram.estimate.fitting import Fitter
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.records.sources import BatchSource, Source, describe, read
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import OPTION, DataError, UsageError, warn
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.tuning.held_out import HeldOut, sample_held_out, warn_of_overlap

_FITTED_IDS = 1 << 17
"""The most validation text that a fit reads. More would slow it, and gains under 0.1%."""
_GATE_IDS = 1 << 18  # The most validation text that a gate is fitted to.
_FEWEST_KNOWN = 10
_TRAINING_SAMPLE = 1 << 16


def fit_kneser_ney(table: CountTable, sources: Sequence[Source], resources: Resources) -> Smoother:
    """Return Kneser-Ney with its parameters fitted to validation text."""
    valid = sample_held_out(table, sources, resources.threads, _FITTED_IDS)
    warn_of_overlap(valid, sources)
    return _tuned_on(table, valid, resources)


def _tuned_on(table: CountTable, valid: HeldOut, resources: Resources) -> Smoother:
    """Return Kneser-Ney with its parameters fitted to the first _FITTED_IDS of some ids."""
    if not valid.can_tune:
        return KneserNey()
    with progress.task("Tuning", None):
        fitter = Fitter(table, valid.ids[:_FITTED_IDS], resources)
        return KneserNey(fit=fitter.fit(valid.weights[:_FITTED_IDS]))


def fit_and_cross_validate(
    table: CountTable, valid: HeldOut, resources: Resources
) -> tuple[Smoother, F64]:
    """Return tuned Kneser-Ney, and the optimism of its fit for each of the first _FITTED_IDS ids.

    A model scores too well on the text that it was fitted to, which would be unfair to the other
    candidates. So each half of the text is also scored under a fit to the other half. If an id has
    ln p = -2.0 under the whole fit and -2.1 under the other half's, its optimism is 0.1.
    """
    ids, weights = valid.ids[:_FITTED_IDS], valid.weights[:_FITTED_IDS]
    fitter = Fitter(table, ids, resources)
    is_early = np.arange(len(ids)) < len(ids) // 2
    fits = each(fitter.fit, [weights, weights * is_early, weights * ~is_early], resources.threads)
    whole, early, late = map(fitter.log_probs, fits)
    return KneserNey(fit=fits[0]), whole - np.where(is_early, late, early)


def fit_blend(
    table: CountTable, sources: Sequence[Source], resources: Resources, *, cache: bool
) -> Blend:
    """Tune Kneser-Ney on validation text, and blend it with other views of the same counts."""
    name, documents = describe(sources), None
    if cache:  # The text is then read twice, which a pipe does not allow.
        batches = list(read(table.preparation.records(sources)))
        sources = [BatchSource(name, lambda: iter(batches))]
        # The weight of the cache is fitted to a sample of whole records.
        sample = sample_held_out(table, sources, resources.threads, _GATE_IDS, by_record=True)
        documents = Validation(sample.ids, sample.weights, sample.starts)
        is_by_line = np.count_nonzero(sample.ids == START) == len(sample.starts)
        if is_by_line and table.preparation.split_into != "none":
            warn(
                f"each record of {name} is one sequence, so the cache learns to remember only "
                "that far; to remember documents, give each as one field or one Python string"
            )
    valid = sample_held_out(table, sources, resources.threads, _GATE_IDS)
    check_blend(table, valid, name)
    warn_of_overlap(valid, sources)
    base = estimate(table, _tuned_on(table, valid, resources), resources)
    return train_blend(table, base, Validation(valid.ids, valid.weights), documents, resources)


def check_blend(table: CountTable, valid: HeldOut, name: str) -> None:
    """Refuse counts or validation text from which no blend can be made."""
    if table.order < 2:
        raise UsageError(
            f"{OPTION.blend} needs some context to look at; use {OPTION.order(2)} or more"
        )
    if not valid.can_tune:
        raise DataError(
            f"every sequence in {name} also occurs in training, so a blend fitted to it would only "
            f"memorise; give {OPTION.valid} text that is held out, or let tune {OPTION.blend} "
            "split the corpus"
        )
    if np.count_nonzero((valid.ids != START) & (valid.ids != UNKNOWN)) < _FEWEST_KNOWN:
        raise DataError(
            f"{name} has fewer than {_FEWEST_KNOWN} known tokens, too few to fit a blend; "
            "hold out about a tenth of the text"
        )


def blend_and_cross_validate(
    table: CountTable, base: BackoffModel, valid: HeldOut, resources: Resources
) -> tuple[Blend, F64]:
    """Return a blend, and ln p of each validation id under a gate that was not fitted to it."""
    fitted = Validation(valid.ids[:_GATE_IDS], valid.weights[:_GATE_IDS])
    blend = train_blend(table, base, fitted, None, resources)
    log_probs = blend.score_ids(valid.ids).log_probs
    fitter = GateFitter(blend.parts, blend.codings, fitted, table)
    log_probs[: len(fitted.ids)][fitter.known] -= fitter.optimism(blend.plain, resources.threads)
    return blend, log_probs


def training_loss(table: CountTable, blend: Blend) -> float:
    """Return the loss on the training text's known tokens, or on an even sample of many."""
    windows, counts = counted_windows(table)
    counts = counts * (windows[0] != UNKNOWN)
    running = counts.cumsum() * min(_TRAINING_SAMPLE / counts.sum(), 1)
    counts = np.diff(np.rint(running), prepend=0)
    # Each row is a window's ids, oldest first, and an END that separates it from the next row.
    rows = np.roll(windows[::-1, counts > 0].T, -1, axis=1)
    rows[:, -1] = END
    log_probs = blend.score_ids(rows.ravel()).log_probs.reshape(rows.shape)[:, -2]
    return -float(np.average(log_probs, weights=counts[counts > 0]))
