"""Choose the look-aheads to try for some rules, from the cheapest to the surest."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.runtime.errors import LimitError
from tallygram.sampling.distribution import Rows
from tallygram.sampling.guided.graph import Graph, backed_off, explored, is_steep
from tallygram.sampling.guided.lookahead import Lookahead, look_ahead
from tallygram.sampling.guided.stages import stages_of
from tallygram.sampling.rules.combined import Rules

_NEAR = 32  # So few lengths to choose from are quicker to count than to leave open.
_LONG_ROWS = 128
_LEAST_YIELD = 0.01
_SMALL_GRAPH = 1 << 24


class Planner:
    """Makes look-aheads for a request's rules, or for fewer of them, over one graph."""

    def __init__(self, model: BackoffModel, rows: Rows, rules: Rules) -> None:
        self._model, self._rows, self._rules = model, rows, rules
        self._depth = rules.longest if _is_near(rules) else np.iinfo(np.int32).max

    def lookaheads(self, rules: Rules) -> Iterator[Lookahead]:
        """Yield look-aheads. All give exact draws, but only with the last does no walk fail."""
        return filter(None, self._attempts(rules))

    def is_cheap(self, rules: Rules) -> bool:
        """Tell whether other rules can be tried too, on the graph that is made already."""
        if "_graph" not in vars(self) or self._graph.nbytes > _SMALL_GRAPH:
            return False
        return rules.longest <= self._depth

    def _attempts(self, rules: Rules) -> Iterator[Lookahead | None]:
        rows = self._rows
        if not rules.look_ahead:
            yield Lookahead.blind(rows.size)
            return
        sweeps = rules.longest - rules.shortest
        # Top-p rows of a large vocabulary are too long to list, but the uncut rows bound them.
        if rows.is_cut and rows.kept_share and rows.size > _LONG_ROWS and not is_steep(rows):
            counted = rows.kept_share ** (rules.longest + 1) >= _LEAST_YIELD or _is_near(rules)
            with contextlib.suppress(LimitError):
                stages = stages_of(rules, counted=counted)
                yield look_ahead(backed_off(self._model, rows), stages, sweeps, 1 / rows.kept_share)
        if not _is_near(rules):
            yield look_ahead(self._graph, stages_of(rules, counted=False), sweeps)
        yield look_ahead(self._graph, stages_of(rules, counted=True), 0)

    @functools.cached_property
    def _graph(self) -> Graph:
        if self._rows.is_cut or is_steep(self._rows):
            return explored(self._model, self._rows, self._rules.history, self._depth)
        return backed_off(self._model, self._rows)


def _is_near(rules: Rules) -> bool:
    return rules.longest - rules.shortest <= _NEAR
