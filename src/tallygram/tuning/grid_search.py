"""Compare orders and smoothers from one count table, on the known tokens of validation text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.smoothers import Additive, WittenBell, smoother_of
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, spans
from tallygram.runtime.errors import OPTION, UsageError, inform
from tallygram.runtime.limits import MAX_ORDER, whole_number
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START, UNKNOWN
from tallygram.tuning.held_out import HeldOut

HIGHEST_ORDER = {"char": 10, "subword": 6, "word": 5}
BLEND_ORDER = {"char": 8, "subword": 5, "word": 5}
"""The order of a blend, unless one is given."""
_ALPHAS = (0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0)
_PATIENCE = 2  # Consecutive orders that may fail to do better.
_HIGHEST_ADDITIVE = 2  # With no options, the textbook method is there only for comparison.


@dataclass(frozen=True)
class Candidate(Mapping[str, Any]):
    """Settings that were tried, as attributes or by key. Losses are in nats, over known tokens."""

    order: int
    smoothing: str
    alpha: float | None
    """None unless the smoothing is additive."""
    tuned: bool
    """Whether this is Kneser-Ney or a blend, with parameters fitted on the validation text."""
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


class _Trial(NamedTuple):
    """Settings to try."""

    order: int
    smoother: Smoother
    tuned: bool
    blend: bool = False


class Grid:
    """Every order with every smoother. Each option is None, one value or several."""

    def __init__(
        self, order: object, smoothing: object, alpha: object, *, blend: bool = False
    ) -> None:
        self.blend = blend
        self.orders = sorted(
            {whole_number(OPTION.order, n, 1, MAX_ORDER) for n in _listed(OPTION.order, order)}
        )
        alphas, kinds = _listed(OPTION.alpha, alpha), _listed(OPTION.smoothing, smoothing)
        self._is_default = not (self.orders or alphas or kinds)
        kinds = kinds or ([Additive] if alphas else [KneserNey, WittenBell, Additive])
        smoothers: list[Smoother] = []
        for kind in kinds:
            smoother = smoother_of(kind)
            # The name `additive` stands for every alpha, but `Additive(0.5)` only for its own.
            if isinstance(smoother, Additive) and smoother is not kind:
                smoothers += [Additive(value) for value in alphas or _ALPHAS]
            else:
                smoothers.append(smoother)
        if alphas and Additive(alphas[0]) not in smoothers:
            raise UsageError(
                f"{OPTION.alpha} applies only to additive smoothing; add it to {OPTION.smoothing}"
            )
        self.smoothers = list(dict.fromkeys(smoothers))

    def trials(self, useful_order: int, *, can_tune: bool) -> list[_Trial]:
        """List the settings, simplest first. Kneser-Ney is tried in closed form and tuned."""
        return [
            _Trial(order, smoother, tuned)
            for order in self.orders or range(1, useful_order + 1)
            for smoother in self.smoothers
            if not (self._is_default and isinstance(smoother, Additive))
            or order == min(_HIGHEST_ADDITIVE, useful_order)
            for tuned in (False, True)
            if not tuned or (can_tune and isinstance(smoother, KneserNey))
        ]


def _listed(name: str, given: object) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, str) or not np.iterable(given):
        return [given]
    if not (values := list(given)):
        raise UsageError(f"{name} lists nothing to try; give a value, or leave it out")
    return values


class Tried(NamedTuple):
    """A candidate, with the smoother and the model that it describes."""

    candidate: Candidate
    smoother: Smoother
    model: LanguageModel


def search(
    table: CountTable, grid: Grid, valid: HeldOut, name: str, resources: Resources, *, is_open: bool
) -> tuple[Tried, tuple[Candidate, ...]]:
    """Estimate each of a grid's models, and score it on the validation text called `name`.

    Return the one with the lowest loss, the first of any that tie, and all the candidates.
    """
    if not valid.is_whole:
        inform(f"candidates are compared on a sample of {len(valid.ids):,} validation tokens")
    useful_order = sum(size > 0 for size in table.trie.sizes)  # Higher orders have no n-grams.
    trials = grid.trials(useful_order, can_tune=valid.can_tune)
    if grid.blend:
        from tallygram.tuning.fitting import check_blend

        order = max(grid.orders, default=min(BLEND_ORDER[table.preparation.unit], useful_order))
        trials.append(_Trial(order, KneserNey(), tuned=True, blend=True))
        check_blend(table.truncated(order), valid, name)
    candidates: list[Candidate] = []
    best = None
    with progress.task("Comparing", len(trials)) as advance, progress.reported_to(None):
        for trial in trials:
            is_asked_for = grid.orders or trial.blend
            if best and not is_asked_for and trial.order > best.candidate.order + _PATIENCE:
                continue  # The orders just below brought no gain.
            tried = _try(table.truncated(trial.order), trial, valid, resources, is_open)
            candidates.append(tried.candidate)
            if best is None or tried.candidate.valid_loss < best.candidate.valid_loss:
                best = tried
            del tried  # Free a losing model before the next is estimated.
            advance(1)
    assert best is not None
    return best, tuple(candidates)


def _try(
    table: CountTable, trial: _Trial, valid: HeldOut, resources: Resources, is_open: bool
) -> Tried:
    """Estimate one model and score it. A tuned one's loss is corrected for its fit to `valid`."""
    smoother, optimism = trial.smoother, np.empty(0)
    if trial.tuned:
        from tallygram.tuning import fitting

        smoother, optimism = fitting.fit_and_cross_validate(table, valid, resources)
    plain = estimate(table, smoother, resources, is_open=is_open)
    model: LanguageModel
    if trial.blend:  # A blend is always tuned.
        model, log_probs = fitting.blend_and_cross_validate(table, plain, valid, resources)
        train_loss = fitting.training_loss(table, model)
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


def at_edge(candidates: Sequence[Candidate], best: Candidate, table: CountTable) -> list[str]:
    """Log and return the settings whose best value is at an end of the range that was tried."""
    rivals = [c for c in candidates if c.smoothing == best.smoothing]
    useful_order = sum(size > 0 for size in table.trie.sizes)
    limits = {
        "order": (1, useful_order if useful_order < table.order else MAX_ORDER),
        "alpha": (0, np.inf),
    }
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
