"""Compare orders and smoothers from one count table, on the known tokens of validation text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.score import score_tokens
from tallygram.counts.table import CountTable
from tallygram.estimate.additive import Additive
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.jobs.tune.held_out import HeldOut, gather, warn_of_overlap
from tallygram.jobs.tune.trials import Grid, Trial
from tallygram.records.sources import Source
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, spans
from tallygram.runtime.limits import MAX_ORDER
from tallygram.runtime.messages import inform
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START, UNKNOWN


@dataclass(frozen=True)
class Candidate(Mapping[str, Any]):
    """Settings that were tried, as attributes or by key. Losses are in nats, over known tokens."""

    order: int
    smoothing: str
    alpha: float | None
    """None unless the smoothing is additive."""
    tuned: bool
    """Whether this is Kneser-Ney with parameters fitted on the validation text."""
    train_loss: float
    valid_loss: float
    """If tuned, each half of the validation text is scored with a fit to the other half."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    @property
    def method(self) -> str:
        """The smoothing, with its alpha or its tuning."""
        alpha = "" if self.alpha is None else f", alpha {self.alpha:g}"
        return f"{'tuned ' * self.tuned}{self.smoothing}{alpha}"


class Tried(NamedTuple):
    """A candidate, with what it takes to keep it."""

    candidate: Candidate
    smoother: Smoother
    model: BackoffModel


class Found(NamedTuple):
    """The outcome of a search."""

    best: Tried
    """The lowest validation loss; of equals, the first."""
    candidates: tuple[Candidate, ...]
    at_edge: tuple[str, ...]
    overlap: float


def search(
    table: CountTable, grid: Grid, sources: Sequence[Source], resources: Resources, *, is_open: bool
) -> Found:
    """Estimate each of a grid's models and score it on validation text. Only the best is kept."""
    valid = gather(table, sources, resources.threads)
    warn_of_overlap(valid, sources)
    if not valid.is_whole:
        inform(f"candidates are compared on a sample of {len(valid.ids):,} validation tokens")
    filled = sum(size > 0 for size in table.trie.sizes)
    trials = grid.trials(filled, can_tune=valid.can_tune)
    candidates: list[Candidate] = []
    best = None
    with progress.task("Comparing", len(trials)) as advance, progress.reported_to(None):
        for trial in trials:
            if best and grid.is_hopeless(trial.order, best.candidate.order):
                break
            tried = _try(table.truncated(trial.order), trial, valid, resources, is_open)
            candidates.append(tried.candidate)
            if best is None or tried.candidate.valid_loss < best.candidate.valid_loss:
                best = tried
            del tried
            advance(1)
    assert best is not None
    edges = _edges(candidates, best.candidate, filled if filled < table.order else MAX_ORDER)
    return Found(best, tuple(candidates), tuple(edges), valid.overlap)


def _try(
    table: CountTable, trial: Trial, valid: HeldOut, resources: Resources, is_open: bool
) -> Tried:
    smoother, flattery = trial.smoother, np.empty(0)
    if trial.tuned:
        from tallygram.jobs.tune.kneser_ney import fit_and_cross_validate

        smoother, flattery = fit_and_cross_validate(table, valid, resources)
    model = estimate(table, smoother, resources, is_open=is_open)
    log_probs = score_tokens(model, valid.ids).log_probs
    log_probs[: len(flattery)] -= flattery
    known = (valid.ids != START) & (valid.ids != UNKNOWN)
    loss = 0.0 - float(np.average(log_probs[known], weights=valid.weights[known]))
    alpha = smoother.alpha if isinstance(smoother, Additive) else None
    settings = trial.order, smoother.name, alpha, trial.tuned
    return Tried(Candidate(*settings, _training_loss(table, model), loss), smoother, model)


def _training_loss(table: CountTable, model: BackoffModel) -> float:
    """-sum of c(hw) ln p(w|h) / sum of c(hw), over known w and whole contexts h.

    A context is whole if it has the full length or begins at the start.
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
                f"--{name} may do better"
            )
    return edges
