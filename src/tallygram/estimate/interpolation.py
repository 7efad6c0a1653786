"""What every smoother shares. A smoother gives two masses, and one interpolation combines them:

    p(w|h) = (kept(hw) + escape(h) p(w|h without its first token)) / total(h)
    total(h) = escape(h) + the sum of kept(hw) over w

Below the unigrams is a floor, the same for every token.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.counts.runs import Run, each_run
from tallygram.counts.table import CountTable
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, F64, I32, I64, Out
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START, UNKNOWN


@dataclass(frozen=True)
class Rows(Run):
    """A run of contexts, with what a smoother reads."""

    counts: I64
    """Each n-gram's raw count."""
    shorter: F64
    """Each n-gram's p(w|h without its first token)."""


class Masses(NamedTuple):
    """What a smoother makes of some rows."""

    kept: F64
    """For each n-gram."""
    escape: F64
    """For each context."""


class Estimator(NamedTuple):
    """A smoother made ready for one count table."""

    masses: Callable[[Rows], Masses]
    settings: Mapping[str, Any] = {}
    """What `info` should say beside the smoother's name."""
    has_floor: bool = True
    """False if a token never seen in a context has probability zero."""


class Smoother(ABC):
    """A way to turn counts into probabilities."""

    name: ClassVar[str]
    always_open: ClassVar[bool]
    """Whether it keeps probability for unknown tokens without being asked."""

    @abstractmethod
    def estimator(self, table: CountTable, vocabulary_size: int, resources: Resources) -> Estimator:
        """Gather whatever the masses need from the whole table."""


def estimate(
    table: CountTable, smoother: Smoother, resources: Resources, *, is_open: bool = False
) -> BackoffModel:
    """Estimate a model of the table's order. It shares the table's trie."""
    is_open = is_open or smoother.always_open or table.has_unknown
    predictable = table.vocabulary.predictable(is_open=is_open)
    estimator = smoother.estimator(table, len(predictable), resources)
    floor = estimator.has_floor / len(predictable)
    log_probs: list[F32] = []
    backoffs: list[F32] = []

    def work(run: Run) -> None:
        rows = _rows(table, run, log_probs[level - 1] if level else floor)
        probs, weights = interpolate(rows, estimator.masses(rows))
        with np.errstate(divide="ignore"):
            log_probs[level][rows.nodes] = np.log(probs, out=probs)
            backoffs[level][rows.contexts] = np.log(weights, out=weights)
        advance(len(probs))

    with progress.task("Smoothing", sum(table.trie.sizes)) as advance:
        for level, size in enumerate(table.trie.sizes):
            log_probs.append(resources.empty(size, np.float32))
            backoffs.append(resources.empty(len(table.trie.rows(level)) - 1, np.float32))
            each_run(work, table.trie, level, resources.threads)
            log_probs[0][[START] if is_open else [START, UNKNOWN]] = -np.inf

    return BackoffModel(
        table.preparation,
        table.vocabulary,
        table.trie,
        tuple(log_probs),
        tuple(backoffs[1:]),
        is_open,
        {"smoothing": smoother.name, **estimator.settings},
        table.sequence_hashes,
    )


def interpolate(rows: Rows, masses: Masses) -> tuple[F64, F64]:
    """Return each n-gram's probability and each context's back-off weight.

    A context with no mass at all passes everything down.
    """
    probs, weights = np.empty(len(rows.owners)), np.empty(rows.size)
    _interpolate(rows.owners, *masses, rows.shorter, rows.sum(masses.kept), probs, weights)
    return probs, weights


def _rows(table: CountTable, run: Run, below: F32 | float) -> Rows:
    shorter = np.empty(len(run.owners))
    if isinstance(below, float):
        shorter[:] = below
    else:
        # From the stored values, so that rounding to float32 does not add up over the levels.
        _take(below, table.suffixes[run.level][run.nodes], shorter)
        np.exp(shorter, out=shorter)
    return Rows(**vars(run), counts=table.counts[run.level][run.nodes], shorter=shorter)


@kernel
def _take(values: F32, indexes: I32, taken: Out[F64]) -> None:
    for i in range(len(indexes)):
        prefetch(values, ahead(indexes, i))
        taken[i] = values[indexes[i]]


@kernel
def _interpolate(
    contexts: I32, kept: F64, escape: F64, shorter: F64, totals: Out[F64], probs: Out[F64],
    weights: Out[F64],
) -> None:  # fmt: skip
    """`totals` comes in as the sum of the kept mass, and is used up."""
    for context in range(len(escape)):
        total = totals[context] + escape[context]
        totals[context] = total if total > 0 else 1.0
        weights[context] = escape[context] / total if total > 0 else 1.0
    for i in range(len(kept)):
        probs[i] = kept[i] / totals[contexts[i]] + weights[contexts[i]] * shorter[i]
