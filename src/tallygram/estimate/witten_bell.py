"""Witten-Bell smoothing."""

from dataclasses import dataclass

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import CountedRun, Estimator, Masses, Smoother
from tallygram.runtime.resources import Resources


@dataclass(frozen=True)
class WittenBell(Smoother):
    """p(w|h) = (c(hw) + T(h) p(w|shorter h)) / (c(h) + T(h)); T counts the tokens seen after h."""

    name = "witten-bell"
    always_open = True

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Keep the counts, and let one more escape for each distinct token."""

        def masses(run: CountedRun) -> Masses:
            kept = run.counts.astype(np.float64)
            return Masses(kept, run.sum(np.sign(kept)))

        return Estimator(masses)
