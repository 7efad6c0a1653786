"""Additive smoothing: the textbook method."""

from dataclasses import dataclass

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import CountedRun, Estimator, Masses, Smoother
from tallygram.runtime.errors import OPTION
from tallygram.runtime.limits import real_number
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
        """Keep the counts of whole contexts, and let alpha V escape to the uniform floor.

        A context is whole if it has the full length or begins at the start. Others keep nothing.
        """

        def masses(run: CountedRun) -> Masses:
            kept = run.counts.astype(np.float64)
            if run.level < table.order - 1:
                kept[max(table.trie.anchored(run.level) - run.nodes.start, 0) :] = 0
            return Masses(kept, np.full(run.size, self.alpha * vocabulary_size))

        return Estimator(masses, {"alpha": self.alpha}, has_floor=self.alpha > 0)
