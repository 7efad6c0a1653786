"""Verify that a model is a probability distribution in every context."""

from dataclasses import dataclass

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.search import suffix_links
from tallygram.counts.trie import Trie, owners, sum_by
from tallygram.runtime.arrays import F64, I32, group_blocks
from tallygram.runtime.threads import each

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
    problems = [
        f"order {level + 1} holds {what} that is not a finite number"
        for what, arrays in (("a probability", model.log_probs), ("a weight", model.backoffs))
        for level, array in enumerate(arrays)
        if not (array < np.inf).all()
    ]
    links = suffix_links(model.trie, threads)
    if any((level < 0).any() for level in links):
        problems.append("an n-gram is stored without its suffix, or out of order")
    if problems:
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


def context_sums(model: BackoffModel, links: list[I32], threads: int) -> list[F64]:
    """Return the total probability after each context, by its length.

    sum(h) = sum of p(w|h) over stored w + backoff(h) (sum(h') - sum of p(w|h') over those w)
    """
    sums = [model.unigram_probs.sum(keepdims=True)]
    for level in range(1, model.order):
        sums.append(np.empty(model.trie.sizes[level - 1]))

        def add_up(block: tuple[int, int], level: int = level) -> None:
            contexts = slice(*block)
            stored, shorter = stored_masses(model, links, level, block)
            rest = np.maximum(sums[level - 1][links[level - 1][contexts]] - shorter, 0)
            with np.errstate(over="ignore", invalid="ignore"):
                weights = np.exp(model.backoffs[level - 1][contexts], dtype=np.float64)
                sums[level][contexts] = stored + weights * rest

        each(add_up, group_blocks(model.trie.rows(level)), threads)
    return sums


def stored_masses(
    model: BackoffModel, links: list[I32], level: int, block: tuple[int, int]
) -> tuple[F64, F64]:
    """Sum p(w|h), and p(w|h without its first token), over the stored w of a block of contexts."""
    offsets = model.trie.rows(level)[block[0] : block[1] + 1]
    nodes, rows = slice(offsets[0], offsets[-1]), owners(offsets)
    own, shorter = model.log_probs[level][nodes], model.log_probs[level - 1][links[level][nodes]]
    with np.errstate(over="ignore"):
        return (
            sum_by(rows, np.exp(own, dtype=np.float64), len(offsets) - 1),
            sum_by(rows, np.exp(shorter, dtype=np.float64), len(offsets) - 1),
        )


def _ids(trie: Trie, length: int, node: int) -> list[int]:
    ids = []
    for level in reversed(range(length)):
        ids.append(int(trie.tokens[level][node]))
        node = int(np.searchsorted(trie.rows(level), node, side="right")) - 1
    return ids[::-1]
