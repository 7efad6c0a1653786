"""Meet a request: by rejection while that is cheap, and then by conditioning.

Both are exact. The choice depends on how many draws were kept, never on which, so it adds no bias.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.predict import weights
from tallygram.runtime import progress
from tallygram.runtime.errors import DataError, LimitError
from tallygram.sampling.batches import stops_of
from tallygram.sampling.collection import Collection, dead_end
from tallygram.sampling.distribution import Rows
from tallygram.sampling.free.sampler import FreeSampler
from tallygram.sampling.guided.planner import Planner
from tallygram.sampling.guided.sampler import GuidedSampler
from tallygram.sampling.randomness import Chance
from tallygram.sampling.reasons import impossible, too_few
from tallygram.sampling.request import Request
from tallygram.sampling.rules.combined import Rules
from tallygram.sampling.samples import NotEnoughSamplesError, Samples

# Work is counted in steps of free sampling, not in seconds, so that a seed repeats a draw.
_FIRST_ROUND, _LONGEST_ROUND = 1 << 12, 1 << 19
_TRIAL = 1 << 21
_LAST_TRIAL, _PATIENCE = 1 << 26, 1 << 31


def draw(model: BackoffModel, request: Request, seed: int | np.random.Generator | None) -> Samples:
    """Draw from the model, conditioned on the request's rules."""
    if request.novel and model.sequence_hashes is None:
        raise DataError(
            "--novel needs the training sequences, and an imported model cannot know them; "
            "drop --novel, or train from the text"
        )
    with progress.task("Sampling", request.n) as advance:
        return _Drawing(model, request, Chance(seed), advance).run()


class _Drawing:
    """One request on its way."""

    def __init__(
        self, model: BackoffModel, request: Request, chance: Chance, advance: progress.Advance
    ) -> None:
        self._model, self._request, self._chance = model, request, chance
        self._rules, self._rows = Rules.of(model, request), Rows.of(model, request)
        self._planner = Planner(model, self._rows, self._rules)
        self._found = Collection(model, request, self._rules.history, advance)

    def run(self) -> Samples:
        rules, found = self._rules, self._found
        if not rules.can_be_met():
            message = impossible(self._request, rules.at_fault(Rules.can_be_met), by_model=False)
            raise NotEnoughSamplesError(message, samples=found.samples())
        if not weights(self._model, rules.history).any():
            raise dead_end(self._model, rules.history)
        free = FreeSampler(self._rows, self._model.order, rules, self._chance, self._request.n)
        self._reject(free, self._cost_of_conditioning, _TRIAL)
        try:
            if found.missing:
                self._condition()
        except LimitError:
            self._reject(free, lambda: _PATIENCE, _LAST_TRIAL)
            if found.missing:
                raise
        return found.samples()

    def _cost_of_conditioning(self) -> float:
        if not (self._rules.look_ahead or self._request.unique or self._request.novel):
            return math.inf
        size, ngrams = self._rows.size, sum(self._model.trie.sizes)
        tables = ngrams * (10 + size // 100 * self._rows.is_cut) * self._rules.look_ahead
        return _FIRST_ROUND + tables + self._found.missing * (100 + 2 * size)

    def _reject(self, free: FreeSampler, worth: Callable[[], float], trial: int) -> None:
        """Draw freely until done, or until a trial shows that the rest is not worth its work."""
        found, begun, work = self._found, free.work, _FIRST_ROUND
        is_picky = self._request.unique or self._request.novel
        recent_work = recent_kept = 0.0
        while missing := found.missing:
            before = free.work
            found.add(free.draw(max(missing, is_picky * work >> 8), work))
            # Old rounds fade, since new samples grow scarcer as more are given.
            recent_work = 0.9 * recent_work + free.work - before
            recent_kept = 0.9 * recent_kept + missing - found.missing
            is_tried = free.work - begun >= min(worth(), trial)
            if is_tried and recent_work * found.missing > worth() * recent_kept:
                return
            work = min(2 * work, _LONGEST_ROUND)

    def _condition(self) -> None:
        """Draw the rest, or say why there are no more."""
        found, unique = self._found, self._request.unique
        for sampler in self._samplers(self._rules):
            while not (sampler.is_spent or sampler.gave_up):
                batch = sampler.draw(found.missing, once=unique)
                refused = ~found.add(batch)
                if not found.missing:
                    return
                if not unique:
                    lengths = np.diff(stops_of(batch), prepend=-1)
                    sampler.rule_out(batch[np.repeat(refused, lengths)])
            if sampler.is_spent:
                break
        raise NotEnoughSamplesError(self._why_no_more(), samples=found.samples())

    def _samplers(self, rules: Rules) -> Iterator[GuidedSampler]:
        for lookahead in self._planner.lookaheads(rules):
            yield GuidedSampler(self._rows.unlisted(), rules, lookahead, self._chance)

    def _why_no_more(self) -> str:
        if self._found.offered:
            return too_few(self._request, self._rules, self._request.n - self._found.missing)
        return impossible(self._request, self._rules.at_fault(self._may_be_met), by_model=True)

    def _may_be_met(self, rules: Rules) -> bool:
        if self._planner.is_cheap(rules):
            with contextlib.suppress(LimitError):
                sampler = next(self._samplers(rules))
                sampler.draw(1, once=False)
                return not sampler.is_spent
        return True
