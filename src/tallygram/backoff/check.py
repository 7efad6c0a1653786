"""Verify that a model is a probability distribution in every context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.protocol import LanguageModel
from tallygram.backoff.search import suffix_nodes
from tallygram.backoff.sums import context_sums
from tallygram.counts.trie import ngram_ids
from tallygram.runtime.arrays import I32

TOLERANCE = 1e-4
QUANTISING = "quantising"
"""The setting that holds the errors of a model that has been made compact."""


@dataclass(frozen=True)
class Check:
    """What `check` found. It is true if all is well."""

    contexts: int
    """The contexts checked, the empty one included."""
    unseen: int
    """Contexts with no distribution. With alpha 0, one that never occurred has none."""
    largest_error: float
    """How far from 1 any other context's sum is."""
    problems: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.problems


def check(model: BackoffModel, threads: int) -> Check:
    """Check every context, in time linear in the model."""
    suffixes = suffix_nodes(model.trie, threads)
    if problems := defects(model, suffixes):
        return Check(0, 0, np.inf, tuple(problems))

    contexts = unseen = 0
    largest, allowed = 0.0, TOLERANCE + quantising_errors(model).get("sum_error", 0)
    for level, sums in enumerate(context_sums(model, suffixes, threads)):
        errors = np.where(sums == 0, 0, np.abs(sums - 1))
        contexts += len(sums)
        unseen += int(np.count_nonzero(sums == 0))
        largest = max(largest, float(errors.max(initial=0)))
        if wrong := np.count_nonzero(~(errors <= allowed)):
            worst = int(errors.argmax())
            ids = ngram_ids(model.trie, level - 1, slice(worst, worst + 1))[:, 0] if level else ()
            problems.append(
                f"{wrong:,} of {len(sums):,} contexts of length {level} do not sum to 1; "
                f"{model.vocabulary.phrase(ids)!r} sums to {sums[worst]:.6g}"
            )
    if unseen == contexts:
        problems.append("no context has any probability")
    return Check(contexts, unseen, largest, tuple(problems))


def quantising_errors(model: LanguageModel) -> dict[str, float]:
    """Return the errors that quantising has added to a model, by name."""
    errors = model.settings.get(QUANTISING)
    named = errors.items() if isinstance(errors, dict) else ()
    return {name: error for name, error in named if isinstance(error, float)}


def defects(model: BackoffModel, suffixes: Sequence[I32]) -> list[str]:
    """List the faults, such as a NaN, that make it impossible to add up the probabilities."""
    problems = [
        f"order {level + 1} holds {what} that is not a finite number"
        for what, arrays in (("a probability", model.log_probs), ("a weight", model.backoffs))
        for level, array in enumerate(arrays)
        if not array.max(initial=0) < np.inf
    ]
    if any(level.min(initial=0) < 0 for level in suffixes):
        problems.append("an n-gram is stored without its suffix, or out of order")
    return problems
