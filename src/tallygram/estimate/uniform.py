"""The baseline that ignores its data."""

from dataclasses import dataclass

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Estimator, Masses, Smoother
from tallygram.runtime.resources import Resources


@dataclass(frozen=True)
class Uniform(Smoother):
    """p(w|h) = 1 / V."""

    name = "uniform"
    always_open = False

    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Keep nothing."""
        return Estimator(lambda run: Masses(np.zeros(len(run.counts)), np.ones(run.size)))
