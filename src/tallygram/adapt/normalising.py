"""Make every context sum to 1: in a model that comes in, and in one under construction."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.backoff.check import defects
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.search import suffix_nodes
from tallygram.backoff.sums import context_sums, exp, rests
from tallygram.counts.runs import Run, each_run
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import F32, F64, I32, spans
from tallygram.runtime.errors import DataError
from tallygram.runtime.resources import Resources

NOISE = 1e-10
"""A difference between two sums of probabilities cannot be told from zero below this."""
_ROUNDING = 2e-5  # How far from 1 a sum of float32 values may honestly be.


class Summed(NamedTuple):
    """A model in which every context sums to 1, but for rounding, or else to 0."""

    model: BackoffModel
    links: Sequence[I32]
    """Each n-gram's suffix."""
    sums: Sequence[F64]
    """Each context's exact sum, by its length."""


class Draft(NamedTuple):
    """A model without its back-off weights. A context's masses need not add up to 1."""

    trie: Trie
    links: Sequence[I32]
    masses: Sequence[F64]
    """For each n-gram."""
    escapes: Sequence[F64]
    """For each context, by its length: the mass of all the tokens that it does not store."""


def normalised(model: BackoffModel, name: str, resources: Resources) -> Summed:
    """Divide each context by its sum, as `predict` does. Most models come back as they are."""
    links = suffix_nodes(model.trie, resources.threads)
    problems = defects(model, links)
    sums = [] if problems else context_sums(model, links, resources.threads)
    if not all(level.max(initial=0) < np.inf for level in sums):
        problems.append("its probabilities overflow")
    elif sums and not any(level.any() for level in sums):
        problems.append("no context has any probability")
    if problems:
        raise DataError(f"{name} is not a usable model: {problems[0]}; make it again")
    parts = (level[part] for level in sums for part in spans(len(level)))
    if any(((np.abs(part - 1) > _ROUNDING) & (part > 0)).any() for part in parts):
        model = _divided(model, links, sums)
        sums = context_sums(model, links, resources.threads)
    return Summed(model, links, sums)


def _divided(model: BackoffModel, links: Sequence[I32], sums: Sequence[F64]) -> BackoffModel:
    """p(w|h) becomes p(w|h) / sum(h), so backoff(h) becomes backoff(h) sum(h') / sum(h)."""
    logs = [np.log(np.where(level > 0, level, 1)) for level in sums]
    log_probs = tuple(
        (stored - logs[level].repeat(np.diff(model.trie.rows(level)))).astype(np.float32)
        for level, stored in enumerate(model.log_probs)
    )
    backoffs = tuple(
        (stored + logs[level][links[level]] - logs[level + 1]).astype(np.float32)
        for level, stored in enumerate(model.backoffs)
    )
    return dataclasses.replace(model, log_probs=log_probs, backoffs=backoffs)


def as_draft(summed: Summed, resources: Resources) -> Draft:
    """Take a model apart: mass(hw) = p(w|h), and escape(h) = backoff(h) rest(h)."""
    model, links, sums = summed
    masses = [resources.empty(size, np.float64) for size in model.trie.sizes]
    escapes = [resources.zeros(len(level), np.float64) for level in sums]

    def work(run: Run) -> None:
        masses[level][run.nodes] = exp(model.log_probs[level][run.nodes])
        if level:
            rest = rests(run, links, model.log_probs[level - 1], sums[level - 1])
            weights = exp(model.backoffs[level - 1][run.contexts])
            escapes[level][run.contexts] = escaping(weights, rest)

    for level in range(model.order):
        each_run(work, model.trie, level, resources.threads)
    return Draft(model.trie, links, masses, escapes)


def escaping(weights: F64, rest: F64) -> F64:
    """Return backoff(h) rest(h). A rest that is too small to measure is not taken for zero."""
    return np.where(rest > NOISE, weights * rest, NOISE * np.minimum(weights, 1))


def weigh(draft: Draft, resources: Resources) -> tuple[tuple[F32, ...], tuple[F32, ...]]:
    """Return the log probabilities and log back-off weights of a draft.

        p(w|h) = mass(hw) / total(h)        total(h) = escape(h) + the sum of mass(hw) over w
        backoff(h) = escape(h) / total(h) / rest(h)

    Where the shorter context has no rest, nothing can escape, and the stored tokens share it all.
    A context with no mass at all passes everything down, if there is a rest to take it.
    """
    log_probs: list[F32] = []
    backoffs: list[F32] = []
    sums: list[F64] = []

    def work(run: Run) -> None:
        masses, escape = draft.masses[run.level][run.nodes], draft.escapes[run.level][run.contexts]
        rest = rests(run, draft.links, log_probs[-2], sums[-2]) if run.level else np.zeros(1)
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
            # From the stored values, so that a small rest is not lost in their rounding.
            stored = run.sum(exp(log_probs[-1][run.nodes]))
            sums[-1][run.contexts] = stored + exp(backoffs[-1][run.contexts]) * rest

    for level, size in enumerate(draft.trie.sizes):
        contexts = len(draft.escapes[level])
        log_probs.append(resources.empty(size, np.float32))
        backoffs.append(resources.empty(contexts, np.float32))
        sums.append(resources.empty(contexts * (level < draft.trie.order - 1), np.float64))
        each_run(work, draft.trie, level, resources.threads)
    return tuple(log_probs), tuple(backoffs[1:])
