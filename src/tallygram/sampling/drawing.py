"""Meet a request: by free sampling while enough samples are kept, and then by guided sampling.

Both draw exactly from the model conditioned on the rules. The choice between them depends on how
many samples were kept, never on which, so it adds no bias.
"""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.runtime import progress
from tallygram.runtime.errors import LimitError
from tallygram.sampling.collection import Collection
from tallygram.sampling.distribution import DistributionMaker
from tallygram.sampling.free.sampler import FreeSampler
from tallygram.sampling.guided.lookahead import Planner, is_near
from tallygram.sampling.guided.sampler import GuidedSampler
from tallygram.sampling.plan import Plan, at_fault, impossible, too_few
from tallygram.sampling.randomness import RandomStream
from tallygram.sampling.rules import Rules
from tallygram.sampling.samples import Samples, stops_of
from tallygram.sampling.stepwise import draw_stepwise

# Work is counted in steps of free sampling, not in seconds, so that a seed repeats a draw.
_FIRST_ROUND, _LONGEST_ROUND = 1 << 12, 1 << 19
_TRIAL = 1 << 21  # The most work before free sampling is judged, unless the model is large.
# If guided sampling is past a limit, free sampling gets a longer trial, and may take this long.
_LAST_TRIAL, _PATIENCE = 1 << 26, 1 << 31


def draw(plan: Plan, stream: RandomStream, kept: FreeSampler | None = None) -> Samples:
    """Draw from the model, conditioned on the request's rules.

    A sampler `kept` from earlier draws saves work, but the same seed then gives other samples.
    """
    model, request = plan.model, plan.request
    with progress.task("Sampling", request.n) as advance:
        found = Collection(model, request, plan.rules.history, advance)
        if isinstance(model, BackoffModel):
            _draw_from_tables(model, plan, stream, found, kept)
        else:
            draw_stepwise(plan, stream, found)
        return found.samples()


def _draw_from_tables(
    model: BackoffModel, plan: Plan, stream: RandomStream, found: Collection,
    kept: FreeSampler | None,
) -> None:  # fmt: skip
    """Draw freely, and go over to guided sampling if that promises to take less work."""
    request, rules = plan.request, plan.rules
    free = kept or FreeSampler(DistributionMaker.of(model, request), model.order, request.n)
    maker, cost_of_tables, trial = free.maker, 0, _TRIAL
    if rules.can_reject and not (kept and plan.lookaheads):
        ngrams = sum(model.sizes)
        cost_of_tables = ngrams * (10 + maker.vocabulary_size // 100 * maker.is_cut)
        if not is_near(rules):  # The tables will take dozens of passes over the whole model.
            # The more samples are wanted, the sooner a trial that keeps none shows their cost.
            trial = max(_TRIAL, 10 * ngrams // max(request.n, 1))

    def cost_of_guiding() -> float:
        cost_of_samples = found.missing * (100 + 2 * maker.vocabulary_size)
        return math.inf if plan.keeps_all else _FIRST_ROUND + cost_of_tables + cost_of_samples

    _draw_freely(plan, free, stream, found, cost_of_guiding, trial)
    try:
        if found.missing:
            _draw_guided(model, plan, maker, stream, found)
    except LimitError:
        _draw_freely(plan, free, stream, found, lambda: _PATIENCE, _LAST_TRIAL)
        if found.missing:
            raise


def _draw_freely(
    plan: Plan, free: FreeSampler, stream: RandomStream, found: Collection,
    other_cost: Callable[[], float], trial: int,
) -> None:  # fmt: skip
    """Draw until done, or until a `trial` shows that the rest would exceed `other_cost`."""
    begun, work, drops_copies = free.work, _FIRST_ROUND, plan.request.unique or plan.request.novel
    recent_work = recent_kept = 0.0
    while missing := found.missing:
        before = free.work
        found.add(free.draw(plan.rules, max(missing, drops_copies * work >> 8), work, stream))
        # Recent rounds count for more, since unique samples grow scarcer as more are given.
        recent_work = 0.9 * recent_work + free.work - before
        recent_kept = 0.9 * recent_kept + missing - found.missing
        is_tried = free.work - begun >= min(other_cost(), trial)
        if is_tried and recent_work * found.missing > other_cost() * recent_kept:
            return
        work = min(2 * work, _LONGEST_ROUND)


def _draw_guided(
    model: BackoffModel, plan: Plan, maker: DistributionMaker, stream: RandomStream,
    found: Collection,
) -> None:  # fmt: skip
    """Draw the rest, or say why there are no more."""
    request, rules = plan.request, plan.rules
    planner = Planner(model, maker, rules)
    for lookahead in plan.each_lookahead(planner):
        sampler = GuidedSampler(maker, rules, lookahead, stream)
        while not (sampler.is_exhausted or sampler.gave_up):
            batch = sampler.draw(found.missing, once=request.unique)
            refused = ~found.add(batch)
            if not found.missing:
                return
            if not request.unique:
                lengths = np.diff(stops_of(batch), prepend=-1)
                sampler.exclude(batch[np.repeat(refused, lengths)])
        if sampler.is_exhausted:
            break
    if found.offered:
        raise too_few(request, rules, found.samples())

    def may_be_met(fewer: Rules) -> bool:
        """Tell whether the model can obey other rules. If that is costly to find out, say yes."""
        has_prefix = fewer.history is rules.history  # Without the prefix, the graph differs.
        if planner.is_cheap(fewer if has_prefix else rules):
            with contextlib.suppress(LimitError):
                other = planner if has_prefix else Planner(model, maker, fewer)
                sampler = GuidedSampler(maker, fewer, next(other.lookaheads(fewer)), stream)
                sampler.draw(1, once=False)
                return not sampler.is_exhausted
        return True

    plan.lookaheads = ()  # Finding the rules at fault needs the graph, so a repeat must remake it.
    raise impossible(*at_fault(model, request, rules, may_be_met), found.samples(), by_model=True)
