"""Gather, once, the part of a count table that the probabilities of held-out tokens depend on.

A fit scores the held-out text dozens of times. Only the contexts that occur in that text matter,
each with its row: the n-grams that extend it. A long row, such as that of "the", is thinned to the
n-grams that the text uses and a sample of the others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallygram.backoff.search import MISSING, find_children
from tallygram.counts.table import CountTable
from tallygram.counts.trie import owners
from tallygram.estimate.discounting import AdjustedCounts, discount
from tallygram.estimate.interpolation import CountedRun, Masses
from tallygram.estimate.tuned.features import Features, PerMass
from tallygram.runtime.arrays import F64, I32, Array, Bool, group_blocks, offsets_of
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import START

_DRAWS = 8  # N-grams sampled from a long row, for each time that the text uses its context.


class Lookups(NamedTuple):
    """The held-out tokens whose context, of one length, occurs in training. One entry for each."""

    positions: I32
    """The token's index in the held-out ids."""
    contexts: I32
    """Its context's index in the level's run."""
    ngrams: I32
    """Its n-gram's index in the level's run, or MISSING if training lacks the n-gram."""


class HeldOutLevel(NamedTuple):
    """All that a fit reads from one level."""

    lookups: Lookups
    run: CountedRun
    """The contexts that the text uses, renumbered from 0, with their thinned rows."""
    masses: Masses
    """The run's masses in closed-form Kneser-Ney."""
    features: PerMass


def held_out_levels(table: CountTable, ids: I32, resources: Resources) -> Iterator[HeldOutLevel]:
    """Yield the levels, until one has no context of the text. A START uses only level 0."""
    features = Features(table, AdjustedCounts(table, resources), resources)
    parents = np.zeros(len(ids), np.int32)
    for level in range(table.order):
        offsets = table.trie.rows(level)
        nodes = find_children(table.trie, level, parents, ids)
        seen = (parents != MISSING) & (offsets[1:][parents] > offsets[:-1][parents])
        if not seen.any():
            return
        lookups = Lookups(np.flatnonzero(seen).astype(np.int32), parents[seen], nodes[seen])
        yield _gather(features, level, offsets, lookups, resources)
        parents = np.where(ids == START, np.int32(MISSING), np.roll(nodes, 1))


def _gather(
    features: Features, level: int, offsets: I32, in_trie: Lookups, resources: Resources
) -> HeldOutLevel:
    """Copy out the rows that some lookups lead to. `in_trie` still has the trie's node numbers."""
    adjusted, used_nodes = features.adjusted, np.sort(in_trie.ngrams)
    contexts, row_of, uses = np.unique(in_trie.contexts, return_inverse=True, return_counts=True)
    starts = offsets[contexts]
    copied = offsets_of(offsets[contexts + 1] - starts).astype(np.int32)

    def thin(block: tuple[int, int]) -> tuple[Array, ...]:
        part, bounds = slice(*block), copied[block[0] : block[1] + 1]
        groups = owners(bounds)
        nodes = (starts[part] - bounds[:-1])[groups] + np.arange(bounds[0], bounds[-1])
        run = _run(level, groups, len(bounds) - 1)
        kept, escape = discount(run, adjusted.of(level, nodes), adjusted.discounts[level])
        x, f = features.of(level, contexts[part], nodes, groups)

        draws = _DRAWS * uses[part]
        exact = (np.diff(bounds) <= draws)[groups]
        low, high = np.searchsorted(used_nodes, np.array([nodes[0], nodes[-1] + 1], np.int32))
        exact[np.searchsorted(nodes, used_nodes[low:high])] = True
        kept = _thinned(run, kept, exact, draws)
        left = np.flatnonzero(exact | (kept > 0))
        return nodes[left], groups[left] + block[0], kept[left], escape, x.take(left, axis=1), f

    blocks = each(thin, group_blocks(copied), adjusted.threads)
    nodes, groups, kept, escape, x, f = (_joined(p, resources) for p in zip(*blocks, strict=True))
    ngrams = np.where(in_trie.ngrams == MISSING, MISSING, np.searchsorted(nodes, in_trie.ngrams))
    lookups = Lookups(in_trie.positions, row_of.astype(np.int32), ngrams.astype(np.int32))
    run = _run(level, groups, len(escape))
    return HeldOutLevel(lookups, run, Masses(kept, escape), PerMass(x, f))


def _run(level: int, groups: I32, size: int) -> CountedRun:
    """Return a run whose suffix probabilities are 0, so `interpolate` gives kept / total."""
    zeros = np.zeros(len(groups))
    contexts, nodes = slice(0, size), slice(0, len(groups))
    return CountedRun(level, contexts, nodes, groups, zeros.view(np.int64), zeros)


def _thinned(run: CountedRun, kept: F64, exact: Bool, draws: Array) -> F64:
    """Return `kept` with the mass of the n-grams that are not `exact` moved onto a sample of them.

    With 2 draws, the masses [1, 1, 1, 1] become two of 2 and two of 0, and the zeros can be
    dropped. `draws` has an entry for each row. The sample is systematic, so a row's total is
    unchanged, and stays nearly right under any weights.
    """
    rest = np.where(exact, 0.0, kept)
    steps = (run.sum(rest) / draws)[run.owners]
    running = np.cumsum(np.divide(rest, steps, out=rest, where=steps > 0))
    return np.where(exact, kept, np.diff(np.rint(running), prepend=0) * steps)


def _joined(parts: tuple[Array, ...], resources: Resources) -> Array:
    joined = resources.empty(sum(part.size for part in parts), parts[0].dtype)
    return np.concatenate(parts, axis=-1, out=joined.reshape(*parts[0].shape[:-1], -1))
