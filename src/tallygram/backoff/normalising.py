"""Add up the probabilities after each context, check that they sum to 1, and make them do so.

Mixing and pruning both work on a `Draft`, which holds plain masses in place of logarithms and
back-off weights. `to_log_tables` then turns the draft into a model's tables.

In their formulas, h is a context, w a token, and hw their n-gram. With h = "the old" and w = "man",
h' is the shorter context "old", and xh is a longer one, such as "saw the old". A context "stores"
w if hw is in the trie. Its "escape" is the mass of all the tokens that it does not store, and
rest(h) is the probability that h' gives to those same tokens.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import suffix_nodes
from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.counts.table import Run, Trie, each_run, ngram_ids
from tallygram.runtime.arrays import F32, F64, I32, spans
from tallygram.runtime.errors import DataError
from tallygram.runtime.resources import Resources

TOLERANCE = 1e-4
QUANTISING = "quantising"
"""The setting that holds the errors of a model that has been made compact."""
NOISE = 1e-10
"""A difference between two sums of probabilities cannot be told from zero below this."""
_ROUNDING = 2e-5  # How far from 1 a sum of float32 values may honestly be.


def context_sums(model: BackoffModel, suffixes: Sequence[I32], threads: int) -> list[F64]:
    """Return the total probability after each context: sums[n] has those of n tokens.

    A context h gives its stored tokens their own probabilities, and backs off for the rest:

        sum(h) = (sum of p(w|h) over the w stored after h) + backoff(h) rest(h)
    """
    sums = [model.unigram_probs.sum(keepdims=True)]

    def add_up(run: Run) -> None:
        stored = run.sum(exp(model.log_probs[run.level][run.nodes]))
        rest = _rests(run, suffixes, model.log_probs[run.level - 1], sums[-2])
        with np.errstate(over="ignore", invalid="ignore"):
            weights = exp(model.backoffs[run.level - 1][run.contexts])
            sums[-1][run.contexts] = stored + weights * rest

    for level in range(1, model.order):
        sums.append(np.empty(model.trie.sizes[level - 1]))
        each_run(add_up, model.trie, level, threads)
    return sums


def _rests(run: Run, suffixes: Sequence[I32], shorter_log_probs: F32, shorter_sums: F64) -> F64:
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


class Normalised(NamedTuple):
    """A model in which every context sums to 1, but for rounding, or else to 0."""

    model: BackoffModel
    suffixes: Sequence[I32]
    """suffixes[n][node] is the node, in level n - 1, of the n-gram without its first token."""
    sums: Sequence[F64]
    """sums[n][context] is the exact total probability after a context of n tokens."""


class Draft(NamedTuple):
    """A model as plain masses, which are easy to add up and to remove.

    If "the" stores "cat" with mass 3 and "dog" with mass 1, and has the escape 4, then
    p(cat|the) = 3/8, and all the other tokens share 4/8. The masses need not add up to 1.
    """

    trie: Trie
    suffixes: Sequence[I32]
    masses: Sequence[F64]
    """masses[n][node] is the mass of an n-gram of level n."""
    escapes: Sequence[F64]
    """escapes[n][context] is the mass of all the tokens that a context of n tokens lacks."""


def normalised(model: BackoffModel, name: str, resources: Resources) -> Normalised:
    """Divide each context by its sum, as `predict` does, and refuse a model that is unusable.

    A trained model comes back as it is. One from an ARPA file may not sum to 1.
    """
    suffixes = suffix_nodes(model.trie, resources.threads)
    problems = defects(model, suffixes)
    sums = [] if problems else context_sums(model, suffixes, resources.threads)
    if not all(level.max(initial=0) < np.inf for level in sums):
        problems.append("its probabilities overflow")
    elif sums and not any(level.any() for level in sums):
        problems.append("no context has any probability")
    if problems:
        raise DataError(f"{name} is not a usable model: {problems[0]}; make it again")
    parts = (level[part] for level in sums for part in spans(len(level)))
    if any(((np.abs(part - 1) > _ROUNDING) & (part > 0)).any() for part in parts):
        model = _divided(model, suffixes, sums)
        sums = context_sums(model, suffixes, resources.threads)
    return Normalised(model, suffixes, sums)


def _divided(model: BackoffModel, suffixes: Sequence[I32], sums: Sequence[F64]) -> BackoffModel:
    """p(w|h) becomes p(w|h) / sum(h), so backoff(h) becomes backoff(h) sum(h') / sum(h)."""
    logs = [np.log(np.where(level > 0, level, 1)) for level in sums]
    log_probs = tuple(
        (stored - logs[level].repeat(np.diff(model.trie.offsets(level)))).astype(np.float32)
        for level, stored in enumerate(model.log_probs)
    )
    backoffs = tuple(
        (stored + logs[level][suffixes[level]] - logs[level + 1]).astype(np.float32)
        for level, stored in enumerate(model.backoffs)
    )
    return dataclasses.replace(model, log_probs=log_probs, backoffs=backoffs)


def as_draft(normal: Normalised, resources: Resources) -> Draft:
    """Turn a model into masses: mass(hw) = p(w|h), and escape(h) = backoff(h) rest(h)."""
    model, suffixes, sums = normal
    masses = [resources.empty(size, np.float64) for size in model.trie.sizes]
    escapes = [resources.zeros(len(level), np.float64) for level in sums]

    def work(run: Run) -> None:
        masses[level][run.nodes] = exp(model.log_probs[level][run.nodes])
        if level:
            rest = _rests(run, suffixes, model.log_probs[level - 1], sums[level - 1])
            weights = exp(model.backoffs[level - 1][run.contexts])
            escapes[level][run.contexts] = escape_mass(weights, rest)

    for level in range(model.order):
        each_run(work, model.trie, level, resources.threads)
    return Draft(model.trie, suffixes, masses, escapes)


def escape_mass(weights: F64, rest: F64) -> F64:
    """Return backoff(h) rest(h). A rest that is too small to measure is not taken for zero."""
    return np.where(rest > NOISE, weights * rest, NOISE * np.minimum(weights, 1))


def to_log_tables(draft: Draft, resources: Resources) -> tuple[tuple[F32, ...], tuple[F32, ...]]:
    """Return the log probabilities and log back-off weights of a draft.

        p(w|h) = mass(hw) / total(h)        total(h) = escape(h) + the sum of mass(hw) over w
        backoff(h) = escape(h) / total(h) / rest(h)

    Where rest(h) is 0, nothing can escape, so the stored tokens share all the probability. A
    context with no mass at all gets the weight 1 / rest(h), or 0 if its rest is 0.
    """
    log_probs: list[F32] = []
    backoffs: list[F32] = []
    sums: list[F64] = []

    def work(run: Run) -> None:
        masses, escape = draft.masses[run.level][run.nodes], draft.escapes[run.level][run.contexts]
        rest = _rests(run, draft.suffixes, log_probs[-2], sums[-2]) if run.level else np.zeros(1)
        stored = run.sum(masses)
        escape = np.where(rest > NOISE, escape, np.minimum(escape, NOISE * stored))
        total = stored + escape
        with np.errstate(divide="ignore", invalid="ignore"):
            weights = np.where(stored > 0, escape / total, 1) / np.maximum(rest, NOISE)
            weights[(stored == 0) & (rest <= NOISE)] = 0
            backoffs[-1][run.contexts] = np.log(weights)
            total[total == 0] = 1
            log_probs[-1][run.nodes] = np.log(masses / total.take(run.owners))
        if len(sums[-1]):
            # Sum the float32 values as stored. Their rounding could swamp a small rest(xh).
            stored = run.sum(exp(log_probs[-1][run.nodes]))
            sums[-1][run.contexts] = stored + exp(backoffs[-1][run.contexts]) * rest

    for level, size in enumerate(draft.trie.sizes):
        contexts = len(draft.escapes[level])
        log_probs.append(resources.empty(size, np.float32))
        backoffs.append(resources.empty(contexts, np.float32))
        sums.append(resources.empty(contexts * (level < draft.trie.order - 1), np.float64))
        each_run(work, draft.trie, level, resources.threads)
    return tuple(log_probs), tuple(backoffs[1:])
