"""Compare orders and smoothers from one count table, on the known tokens of validation text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.protocol import LanguageModel
from tallygram.counts.table import CountTable
from tallygram.estimate.additive import Additive
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.jobs.held_out import HeldOut, sample_held_out, warn_of_overlap
from tallygram.jobs.tune.report import Candidate
from tallygram.jobs.tune.trials import Grid, Trial
from tallygram.records.sources import Source, describe
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, spans
from tallygram.runtime.errors import OPTION, inform
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START, UNKNOWN


class Tried(NamedTuple):
    """A candidate, with the smoother and the model that it describes."""

    candidate: Candidate
    smoother: Smoother
    model: LanguageModel


class SearchResult(NamedTuple):
    """The outcome of a search."""

    best: Tried
    """The one with the lowest validation loss. In a tie, the first that was tried."""
    candidates: tuple[Candidate, ...]
    at_edge: tuple[str, ...]
    """The settings, of `order` and `alpha`, whose best value was the lowest or highest tried."""
    overlap: float
    """The share of the validation sequences that also occur in training."""


def search(
    table: CountTable, grid: Grid, sources: Sequence[Source], resources: Resources, *, is_open: bool
) -> SearchResult:
    """Estimate each of a grid's models and score it on validation text. Only the best is kept."""
    valid = sample_held_out(table, sources, resources.threads)
    warn_of_overlap(valid, sources)
    if not valid.is_whole:
        inform(f"candidates are compared on a sample of {len(valid.ids):,} validation tokens")
    useful_order = sum(size > 0 for size in table.trie.sizes)  # Higher orders have no n-grams.
    trials = grid.trials(useful_order, can_tune=valid.can_tune)
    if grid.blend:
        from tallygram.jobs.tune.blend import check_blend

        trials.append(grid.blend_trial(table.preparation.unit, useful_order))
        check_blend(table.truncated(trials[-1].order), valid, describe(sources))
    candidates: list[Candidate] = []
    best = None
    with progress.task("Comparing", len(trials)) as advance, progress.reported_to(None):
        for trial in trials:
            if best and not trial.blend and grid.is_hopeless(trial.order, best.candidate.order):
                continue
            tried = _try(table.truncated(trial.order), trial, valid, resources, is_open)
            candidates.append(tried.candidate)
            if best is None or tried.candidate.valid_loss < best.candidate.valid_loss:
                best = tried
            del tried  # Free a losing model before the next is estimated.
            advance(1)
    assert best is not None
    edges = _edges(
        candidates, best.candidate, useful_order if useful_order < table.order else MAX_ORDER
    )
    return SearchResult(best, tuple(candidates), tuple(edges), valid.overlap)


def _try(
    table: CountTable, trial: Trial, valid: HeldOut, resources: Resources, is_open: bool
) -> Tried:
    """Estimate one model and score it. A tuned one's loss is corrected for its fit to `valid`."""
    smoother, optimism = trial.smoother, np.empty(0)
    if trial.tuned:
        from tallygram.jobs.tune.kneser_ney import fit_and_cross_validate

        smoother, optimism = fit_and_cross_validate(table, valid, resources)
    plain = estimate(table, smoother, resources, is_open=is_open)
    model: LanguageModel
    if trial.blend:
        from tallygram.jobs.tune import blend

        model, log_probs = blend.blend_and_cross_validate(table, plain, valid, resources)
        train_loss = blend.training_loss(table, model)
    else:
        model, log_probs = plain, plain.score_ids(valid.ids).log_probs
        train_loss = _training_loss(table, plain)
    log_probs[: len(optimism)] -= optimism
    known = (valid.ids != START) & (valid.ids != UNKNOWN)
    loss = 0.0 - float(np.average(log_probs[known], weights=valid.weights[known]))  # Never -0.0.
    alpha = smoother.alpha if isinstance(smoother, Additive) else None
    settings = trial.order, model.settings["smoothing"], alpha, trial.tuned
    return Tried(Candidate(*settings, train_loss, loss), smoother, model)


def _training_loss(table: CountTable, model: BackoffModel) -> float:
    """Return the loss on the training text's known tokens, from the counts alone.

    In a trigram model, a training token is predicted by a trigram or, near the start, by a shorter
    n-gram that begins with START. The loss is -sum of c(hw) ln p(w|h) / sum of c(hw) over those.
    """
    sums: F64 = np.zeros(2)
    for level, size in enumerate(table.trie.sizes):
        for nodes in spans(size if level == table.order - 1 else table.trie.anchored(level)):
            counts = table.counts[level][nodes] * (table.trie.tokens[level][nodes] != UNKNOWN)
            log_probs = np.where(counts > 0, model.log_probs[level][nodes], 0)
            sums += (counts * log_probs).sum(), counts.sum()
    return 0.0 - float(sums[0] / sums[1])


def _edges(candidates: Sequence[Candidate], best: Candidate, useful_order: int) -> list[str]:
    """Log and return the settings whose best value is at an edge, with more to try beyond it."""
    rivals = [c for c in candidates if c.smoothing == best.smoothing]
    limits = {"order": (1, useful_order), "alpha": (0, np.inf)}
    edges: list[str] = []
    if len({rival.valid_loss for rival in rivals}) == 1:
        return edges
    for name, (least, most) in limits.items():
        tried = sorted({candidate[name] for candidate in rivals})
        if len(tried) > 1 and best[name] in (tried[0], tried[-1]) and least < best[name] < most:
            edges.append(name)
            side = "lower" if best[name] == tried[0] else "higher"
            inform(
                f"the best {name}, {best[name]:g}, is at the edge of the range tried; a {side} "
                f"{OPTION[name]} may do better"
            )
    return edges
