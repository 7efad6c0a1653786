"""Make a loop of small calls, such as `model.sample(1)`, quick, by keeping work between them.

A model keeps the plans of its latest requests, and a few free samplers with their cached
distributions. Neither may change what a seed draws, and a plan never does. A cache could, if some
samples are dropped, since the work of filling it decides when guided sampling begins. So a call
that has a seed and may drop samples starts with an empty cache.
"""

import functools
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tallygram.backoff.model import LanguageModel, StorageModel
from tallygram.sampling.collection import check_not_stuck
from tallygram.sampling.distribution import DistributionMaker
from tallygram.sampling.drawing import draw
from tallygram.sampling.free.sampler import ONE_BY_ONE, FreeSampler
from tallygram.sampling.plan import Plan
from tallygram.sampling.randomness import RandomStream, stream_of
from tallygram.sampling.request import Request
from tallygram.sampling.samples import STUCK, TRUNCATED, Samples, ids_to_keep, stops_of, texts_of

_MOST_PLANS, _MOST_PLAN_BYTES = 64, 1 << 27
_MOST_SAMPLERS = 4  # Each serves one thread at a time, and one temperature, top-k and top-p.
_CACHED_SAMPLES = 2000  # A kept sampler's cache is sized as if for this many.
_ROUND = 1 << 14  # Steps between chances for Python to notice Ctrl-C.


class Samplers:
    """What one model keeps between calls. A thread takes a sampler out while it draws."""

    def __init__(self, model: LanguageModel, check_prefix: Callable[[str], None]) -> None:
        @functools.lru_cache(_MOST_PLANS, typed=True)
        def plan_for(**options: Any) -> Plan:
            request = Request(**options)
            if request.prefix:
                check_prefix(request.prefix)
            return Plan(model, request)

        self.model, self._plan_for, self._plan_bytes = model, plan_for, 0
        self._has_tables = isinstance(model, StorageModel)
        self._idle: deque[tuple[object, FreeSampler]] = deque(maxlen=_MOST_SAMPLERS)

    def draw(
        self, n: int, options: Mapping[str, Any], seed: int | np.random.Generator | None
    ) -> Samples:
        """Draw samples for the arguments of `Model.sample`."""
        stream = stream_of(seed)
        try:
            plan = self._plan_for(n=n, **options)
        except TypeError:  # A list cannot be hashed, but a request turns it into a tuple.
            plan = self._plan_for(**vars(Request(n=n, **options)))
        try:
            if not (0 < n <= ONE_BY_ONE and self._has_tables and (plan.keeps_all or seed is None)):
                return draw(plan, stream)
            _, free = taken = self._take(plan)
            samples = _all_of(plan, stream, free) if plan.keeps_all else draw(plan, stream, free)
            self._idle.append(taken)
            return samples
        finally:
            if plan.new_bytes:
                self._plan_bytes, plan.new_bytes = self._plan_bytes + plan.new_bytes, 0
                if self._plan_bytes > _MOST_PLAN_BYTES:  # Forget all the plans.
                    self._plan_for.cache_clear()
                    self._plan_bytes = 0

    def _take(self, plan: Plan) -> tuple[object, FreeSampler]:
        """Return a sampler that no other thread has, with its temperature, top-k and top-p."""
        request = plan.request
        shaping = request.temperature, request.top_k, request.top_p
        for kept in reversed(list(self._idle)):
            if kept[0] == shaping:
                try:
                    self._idle.remove(kept)
                except (ValueError, IndexError):  # Another thread was quicker.
                    continue
                return kept
        model = plan.model.plain_tables("sampling")
        return shaping, FreeSampler(
            DistributionMaker.of(model, request), model.order, _CACHED_SAMPLES
        )


def _all_of(plan: Plan, stream: RandomStream, free: FreeSampler) -> Samples:
    """Do as `draw` does when no sample can be dropped, in far fewer steps of Python."""
    model, request = plan.model, plan.request
    batch = free.draw(plan.rules, request.n, _ROUND, stream)
    stops = stops_of(batch)
    if missing := request.n - len(stops):
        batches = [batch]
        while missing:
            batches.append(free.draw(plan.rules, missing, _ROUND, stream))
            missing -= len(stops_of(batches[-1]))
        batch = np.concatenate(batches)
        stops = stops_of(batch)
    how = batch[stops]
    if STUCK in how.tolist():
        check_not_stuck(model, plan.rules.history, batch, stops)
    texts = texts_of(model, request.prefix, batch, stops)
    return Samples(texts, how == TRUNCATED, plan.seen, ids_to_keep(model, batch, stops, None))
