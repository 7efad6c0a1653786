"""The simple smoothers, and the names by which options choose any smoother."""

from dataclasses import dataclass

import numpy as np

from tallygram.counts.table import CountTable, Run
from tallygram.estimate.interpolation import Estimator, Masses, Smoother
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import real_number, shown
from tallygram.runtime.resources import Resources


@dataclass(frozen=True)
class Additive(Smoother):
    """p(w|h) = (c(hw) + alpha) / (c(h) + alpha V). With alpha 0, it is the relative frequency."""

    alpha: float = 1.0

    name = "additive"
    always_open = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", real_number(OPTION.alpha, self.alpha, 0, 1e100))

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Split the formula into the two masses of `interpolation.py`.

        With kept(hw) = c(hw), escape(h) = alpha V, and 1 / V from the shorter context, it gives

            (kept(hw) + escape(h) / V) / (c(h) + escape(h)) = (c(hw) + alpha) / (c(h) + alpha V)

        The shorter contexts keep nothing, so they hand up 1 / V unchanged. The exception is one
        that begins with START: it is all the context that a token near the start has.
        """

        def masses(run: Run) -> Masses:
            counts = table.counts[run.level][run.nodes].astype(np.float64)
            if run.level < table.order - 1:  # The n-grams that begin with START come first.
                counts[max(table.trie.anchored(run.level) - run.nodes.start, 0) :] = 0
            return Masses(kept=counts, escape=np.full(run.size, self.alpha * vocabulary_size))

        return Estimator(masses, {"alpha": self.alpha}, has_floor=self.alpha > 0)


@dataclass(frozen=True)
class Uniform(Smoother):
    """p(w|h) = 1 / V."""

    name = "uniform"
    always_open = False

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Keep nothing, so that everything escapes to the floor of 1 / V."""
        return Estimator(lambda run: Masses(np.zeros(len(run.owners)), np.ones(run.size)))


@dataclass(frozen=True)
class WittenBell(Smoother):
    """p(w|h) = (c(hw) + T(h) p(w|shorter h)) / (c(h) + T(h)); T counts the tokens seen after h."""

    name = "witten-bell"
    always_open = True

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Use the two masses of `interpolation.py`: kept(hw) = c(hw), and escape(h) = T(h)."""

        def masses(run: Run) -> Masses:
            counts = table.counts[run.level][run.nodes].astype(np.float64)
            return Masses(kept=counts, escape=run.sum(np.sign(counts)))

        return Estimator(masses)


SMOOTHERS: dict[str, type[Smoother]] = {
    kind.name: kind for kind in (KneserNey, WittenBell, Additive, Uniform)
}


def smoother_of(smoothing: Smoother | str, alpha: float | None = None) -> Smoother:
    """Return the smoother that the options ask for."""
    if alpha is not None:
        if smoothing != Additive.name:
            raise UsageError(
                f"{OPTION.alpha} applies only to additive smoothing; add "
                f"{OPTION.smoothing('additive')}"
            )
        return Additive(alpha)
    if isinstance(smoothing, Smoother):
        return smoothing
    name = getattr(smoothing, "name", smoothing)  # A smoother's class will do for its default.
    if not isinstance(name, str) or name not in SMOOTHERS:
        raise UsageError(
            f"{OPTION.smoothing} must be one of {', '.join(SMOOTHERS)}, not {shown(smoothing)}"
        )
    return SMOOTHERS[name]()
