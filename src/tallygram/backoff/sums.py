"""The total probability of every context, in time linear in the model."""

from collections.abc import Sequence

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.counts.runs import Run, each_run
from tallygram.runtime.arrays import F32, F64, I32


def context_sums(model: BackoffModel, suffixes: Sequence[I32], threads: int) -> list[F64]:
    """Return the total probability after each context: sums[n] has those of n tokens.

    A context h gives its stored tokens their own probabilities, and backs off for the rest:

        sum(h) = (sum of p(w|h) over the w stored after h) + backoff(h) rest(h)
    """
    sums = [model.unigram_probs.sum(keepdims=True)]

    def add_up(run: Run) -> None:
        stored = run.sum(exp(model.log_probs[run.level][run.nodes]))
        rest = rests(run, suffixes, model.log_probs[run.level - 1], sums[-2])
        with np.errstate(over="ignore", invalid="ignore"):
            weights = exp(model.backoffs[run.level - 1][run.contexts])
            sums[-1][run.contexts] = stored + weights * rest

    for level in range(1, model.order):
        sums.append(np.empty(model.trie.sizes[level - 1]))
        each_run(add_up, model.trie, level, threads)
    return sums


def rests(run: Run, suffixes: Sequence[I32], shorter_log_probs: F32, shorter_sums: F64) -> F64:
    """Return the probability that each context's suffix gives to the tokens that it does not store.

    If `a b` stores only `c` and `d`, then rest(a b) = sum(b) - p(c|b) - p(d|b). The last two
    arguments hold those p and sums, for the level below the run's.
    """
    covered = run.sum(exp(shorter_log_probs.take(suffixes[run.level][run.nodes])))
    with np.errstate(invalid="ignore"):
        return np.maximum(shorter_sums.take(suffixes[run.level - 1][run.contexts]) - covered, 0)


def exp(logs: F32) -> F64:
    """Turn stored logarithms into probabilities or weights, in double precision."""
    with np.errstate(over="ignore"):
        return np.exp(logs, dtype=np.float64)
