"""Turn tune's options into the list of settings to try."""

from typing import Any, NamedTuple

import numpy as np

from tallygram.estimate.additive import Additive
from tallygram.estimate.interpolation import Smoother
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.smoothers import smoother_of
from tallygram.estimate.witten_bell import WittenBell
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import MAX_ORDER, whole_number

_HIGHEST_ORDER = {"char": 10, "subword": 6, "word": 5}
BLEND_ORDER = {"char": 8, "subword": 5, "word": 5}
"""The order of a blend, unless one is given."""
_ALPHAS = (0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0)
_PATIENCE = 2  # Orders in a row that may fail to do better.
_HIGHEST_ADDITIVE = 2  # With no options, the textbook method is there only for comparison.


class Trial(NamedTuple):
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
        self._orders = sorted(
            {whole_number(OPTION.order, n, 1, MAX_ORDER) for n in _listed(OPTION.order, order)}
        )
        alphas, kinds = _listed(OPTION.alpha, alpha), _listed(OPTION.smoothing, smoothing)
        self._is_default = not (self._orders or alphas or kinds)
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

    def highest_order(self, unit: str, limit: int) -> int:
        """Return the order to count at. Unless orders were given, it is at most `limit`."""
        return self._orders[-1] if self._orders else min(_HIGHEST_ORDER[unit], limit)

    def is_hopeless(self, order: int, best_order: int) -> bool:
        """Tell whether the search should stop before an order, as those below it brought no gain.

        Orders that the caller asked for are always tried.
        """
        return not self._orders and order > best_order + _PATIENCE

    def trials(self, useful_order: int, *, can_tune: bool) -> list[Trial]:
        """List the settings, simplest first. Kneser-Ney is tried in closed form and tuned."""
        return [
            Trial(order, smoother, tuned)
            for order in self._orders or range(1, useful_order + 1)
            for smoother in self.smoothers
            if not (self._is_default and isinstance(smoother, Additive))
            or order == min(_HIGHEST_ADDITIVE, useful_order)
            for tuned in (False, True)
            if not tuned or (can_tune and isinstance(smoother, KneserNey))
        ]

    def blend_trial(self, unit: str, useful_order: int) -> Trial:
        """Return the settings of the one blend that is tried."""
        order = self._orders[-1] if self._orders else min(BLEND_ORDER[unit], useful_order)
        return Trial(order, KneserNey(), tuned=True, blend=True)


def _listed(name: str, given: object) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, str) or not np.iterable(given):
        return [given]
    if not (values := list(given)):
        raise UsageError(f"{name} lists nothing to try; give a value, or leave it out")
    return values
