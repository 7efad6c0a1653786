"""Verify that a model is a probability distribution in every context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.search import suffix_links
from tallygram.counts.runs import Run, each_run
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import F32, F64, I32

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Check:
    """What `check` found. It is true if all is well."""

    contexts: int
    """The contexts checked, the empty one included."""
    unseen: int
    """Contexts with no probability at all, as alpha 0 leaves those that it never saw."""
    largest_error: float
    """How far from 1 any other context's sum is."""
    problems: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.problems


def check(model: BackoffModel, threads: int) -> Check:
    """Check every context, in time linear in the model."""
    links = suffix_links(model.trie, threads)
    if problems := defects(model, links):
        return Check(0, 0, np.inf, tuple(problems))

    contexts = unseen = 0
    largest = 0.0
    for level, sums in enumerate(context_sums(model, links, threads)):
        errors = np.where(sums == 0, 0, np.abs(sums - 1))
        contexts += len(sums)
        unseen += int(np.count_nonzero(sums == 0))
        largest = max(largest, float(errors.max(initial=0)))
        if wrong := np.count_nonzero(~(errors <= TOLERANCE)):
            worst = int(errors.argmax())
            shown = " ".join(str(model.vocabulary.label(t)) for t in _ids(model.trie, level, worst))
            problems.append(
                f"{wrong:,} of {len(sums):,} contexts of length {level} do not sum to 1; "
                f"{shown!r} sums to {sums[worst]:.6g}"
            )
    if unseen == contexts:
        problems.append("no context has any probability")
    return Check(contexts, unseen, largest, tuple(problems))


def defects(model: BackoffModel, links: Sequence[I32]) -> list[str]:
    """Say what, if anything, keeps a model from being summed at all."""
    problems = [
        f"order {level + 1} holds {what} that is not a finite number"
        for what, arrays in (("a probability", model.log_probs), ("a weight", model.backoffs))
        for level, array in enumerate(arrays)
        if not array.max(initial=0) < np.inf
    ]
    if any(level.min(initial=0) < 0 for level in links):
        problems.append("an n-gram is stored without its suffix, or out of order")
    return problems


def context_sums(model: BackoffModel, links: Sequence[I32], threads: int) -> list[F64]:
    """Return the total probability after each context, by its length.

    sum(h) = sum of p(w|h) over stored w + backoff(h) rest(h)
    """
    sums = [model.unigram_probs.sum(keepdims=True)]

    def add_up(run: Run) -> None:
        stored = run.sum(exp(model.log_probs[run.level][run.nodes]))
        rest = rests(run, links, model.log_probs[run.level - 1], sums[-2])
        with np.errstate(over="ignore", invalid="ignore"):
            weights = exp(model.backoffs[run.level - 1][run.contexts])
            sums[-1][run.contexts] = stored + weights * rest

    for level in range(1, model.order):
        sums.append(np.empty(model.trie.sizes[level - 1]))
        each_run(add_up, model.trie, level, threads)
    return sums


def rests(run: Run, links: Sequence[I32], shorter_log_probs: F32, shorter_sums: F64) -> F64:
    """Return what the shorter context h' has for the tokens that h does not store.

    rest(h) = sum(h') - sum of p(w|h') over the w stored after h
    """
    covered = run.sum(exp(shorter_log_probs.take(links[run.level][run.nodes])))
    with np.errstate(invalid="ignore"):
        return np.maximum(shorter_sums.take(links[run.level - 1][run.contexts]) - covered, 0)


def exp(logs: F32) -> F64:
    """Leave the logarithms of a table, in double precision."""
    with np.errstate(over="ignore"):
        return np.exp(logs, dtype=np.float64)


def _ids(trie: Trie, length: int, node: int) -> list[int]:
    ids = []
    for level in reversed(range(length)):
        ids.append(int(trie.tokens[level][node]))
        node = int(np.searchsorted(trie.rows(level), node, side="right")) - 1
    return ids[::-1]
