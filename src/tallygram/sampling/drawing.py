"""Meet a request: by free sampling while enough samples are kept, and then by guided sampling.

Both draw exactly from the model conditioned on the rules. The choice between them depends on how
many samples were kept, never on which, so it adds no bias.
"""

import contextlib
import functools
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
            _Drawing(model, plan, stream, found, kept).run()
        else:
            draw_stepwise(plan, stream, found)
        return found.samples()


class _Drawing:
    """The state of one request while its samples are drawn."""

    def __init__(
        self, model: BackoffModel, plan: Plan, stream: RandomStream, found: Collection,
        kept: FreeSampler | None,
    ) -> None:  # fmt: skip
        self._model, self._plan, self._stream, self._found = model, plan, stream, found
        self._request, self._rules = request, rules = plan.request, plan.rules
        self._free = kept or FreeSampler(
            DistributionMaker.of(model, request), model.order, request.n
        )
        self._maker = maker = self._free.maker
        self._cost_of_tables, self._trial = 0, _TRIAL
        if rules.can_reject and not (kept and plan.lookaheads):
            ngrams = sum(model.sizes)
            self._cost_of_tables = ngrams * (10 + maker.vocabulary_size // 100 * maker.is_cut)
            if not is_near(rules):  # The tables will take dozens of passes over the whole model.
                self._trial = max(_TRIAL, 10 * ngrams)

    def run(self) -> None:
        free, found = self._free, self._found
        free.follow(self._rules)
        self._draw_freely(free, self._cost_of_guiding, self._trial)
        try:
            if found.missing:
                self._draw_guided()
        except LimitError:
            self._draw_freely(free, lambda: _PATIENCE, _LAST_TRIAL)
            if found.missing:
                raise

    def _cost_of_guiding(self) -> float:
        """Estimate the work of drawing the missing samples by guided sampling."""
        if self._plan.keeps_all:
            return math.inf
        cost_of_a_sample = 100 + 2 * self._maker.vocabulary_size
        return _FIRST_ROUND + self._cost_of_tables + self._found.missing * cost_of_a_sample

    def _draw_freely(self, free: FreeSampler, other_cost: Callable[[], float], trial: int) -> None:
        """Draw until done, or until a `trial` shows that the rest would exceed `other_cost`."""
        found, begun, work = self._found, free.work, _FIRST_ROUND
        drops_copies = self._request.unique or self._request.novel
        recent_work = recent_kept = 0.0
        while missing := found.missing:
            before = free.work
            found.add(free.draw(max(missing, drops_copies * work >> 8), work, self._stream))
            # Recent rounds count for more, since unique samples grow scarcer as more are given.
            recent_work = 0.9 * recent_work + free.work - before
            recent_kept = 0.9 * recent_kept + missing - found.missing
            is_tried = free.work - begun >= min(other_cost(), trial)
            if is_tried and recent_work * found.missing > other_cost() * recent_kept:
                return
            work = min(2 * work, _LONGEST_ROUND)

    def _draw_guided(self) -> None:
        """Draw the rest, or say why there are no more."""
        found, unique = self._found, self._request.unique
        planner = Planner(self._model, self._maker, self._rules)
        for lookahead in self._plan.each_lookahead(planner):
            sampler = GuidedSampler(self._maker.unsorted(), self._rules, lookahead, self._stream)
            while not (sampler.is_exhausted or sampler.gave_up):
                batch = sampler.draw(found.missing, once=unique)
                refused = ~found.add(batch)
                if not found.missing:
                    return
                if not unique:
                    lengths = np.diff(stops_of(batch), prepend=-1)
                    sampler.exclude(batch[np.repeat(refused, lengths)])
            if sampler.is_exhausted:
                break
        if found.offered:
            raise too_few(self._request, self._rules, found.samples())
        self._plan.lookaheads = ()  # The blame needs the graph, so a repeat must make it again.
        may_be_met = functools.partial(self._may_be_met, planner)
        blamed = at_fault(self._model, self._request, self._rules, may_be_met)
        raise impossible(*blamed, found.samples(), by_model=True)

    def _may_be_met(self, planner: Planner, rules: Rules) -> bool:
        """Tell whether the model can obey `rules`. If that is costly to find out, say yes."""
        is_cheap = planner.is_cheap(rules)
        if rules.history is not self._rules.history:  # Without the prefix, the graph differs.
            is_cheap = planner.is_cheap(self._rules)
            planner = Planner(self._model, self._maker, rules)
        if is_cheap:
            with contextlib.suppress(LimitError):
                lookahead = next(planner.lookaheads(rules))
                sampler = GuidedSampler(self._maker.unsorted(), rules, lookahead, self._stream)
                sampler.draw(1, once=False)
                return not sampler.is_exhausted
        return True
