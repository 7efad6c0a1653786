"""Choose the look-aheads to try for some rules, from the cheapest to the surest.

1. Under top-p with a large vocabulary: an upper bound, worked out from the uncut rows.
2. If many lengths are allowed: one that ignores the longest length, and so needs few stages.
3. One that counts every length. It is exact, so no attempt at a sample fails.
"""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.runtime.errors import LimitError
from tallygram.sampling.distribution import RowMaker
from tallygram.sampling.guided.graph import Graph, backed_off, explored, is_steep
from tallygram.sampling.guided.lookahead import Lookahead, look_ahead
from tallygram.sampling.guided.stages import stages_of
from tallygram.sampling.rules.combined import Rules

_NEAR = 32  # So few lengths to choose from are quicker to count than to leave open.
_LONG_ROWS = 128  # Ids. Above this, listing the cut row of every context is the last resort.
_LEAST_YIELD = 0.01  # The share of attempts that a bound should let succeed.


class Planner:
    """Makes look-aheads for a request's rules, or for fewer of them, over one graph."""

    def __init__(self, model: BackoffModel, maker: RowMaker, rules: Rules) -> None:
        self._model, self._maker, self._rules = model, maker, rules
        self._depth = rules.longest if is_near(rules) else np.iinfo(np.int32).max

    def lookaheads(self, rules: Rules) -> Iterator[Lookahead]:
        """Yield look-aheads. Each draws exactly, but only the last never wastes an attempt."""
        return filter(None, self._attempts(rules))

    def is_cheap(self, rules: Rules) -> bool:
        """Tell whether other rules can be tried too, on the graph that is made already."""
        if "_graph" not in vars(self) or self._graph.is_large:
            return False
        return rules.longest <= self._depth

    def _attempts(self, rules: Rules) -> Iterator[Lookahead | None]:
        maker = self._maker
        if not rules.can_reject:
            yield Lookahead.blind(maker.vocabulary_size)
            return
        sweeps = rules.longest - rules.shortest
        # Top-p rows of a large vocabulary are too long to list, but the uncut rows bound them.
        is_long = maker.vocabulary_size > _LONG_ROWS
        if maker.is_cut and maker.kept_share and is_long and not is_steep(maker):
            counted = maker.kept_share ** (rules.longest + 1) >= _LEAST_YIELD or is_near(rules)
            with contextlib.suppress(LimitError):
                stages, gain = stages_of(rules, counted=counted), 1 / maker.kept_share
                yield look_ahead(backed_off(self._model, maker), stages, sweeps, gain)
        if not is_near(rules):
            yield look_ahead(self._graph, stages_of(rules, counted=False), sweeps)
        yield look_ahead(self._graph, stages_of(rules, counted=True), 0)

    @functools.cached_property
    def _graph(self) -> Graph:
        if self._maker.is_cut or is_steep(self._maker):
            return explored(self._model, self._maker, self._rules.history, self._depth)
        return backed_off(self._model, self._maker)


def is_near(rules: Rules) -> bool:
    """Tell whether the bounds on length are close together."""
    return rules.longest - rules.shortest <= _NEAR
