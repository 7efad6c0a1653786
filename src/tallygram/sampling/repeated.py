"""Make a loop of small calls, such as `model.sample(1)`, quick, by keeping rows between them.

Only requests with no rules are met here. For those, what a sampler has cached cannot change what
it draws. Under rules it could, since the work of making rows decides when guided sampling begins.
"""

import functools
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.protocol import LanguageModel
from tallygram.backoff.rule import StorageModel
from tallygram.sampling.batches import STUCK, TRUNCATED, stops_of, texts_of
from tallygram.sampling.collection import check_not_stuck, seen_by
from tallygram.sampling.distribution import RowMaker
from tallygram.sampling.drawing import draw
from tallygram.sampling.free.sampler import ONE_BY_ONE, FreeSampler
from tallygram.sampling.randomness import RandomStream, stream_of
from tallygram.sampling.request import Request
from tallygram.sampling.rules.combined import Rules
from tallygram.sampling.samples import Samples

_NOT_RULES = frozenset({"temperature", "top_k", "top_p", "prefix", "truncate_at"})
# Samplers of one model. Each serves one thread and one temperature, top-k and top-p.
_MOST_KEPT = 4
_CACHED_SAMPLES = 2000  # A kept sampler's cache is sized as if for this many.
_ROUND = 1 << 14  # Steps between chances for Python to notice Ctrl-C.

_recent_request = functools.lru_cache(maxsize=32, typed=True)(Request)


def _request_of(n: int, options: Mapping[str, Any]) -> Request:
    """Check the options, unless they were checked lately: that takes as long as drawing a name."""
    try:
        return _recent_request(n=n, **options)
    except TypeError:  # One of them is a list, say, which cannot be hashed.
        return Request(n=n, **options)


class Samplers:
    """The samplers that one model keeps. A thread takes one out while it draws."""

    def __init__(self, model: LanguageModel, check_prefix: Callable[[str], None]) -> None:
        self._model, self._check_prefix = model, check_prefix
        self._has_tables = isinstance(model, StorageModel)
        self._idle: deque[_Sampler] = deque(maxlen=_MOST_KEPT)

    def draw(
        self, n: int, options: Mapping[str, Any], seed: int | np.random.Generator | None
    ) -> Samples:
        """Return what `drawing.draw` would, for the arguments of `Model.sample`."""
        request = _request_of(n, options)
        if request.prefix:
            self._check_prefix(request.prefix)
        is_small = 0 < request.n <= ONE_BY_ONE
        if is_small and _NOT_RULES.issuperset(options) and self._has_tables:
            sampler = self._take(request)
            samples = sampler.draw(request, stream_of(seed))
            self._idle.append(sampler)
            if samples is not None:
                return samples
        return draw(self._model, request, seed)

    def _take(self, request: Request) -> "_Sampler":
        shaping = request.temperature, request.top_k, request.top_p
        for sampler in reversed(list(self._idle)):
            if sampler.shaping == shaping:
                try:
                    self._idle.remove(sampler)
                except (ValueError, IndexError):  # Another thread was quicker.
                    continue
                return sampler
        return _Sampler(self._model.plain_tables("sampling"), request, shaping)


class _Sampler:
    """A free sampler, and the request that it last met."""

    def __init__(self, model: BackoffModel, request: Request, shaping: object) -> None:
        self.shaping, self._model, self._seen = shaping, model, seen_by(model)
        self._free = FreeSampler(RowMaker.of(model, request), model.order, _CACHED_SAMPLES)
        self._request: Request | None = None

    def draw(self, request: Request, stream: RandomStream) -> Samples | None:
        """Meet a request, or return None if its prefix is a rule: that a new word must follow."""
        model, free = self._model, self._free
        if request is not self._request:
            rules = Rules.of(model, request)
            if rules.can_reject:
                return None
            free.follow(rules)
            self._request, self._history = request, rules.history
        batch = free.draw(request.n, _ROUND, stream)
        stops = stops_of(batch)
        if len(stops) < request.n:
            batches, missing = [batch], request.n - len(stops)
            while missing:
                batches.append(free.draw(missing, _ROUND, stream))
                missing -= len(stops_of(batches[-1]))
            batch = np.concatenate(batches)
            stops = stops_of(batch)
        how = batch[stops]
        if STUCK in how.tolist():
            check_not_stuck(model, self._history, batch, stops)
        return Samples(texts_of(model, request.prefix, batch, stops), how == TRUNCATED, self._seen)
