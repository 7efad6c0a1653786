"""Meet a request: by free sampling while enough samples are kept, and then by guided sampling.

Both draw exactly from the model conditioned on the rules. The choice between them depends on how
many samples were kept, never on which, so it adds no bias.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.protocol import LanguageModel
from tallygram.backoff.rule import StorageModel
from tallygram.runtime import progress
from tallygram.runtime.errors import DataError, LimitError
from tallygram.sampling.batches import stops_of
from tallygram.sampling.collection import Collection, dead_end
from tallygram.sampling.distribution import RowMaker
from tallygram.sampling.free.sampler import FreeSampler
from tallygram.sampling.guided.planner import Planner
from tallygram.sampling.guided.sampler import GuidedSampler
from tallygram.sampling.randomness import RandomStream, stream_of
from tallygram.sampling.reasons import at_fault, impossible, too_few
from tallygram.sampling.request import Request
from tallygram.sampling.rules.combined import Rules
from tallygram.sampling.samples import Samples
from tallygram.sampling.stepwise import draw_stepwise

# Work is counted in steps of free sampling, not in seconds, so that a seed repeats a draw.
_FIRST_ROUND, _LONGEST_ROUND = 1 << 12, 1 << 19
_TRIAL = 1 << 21  # The most work before free sampling is judged.
# If guided sampling is past a limit, free sampling gets a longer trial, and may take this long.
_LAST_TRIAL, _PATIENCE = 1 << 26, 1 << 31


def draw(asked: LanguageModel, request: Request, seed: int | np.random.Generator | None) -> Samples:
    """Draw from the model, conditioned on the request's rules."""
    model = asked.plain_tables("sampling") if isinstance(asked, StorageModel) else asked
    if request.novel and model.sequence_hashes is None:
        raise DataError(
            "--novel needs the training sequences, and a model made from an ARPA file or from bare "
            "counts cannot know them; drop --novel, or train from the text",
            code="novel_unknown",
        )
    with progress.task("Sampling", request.n) as advance:
        if not isinstance(model, BackoffModel):
            return draw_stepwise(model, request, stream_of(seed), advance)
        return _Drawing(model, request, stream_of(seed), advance).run()


class _Drawing:
    """The state of one request while its samples are drawn."""

    def __init__(
        self, model: BackoffModel, request: Request, stream: RandomStream, advance: progress.Advance
    ) -> None:
        self._model, self._request, self._stream = model, request, stream
        self._rules, self._maker = Rules.of(model, request), RowMaker.of(model, request)
        self._planner = Planner(model, self._maker, self._rules)
        self._found = Collection(model, request, self._rules.history, advance)

    def run(self) -> Samples:
        rules, found = self._rules, self._found
        if not rules.can_be_met():
            blamed = at_fault(self._model, self._request, rules, Rules.can_be_met)
            raise impossible(*blamed, found.samples(), by_model=False)
        if not self._model.next_probs(rules.history).any():
            raise dead_end(self._model, rules.history)
        free = FreeSampler(self._maker, self._model.order, self._request.n)
        free.follow(rules)
        self._draw_freely(free, self._cost_of_guiding, _TRIAL)
        try:
            if found.missing:
                self._draw_guided()
        except LimitError:
            self._draw_freely(free, lambda: _PATIENCE, _LAST_TRIAL)
            if found.missing:
                raise
        return found.samples()

    def _cost_of_guiding(self) -> float:
        """Estimate the work of drawing the missing samples by guided sampling."""
        if not (self._rules.can_reject or self._request.unique or self._request.novel):
            return math.inf
        size, ngrams = self._maker.vocabulary_size, sum(self._model.trie.sizes)
        tables = ngrams * (10 + size // 100 * self._maker.is_cut) * self._rules.can_reject
        return _FIRST_ROUND + tables + self._found.missing * (100 + 2 * size)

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
        for sampler in self._samplers(self._planner, self._rules):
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
        blamed = at_fault(self._model, self._request, self._rules, self._may_be_met)
        raise impossible(*blamed, found.samples(), by_model=True)

    def _samplers(self, planner: Planner, rules: Rules) -> Iterator[GuidedSampler]:
        for lookahead in planner.lookaheads(rules):
            yield GuidedSampler(self._maker.unsorted(), rules, lookahead, self._stream)

    def _may_be_met(self, rules: Rules) -> bool:
        """Tell whether the model can obey `rules`. If that is costly to find out, say yes."""
        planner, is_cheap = self._planner, self._planner.is_cheap(rules)
        if rules.history is not self._rules.history:  # Without the prefix, the graph differs.
            planner = Planner(self._model, self._maker, rules)
            is_cheap = self._planner.is_cheap(self._rules)
        if is_cheap:
            with contextlib.suppress(LimitError):
                sampler = next(self._samplers(planner, rules))
                sampler.draw(1, once=False)
                return not sampler.is_exhausted
        return True
