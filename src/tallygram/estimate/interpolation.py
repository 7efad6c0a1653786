"""What every smoother shares. A smoother gives two masses, and one interpolation combines them:

    p(w|h) = (kept(hw) + escape(h) p(w|h without its first token)) / total(h)
    total(h) = escape(h) + the sum of kept(hw) over w

kept(hw) is what the n-gram keeps for itself, and escape(h) what the context hands to the shorter
context. In Witten-Bell, if "the" was followed by "cat" 3 times and "dog" once, they keep 3 and 1,
2 escapes, and p(cat|the) = (3 + 2 p(cat)) / 6. Below the 1-grams is a floor of 1 / V a token.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.counts.table import UNLISTED_SEQUENCES, CountTable, Run, each_run
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, F64, I32, Array, Out
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START, UNKNOWN


class Masses(NamedTuple):
    """The two masses that a smoother gives for a run."""

    kept: Out[F64]
    """For each n-gram."""
    escape: Out[F64]
    """For each context."""


class Estimator(NamedTuple):
    """A smoother made ready for one count table."""

    masses: Callable[[Run], Masses]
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
    table: CountTable,
    smoother: Smoother,
    resources: Resources,
    *,
    is_open: bool = False,
    overwrite: bool = False,
) -> BackoffModel:
    """Estimate a model of the table's order. It shares the table's trie.

    With `overwrite`, it also takes the memory of the table's counts and suffixes, and so ruins the
    table. The smoother's masses for a run must then read no counts or suffixes but the run's own.
    """
    is_open = bool(is_open) or smoother.always_open or table.has_unknown
    predictable = table.vocabulary.predictable(is_open=is_open)
    estimator = smoother.estimator(table, len(predictable), resources)
    floor = estimator.has_floor / len(predictable)
    log_probs: list[F32] = []
    backoffs: list[F32] = []

    def floats_for(old: Array) -> F32:
        if overwrite and old.dtype == np.int32 and old.flags.writeable:
            return old.view(np.float32)
        return resources.empty(len(old), np.float32)

    def work(run: Run) -> None:
        if level:  # From the stored values, so that rounding to float32 does not add up.
            suffixes = table.suffixes[level][run.nodes]
            below = np.exp(log_probs[level - 1].take(suffixes), dtype=np.float64)
        else:
            below = np.full(len(run.owners), floor)
        probs, weights = interpolate(run, estimator.masses(run), below)
        with np.errstate(divide="ignore"):
            log_probs[level][run.nodes] = np.log(probs, out=probs)
            backoffs[level][run.contexts] = np.log(weights, out=weights)
        advance(len(probs))

    with progress.task("Smoothing", sum(table.trie.sizes)) as advance:
        for level in range(table.order):
            log_probs.append(floats_for(table.counts[level]))
            if overwrite and level:
                backoffs.append(floats_for(table.suffixes[level - 1]))
            else:
                backoffs.append(resources.empty(len(table.trie.offsets(level)) - 1, np.float32))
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
        None if UNLISTED_SEQUENCES[0] in table.sequence_hashes[:1] else table.sequence_hashes,
    )


def interpolate(run: Run, masses: Masses, suffix_probs: F64) -> tuple[F64, F64]:
    """Return each n-gram's probability and each context's back-off weight.

    `suffix_probs` has each n-gram's p(w|h without its first token). A context with no mass at all
    passes everything down.
    """
    probs, weights = np.empty(len(run.owners)), np.empty(run.size)
    _interpolate(masses, run.owners, suffix_probs, run.sum(masses.kept), probs, weights)
    return probs, weights


@kernel
def _interpolate(
    masses: Masses, contexts: I32, suffix_probs: F64, totals: Out[F64], probs: Out[F64],
    weights: Out[F64],
) -> None:  # fmt: skip
    """Write each n-gram's probability and each context's weight. contexts[i] is n-gram i's.

    `totals` holds each context's sum of kept masses, and is overwritten.
    """
    kept, escape = masses
    for context in range(len(escape)):
        total = totals[context] + escape[context]
        totals[context] = total if total > 0 else 1.0
        weights[context] = escape[context] / total if total > 0 else 1.0
    for i in range(len(kept)):
        probs[i] = kept[i] / totals[contexts[i]] + weights[contexts[i]] * suffix_probs[i]
